//! Any saved file: encodings, archives, host prefixes, and fstrace's own rows.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fstrace::fuzzing::saved(bytes));
