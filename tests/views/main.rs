//! The page in headless Chromium and Firefox, `top` in tmux, and the exports in other tools, on
//! captures. They need no lab and no root.

mod captures;
mod exports;
mod page;
mod terminal;

use std::path::{Path, PathBuf};

fn in_workspace(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Four jobs on a real GlusterFS, one of whose bricks is slowed, with the volume's profile.
fn gluster() -> PathBuf {
    in_workspace("fixtures/views/gluster.json.gz")
}

/// Three jobs on a real CephFS. Its OSDs are stopped halfway, and five writes of job 503 stay blocked.
fn hang() -> PathBuf {
    in_workspace("fixtures/views/hang.json.gz")
}

/// A job on a real Lustre whose OST another job floods for some seconds.
fn neighbours() -> PathBuf {
    in_workspace("fixtures/views/neighbours.json.gz")
}
