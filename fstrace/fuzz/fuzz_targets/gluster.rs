//! Gluster's profiles, top lists and dumps, as text, XML and JSON.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fstrace::fuzzing::gluster(bytes));
