//! Takes a node's CPUs and page size, and gives the size of return probes' pools and the kernel
//! memory that each takes.

use nix::unistd::{SysconfVar, sysconf};

/// What one call takes while it waits: the kernel's `kretprobe_instance`.
const ITEM_BYTES: u64 = 48;
/// What `kmalloc` makes of that.
const ALLOCATED_ITEM_BYTES: u64 = 64;
const POINTER_BYTES: u64 = 8;
const RING_HEADER_BYTES: u64 = 16;

/// How many calls of one function can wait for their return probe at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool(u32);

impl Pool {
    pub const LARGEST: u32 = 4096;
    /// The most memory for the pools of one file system.
    pub const BUDGET_BYTES: u64 = 192 << 20;
    /// The most functions that one file system has return probes on by default.
    pub const MOST_PER_FILE_SYSTEM: u64 = 48;

    pub fn new(calls: u32) -> Self {
        Self(calls.clamp(1, Self::LARGEST))
    }

    pub fn calls(self) -> u32 {
        self.0
    }
}

/// How a kernel keeps a pool.
#[derive(Clone, Copy, Debug)]
pub enum PoolLayout {
    /// One list of free items.
    List,
    /// From Linux 6.7: each possible CPU has its share of the items, and a ring with room for
    /// pointers to all of them, in whole pages of its own.
    Rings { cpus: u64, page_bytes: u64 },
}

impl PoolLayout {
    pub fn rings_of_this_node() -> Self {
        let page_bytes = sysconf(SysconfVar::PAGE_SIZE).ok().flatten();
        Self::Rings {
            cpus: possible_cpus().into(),
            page_bytes: page_bytes.map_or(4096, |bytes| bytes as u64),
        }
    }

    pub fn bytes(self, pool: Pool) -> u64 {
        let calls = u64::from(pool.0);
        let Self::Rings { cpus, page_bytes } = self else {
            return calls * ALLOCATED_ITEM_BYTES;
        };
        let ring = RING_HEADER_BYTES + POINTER_BYTES * calls.next_power_of_two();
        let of_cpu = |items: u64| (ring + items * ITEM_BYTES).next_multiple_of(page_bytes);
        let (share, rest) = (calls / cpus, calls % cpus);
        rest * of_cpu(share + 1) + (cpus - rest) * of_cpu(share)
    }

    /// The largest pool for the memory that the wanted one takes, or for its share of the budget
    /// if that is less. Where even a page for each CPU is beyond that, it fills those pages.
    pub fn default_pool(self) -> Pool {
        let share = Pool::BUDGET_BYTES / Pool::MOST_PER_FILE_SYSTEM;
        let allowed = (self.bytes(self.wanted()).min(share)).max(self.bytes(Pool(1)));
        let sizes = (0..=Pool::LARGEST.ilog2()).map(|power| Pool(1 << power));
        let affordable = sizes.rev().find(|pool| self.bytes(*pool) <= allowed);
        affordable.unwrap_or(Pool(1))
    }

    /// Rings grow with CPUs times calls, so a larger node gets a smaller pool. But every core may
    /// be blocked in one function, and so has room for two calls.
    fn wanted(self) -> Pool {
        const USUAL_BYTES: u64 = 768 << 10;
        let Self::Rings { cpus, .. } = self else {
            return Pool(Pool::LARGEST);
        };
        let usual = (USUAL_BYTES / (ALLOCATED_ITEM_BYTES + POINTER_BYTES * cpus)).max(1);
        let calls = (1 << usual.ilog2()).max((2 * cpus).next_power_of_two());
        Pool(calls.min(Pool::LARGEST.into()) as u32)
    }

    /// What to tell the user if `count` such pools are beyond the budget.
    pub fn excess(self, pool: Pool, count: u64) -> Option<String> {
        let bytes = count * self.bytes(pool);
        let remedy = match pool.0 > self.default_pool().0 {
            true => "leave out --max-blocked, or give a smaller one",
            false if cfg!(target_arch = "aarch64") => {
                "most need no pool without --max-blocked and with kernel.kptr_restrict below 2"
            }
            false => "fentry needs none, where the file system's module has BTF",
        };
        (bytes > Pool::BUDGET_BYTES).then(|| {
            format!(
                "the pools of {count} return probes take {} MiB of kernel memory on this node; \
                 {remedy}",
                bytes >> 20
            )
        })
    }
}

/// The CPUs that the kernel keeps memory for, whether or not they are there.
pub fn possible_cpus() -> u32 {
    aya::util::nr_cpus().map_or(1, |cpus| cpus.max(1) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMALL_PAGES: u64 = 4 << 10;
    const LARGE_PAGES: u64 = 64 << 10;

    fn rings(cpus: u64, page_bytes: u64) -> PoolLayout {
        PoolLayout::Rings { cpus, page_bytes }
    }

    #[test]
    fn every_cpu_takes_whole_pages() {
        for calls in [1, 4096] {
            assert_eq!(rings(288, LARGE_PAGES).bytes(Pool(calls)), 18 << 20);
        }
        // A ring of 512 pointers is a page, and its header begins a second.
        assert_eq!(rings(512, SMALL_PAGES).bytes(Pool(256)), 2 << 20);
        assert_eq!(rings(512, SMALL_PAGES).bytes(Pool(257)), 4 << 20);
        assert_eq!(PoolLayout::List.bytes(Pool(4096)), 256 << 10);
    }

    #[test]
    fn pools_shrink_on_large_nodes() {
        let calls = |cpus| rings(cpus, SMALL_PAGES).default_pool().calls();
        assert_eq!(
            [2, 16, 64, 256, 288, 512, 1024].map(calls),
            [4096, 4096, 1024, 512, 1024, 512, 256]
        );
        assert_eq!(PoolLayout::List.default_pool().calls(), 4096);
        assert_eq!(rings(288, LARGE_PAGES).default_pool().calls(), 4096);
    }

    #[test]
    fn small_pages_keep_to_the_budget_and_hold_every_core() {
        for cpus in 1..=1024 {
            let layout = rings(cpus, SMALL_PAGES);
            let pool = layout.default_pool();
            assert_eq!(layout.excess(pool, Pool::MOST_PER_FILE_SYSTEM), None);
            let per_core = match cpus {
                ..=341 => 2,
                342..=512 => 1,
                _ => 0,
            };
            assert!(u64::from(pool.calls()) >= per_core * cpus, "{cpus} CPUs");
        }
    }

    #[test]
    fn pools_beyond_the_budget_are_told_with_their_cost() {
        let layout = rings(288, LARGE_PAGES);
        assert_eq!(layout.excess(layout.default_pool(), 10), None);
        let told = layout.excess(layout.default_pool(), 41).unwrap();
        assert!(told.contains("738 MiB"), "{told}");
        let told = rings(256, SMALL_PAGES).excess(Pool(4096), 41).unwrap();
        assert!(told.contains("--max-blocked"), "{told}");
    }
}
