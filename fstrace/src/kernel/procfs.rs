//! Reads files of /proc, and turns the kernel's bytes into text.

use std::fmt::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// Bytes as text, with those that are not UTF-8 written as `\xNN`.
pub fn text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// What comes before the first NUL.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

pub fn read(path: impl AsRef<Path>) -> Option<String> {
    std::fs::read(path).ok().map(|bytes| text(&bytes))
}

pub fn of_process(pid: u32, name: &str) -> PathBuf {
    format!("/proc/{pid}/{name}").into()
}

/// The entries of a folder whose names are numbers: processes, threads or descriptors.
pub fn numbers(folder: impl AsRef<Path>) -> Vec<u32> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

/// A file of `Name: value` lines, such as `status`. Unlike `stat`, `status` can be read without
/// waiting for a process that is stuck in exec.
pub struct Fields(String);

impl Fields {
    pub fn read(path: impl AsRef<Path>) -> Option<Self> {
        read(path).map(Self)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .lines()
            .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }

    /// The first of the value's numbers.
    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.split_whitespace().next()?.parse().ok()
    }
}

/// A number that the kernel tells of one of this process's descriptors.
pub fn descriptor_number<T: std::str::FromStr>(descriptor: &impl AsRawFd, name: &str) -> Option<T> {
    Fields::read(format!("/proc/self/fdinfo/{}", descriptor.as_raw_fd()))?.number(name)
}

/// The system call that a sleeping thread is in.
pub struct Syscall {
    pub number: libc::c_long,
    pub arguments: [u64; 5],
}

impl Syscall {
    pub fn of(pid: u32, tid: u32) -> Option<Self> {
        let line = read(of_process(pid, &format!("task/{tid}/syscall")))?;
        let mut words = line.split_whitespace();
        let number = words.next()?.parse().ok()?;
        let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        Some(Self {
            number,
            arguments: [
                argument()?,
                argument()?,
                argument()?,
                argument()?,
                argument()?,
            ],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_are_not_utf8_are_kept_as_escapes() {
        assert_eq!(text(b"caf\xc3\xa9 \xff\xc3"), "café \\xff\\xc3");
    }
}
