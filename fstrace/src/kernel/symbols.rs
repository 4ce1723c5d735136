//! Takes the names of kernel functions, and gives their addresses and modules from kallsyms.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;

use anyhow::{Context, Result, bail};

use super::interned;

/// The kernel functions that were asked for.
#[derive(Default)]
pub struct Symbols {
    /// Keyed by the name in the source, without a compiler's suffix.
    functions: HashMap<&'static str, Vec<Symbol>>,
    /// The start addresses of enough other functions to tell where each of `functions` ends.
    starts: Vec<u64>,
    /// The addresses of those that are variables of the kernel itself.
    variables: HashMap<&'static str, u64>,
}

struct Symbol {
    address: u64,
    module: Option<String>,
    /// The compiler's suffix, such as `isra.4`.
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
    /// `None` if the function is built into the kernel.
    pub module: Option<&'a str>,
    /// `None` if `kptr_restrict` hides addresses.
    pub address: Option<u64>,
    /// `address` lies inside the function, so a probe cannot fall back on the name.
    pub is_within: bool,
}

impl Symbols {
    /// Also takes the functions that begin at `addresses`, whatever their names.
    pub fn read(wanted: &HashSet<&'static str>, addresses: &HashSet<u64>) -> Result<Self> {
        let file = File::open("/proc/kallsyms");
        file.and_then(|file| Self::parse_with(BufReader::new(file), wanted, addresses))
            .context("cannot read /proc/kallsyms")
    }

    #[cfg(test)]
    pub fn parse(list: impl BufRead, wanted: &HashSet<&'static str>) -> io::Result<Self> {
        Self::parse_with(list, wanted, &HashSet::new())
    }

    pub fn parse_with(
        mut list: impl BufRead,
        wanted: &HashSet<&'static str>,
        addresses: &HashSet<u64>,
    ) -> io::Result<Self> {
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
            if let [b' ', b'd' | b'D', b' ', name @ .., b'\n'] = rest
                && let Ok(place) = wanted.binary_search_by(|it| it.as_bytes().cmp(name))
            {
                symbols
                    .variables
                    .insert(wanted[place], parse_address(address));
            }
            let [b' ', b't' | b'T', b' ', rest @ ..] = rest else {
                continue;
            };
            let (name, rest) =
                rest.split_at(memchr::memchr3(b'.', b'\t', b'\n', rest).unwrap_or(rest.len()));
            // The kernel's own symbols are sorted by address, so a wanted function ends at the next
            // line. A module's are not, so all of their addresses are kept.
            if std::mem::take(&mut follows_wanted) || rest.ends_with(b"]\n") {
                symbols.starts.push(parse_address(address));
            }
            let by_name = wanted.binary_search_by(|it| it.as_bytes().cmp(name));
            let by_address = || {
                let is_wanted =
                    !addresses.is_empty() && addresses.contains(&parse_address(address));
                is_wanted.then(|| interned(&String::from_utf8_lossy(name)))
            };
            if let Some(name) = by_name.ok().map(|place| wanted[place]).or_else(by_address) {
                follows_wanted = true;
                let rest = str::from_utf8(rest).unwrap_or_default();
                let symbol = Symbol::new(parse_address(address), rest.trim_end());
                symbols.functions.entry(name).or_default().push(symbol);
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

    /// The function that begins at one of the addresses that were asked for.
    pub fn at(&self, address: u64) -> Option<KernelFunction<'_>> {
        let found = self.functions.iter().filter_map(|(name, symbols)| {
            let symbol = symbols.iter().find(|it| it.address == address)?;
            Some(KernelFunction {
                name,
                module: symbol.module.as_deref(),
                address: Some(address),
                is_within: false,
            })
        });
        // A function may have several names.
        found.min_by_key(|it| it.name)
    }

    /// The address of a variable with an initial value, unless the kernel hides it.
    pub fn variable(&self, name: &str) -> Option<u64> {
        self.variables.get(name).copied().filter(|it| *it != 0)
    }

    /// Whether the kernel itself has the function, or a copy of it.
    pub fn has(&self, name: &'static str) -> bool {
        !matches!(self.find(&[name], ""), Ok(None))
    }

    /// The first of `names` that exists, or `None`. Fails if the compiler left only a copy, such as
    /// `name.isra.0`, whose arguments may have moved.
    pub fn find(&self, names: &[&'static str], module: &str) -> Result<Option<KernelFunction<'_>>> {
        for &name in names {
            if let Some(symbol) = self.named(name, module).find(|it| it.suffix.is_none()) {
                return Ok(Some(KernelFunction {
                    name,
                    module: symbol.module.as_deref(),
                    address: Some(symbol.address).filter(|address| *address != 0),
                    is_within: false,
                }));
            }
            let mut suffixes = self
                .named(name, module)
                .filter_map(|it| it.suffix.as_deref());
            // A cold part is a piece of a function, not a copy of it.
            if let Some(suffix) = suffixes.find(|it| !it.contains("cold")) {
                bail!("the compiler left only {name}.{suffix}, whose arguments may have moved");
            }
        }
        Ok(None)
    }
}
