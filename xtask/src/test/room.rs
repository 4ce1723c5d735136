//! Runs as many jobs at once as the CPUs have room for.

use std::{num::NonZero, sync::mpsc, thread};

use anyhow::{Result, anyhow};

use crate::{
    lab::Lab,
    setup::kernel::{KernelName::Debian, Series},
};

/// What a job must get of one CPU, in percent, to keep its tests' time limits.
#[derive(Clone, Copy)]
pub enum CpuNeed {
    /// It waits for much of its time, as for intervals, stalls and the kernel's detaching.
    Half = 50,
    Whole = 100,
}

impl CpuNeed {
    pub fn of(lab: &Lab) -> Self {
        match lab {
            // Lustre's servers are emulated too, so a guest that waits for a CPU has slow servers.
            Lab::Lustre(_)
            | Lab::GlusterGuest(_)
            | Lab::Ceph(Debian(Series::Newest | Series::Arm64)) => Self::Whole,
            Lab::Gluster | Lab::Ceph(_) => Self::Half,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Room {
    Cpus(NonZero<usize>),
    /// So many jobs, whatever they need.
    Jobs(NonZero<usize>),
}

/// A running job's part of the room. It comes back even if the job panics.
struct Lease {
    size: usize,
    returns: mpsc::Sender<usize>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = self.returns.send(self.size);
    }
}

impl Room {
    fn size(self) -> usize {
        match self {
            Self::Cpus(count) => count.get().saturating_mul(CpuNeed::Whole as usize),
            Self::Jobs(count) => count.get(),
        }
    }

    fn taken_by(self, need: CpuNeed) -> usize {
        match self {
            Self::Cpus(_) => need as usize,
            Self::Jobs(_) => 1,
        }
    }

    /// Starts the jobs in order, each on a thread once it fits, and waits for them all.
    pub fn fill<F>(self, jobs: impl IntoIterator<Item = (CpuNeed, F)>) -> Result<()>
    where
        F: FnOnce() -> Result<()> + Send,
    {
        let (returns, returned) = mpsc::channel();
        thread::scope(|scope| {
            let (mut free, mut threads) = (self.size(), Vec::new());
            for (need, job) in jobs {
                let (size, returns) = (self.taken_by(need), returns.clone());
                while free < size {
                    free += returned.recv()?;
                }
                free -= size;
                threads.push(scope.spawn(move || {
                    let _lease = Lease { size, returns };
                    job()
                }));
            }
            let mut results = Vec::from_iter(threads.into_iter().map(|it| it.join())).into_iter();
            results.try_for_each(|it| it.map_err(|_| anyhow!("a job panicked"))?)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::{
        sync::atomic::{AtomicUsize, Ordering::SeqCst},
        time::Duration,
    };

    use super::{
        CpuNeed::{Half, Whole},
        *,
    };
    use crate::util::wait_for;

    const ONE: NonZero<usize> = NonZero::<usize>::MIN;
    const TWO: NonZero<usize> = ONE.saturating_add(1);

    /// The first `count` jobs run together, and the others only once one of them has ended.
    fn assert_at_once(room: Room, needs: &[CpuNeed], count: usize) {
        let (started, ended) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let job = || {
            let earlier = started.fetch_add(1, SeqCst);
            assert!(earlier < count || ended.load(SeqCst) > 0, "too many");
            let all_run = || Ok(started.load(SeqCst) >= count);
            wait_for("the other jobs", Duration::from_secs(60), all_run)?;
            // Time for one too many to start.
            thread::sleep(Duration::from_millis(50));
            ended.fetch_add(1, SeqCst);
            Ok(())
        };
        room.fill(needs.iter().map(|&need| (need, job))).unwrap();
        assert_eq!(ended.into_inner(), needs.len());
    }

    #[test]
    fn jobs_share_the_cpus_by_their_needs() {
        assert_at_once(Room::Cpus(TWO), &[Half; 5], 4);
        assert_at_once(Room::Cpus(TWO), &[Whole, Half, Half, Half], 3);
        assert_at_once(Room::Cpus(ONE), &[Whole, Half], 1);
    }

    #[test]
    fn a_number_of_jobs_holds_whatever_they_need() {
        assert_at_once(Room::Jobs(TWO), &[Whole, Whole, Half], 2);
        assert_at_once(Room::Jobs(ONE), &[Half, Half], 1);
    }

    #[test]
    fn a_job_that_panics_is_an_error_and_gives_its_room_back() {
        let has_run = &AtomicUsize::new(0);
        let jobs = [true, false].map(|panics| {
            let job = move || {
                assert!(!panics);
                has_run.fetch_add(1, SeqCst);
                Ok(())
            };
            (Whole, job)
        });
        let error = Room::Cpus(ONE).fill(jobs).unwrap_err();
        assert_eq!(error.to_string(), "a job panicked");
        assert_eq!(has_run.load(SeqCst), 1);
    }
}
