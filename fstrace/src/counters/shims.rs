// SHIM: old names, for analysis/native.

pub use super::CounterChange as Change;

#[cfg(test)]
impl super::Snapshot {
    pub fn subtract(&mut self, old: Self) -> anyhow::Result<()> {
        self.keep_change_since(old, crate::fs::counters::rules())
    }
}
