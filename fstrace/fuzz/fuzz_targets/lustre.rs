//! Lustre's stats, job_stats and lctl dumps.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fstrace::fuzzing::lustre(bytes));
