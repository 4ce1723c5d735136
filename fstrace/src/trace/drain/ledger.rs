//! Accounts for every call that entered as completed, in flight, or lost with a cause. Takes the
//! probes' running totals ([`Books`]), and gives each interval's losses and the run's totals.

use fstrace_common::count::Books;

use crate::model::{LossCause, Losses, Totals};

#[derive(Default)]
pub struct Ledger {
    pub completed: u64,
    pub abandoned: u64,
    pub slow: u64,
    /// Waits that only stacks showed. Each counts as entered when it ends, and then as completed
    /// or, if its mount is unknown, as unplaced.
    pub stalled: u64,
    pub unplaced: u64,
    /// The losses that intervals have reported so far.
    told: Losses,
    slow_told: u64,
}

impl Ledger {
    /// The losses since this was last called. `missed_returns` are the ones that only user space
    /// has noticed so far. The probes count each later, when they next meet its thread, but it is
    /// not reported twice.
    pub fn new_losses(&mut self, books: &Books, missed_returns: u64) -> Losses {
        let so_far = [
            (
                LossCause::MissedReturn,
                books.missed_return + missed_returns,
            ),
            (LossCause::NoRoom, books.no_room),
            (LossCause::CellsFull, books.cells_full),
            (LossCause::Unwatched, books.unwatched),
            (LossCause::Unreadable, books.unreadable),
            (LossCause::Unplaced, self.unplaced),
            (LossCause::Abandoned, self.abandoned),
        ];
        let mut new = Losses::default();
        for (cause, count) in so_far {
            let told = self.told.of(&cause);
            new.add(cause, count.saturating_sub(told));
        }
        self.told.merge(&new);
        new
    }

    /// How many slow calls there have been since this was last called, beyond the `listed` ones.
    pub fn new_slow_omitted(&mut self, listed: u64) -> u64 {
        let omitted = self.slow.saturating_sub(self.slow_told + listed);
        self.slow_told += listed + omitted;
        omitted
    }

    /// Gives the totals once the probes have stopped. Calls that nothing accounts for are added to
    /// `last`, the last interval's losses, as unexplained.
    pub fn close(mut self, books: &Books, in_flight: u64, last: &mut Losses) -> Totals {
        let entered = books.entered + self.stalled;
        let unexplained = entered.saturating_sub(self.completed + in_flight + self.told.total());
        last.add(LossCause::Unexplained, unexplained);
        self.told.add(LossCause::Unexplained, unexplained);
        Totals {
            entered,
            completed: self.completed,
            in_flight,
            lost: self.told,
            untimed: books.untimed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missed_return_is_lost_once_and_what_no_cause_explains_is_lost_too() {
        let mut ledger = Ledger {
            completed: 5,
            ..Ledger::default()
        };
        let mut books = Books {
            entered: 10,
            ..Books::default()
        };
        assert_eq!(ledger.new_losses(&books, 2).total(), 2);
        books.missed_return = 2;
        let mut last = ledger.new_losses(&books, 0);
        assert_eq!(last.total(), 0);
        let totals = ledger.close(&books, 1, &mut last);
        assert_eq!(
            last.iter().collect::<Vec<_>>(),
            [(&LossCause::Unexplained, 2)]
        );
        assert_eq!(
            totals.entered,
            totals.completed + totals.in_flight + totals.lost.total()
        );
    }
}
