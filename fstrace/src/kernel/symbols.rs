//! The kernel's functions, from kallsyms.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;

use anyhow::{Context, Result};

/// Those of a kernel's functions that were asked for.
#[derive(Default)]
pub struct Symbols {
    /// By the name in the source, without a compiler's suffix.
    functions: HashMap<&'static str, Vec<Symbol>>,
    /// Where other functions begin, among them the next after each of those.
    starts: Vec<u64>,
}

struct Symbol {
    address: u64,
    module: Option<String>,
    /// Such as `isra.4`.
    suffix: Option<String>,
}

impl Symbol {
    /// `after_name` is such as `.isra.4`, and then a tab and `[module]`. Either may be absent.
    fn new(address: u64, after_name: &str) -> Self {
        let (suffix, module) = after_name.split_once('\t').unzip();
        Self {
            address,
            module: module.map(|it| it.trim_matches(['[', ']']).to_owned()),
            suffix: suffix
                .unwrap_or(after_name)
                .strip_prefix('.')
                .map(str::to_owned),
        }
    }
}

/// Zero stands for an address that is hidden.
fn parse_address(digits: &[u8]) -> u64 {
    let digits = str::from_utf8(digits).unwrap_or_default();
    u64::from_str_radix(digits, 16).unwrap_or(0)
}

/// A function that exists in the running kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelFunction<'a> {
    pub name: &'static str,
    /// Nothing if it is built in.
    pub module: Option<&'a str>,
    /// Nothing if `kptr_restrict` hides it.
    pub address: Option<u64>,
    /// The address is that of an instruction within it, for which its name cannot stand.
    pub is_within: bool,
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
        let mut follows_wanted = false;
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
            // The kernel's own are in the order of their addresses, but a module's are not.
            if std::mem::take(&mut follows_wanted) || rest.ends_with(b"]\n") {
                symbols.starts.push(parse_address(address));
            }
            if let Ok(place) = wanted.binary_search_by(|it| it.as_bytes().cmp(name)) {
                follows_wanted = true;
                let rest = str::from_utf8(rest).unwrap_or_default();
                let symbol = Symbol::new(parse_address(address), rest.trim_end());
                symbols
                    .functions
                    .entry(wanted[place])
                    .or_default()
                    .push(symbol);
            }
        }
        Ok(symbols)
    }

    /// The symbols of this name in `module`, and then in the kernel itself, where the module may be
    /// built in.
    fn named(&self, name: &str, module: &str) -> impl Iterator<Item = &Symbol> {
        let all = self.functions.get(name).into_iter().flatten();
        let (in_module, built_in): (Vec<_>, Vec<_>) = all
            .filter(|it| it.module.as_deref().is_none_or(|its| its == module))
            .partition(|it| it.module.is_some());
        in_module.into_iter().chain(built_in)
    }

    /// The addresses of a function's code, and of the copies and parts that the compiler made.
    pub fn code(&self, name: &str, module: &str) -> impl Iterator<Item = Range<u64>> {
        self.named(name, module).filter_map(|symbol| {
            let later = self.starts.iter().filter(|it| **it > symbol.address);
            Some(symbol.address..*later.min().filter(|_| symbol.address != 0)?)
        })
    }

    pub fn find(&self, name: &'static str, module: &str) -> Lookup<'_> {
        let candidates = || self.named(name, module);
        if let Some(symbol) = candidates().find(|it| it.suffix.is_none()) {
            return Lookup::Found(KernelFunction {
                name,
                module: symbol.module.as_deref(),
                address: Some(symbol.address).filter(|address| *address != 0),
                is_within: false,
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
