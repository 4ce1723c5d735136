//! Finds the texts inside gzip files and tar archives, as a stream and never on disk.

use std::{
    cell::Cell,
    io::{self, BufRead, BufReader, Read},
};

use anyhow::{Result, ensure};
use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;

use crate::stats::parse::TextOrigin;

/// A `.tgz` of `.gz` files has three layers.
const MOST_LAYERS: usize = 4;
const LARGEST_UNPACKED: u64 = 8 << 30;
/// Guards against decompression bombs: past `ALWAYS_ALLOWED` bytes, a file may unpack to only this
/// many times its size. Counters compress by a hundred times at most.
const TIGHTEST_PACKING: u64 = 400;
const ALWAYS_ALLOWED: u64 = 64 << 20;
const BUFFER: usize = 128 << 10;
/// Enough to hold a tar header.
const HEAD: u64 = 512;

/// One file that was found: its text, or why it has none.
pub enum UnpackedFile<'a> {
    Text(&'a mut dyn BufRead),
    Binary(&'static str),
}

type VisitFile<'a> = dyn FnMut(UnpackedFile, &TextOrigin, bool) -> Result<()> + 'a;

/// Calls `visit` with each file in `source`, and with whether an archive held it.
pub fn unpack(source: &mut dyn Read, origin: &TextOrigin, visit: &mut VisitFile) -> Result<()> {
    let sizes = UnpackedSizes::default();
    let mut counted = CountingReader {
        source,
        note: |bytes| {
            sizes.packed.update(|packed| packed + bytes);
            Ok(())
        },
    };
    layer(&mut counted, origin, Packing::default(), &sizes, visit)
}

#[derive(Clone, Copy, Default)]
struct Packing {
    layers: usize,
    in_archive: bool,
}

fn layer(
    source: &mut dyn Read,
    origin: &TextOrigin,
    packing: Packing,
    sizes: &UnpackedSizes,
    visit: &mut VisitFile,
) -> Result<()> {
    let head = head_of(source)?;
    let whole = head.chain(source);
    let is_gzip = head.starts_with(&[0x1f, 0x8b]);
    let is_tar = head.get(257..262) == Some(b"ustar");
    let mut inner = Packing {
        layers: packing.layers + 1,
        ..packing
    };
    ensure!(
        !(is_gzip || is_tar) || inner.layers <= MOST_LAYERS,
        "it is packed in more layers than the limit of {MOST_LAYERS}"
    );
    if is_gzip {
        let mut origin = origin.clone();
        if origin.path.extension().is_some_and(|end| end == "gz") {
            origin.path.set_extension("");
        }
        let mut unpacked = CountingReader {
            source: &mut MultiGzDecoder::new(whole),
            note: |bytes| sizes.add_unpacked(bytes),
        };
        return layer(&mut unpacked, &origin, inner, sizes, visit);
    }
    if is_tar {
        inner.in_archive = true;
        for entry in tar::Archive::new(whole).entries()? {
            let mut entry = entry?;
            ensure!(entry.size() <= LARGEST_UNPACKED, "{}", too_large());
            if entry.header().entry_type().is_file() {
                let path = entry.path()?.into_owned();
                let name = format!("{}({})", origin.name, path.display());
                let origin = TextOrigin {
                    name,
                    path,
                    host: None,
                };
                layer(&mut entry, &origin, inner, sizes, visit)?;
            }
        }
        return Ok(());
    }
    let mut decoded = DecodeReaderBytes::new(whole);
    let head = head_of(&mut decoded)?;
    let mut text = BufReader::with_capacity(BUFFER, head.chain(decoded));
    let member = match why_binary(&head) {
        Some(reason) => UnpackedFile::Binary(reason),
        None => UnpackedFile::Text(&mut text),
    };
    visit(member, origin, packing.in_archive)
}

fn head_of(source: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    source.take(HEAD).read_to_end(&mut head)?;
    Ok(head)
}

fn why_binary(head: &[u8]) -> Option<&'static str> {
    let packings: [&[u8]; 4] = [b"PK\x03\x04", b"\xfd7zXZ", b"BZh9", b"\x28\xb5\x2f\xfd"];
    if packings.iter().any(|magic| head.starts_with(magic)) {
        return Some("it is packed with zip, xz, bzip2 or zstd; unpack it, or pipe it to `-`");
    }
    let zeros = head.iter().filter(|byte| **byte == 0).count();
    (zeros > 0 && zeros > head.len() / 4).then_some(
        "it is not text, or is UTF-16 without a byte-order mark, which `iconv -f UTF-16LE` converts",
    )
}

#[derive(Default)]
struct UnpackedSizes {
    packed: Cell<u64>,
    unpacked: Cell<u64>,
}

impl UnpackedSizes {
    fn add_unpacked(&self, bytes: u64) -> io::Result<()> {
        self.unpacked.update(|unpacked| unpacked + bytes);
        let allowed = self.packed.get().saturating_mul(TIGHTEST_PACKING);
        match self.unpacked.get() <= allowed.clamp(ALWAYS_ALLOWED, LARGEST_UNPACKED) {
            true => Ok(()),
            false => Err(io::Error::other(too_large())),
        }
    }
}

fn too_large() -> String {
    format!(
        "it unpacks to more than the limit of {} GiB, or of {TIGHTEST_PACKING} times its size; \
         unpack it yourself, or pipe it to `-`",
        LARGEST_UNPACKED >> 30
    )
}

/// Tells `note` how many bytes pass.
struct CountingReader<'a, F> {
    source: &'a mut dyn Read,
    note: F,
}

impl<F: Fn(u64) -> io::Result<()>> Read for CountingReader<'_, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        (self.note)(length as u64)?;
        Ok(length)
    }
}
