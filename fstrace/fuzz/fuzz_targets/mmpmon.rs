//! The output of mmpmon.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fstrace::fuzzing::mmpmon(bytes));
