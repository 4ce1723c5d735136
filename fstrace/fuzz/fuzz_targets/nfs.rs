//! An NFS client's mountstats.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fstrace::fuzzing::nfs(bytes));
