//! Undoing what a test did to the lab, whether it passes or not.

use anyhow::Result;

/// Undoes something when dropped.
#[must_use = "dropping a guard undoes its effect at once"]
pub struct Guard(Option<Box<dyn FnOnce() -> Result<()> + Send>>);

impl Guard {
    pub fn new(undo: impl FnOnce() -> Result<()> + Send + 'static) -> Self {
        Self(Some(Box::new(undo)))
    }

    /// Undoes it now, for a test that depends on that.
    pub fn undo(mut self) -> Result<()> {
        self.0.take().map_or(Ok(()), |undo| undo())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().map(|undo| undo()) {
            eprintln!("could not clean up: {error:#}");
        }
    }
}
