//! The kernel's functions, from kallsyms.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};

use anyhow::{Context, Result};

/// Those of a kernel's functions that were asked for.
#[derive(Default)]
pub struct Symbols {
    /// By the name in the source, without a compiler's suffix.
    functions: HashMap<&'static str, Vec<Symbol>>,
}

struct Symbol {
    address: u64,
    module: Option<String>,
    /// Such as `isra.4`.
    suffix: Option<String>,
}

impl Symbol {
    /// `after_name` is such as `.isra.4`, and then a tab and `[module]`. Either may be absent.
    fn new(address: &str, after_name: &str) -> Self {
        let (suffix, module) = after_name.split_once('\t').unzip();
        Self {
            address: u64::from_str_radix(address, 16).unwrap_or(0),
            module: module.map(|it| it.trim_matches(['[', ']']).to_owned()),
            suffix: suffix
                .unwrap_or(after_name)
                .strip_prefix('.')
                .map(str::to_owned),
        }
    }
}

/// A function that exists in the running kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelFunction<'a> {
    pub name: &'static str,
    /// Unless it is built in.
    pub module: Option<&'a str>,
    /// Unless `kptr_restrict` hides it.
    pub address: Option<u64>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Lookup<'a> {
    Found(KernelFunction<'a>),
    /// The compiler left only a copy, whose arguments may have moved.
    Cloned {
        suffix: &'a str,
    },
    Absent,
}

impl Symbols {
    pub fn read(wanted: &HashSet<&'static str>) -> Result<Self> {
        let file = File::open("/proc/kallsyms");
        file.and_then(|file| Self::parse(BufReader::new(file), wanted))
            .context("cannot read /proc/kallsyms")
    }

    pub fn parse(mut list: impl BufRead, wanted: &HashSet<&'static str>) -> io::Result<Self> {
        // There are some 200,000 lines, so nearly all must be passed over cheaply.
        let mut wanted = Vec::from_iter(wanted.iter().copied());
        wanted.sort_unstable();
        let (mut symbols, mut line) = (Self::default(), Vec::new());
        while {
            line.clear();
            list.read_until(b'\n', &mut line)? > 0
        } {
            let (address, rest) = line.split_at(memchr::memchr(b' ', &line).unwrap_or(0));
            let [b' ', b't' | b'T', b' ', rest @ ..] = rest else {
                continue;
            };
            let (name, rest) =
                rest.split_at(memchr::memchr3(b'.', b'\t', b'\n', rest).unwrap_or(rest.len()));
            if let Ok(place) = wanted.binary_search_by(|it| it.as_bytes().cmp(name)) {
                let text = |bytes| str::from_utf8(bytes).unwrap_or_default();
                let symbol = Symbol::new(text(address), text(rest).trim_end());
                symbols
                    .functions
                    .entry(wanted[place])
                    .or_default()
                    .push(symbol);
            }
        }
        Ok(symbols)
    }

    /// Looks in `module`, and in the kernel itself, where the module may be built in.
    pub fn find(&self, name: &'static str, module: &str) -> Lookup<'_> {
        let all = || self.functions.get(name).into_iter().flatten();
        let candidates = || {
            let in_module = all().filter(|it| it.module.as_deref() == Some(module));
            in_module.chain(all().filter(|it| it.module.is_none()))
        };
        if let Some(symbol) = candidates().find(|it| it.suffix.is_none()) {
            return Lookup::Found(KernelFunction {
                name,
                module: symbol.module.as_deref(),
                address: Some(symbol.address).filter(|address| *address != 0),
            });
        }
        // A cold part is a piece of a function, not a copy of it.
        candidates()
            .find_map(|it| {
                it.suffix
                    .as_deref()
                    .filter(|suffix| !suffix.contains("cold"))
            })
            .map_or(Lookup::Absent, |suffix| Lookup::Cloned { suffix })
    }
}
