//! Holds the source to the structure that `docs/internals.md` draws. Tests are not held to it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// From the top down. A module may import those in later rows, and the helpers.
const LAYERS: &[&[&str]] = &[
    &["fuzzing"],
    &["cli"],
    &["serve"],
    &["view"],
    &["live"],
    &["analysis"],
    &["fs"],
    &["trace", "stats"],
    &["capture", "kernel", "counters"],
    &["model"],
    HELPERS,
];
const HELPERS: &[&str] = &["bounded", "escape", "room", "units"];

fn may_import(from: &str, to: &str) -> bool {
    let depth = |name| LAYERS.iter().position(|row| row.contains(&name));
    let is_ruled_out = match from {
        "view" => !["analysis", "model"].contains(&to) && !HELPERS.contains(&to),
        "analysis" => ["trace", "stats", "capture", "kernel"].contains(&to),
        _ => false,
    };
    from == to || depth(from).is_some() && depth(from) < depth(to) && !is_ruled_out
}

struct Source {
    /// Below `src`.
    path: String,
    /// Without the tests at its end.
    text: String,
}

impl Source {
    fn module(&self) -> Vec<&str> {
        let names = self.path.trim_end_matches(".rs").split('/');
        names.filter(|name| *name != "mod").collect()
    }

    fn code(&self) -> String {
        let lines = self.text.lines().map(str::trim);
        Vec::from_iter(lines.filter(|line| !line.starts_with("//"))).join("\n")
    }

    /// Every path that starts at the top of the crate, with the groups of a `use` spelled out.
    fn paths(&self) -> BTreeSet<String> {
        let root = "super::".repeat(self.module().len());
        let code = self.code().replace(&root, "crate::");
        let mut paths = BTreeSet::new();
        for rest in code.split("crate::").skip(1) {
            let (mut groups, mut path) = (Vec::<String>::new(), String::new());
            for character in rest.chars() {
                match character {
                    '{' if path.is_empty() || path.ends_with("::") => groups.push(path.clone()),
                    _ if character.is_alphanumeric() || "_:".contains(character) => {
                        path.push(character)
                    }
                    _ if groups.is_empty() => break,
                    ',' | '}' => {
                        let group = groups.last().cloned().unwrap();
                        paths.extend(
                            Some(std::mem::replace(&mut path, group.clone()))
                                .filter(|it| *it != group),
                        );
                        if character == '}' {
                            groups.pop();
                            path = groups.last().cloned().unwrap_or_default();
                        }
                    }
                    _ => {}
                }
            }
            paths.extend(Some(path).filter(|path| !path.is_empty()));
        }
        paths
    }
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut paths, mut sources) = (vec![root.clone()], Vec::new());
    while let Some(path) = paths.pop() {
        let name = path.file_stem().unwrap().to_str().unwrap();
        if name.ends_with("tests") || ["lib", "main", "example", "snapshots"].contains(&name) {
            continue;
        }
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|it| it.unwrap().path()));
            continue;
        }
        let mut text = fs::read_to_string(&path).unwrap();
        text.truncate(text.find("\nmod tests {").unwrap_or(text.len()));
        let path = path.strip_prefix(&root).unwrap().display().to_string();
        sources.push(Source { path, text });
    }
    assert!(sources.len() > 100);
    sources
}

#[track_caller]
fn assert_none(faults: impl Fn(&Source) -> Vec<String>) {
    let of_file = |source: &Source| {
        let faults = faults(source).into_iter();
        Vec::from_iter(faults.map(|fault| format!("{}: {fault}", source.path)))
    };
    let faults = Vec::from_iter(sources().iter().flat_map(of_file));
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn an_import_is_found_however_it_is_written() {
    let source = Source {
        path: "view/top/mod.rs".into(),
        text: "use crate::{a, b::{c, d::E},\nf::G,\n};\nuse super::super::h::I;\nuse super::j;\n\
               // crate::k\nlet l = crate::m::n(crate::o::P {});"
            .into(),
    };
    let expected = ["a", "b::c", "b::d::E", "f::G", "h::I", "m::n", "o::P"];
    assert_eq!(Vec::from_iter(source.paths()), expected);
    assert!(may_import("cli", "view") && may_import("view", "model"));
    assert!(!may_import("model", "fs") && !may_import("trace", "stats"));
    assert!(!may_import("view", "fs") && !may_import("analysis", "capture"));
}

#[test]
fn imports_point_only_down() {
    assert_none(|source| {
        let from = source.module()[0];
        let is_wrong = |path: &String| !may_import(from, path.split("::").next().unwrap());
        source.paths().into_iter().filter(is_wrong).collect()
    });
}

/// Flags that belong to one file system are defined in `cli`, which may reach its folder for them.
#[test]
fn only_its_own_folder_knows_a_file_system() {
    // A description's parts may be folders too, but each is also a module of every file system.
    let sources = sources();
    let modules = |depth| {
        let in_fs = sources.iter().map(Source::module);
        let in_fs = in_fs.filter(|module| module[0] == "fs");
        BTreeSet::from_iter(in_fs.filter_map(|module| module.get(depth).copied()))
    };
    let names = &modules(1) - &modules(2);
    assert!(names.contains("lustre") && !names.contains("sources"));
    assert_none(|source| {
        let layer = source.module()[0];
        let (code, paths) = (source.code(), source.paths());
        let is_known = |name: &&&str| {
            let is_imported = paths
                .iter()
                .any(|it| it.starts_with(&format!("fs::{name}::")));
            let is_compared = ["\"", "."]
                .iter()
                .any(|end| code.contains(&format!("\"{name}{end}")));
            is_imported && layer != "cli" || is_compared
        };
        let known = names.iter().filter(is_known);
        let outside = known.filter(|_| !["fs", "fuzzing"].contains(&layer));
        outside.map(|name| name.to_string()).collect()
    });
}

#[test]
fn the_model_knows_no_command_line_and_only_the_kernel_layer_is_unsafe() {
    assert_none(|source| {
        let ruled_out: &[&str] = match source.module()[0] {
            "kernel" => &[],
            "model" => &["clap", "unsafe {"],
            _ => &["unsafe {", "unsafe impl"],
        };
        let found = ruled_out.iter().filter(|it| source.code().contains(**it));
        found.map(|it| it.to_string()).collect()
    });
}

#[test]
fn every_module_opens_by_saying_what_it_is_for() {
    assert_none(|source| {
        Vec::from_iter((!source.text.starts_with("//! ")).then(|| "no //! line".into()))
    });
}

#[test]
fn no_two_types_share_a_name() {
    let mut files = BTreeMap::<String, Vec<String>>::new();
    for source in sources() {
        for line in source.text.lines().filter(|line| !line.starts_with(' ')) {
            let mut words = line.split(' ').skip_while(|word| word.starts_with("pub"));
            if let (Some("struct" | "enum" | "trait" | "type"), Some(rest)) =
                (words.next(), words.next())
            {
                let name = rest.split(|it: char| !it.is_alphanumeric()).next().unwrap();
                files
                    .entry(name.into())
                    .or_default()
                    .push(source.path.clone());
            }
        }
    }
    files.retain(|_, files| files.len() > 1);
    assert!(files.is_empty(), "{files:#?}");
}
