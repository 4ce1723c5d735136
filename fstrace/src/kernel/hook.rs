//! What a program can be attached to, and where in its context each kind of hook puts a function's
//! arguments, result and stack position.

#[derive(Clone, Copy, Debug)]
pub enum Hook<'a> {
    /// A kprobe, at entry or return. Its context is the registers.
    Probe,
    /// The same in a process.
    Uprobe,
    /// A system call's tracepoint. See [`super::SyscallLayout`] for where its words lie.
    Syscall { first_argument: usize },
    /// Any other tracepoint, whose record the program copies from. See [`super::EventFormat`].
    Event,
    /// Its context is the tracepoint's arguments.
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

/// Indexes of 8-byte words in `struct pt_regs`. `NAMED` holds them against its members in BTF.
#[cfg(target_arch = "x86_64")]
pub(super) mod place {
    pub const ARGUMENTS: &[usize] = &[14, 13, 12, 11, 9, 8];
    pub const RESULT: usize = 10;
    pub const STACK: usize = 19;
    pub const NAMED: &[(&str, usize)] = &[
        ("di", ARGUMENTS[0]),
        ("si", ARGUMENTS[1]),
        ("dx", ARGUMENTS[2]),
        ("cx", ARGUMENTS[3]),
        ("r8", ARGUMENTS[4]),
        ("r9", ARGUMENTS[5]),
        ("ax", RESULT),
        ("sp", STACK),
    ];
}

#[cfg(target_arch = "aarch64")]
pub(super) mod place {
    pub const ARGUMENTS: &[usize] = &[0, 1, 2, 3, 4, 5, 6, 7];
    pub const RESULT: usize = 0;
    pub const STACK: usize = 31;
    pub const NAMED: &[(&str, usize)] = &[("regs", ARGUMENTS[0]), ("sp", STACK)];
}

impl Hook<'_> {
    /// The word of the context that holds an argument, or `None` if the context lacks it, as when
    /// it is passed on the stack.
    pub fn argument(self, index: usize) -> Option<usize> {
        match self {
            Self::Probe | Self::Uprobe => place::ARGUMENTS.get(index).copied(),
            Self::Event => None,
            Self::RawTracepoint => Some(index),
            Self::Fentry(it) | Self::Fexit(it) => (index < it.arguments).then_some(index),
            Self::Syscall { first_argument } => Some(first_argument + index),
        }
    }

    pub fn result(self) -> usize {
        match self {
            Self::Probe | Self::Uprobe => place::RESULT,
            Self::Fentry(it) | Self::Fexit(it) => it.arguments,
            // No program loads a result from these.
            Self::Syscall { .. } | Self::Event | Self::RawTracepoint => 0,
        }
    }

    /// The word of the context that holds the stack pointer. Under fentry and fexit the context
    /// itself lies on the stack, and this is its first word.
    pub fn stack(self) -> usize {
        match self {
            Self::Probe | Self::Uprobe => place::STACK,
            _ => 0,
        }
    }
}
