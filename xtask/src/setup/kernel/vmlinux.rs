//! Takes the kernel proper, with its BTF, out of an x86 boot image.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, bail};
use xshell::cmd;

use super::Kernel;
use crate::util::shell;

/// Places in the header of Linux's x86 boot protocol.
const SETUP_SECTORS_AT: usize = 0x1f1;
const PAYLOAD_OFFSET_AT: usize = 0x248;
const PAYLOAD_LENGTH_AT: usize = 0x24c;

impl Kernel {
    /// An ELF file, made once. Two processes must not ask at the same time.
    pub fn vmlinux(&self) -> Result<PathBuf> {
        let path = self.root.join("vmlinux");
        if path.exists() {
            return Ok(path);
        }
        let image = fs::read(self.image())?;
        // The build appends the unpacked length, which only gzip has of itself.
        let (unpacker, packed) = match payload(&image).context("the kernel is no bzImage")? {
            all @ [0x1f, 0x8b, ..] => ("gzip", all),
            [packed @ .., _, _, _, _] if packed.starts_with(b"\xfd7zXZ") => ("xz", packed),
            [packed @ .., _, _, _, _] if packed.starts_with(b"\x28\xb5") => ("zstd", packed),
            _ => bail!("the kernel's image is packed with none of gzip, xz and zstd"),
        };
        let sh = shell()?;
        let unpack = cmd!(sh, "{unpacker} --decompress --stdout").stdin(packed);
        let unfinished = path.with_extension("part");
        fs::write(&unfinished, unpack.output()?.stdout)?;
        fs::rename(unfinished, &path)?;
        Ok(path)
    }
}

fn payload(image: &[u8]) -> Option<&[u8]> {
    let number = |at: usize| Some(u32::from_le_bytes(*image.get(at..)?.first_chunk()?) as usize);
    let setup = (usize::from(*image.get(SETUP_SECTORS_AT)?) + 1) * 512;
    let rest = image.get(setup + number(PAYLOAD_OFFSET_AT)?..)?;
    rest.get(..number(PAYLOAD_LENGTH_AT)?)
}
