//! What the probes and user space agree on: the layout of every map, and the pure logic that
//! both sides run or that is better tested outside the kernel.

#![cfg_attr(not(test), no_std)]

pub mod bucket;
pub mod count;
pub mod fuse;
pub mod identity;
pub mod probe;
pub mod request;
pub mod settings;
pub mod thread;
