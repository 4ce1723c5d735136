//! What it costs when CPUs count in one cell. An emulated guest has no caches to fight over, so
//! this makes the probes' three atomic additions natively, with nothing in between.

use std::{
    sync::{
        Barrier,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Instant,
};

use anyhow::Result;

use super::{Setting, figure::Figure};

const CALLS: u32 = 5_000_000;

/// Time and bytes lie on one cache line, and the bucket may lie on the next.
#[derive(Default)]
#[repr(align(128))]
struct Cell([AtomicU64; 12]);

pub fn measure(setting: &Setting) -> Result<Vec<Figure>> {
    let cpus = thread::available_parallelism()?.get();
    let rounds = |cells| (0..setting.rounds).map(move |_| per_call(cpus, cells, count));
    let apart = Figure::of_rounds(format!("{cpus} threads, a cell each"), rounds(cpus), "ns");
    let shared = Figure::of_rounds(format!("{cpus} threads, one cell"), rounds(1), "ns");
    let ratio = Figure::ratio("one cell / a cell each", shared.value(), apart.value());
    let locked = (0..setting.rounds).map(|_| per_call(cpus, 1, lock_twice));
    let locked = Figure::of_rounds(
        format!("{cpus} threads, one lock taken twice"),
        locked,
        "ns",
    );
    Ok(vec![apart, shared, ratio, locked])
}

fn count(Cell(words): &Cell) {
    for index in [0, 1, 11] {
        words[index].fetch_add(1, Ordering::Relaxed);
    }
}

/// As a return probe of RHEL 8 does with its list of free items, at entry and at return.
fn lock_twice(Cell([lock, list, ..]): &Cell) {
    for _ in 0..2 {
        while lock.swap(1, Ordering::Acquire) != 0 {
            while lock.load(Ordering::Relaxed) != 0 {
                std::hint::spin_loop();
            }
        }
        list.store(list.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
        lock.store(0, Ordering::Release);
    }
}

fn per_call(threads: usize, cells: usize, call: impl Fn(&Cell) + Sync) -> f64 {
    let cells: Vec<Cell> = (0..cells).map(|_| Cell::default()).collect();
    let ready = Barrier::new(threads + 1);
    let start = thread::scope(|scope| {
        for cell in cells.iter().cycle().take(threads) {
            scope.spawn(|| {
                ready.wait();
                (0..CALLS).for_each(|_| call(cell));
            });
        }
        ready.wait();
        Instant::now()
    });
    start.elapsed().as_nanos() as f64 / f64::from(CALLS)
}
