//! Detaches probes on other threads, as that takes the kernel seconds.

use crate::bounded::{self, Answer};
use crate::kernel::Link;
use crate::model::FileSystem;

/// Dropping a detacher waits until everything is detached.
#[derive(Default)]
pub struct Detacher(Vec<(FileSystem, Answer<()>)>);

impl Detacher {
    pub fn detach(&mut self, fs: FileSystem, links: Vec<Link>) {
        self.0.retain(|(_, answer)| is_pending(answer));
        if !links.is_empty() {
            // If no thread can be had, the links are dropped here.
            self.0
                .push((fs, bounded::spawn(|| Link::detach_all(links))));
        }
    }

    /// Whether a file system's old probes are gone, so that none would count beside a new one.
    pub fn is_done_with(&self, fs: FileSystem) -> bool {
        self.0
            .iter()
            .all(|(its, answer)| *its != fs || !is_pending(answer))
    }
}

impl Drop for Detacher {
    fn drop(&mut self) {
        for (_, answer) in self.0.drain(..) {
            let _ = answer.recv();
        }
    }
}

fn is_pending(answer: &Answer<()>) -> bool {
    answer.try_recv() == Err(oneshot::TryRecvError::Empty)
}
