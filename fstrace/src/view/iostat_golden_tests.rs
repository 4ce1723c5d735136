//! Pins what `iostat` prints for the fixtures' captures. `tests/golden/main.rs` says when it may change.

use std::path::Path;

use jiff::tz::TimeZone;

use super::iostat::{self, IostatLayout};
use super::json;
use crate::analysis::{By, IntervalReporter, Iostat, Query};
use crate::capture::Reader;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures");
const RECORDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden/recorded");

/// The capture's first three intervals, each as a table and as JSON.
fn printed(capture: &str, by: &[By], megabytes: bool) -> String {
    let reader = Reader::open(&Path::new(FIXTURES).join(capture)).unwrap();
    let query = Query {
        by: by.into(),
        ..Query::default()
    };
    let layout = IostatLayout {
        megabytes,
        zone: Some(TimeZone::UTC),
        by: by.into(),
    };
    let mut moments = IntervalReporter::new(reader.header(), &query).unwrap();
    let mut out = Vec::new();
    for moment in reader.filter_map(|it| moments.push(it)).take(3) {
        let rates = Iostat::new(moment, &query);
        iostat::write(&mut out, &rates, &layout).unwrap();
        json::write_line(&mut out, &rates).unwrap();
    }
    String::from_utf8(out).unwrap()
}

#[test]
fn iostat_is_as_recorded() {
    let lustre = "golden/nodes/node1.json";
    insta::with_settings!({snapshot_path => RECORDED, prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!("iostat_lustre", printed(lustre, &[], false));
        insta::assert_snapshot!("iostat_lustre_by_target", printed(lustre, &[By::Target], true));
        insta::assert_snapshot!("iostat_ceph", printed("format-1/ceph.json", &[By::Job, By::Pid], true));
        insta::assert_snapshot!("iostat_gluster", printed("views/gluster.json.gz", &[], false));
    });
}
