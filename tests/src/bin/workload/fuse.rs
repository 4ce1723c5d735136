//! An empty FUSE file system that is not Gluster, though it uses `readv` and `writev` likewise.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut, Read, Write};
use std::os::fd::AsRawFd;
use std::path::Path;

use anyhow::Result;
use fstrace_tests::Ledger;
use nix::mount::{MsFlags, mount};

const LOOKUP: u32 = 1;
const FORGET: u32 = 2;
const GETATTR: u32 = 3;
const STATFS: u32 = 17;
const INIT: u32 = 26;
const INTERRUPT: u32 = 36;
const BATCH_FORGET: u32 = 42;

pub fn serve(dir: &Path, kind: &str, source: &str, uid: u32) -> Result<Ledger> {
    let mut device = File::options().read(true).write(true).open("/dev/fuse")?;
    let fd = device.as_raw_fd();
    let options = format!("fd={fd},rootmode=40000,user_id={uid},group_id={uid},allow_other");
    mount(
        Some(source),
        dir,
        Some(kind),
        MsFlags::MS_NOSUID,
        Some(&*options),
    )?;
    crate::become_user(uid)?;
    crate::ready()?;
    let (mut header, mut body) = ([0; 40], vec![0; 1 << 20]);
    loop {
        let mut parts = [IoSliceMut::new(&mut header), IoSliceMut::new(&mut body)];
        match device.read_vectored(&mut parts) {
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => return Ok(Ledger::new()),
            other => other?,
        };
        let (errno, words) = match u32::from_ne_bytes(header[4..8].try_into()?) {
            FORGET | BATCH_FORGET | INTERRUPT => continue,
            // Protocol 7.22, no features, writes of one page.
            INIT => (0, vec![7, 22, 0, 0, 0, 4096]),
            GETATTR => (0, root_attributes()),
            STATFS => (0, vec![0; 20]),
            LOOKUP => (libc::ENOENT, Vec::new()),
            _ => (libc::ENOSYS, Vec::new()),
        };
        let answer: Vec<u8> = words.into_iter().flat_map(u32::to_ne_bytes).collect();
        let length = 16 + answer.len() as u32;
        let unique = &header[8..16];
        let reply = [&length.to_ne_bytes(), &(-errno).to_ne_bytes(), unique].concat();
        let written = device.write_vectored(&[IoSlice::new(&reply), IoSlice::new(&answer)])?;
        assert_eq!(written, length as usize);
    }
}

/// `struct fuse_attr_out`, in which only the mode and the number of links are not zero.
fn root_attributes() -> Vec<u32> {
    let mut words = vec![0; 26];
    words[19] = libc::S_IFDIR | 0o755;
    words[20] = 2;
    words
}
