//! Takes the files that `--btf` names, and gives the types of the modules that they describe.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};

use crate::bounded;
use crate::kernel::Btf;
use crate::trace::client::Clients;

/// A module with its debugging data has a few tens of megabytes.
const MOST_BYTES: u64 = 256 << 20;
/// The file may lie on the file system that hangs.
const PATIENCE: Duration = Duration::from_secs(10);
const REMEDY: &str = "make one with `pahole --btf_encode_detached FILE MODULE.ko.debug`";

pub struct BtfFile {
    pub name: String,
    pub btf: Btf,
}

impl BtfFile {
    pub fn open(path: &Path, kernel: &Arc<Btf>, clients: Clients) -> Result<Self> {
        let name = path.display().to_string();
        let path = path.to_owned();
        let data = bounded::run(PATIENCE, move || read(&path))
            .context("it does not answer; copy it to a local disk")
            .flatten();
        let btf = data.and_then(|data| parse(&data, kernel, clients));
        let btf = btf.with_context(|| format!("cannot use --btf {name}"))?;
        Ok(Self { name, btf })
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut data = Vec::new();
    File::open(path)?
        .take(MOST_BYTES + 1)
        .read_to_end(&mut data)?;
    ensure!(
        data.len() as u64 <= MOST_BYTES,
        "it has over {} MiB, and so is no module's BTF; {REMEDY}",
        MOST_BYTES >> 20
    );
    Ok(data)
}

/// Takes plain BTF, or a module to which `pahole -J` has added it.
fn parse(data: &[u8], kernel: &Arc<Btf>, clients: Clients) -> Result<Btf> {
    let types = match object::File::parse(data) {
        Ok(module) => (module.section_by_name(".BTF"))
            .with_context(|| format!("it is a module or program without BTF; {REMEDY}"))?
            .data()?,
        Err(_) => data,
    };
    let protocols = || clients.iter().flat_map(|it| it.probes.protocols);
    let has_requests = |btf: &Btf| protocols().any(|it| (it.layout)(btf).is_ok());
    let alone = Btf::parse(types, None).map_err(|error| anyhow::anyhow!("{error}; {REMEDY}"))?;
    if has_requests(&alone) {
        return Ok(alone);
    }
    // A module's types may continue the kernel's, and nothing in the file says so.
    let continued = Btf::parse(types, Some(Arc::clone(kernel)))?;
    let modules = Vec::from_iter(protocols().map(|it| it.module)).join(", ");
    ensure!(
        has_requests(&continued),
        "it describes no requests; it must be the BTF of one of the modules {modules}"
    );
    Ok(continued)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::tracing::clients;
    use crate::kernel::BtfBuilder;

    #[test]
    fn a_file_that_is_of_no_use_is_refused_with_the_cause() {
        let mut types = BtfBuilder::default();
        let int = types.integer(4);
        types.structure("file", &[("f_mode", int)]);
        let other = types.finish();
        let kernel = Arc::new(Btf::parse(&other, None).unwrap());
        let program = std::fs::read("/bin/sh").unwrap();
        for (data, cause) in [
            (&b""[..], "it is not BTF; make one with `pahole"),
            (b"struct ptlrpc_request { int rq_type; };", "it is not BTF"),
            (&other[..other.len() - 1], "it is cut short"),
            (&other, "one of the modules"),
            (&program, "without BTF"),
        ] {
            let error = parse(data, &kernel, clients()).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
