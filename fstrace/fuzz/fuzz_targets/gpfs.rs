//! The output of mmperfmon.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fstrace::fuzzing::gpfs(bytes));
