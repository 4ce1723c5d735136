//! The process's limit on open files.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Raises it as far as is allowed. If that fails, opening a file past the limit tells so.
pub fn raise_limit() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        setrlimit(Resource::RLIMIT_NOFILE, hard, hard).ok();
    }
}
