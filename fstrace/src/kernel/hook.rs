//! What a program can be attached to, and where in its context each kind of hook puts a function's
//! arguments, result and stack position.

#[derive(Clone, Copy, Debug)]
pub enum Hook<'a> {
    /// A kprobe or uprobe, at entry or return. Its context is the registers.
    Probe,
    Syscall,
    RawTracepoint,
    /// Its context is the function's arguments.
    Fentry(BtfFunction<'a>),
    /// Its context is the function's arguments, then its result.
    Fexit(BtfFunction<'a>),
}

/// A function as fentry and fexit name it.
#[derive(Clone, Copy, Debug)]
pub struct BtfFunction<'a> {
    pub module: Option<&'a str>,
    pub id: u32,
    pub arguments: usize,
}

/// Indexes of 8-byte words in `struct pt_regs`.
#[cfg(target_arch = "x86_64")]
mod place {
    pub const ARGUMENTS: &[usize] = &[14, 13, 12, 11, 9, 8];
    pub const RESULT: usize = 10;
    pub const STACK: usize = 19;
}

#[cfg(target_arch = "aarch64")]
mod place {
    pub const ARGUMENTS: &[usize] = &[0, 1, 2, 3, 4, 5, 6, 7];
    pub const RESULT: usize = 0;
    pub const STACK: usize = 31;
}

/// A syscall tracepoint's context begins with the common fields and the call's number.
const SYSCALL_HEADER_WORDS: usize = 2;

impl Hook<'_> {
    /// The word of the context that holds an argument, or `None` if the context lacks it, as when
    /// it is passed on the stack.
    pub fn argument(self, index: usize) -> Option<usize> {
        match self {
            Self::Probe => place::ARGUMENTS.get(index).copied(),
            Self::RawTracepoint => Some(index),
            Self::Fentry(it) | Self::Fexit(it) => (index < it.arguments).then_some(index),
            Self::Syscall => Some(SYSCALL_HEADER_WORDS + index),
        }
    }

    pub fn result(self) -> usize {
        match self {
            Self::Probe | Self::RawTracepoint => place::RESULT,
            Self::Fentry(it) | Self::Fexit(it) => it.arguments,
            Self::Syscall => SYSCALL_HEADER_WORDS,
        }
    }

    /// The word of the context that holds the stack pointer. Under fentry and fexit the context
    /// itself lies on the stack, and this is its first word.
    pub fn stack(self) -> usize {
        match self {
            Self::Probe | Self::RawTracepoint => place::STACK,
            _ => 0,
        }
    }
}
