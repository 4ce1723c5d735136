//! The calls of the table in docs/operations.md, under the names that it gives them.

use std::ffi::CStr;
use std::fs::{self, File, Permissions};
use std::io::{Seek, SeekFrom};
use std::num::NonZero;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use fstrace_tests::Ledger;
use nix::errno::Errno;
use nix::fcntl::{
    FallocateFlags, FcntlArg, PosixFadviseAdvice, copy_file_range, fallocate, fcntl, posix_fadvise,
};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::sys::sendfile::sendfile;
use nix::sys::stat::{Mode, SFlag, fstat, mknod};
use nix::sys::statfs::fstatfs;

use crate::aio::{self, Direction};
use crate::buffer::{Buffer, PAGE, read_write};
use crate::child;

const ATTRIBUTE: &CStr = c"trusted.test";

/// What one repetition of a call works on: a file of one page that is not cached.
struct Subject {
    name: String,
    /// A name that does not exist, unless the call needs it to.
    other: String,
    file: File,
    /// Where `sendfile` and `copy_file_range` write.
    sink: Option<File>,
}

pub fn run(dir: &Path, call: &str, times: u32) -> Result<Ledger> {
    fs::create_dir(dir)?;
    std::env::set_current_dir(dir)?;
    let subjects: Result<Vec<_>> = (0..times).map(|index| prepare(call, index)).collect();
    let subjects = subjects?;
    crate::ready()?;
    let mut ledger = Ledger::new();
    let calls = || subjects.iter().try_for_each(|subject| make(call, subject));
    ledger.pid = child::run(None, calls)?;
    Ok(ledger)
}

fn prepare(call: &str, index: u32) -> Result<Subject> {
    let (name, other) = (format!("file{index}"), format!("other{index}"));
    let direct = read_write(true).create_new(true).open(&name)?;
    direct.write_all_at(&Buffer::new(PAGE), 0)?;
    let file = read_write(call.ends_with("direct")).open(&name)?;
    posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
    let mut sink = None;
    match call {
        "read, cached" | "sendfile, cached" => file.read_exact_at(&mut [0; PAGE], 0)?,
        "getxattr" | "removexattr" => set_attribute(&file)?,
        "readlink" => symlink(&name, &other)?,
        "rmdir" | "list a directory" => fs::create_dir(&other)?,
        "unlink" | "rename" | "open and close" => drop(File::create_new(&other)?),
        "copy_file_range" => {
            // The kernel cuts the range at the size that it knows, and Lustre 2.15 tells it only when asked.
            file.metadata()?;
            sink = Some(File::create_new(&other)?);
        }
        _ => {}
    }
    if call.starts_with("sendfile") {
        sink = Some(tempfile::tempfile()?);
    }
    Ok(Subject {
        name,
        other,
        file,
        sink,
    })
}

fn make(call: &str, subject: &Subject) -> Result<()> {
    let Subject {
        name, other, file, ..
    } = subject;
    let sink = || subject.sink.as_ref().expect("it was prepared");
    let mut page = Buffer::new(PAGE);
    match call {
        "read" | "read, cached" | "read, direct" => file.read_exact_at(&mut page, 0)?,
        "write" | "write, direct" => file.write_all_at(&page, 0)?,
        "io_uring read" | "io_uring read, direct" => {
            aio::uring(file, Direction::Read, &mut page, 0)?;
        }
        "io_uring write, direct" => aio::uring(file, Direction::Write, &mut page, 0)?,
        "libaio read, direct" => aio::native(file, Direction::Read, &mut page, 0)?,
        "libaio write, direct" => aio::native(file, Direction::Write, &mut page, 0)?,
        "sendfile" | "sendfile, cached" => whole(sendfile(sink(), file, Some(&mut 0), PAGE)?)?,
        "copy_file_range" => whole(copy_file_range(file, Some(&mut 0), sink(), None, PAGE)?)?,
        "mmap" => map(file).map(drop)?,
        // SAFETY: the mapping is one readable page of a file that has one.
        "mmap and load" => _ = unsafe { map(file)?.read_volatile() },
        // SAFETY: the mapping is one writable page of a file that has one.
        "mmap and store" => unsafe { map(file)?.write_volatile(1) },
        "mmap, store and sync_file_range" => {
            // SAFETY: as above.
            unsafe { map(file)?.write_volatile(1) };
            start_writeback(file)?;
        }
        "open, load and close" => {
            let page = map(&read_write(false).open(name)?)?;
            // SAFETY: as for "mmap and load", and nothing uses the mapping afterwards.
            unsafe {
                page.read_volatile();
                munmap(std::ptr::NonNull::new_unchecked(page.cast()), PAGE)?;
            }
        }
        "unknown ioctl" => ensure!(unknown_ioctl(file).is_err()),
        "fsync" => file.sync_all()?,
        "ftruncate" => file.set_len(1)?,
        "fallocate" => {
            let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
            fallocate(file, punch, 0, PAGE as i64)?;
        }
        "lseek" => _ = (&mut &*file).seek(SeekFrom::Start(1))?,
        "flock" => file.lock()?,
        "fcntl lock" => lock_range(file)?,
        "create and close" => drop(File::create_new(other)?),
        "open and close" => drop(File::open(other)?),
        "open a missing name" => ensure!(File::open(other).is_err()),
        "stat" => _ = fs::metadata(name)?,
        "stat a missing name" => ensure!(fs::metadata(other).is_err()),
        "fchmod" => file.set_permissions(Permissions::from_mode(0o600))?,
        "fstatfs" => _ = fstatfs(file)?,
        "mkdir" => fs::create_dir(other)?,
        "rmdir" => fs::remove_dir(other)?,
        "list a directory" => list_empty(other)?,
        "unlink" => fs::remove_file(other)?,
        "rename" => fs::rename(other, format!("{other}.renamed"))?,
        "link" => fs::hard_link(name, other)?,
        "symlink" => symlink(name, other)?,
        "readlink" => _ = fs::read_link(other)?,
        "mknod a FIFO" => mknod(other.as_str(), SFlag::S_IFIFO, Mode::S_IRWXU, 0)?,
        "mknod a file" => mknod(other.as_str(), SFlag::S_IFREG, Mode::S_IRWXU, 0)?,
        "setxattr" => set_attribute(file)?,
        "getxattr" => get_attribute(file, &mut page)?,
        "getxattr, missing" => ensure!(get_attribute(file, &mut page) == Err(Errno::ENODATA)),
        "listxattr" => list_attributes(file, &mut page)?,
        "removexattr" => remove_attribute(file)?,
        _ => bail!("the workload knows no call named `{call}`"),
    }
    Ok(())
}

fn whole(moved: usize) -> Result<()> {
    ensure!(moved == PAGE, "only {moved} bytes were moved");
    Ok(())
}

/// Maps the file's page until the process ends.
fn map(file: &File) -> Result<*mut u8> {
    let size = NonZero::new(PAGE).expect("a page is not empty");
    let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    // SAFETY: the kernel picks the address, so no memory that is in use changes.
    let address = unsafe { mmap(None, size, access, MapFlags::MAP_SHARED, file, 0) }?;
    Ok(address.as_ptr().cast())
}

/// The system calls of glibc's `opendir` and `readdir`. musl's leave out the `fstat`.
fn list_empty(path: &str) -> Result<()> {
    let mut options = File::options();
    let directory = options
        .read(true)
        .custom_flags(libc::O_DIRECTORY)
        .open(path)?;
    fstat(&directory)?;
    let (fd, mut entries) = (directory.as_raw_fd(), [0u8; PAGE]);
    loop {
        // SAFETY: the buffer is as long as stated.
        let filled = unsafe { libc::syscall(libc::SYS_getdents64, fd, entries.as_mut_ptr(), PAGE) };
        match Errno::result(filled)? {
            0 => return Ok(()),
            // `.` and `..` take 24 bytes each.
            bytes => ensure!(bytes <= 48, "{path} is not empty"),
        }
    }
}

fn start_writeback(file: &File) -> nix::Result<()> {
    // SAFETY: it takes no memory.
    let result =
        unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
    Errno::result(result).map(drop)
}

fn unknown_ioctl(file: &File) -> nix::Result<()> {
    let request = nix::request_code_none!(b'z', 0xfe);
    // SAFETY: the request has no argument.
    Errno::result(unsafe { libc::ioctl(file.as_raw_fd(), request, 0) }).map(drop)
}

fn lock_range(file: &File) -> nix::Result<()> {
    let range = libc::flock {
        l_type: libc::F_WRLCK as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: 0,
        l_len: 1,
        l_pid: 0,
    };
    fcntl(file, FcntlArg::F_SETLK(&range)).map(drop)
}

fn set_attribute(file: &File) -> nix::Result<()> {
    let (fd, name, value) = (file.as_raw_fd(), ATTRIBUTE.as_ptr(), b"value");
    // SAFETY: the name ends in a zero, and the value is as long as stated.
    let result = unsafe { libc::fsetxattr(fd, name, value.as_ptr().cast(), value.len(), 0) };
    Errno::result(result).map(drop)
}

fn get_attribute(file: &File, value: &mut [u8]) -> nix::Result<()> {
    let (fd, name) = (file.as_raw_fd(), ATTRIBUTE.as_ptr());
    // SAFETY: the name ends in a zero, and the buffer is as long as stated.
    let result = unsafe { libc::fgetxattr(fd, name, value.as_mut_ptr().cast(), value.len()) };
    Errno::result(result).map(drop)
}

fn list_attributes(file: &File, list: &mut [u8]) -> nix::Result<()> {
    // SAFETY: the buffer is as long as stated.
    let result =
        unsafe { libc::flistxattr(file.as_raw_fd(), list.as_mut_ptr().cast(), list.len()) };
    Errno::result(result).map(drop)
}

fn remove_attribute(file: &File) -> nix::Result<()> {
    // SAFETY: the name ends in a zero.
    Errno::result(unsafe { libc::fremovexattr(file.as_raw_fd(), ATTRIBUTE.as_ptr()) }).map(drop)
}
