//! Where each kind of program finds a function's arguments, result and stack position.

/// What a program is given when it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Context {
    /// Of a kprobe or uprobe.
    Registers,
    /// Of fentry or fexit: the function's arguments, then its result.
    Trampoline { arguments: usize },
    /// Of a syscall tracepoint.
    Syscall,
}

/// Words of `struct pt_regs`.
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

/// The common fields and the call's number come first.
const SYSCALL_HEADER_WORDS: usize = 2;

impl Context {
    /// Nothing for an argument that is passed on the stack.
    pub fn argument(self, index: usize) -> Option<usize> {
        match self {
            Self::Registers => place::ARGUMENTS.get(index).copied(),
            Self::Trampoline { arguments } => (index < arguments).then_some(index),
            Self::Syscall => Some(SYSCALL_HEADER_WORDS + index),
        }
    }

    pub fn result(self) -> usize {
        match self {
            Self::Registers => place::RESULT,
            Self::Trampoline { arguments } => arguments,
            Self::Syscall => SYSCALL_HEADER_WORDS,
        }
    }

    /// For a trampoline, whose own address is the position, the word that lies there.
    pub fn stack(self) -> usize {
        if self == Self::Registers {
            place::STACK
        } else {
            0
        }
    }
}
