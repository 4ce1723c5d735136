//! Follows the symbolic links that lead into a traced file system, and asks none that may hang.

use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use super::view::MountView;

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

/// `path`, looked up below `root`, with its links followed as far as a traced mount. `None` if it
/// leads to no such mount.
pub fn follow(root: &Path, path: &Path, view: &MountView) -> Option<PathBuf> {
    let is_traced = |path: &Path| view.place_of(path).is_some();
    let (mut walked, mut ahead, mut links) = (PathBuf::from("/"), steps(path), 0);
    while !is_traced(&walked) {
        let step = ahead.pop()?;
        if step == ".." {
            walked.pop();
            continue;
        }
        walked.push(step);
        if view.is_local(&walked)
            && let Ok(target) = fs::read_link(root.join(walked.strip_prefix("/").ok()?))
        {
            links += 1;
            if links > MOST_LINKS {
                return None;
            }
            walked.pop();
            if target.is_absolute() {
                walked = "/".into();
            }
            ahead.extend(steps(&target));
        }
    }
    walked.extend(ahead.into_iter().rev());
    Some(walked)
}

/// The components of `path`, the last first.
fn steps(path: &Path) -> Vec<OsString> {
    let is_step = |it: &Component| matches!(it, Component::Normal(_) | Component::ParentDir);
    let steps = path.components().rev().filter(is_step);
    steps.map(|it| it.as_os_str().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use crate::fs::tracing::clients;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_up_to_the_mount_and_no_further() {
        let root = tempfile::tempdir().unwrap();
        for dir in ["home", "mnt/fs"] {
            fs::create_dir_all(root.path().join(dir)).unwrap();
        }
        for (link, target) in [
            ("home/scratch", "/mnt/fs/me"),
            ("home/up", "../home/scratch"),
            ("home/loop", "loop"),
            ("mnt/fs/me", "/home"),
        ] {
            symlink(target, root.path().join(link)).unwrap();
        }
        let mounts = "1 0 8:1 / / rw - xfs sda rw\n2 1 0:2 / /mnt/fs rw - ceph a:/ rw";
        let view = MountView::new(mounts, &[], clients());
        let follow = |path| follow(root.path(), Path::new(path), &view);
        for path in ["/home/scratch/x", "/home/up/x", "/mnt/fs/me/x"] {
            assert_eq!(follow(path), Some("/mnt/fs/me/x".into()), "{path}");
        }
        assert_eq!([follow("/home/loop/x"), follow("/home/x")], [None, None]);
    }
}
