//! Finds functions in a daemon's libraries, which distributions strip of all but their exports.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use object::{Object, ObjectSegment, ObjectSymbol, RelocationTarget};

use crate::bounded;
use crate::kernel::{UserFunction, procfs};

pub struct Library {
    pid: u32,
    name: &'static str,
    file: PathBuf,
    data: Vec<u8>,
}

impl Library {
    /// Reads the file that the process has mapped, even if it is in a container or has since been
    /// replaced. `name` is a part of its path.
    pub fn of(pid: u32, name: &'static str) -> Result<Self> {
        let read = move || {
            let maps = procfs::read(procfs::of_process(pid, "maps"))?;
            let line = maps.lines().find(|line| line.contains(name))?;
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            let range = format!(
                "map_files/{}-{}",
                start.trim_start_matches('0'),
                end.trim_start_matches('0')
            );
            let file = procfs::of_process(pid, &range);
            Some(Self {
                pid,
                name,
                data: std::fs::read(&file).ok()?,
                file,
            })
        };
        let library = bounded::run(Duration::from_secs(5), read).flatten();
        library.with_context(|| format!("cannot read the daemon's {name}"))
    }

    pub fn function(&self, name: &str) -> Result<UserFunction> {
        self.find(name, |elf| exported(elf, name))
    }

    /// The function in the first slot of an exported table.
    pub fn first_of(&self, table: &str) -> Result<UserFunction> {
        self.find(table, |elf| {
            let slot = exported(elf, table)?;
            match elf.dynamic_relocations()?.find(|(at, _)| *at == slot) {
                Some((_, relocation)) => {
                    let base = match relocation.target() {
                        RelocationTarget::Symbol(index) => elf
                            .dynamic_symbols()
                            .find(|it| it.index() == index)?
                            .address(),
                        _ => 0,
                    };
                    base.checked_add_signed(relocation.addend())
                }
                // Packed relocations leave the address in the slot.
                None => {
                    let bytes = elf.segments().find_map(|it| it.data_range(slot, 8).ok()?)?;
                    Some(u64::from_ne_bytes(bytes.try_into().ok()?))
                }
            }
        })
    }

    fn find(
        &self,
        name: &str,
        address: impl Fn(&object::File) -> Option<u64>,
    ) -> Result<UserFunction> {
        let elf = object::File::parse(&*self.data)
            .with_context(|| format!("cannot read {}", self.name))?;
        let offset = address(&elf).and_then(|address| {
            elf.segments().find_map(|segment| {
                let within = address
                    .checked_sub(segment.address())
                    .filter(|it| *it < segment.size())?;
                segment.file_range().0.checked_add(within)
            })
        });
        let offset = offset.with_context(|| format!("{} does not export {name}", self.name))?;
        Ok(UserFunction {
            pid: self.pid,
            file: self.file.clone(),
            offset,
        })
    }
}

fn exported(elf: &object::File, name: &str) -> Option<u64> {
    elf.dynamic_symbols()
        .find(|it| it.is_definition() && it.name() == Ok(name))
        .map(|it| it.address())
}
