//! Ceph's debugfs metrics, perf stats and perf dump.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fstrace::fuzzing::ceph(bytes));
