//! Detaches probes beside the tracer, as that takes the kernel seconds.

use std::thread::JoinHandle;

use crate::kernel::Link;
use crate::model::FileSystem;

/// Dropping it waits until everything is detached.
#[derive(Default)]
pub struct Detacher(Vec<(FileSystem, JoinHandle<()>)>);

impl Detacher {
    pub fn detach(&mut self, fs: FileSystem, links: Vec<Link>) {
        self.0.retain(|(_, thread)| !thread.is_finished());
        if !links.is_empty() {
            // If no thread can be had, the links are dropped here.
            let thread = std::thread::Builder::new().spawn(|| Link::detach_all(links));
            self.0.extend(thread.map(|thread| (fs, thread)));
        }
    }

    /// Whether a file system's old probes are gone, so that none would count beside a new one.
    pub fn is_done_with(&self, fs: FileSystem) -> bool {
        self.0
            .iter()
            .all(|(its, thread)| *its != fs || thread.is_finished())
    }
}

impl Drop for Detacher {
    fn drop(&mut self) {
        for (_, thread) in self.0.drain(..) {
            let _ = thread.join();
        }
    }
}
