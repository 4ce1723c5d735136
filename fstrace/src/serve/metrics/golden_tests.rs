//! Pins the metrics that the fixtures' captures give. `tests/golden/main.rs` says when they may change.

use std::path::Path;
use std::time::Duration;

use super::Metrics;
use crate::analysis::Catalog;
use crate::capture::Reader;
use crate::model::Record;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures");
const RECORDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden/recorded");

/// What Prometheus would scrape after the capture's last interval.
fn scrape(capture: &str, max_series: usize) -> String {
    let reader = Reader::open(&Path::new(FIXTURES).join(capture)).unwrap();
    let mut metrics = Metrics::new(reader.header(), max_series, Duration::from_secs(300));
    let mut catalog = Catalog::new(reader.header().host.clone());
    for record in reader {
        catalog.learn(&record);
        metrics.learn(&record);
        if let Record::Interval(interval) = &record {
            metrics.add(&catalog, interval, &["1001"].into());
        }
    }
    metrics.render().unwrap()
}

#[test]
fn metrics_are_as_recorded() {
    insta::with_settings!({snapshot_path => RECORDED, prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!("metrics_lustre", scrape("golden/nodes/node1.json", 2000));
        insta::assert_snapshot!("metrics_ceph", scrape("format-1/ceph.json", 1000));
        insta::assert_snapshot!("metrics_gluster", scrape("views/gluster.json.gz", 1000));
    });
}
