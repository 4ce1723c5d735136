//! The reader of captures, and the report.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fstrace::fuzzing::capture(bytes));
