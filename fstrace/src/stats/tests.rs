//! Properties of the readers.

use std::{fs, path::Path, sync::LazyLock};

use proptest::{prelude::*, sample::Index};

use crate::fuzzing;
use crate::model::example::repeatable_cases;

static TEXTS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/counters");
    let folders = ["lustre", "ceph", "gluster", "nfs", "gpfs"].map(|name| fixtures.join(name));
    let entries = folders
        .iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap());
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let texts = paths.iter().filter_map(|path| fs::read(path).ok());
    texts
        .map(|text| text[..text.len().min(8000)].into())
        .collect()
});

fn splinter() -> impl Strategy<Value = Vec<u8>> {
    let odd = [
        "",
        "\n",
        "-",
        "0",
        "18446744073709551615",
        "1e308",
        "nan",
        "{",
        "}",
        "\"",
        "<",
        ": ",
        " null ",
    ];
    prop_oneof![
        prop::sample::select(odd.to_vec()).prop_map(Vec::from),
        prop::collection::vec(any::<u8>(), 1..6),
    ]
}

proptest! {
    #![proptest_config(repeatable_cases())]

    #[test]
    fn no_damage_makes_a_reader_panic(
        file: Index,
        edits in prop::collection::vec((any::<Index>(), 0..12usize, splinter()), 1..8),
    ) {
        let mut text = file.get(&TEXTS).clone();
        for (at, length, splinter) in edits {
            let at = at.index(text.len() + 1);
            text.splice(at..text.len().min(at + length), splinter);
        }
        let readers = [fuzzing::saved, fuzzing::lustre, fuzzing::ceph, fuzzing::gluster, fuzzing::nfs, fuzzing::gpfs, fuzzing::mmpmon, fuzzing::capture];
        readers[0](&text);
        readers[text.len() % readers.len()](&text);
    }
}
