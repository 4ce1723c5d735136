//! Makes glibc give back the memory that a burst took. musl does so unasked.

/// Fixes the size from which blocks are mapped separately. Left alone, glibc keeps twice the
/// largest block that was ever freed, for each thread.
pub fn keep_little() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it changes only where later blocks come from.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 * 1024);
    }
}

/// Gives back the free pages that lie between those in use.
pub fn release() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
