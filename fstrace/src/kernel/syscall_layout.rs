//! Finds where the tracepoints of `readv` and `writev` put a call's arguments and result, by making
//! calls whose values are known.
//!
//! Nothing else tells. The context is a struct on the kernel's stack that BTF lacks, and on RHEL 9.3
//! it is not the one that the tracepoint's `format` file describes.

use std::io::{IoSlice, IoSliceMut, Read, Write};
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use fstrace_common::count::CONTEXT_WORDS;

use super::{Hook, KernelReader, Link, Maps, ProbeLoader, ProgramName, ProgramSpec, Tracefs};

/// Indexes of 8-byte words in the tracepoints' contexts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SyscallLayout {
    pub read_arguments: usize,
    pub read_result: usize,
    pub write_arguments: usize,
}

impl SyscallLayout {
    pub const READ_ENTER: &str = "sys_enter_readv";
    pub const READ_EXIT: &str = "sys_exit_readv";
    pub const WRITE_ENTER: &str = "sys_enter_writev";
}

/// Keep this until the real programs are attached: taking the last program off a tracepoint makes
/// the kernel wait.
pub struct SyscallCalibration {
    pub layout: SyscallLayout,
    links: Vec<Link>,
}

impl SyscallCalibration {
    pub fn run(loader: &ProbeLoader, tracefs: &Tracefs, maps: &Maps) -> Result<Self> {
        let names = [
            SyscallLayout::READ_ENTER,
            SyscallLayout::READ_EXIT,
            SyscallLayout::WRITE_ENTER,
        ];
        let attach = |(id, name)| {
            let mut spec = ProgramSpec::default();
            spec.probe.id = id;
            let hook = Hook::Syscall { first_argument: 0 };
            let program = loader.load(ProgramName::PeekContext, hook, &spec)?;
            Link::syscall(&program, tracefs, name)
        };
        let links = (0..).zip(names).map(attach).collect::<Result<_>>()?;
        let memory = KernelReader::new(maps);
        // The kernel may skip a program now and then, so not every trial need answer. A layout is
        // believed once two calls of different lengths have shown it.
        let mut found = Vec::new();
        for bytes in [173, 211, 307, 401] {
            found.extend(trial(&memory, bytes)?);
        }
        let layout = agreed(&found).context(
            "the arguments and results of known calls are not to be found in this kernel's \
             syscall tracepoints",
        )?;
        log::info!("syscall tracepoints: {layout:?}");
        Ok(Self { layout, links })
    }
}

impl Drop for SyscallCalibration {
    fn drop(&mut self) {
        Link::detach_all(std::mem::take(&mut self.links));
    }
}

/// Sends `bytes` through a pipe.
fn trial(memory: &KernelReader, bytes: usize) -> Result<Option<SyscallLayout>> {
    let (mut reader, mut writer) = std::io::pipe()?;
    let (sent, mut received) = (vec![0; bytes], vec![0; bytes]);
    let (from, mut into) = ([IoSlice::new(&sent)], [IoSliceMut::new(&mut received)]);
    let written = [writer.as_raw_fd() as u64, from.as_ptr() as u64, 1];
    let read = [reader.as_raw_fd() as u64, into.as_ptr() as u64, 1];
    let mut outcome = Ok(0);
    let [read_enter, read_exit, write_enter, ..] = memory.contexts_during(|| {
        outcome = (writer.write_vectored(&from)).and_then(|_| reader.read_vectored(&mut into));
    });
    let result = [outcome? as u64];
    let layout = || {
        Some(SyscallLayout {
            read_arguments: place(&read_enter, libc::SYS_readv, &read)?,
            read_result: place(&read_exit, libc::SYS_readv, &result)?,
            write_arguments: place(&write_enter, libc::SYS_writev, &written)?,
        })
    };
    Ok(layout())
}

/// The first word from which `context` holds `values`. The call's number must be in either half of
/// the word before, as padding may hold what an earlier call left on the stack.
fn place(context: &[u64; CONTEXT_WORDS], number: libc::c_long, values: &[u64]) -> Option<usize> {
    (1..CONTEXT_WORDS).find(|&at| {
        let halves: [u32; 2] = bytemuck::cast(context[at - 1]);
        halves.contains(&(number as u32)) && context[at..].starts_with(values)
    })
}

fn agreed(found: &[SyscallLayout]) -> Option<SyscallLayout> {
    let (first, others) = found.split_first()?;
    (!others.is_empty() && others.iter().all(|it| it == first)).then_some(*first)
}

#[cfg(test)]
mod tests {
    use super::*;

    const REGISTERS: u64 = 0xffff_c900_0001_3f58;

    #[test]
    fn values_are_found_after_the_calls_number_whatever_the_padding_holds() {
        let upstream = [REGISTERS, 19, 173, 0, 0, 0, 0, 0];
        let rhel_9_3 = [REGISTERS, 173, 19, 173, 0, 0, 0, 0];
        let rhel_9_6 = [REGISTERS, 19 << 32 | 0xdead, 173, 173, 0, 0, 0, 0];
        let places = [upstream, rhel_9_3, rhel_9_6].map(|it| place(&it, 19, &[173]));
        assert_eq!(places, [Some(2), Some(3), Some(2)]);
        assert_eq!(place(&upstream, 19, &[173, 5]), None);
        assert_eq!(place(&[0; 8], 19, &[173]), None);
    }

    #[test]
    fn one_trial_is_not_believed_nor_two_that_differ() {
        let [usual, shifted] = [2, 3].map(|word| SyscallLayout {
            read_arguments: 2,
            read_result: word,
            write_arguments: 2,
        });
        assert_eq!(agreed(&[usual, usual]), Some(usual));
        assert_eq!(agreed(&[usual]), None);
        assert_eq!(agreed(&[usual, usual, shifted]), None);
    }
}
