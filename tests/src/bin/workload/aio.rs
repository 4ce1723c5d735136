//! One transfer through each of the kernel's asynchronous interfaces, waited for at once.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr;

use anyhow::{Context, Result, ensure};
use io_uring::{IoUring, opcode, types};
use nix::errno::Errno;

#[derive(Clone, Copy)]
pub enum Direction {
    Read = 0,
    Write = 1,
}

pub fn uring(file: &File, direction: Direction, buffer: &mut [u8], offset: u64) -> Result<()> {
    let mut ring = IoUring::new(1)?;
    let (fd, data, size) = (
        types::Fd(file.as_raw_fd()),
        buffer.as_mut_ptr(),
        buffer.len() as u32,
    );
    let entry = match direction {
        Direction::Read => opcode::Read::new(fd, data, size).offset(offset).build(),
        Direction::Write => opcode::Write::new(fd, data, size).offset(offset).build(),
    };
    // SAFETY: the buffer and the file outlive the request, which is waited for below.
    unsafe { ring.submission().push(&entry) }?;
    ring.submit_and_wait(1)?;
    let result = ring.completion().next().context("no completion")?.result();
    ensure!(result == size as i32, "io_uring gave {result}");
    Ok(())
}

/// The kernel's `struct iocb`, on a little-endian machine.
#[repr(C)]
#[derive(Default)]
struct Request {
    data: u64,
    key: u32,
    rw_flags: u32,
    opcode: u16,
    priority: i16,
    fd: u32,
    buffer: u64,
    size: u64,
    offset: u64,
    reserved: u64,
    flags: u32,
    event_fd: u32,
}

/// The kernel's `struct io_event`.
#[repr(C)]
#[derive(Default)]
struct Completion {
    data: u64,
    request: u64,
    result: i64,
    second_result: i64,
}

/// The system calls that libaio wraps.
pub fn native(file: &File, direction: Direction, buffer: &mut [u8], offset: u64) -> Result<()> {
    let mut request = Request {
        opcode: direction as u16,
        fd: file.as_raw_fd() as u32,
        buffer: buffer.as_mut_ptr() as u64,
        size: buffer.len() as u64,
        offset,
        ..Request::default()
    };
    let requests = [&raw mut request];
    let (mut context, mut done) = (0_u64, Completion::default());
    let (one, forever) = (1_i64, ptr::null::<libc::timespec>());
    // SAFETY: every pointer is to a live value of the layout that the kernel expects, and
    // `io_destroy` waits for the request before the buffer is given back.
    unsafe {
        use libc::{SYS_io_destroy, SYS_io_getevents, SYS_io_setup, SYS_io_submit, syscall};
        Errno::result(syscall(SYS_io_setup, one, &raw mut context))?;
        Errno::result(syscall(SYS_io_submit, context, one, requests.as_ptr()))?;
        syscall(SYS_io_getevents, context, one, one, &raw mut done, forever);
        Errno::result(syscall(SYS_io_destroy, context))?;
    }
    let result = done.result;
    ensure!(result == buffer.len() as i64, "io_getevents gave {result}");
    Ok(())
}
