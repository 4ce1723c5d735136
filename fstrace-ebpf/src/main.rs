//! fstrace's eBPF programs. They know layers and mechanisms; user space's tables know the file
//! systems. The top of `fstrace_common` explains the terms used here.
//!
//! Everything here keeps to the verifier and helpers of Linux 5.5, and is inlined, because older
//! kernels allow no tail calls in a program that calls functions.

#![no_std]
#![no_main]
#![feature(asm_experimental_arch)]
#![expect(
    clippy::needless_borrows_for_generic_args,
    reason = "a value passed to a map would be copied to the stack, which has 512 bytes"
)]

/// Logs under `-vv` why a call was lost or a read failed. The normal build compiles it out.
macro_rules! diagnose {
    ($($message:tt)+) => {{
        // aya-log asks for a program's context, and makes no use of it.
        #[cfg(feature = "diagnostics")]
        aya_log_ebpf::warn!((), $($message)+);
    }};
}

/// A member of `SETTINGS` or `PROBE`, which the loader writes into the instruction.
macro_rules! constant {
    (SETTINGS.$($member:tt)+) => {
        constant!(@ SETTINGS, settings::Settings, $($member)+)
    };
    (PROBE.$($member:tt)+) => {
        constant!(@ PROBE, probe::Probe, $($member)+)
    };
    (@ $global:ident, $module:ident::$type:ident, $($member:tt)+) => {{
        use fstrace_common::constant::{Constant, Global};
        const OPERAND: u64 = Constant {
            global: Global::$type,
            offset: core::mem::offset_of!(fstrace_common::$module::$type, $($member)+),
            size: size_of_val(&crate::maps::$global.$($member)+),
        }
        .operand();
        crate::memory::patched::<_, OPERAND>(&crate::maps::$global.$($member)+)
    }};
}

/// The offset of a member of a kernel struct.
macro_rules! offset {
    ($member:ident) => {
        constant!(SETTINGS.offsets.$member)
    };
}

mod aio;
mod brick;
mod calibration;
mod call;
mod call_file;
mod cgroup;
mod count;
mod dentry;
mod discovery;
mod environment;
mod files;
mod front;
mod fuse;
mod fuse_daemon;
mod fuse_inode;
mod fuse_kernel;
mod maps;
mod mark;
mod memory;
mod mount;
mod open_file;
mod owner;
mod peek;
mod process;
mod ptlrpc;
mod request;
mod retry;
mod rpc;
mod slow;
mod sunrpc;
mod thread;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses this loop, so a program that could panic does not load.
    loop {}
}
