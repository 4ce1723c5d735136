//! Detaches probes beside the tracer, as that takes the kernel seconds.

use std::thread::JoinHandle;

use crate::kernel::Link;

/// Dropping it waits until everything is detached.
#[derive(Default)]
pub struct Detacher(Vec<JoinHandle<()>>);

impl Detacher {
    pub fn detach(&mut self, links: Vec<Link>) {
        self.0.retain(|thread| !thread.is_finished());
        if !links.is_empty() {
            // If no thread can be had, the links are dropped here.
            self.0
                .extend(std::thread::Builder::new().spawn(|| Link::detach_all(links)));
        }
    }

    /// Whether every probe that was given up is gone, so that none would count beside a new one.
    pub fn is_idle(&self) -> bool {
        self.0.iter().all(JoinHandle::is_finished)
    }
}

impl Drop for Detacher {
    fn drop(&mut self) {
        for thread in self.0.drain(..) {
            let _ = thread.join();
        }
    }
}
