//! Reading kernel memory through a probe. It asks no file system anything, so it cannot hang.

use bytemuck::Pod;
use fstrace_common::count::{CONTEXT_WORDS, CONTEXTS, PEEK_BYTES};
use fstrace_common::probe::Route;
use nix::sys::prctl;

use super::Maps;

pub trait KernelMemory {
    /// Fills `into`, of at most [`PEEK_BYTES`], if all of it can be read.
    fn read_bytes(&self, address: u64, into: &mut [u8]) -> Option<()>;

    fn read<T: Pod>(&self, base: u64, offset: u64) -> Option<T> {
        let mut value = T::zeroed();
        self.read_bytes(
            base.checked_add(offset)?,
            bytemuck::bytes_of_mut(&mut value),
        )?;
        Some(value)
    }

    /// A pointer that is not null.
    fn pointer(&self, base: u64, offset: u64) -> Option<u64> {
        self.read(base, offset).filter(|pointer| *pointer != 0)
    }

    /// A string of at most `limit` bytes.
    fn string(&self, address: u64, limit: usize) -> Option<Vec<u8>> {
        // A read stays within an aligned piece, as the page after the string may be missing.
        const PIECE: u64 = 128;
        let mut text = Vec::new();
        while text.len() < limit {
            let at = address.checked_add(text.len() as u64)?;
            let piece = &mut [0; PIECE as usize][(at % PIECE) as usize..];
            self.read_bytes(at, piece)?;
            let end = memchr::memchr(0, piece);
            text.extend(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                break;
            }
        }
        text.truncate(limit);
        Some(text)
    }

    fn follow(&self, start: u64, route: &Route) -> Option<u64> {
        let mut offsets = route.offsets.iter().take(route.hops as usize);
        let end = offsets.try_fold(start, |at, offset| {
            self.pointer(at.wrapping_add_signed(*offset), 0)
        })?;
        (end != 0).then(|| end.wrapping_add_signed(route.bias))
    }
}

/// Reads kernel memory, as long as the `peek` program is attached.
pub struct KernelReader<'a> {
    maps: &'a Maps,
    tid: u32,
}

impl<'a> KernelReader<'a> {
    pub fn new(maps: &'a Maps) -> Self {
        Self {
            maps,
            tid: nix::unistd::gettid().as_raw() as u32,
        }
    }

    /// The calling thread's `task_struct`, if the program answers.
    pub fn current_task(&self) -> Option<u64> {
        self.ask(0, 0)?;
        // SAFETY: the answer is mapped, and the program has finished with it.
        Some(unsafe { (&raw const (*self.maps.peek.first()).task).read_volatile() })
    }

    /// What each `peek_context` program was given during the last of this thread's `calls` that it
    /// saw, by the program's id. Zeros if it saw none.
    pub(super) fn contexts_during(&self, calls: impl FnOnce()) -> [[u64; CONTEXT_WORDS]; CONTEXTS] {
        let peek = self.maps.peek.first();
        // SAFETY: the request is mapped, and the programs write to it only within `calls`.
        unsafe {
            (&raw mut (*peek).data).write_volatile([0; PEEK_BYTES]);
            (&raw mut (*peek).tid).write_volatile(self.tid);
            calls();
            (&raw mut (*peek).tid).write_volatile(0);
            bytemuck::cast((&raw const (*peek).data).read_volatile())
        }
    }

    fn ask(&self, address: u64, length: usize) -> Option<()> {
        let peek = self.maps.peek.first();
        // The kernel skips a program that is already running on this CPU, so ask again.
        let answered = (0..3).any(|_| {
            // SAFETY: the request is mapped, and the program touches it only within this
            // thread's renaming.
            unsafe {
                (&raw mut (*peek).address).write_volatile(address);
                (&raw mut (*peek).length).write_volatile(length as u64);
                (&raw mut (*peek).tid).write_volatile(self.tid);
                prctl::set_name(c"fstrace").is_ok() && (&raw const (*peek).tid).read_volatile() == 0
            }
        });
        answered.then_some(())
    }
}

impl KernelMemory for KernelReader<'_> {
    fn read_bytes(&self, address: u64, into: &mut [u8]) -> Option<()> {
        if into.len() > PEEK_BYTES {
            return None;
        }
        self.ask(address, into.len())?;
        let peek = self.maps.peek.first();
        // SAFETY: the answer is mapped, the program has finished with it, and `into` was just
        // found to be no longer than its data.
        unsafe {
            let data = (&raw const (*peek).data).cast::<u8>();
            for (index, byte) in into.iter_mut().enumerate() {
                *byte = data.add(index).read_volatile();
            }
            ((&raw const (*peek).failed).read_volatile() == 0).then_some(())
        }
    }
}
