//! The one loop of the live commands: takes a feed and a sink, and runs until either ends or a
//! signal comes.

use std::ops::ControlFlow;

use anyhow::Result;

use super::Signals;

/// Gives what happened, an interval at a time.
pub trait Feed {
    type Item;

    /// Waits for the next interval. Nothing is lost if the wait is cancelled, or if it is not
    /// called for a while: the interval just grows longer.
    async fn next(&mut self) -> Result<Self::Item>;
}

/// What a command does with the intervals.
pub trait Sink<T> {
    /// Must not wait, or a signal could not end the run.
    fn add(&mut self, item: T) -> Result<()>;

    /// While a sink has no room, the interval under way grows longer.
    fn has_room(&self) -> bool {
        true
    }

    /// Waits for an event of the sink's own, such as a key or the end of a write, and tells whether
    /// the run goes on. The wait is cancelled whenever an interval comes first.
    async fn next_event(&mut self) -> Result<ControlFlow<()>> {
        std::future::pending().await
    }
}

pub async fn run<F: Feed>(
    feed: &mut F,
    sink: &mut impl Sink<F::Item>,
    signals: &mut Signals,
) -> Result<()> {
    loop {
        let has_room = sink.has_room();
        tokio::select! {
            biased;
            () = signals.next() => return Ok(()),
            flow = sink.next_event() => if flow?.is_break() {
                return Ok(());
            },
            item = feed.next(), if has_room => sink.add(item?)?,
        }
    }
}

/// Runs a live command on this thread. It returns without waiting for work that hangs.
pub fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let result = runtime.block_on(command);
    runtime.shutdown_background();
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Feed for std::ops::RangeFrom<u32> {
        type Item = u32;

        async fn next(&mut self) -> Result<u32> {
            Ok(Iterator::next(self).unwrap())
        }
    }

    /// This sink is full at two items, and then ends the run.
    impl Sink<u32> for Vec<u32> {
        fn add(&mut self, item: u32) -> Result<()> {
            self.push(item);
            Ok(())
        }

        fn has_room(&self) -> bool {
            self.len() < 2
        }

        async fn next_event(&mut self) -> Result<ControlFlow<()>> {
            tokio::task::yield_now().await;
            Ok(ControlFlow::Break(()))
        }
    }

    #[test]
    fn nothing_is_taken_from_the_feed_while_the_sink_has_no_room() {
        let (mut feed, mut sink) = (0.., Vec::new());
        block_on(async { run(&mut feed, &mut sink, &mut Signals::default()).await }).unwrap();
        assert_eq!((feed.start, sink), (2, vec![0, 1]));
    }
}
