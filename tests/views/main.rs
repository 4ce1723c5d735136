//! The page in headless Chromium, and `top` in tmux, on captures. They need no lab and no root.

mod captures;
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
