//! Finds the members of a kernel client's requests where its module has no BTF, and checks them.
//!
//! The probes run this on every request before they count it. A member that is not yet known is
//! searched for by a value that it must lead to, such as a magic number. Known or just found, each
//! member is then compared with what the request's messages say on the wire. So the first request
//! already counts, and no row rests on an offset that has not held for that very request.

pub mod ceph;
#[cfg(test)]
mod fake;
pub mod ptlrpc;

use bytemuck::{Pod, Zeroable};

use crate::probe::Route;
use crate::request::RequestLayout;

/// Kernel memory. What cannot be read gives zeros.
pub trait Memory {
    fn read<T: Pod>(&self, address: u64) -> T;

    #[inline(always)]
    fn word(&self, address: u64) -> u64 {
        self.read(address)
    }

    /// The pointer that the first hop of `route` loads from `object`.
    #[inline(always)]
    fn hop(&self, object: u64, route: &Route) -> u64 {
        self.word(object.wrapping_add_signed(route.offsets[0]))
    }
}

/// What a route of a [`RequestLayout`] leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Member {
    Operation,
    Server,
    Result,
    Bytes,
    Mount,
    ReferenceCount,
}

impl Member {
    pub const ALL: [Self; 6] = [
        Self::Operation,
        Self::Server,
        Self::Result,
        Self::Bytes,
        Self::Mount,
        Self::ReferenceCount,
    ];
}

/// How one member has fared on live requests.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Checks {
    /// The member's route has been given or found, and is not searched for.
    pub known: u32,
    /// Stops at [`Self::MOST_AGREED`], after which CPUs no longer write to the same memory.
    pub agreed: u32,
    pub failed: u32,
    pub padding: u32,
}

impl Checks {
    const MOST_AGREED: u32 = 4096;

    /// Whether the route is wrong. A rare failure among many agreements is an odd request instead.
    pub fn is_refuted(&self) -> bool {
        self.failed > self.agreed / 16
    }
}

/// One protocol's layout, as far as it is known, in a map keyed by the id of its probes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Calibration {
    pub layout: RequestLayout,
    /// Indexed by [`Member`].
    pub checks: [Checks; Member::ALL.len()],
    /// The offset of a value that only the checks read, or zero until it is found.
    pub witness: u64,
    /// The offsets of `inode.i_sb` and `super_block.s_id`, from the kernel's own BTF.
    pub inode_superblock: u64,
    pub superblock_name: u64,
}

/// Why a request cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The request holds nothing to check the layout against. That tells nothing of the layout.
    NoEvidence,
    /// A member was not found, or does not hold what it must.
    Failed,
}

pub type Fit = Result<(), Doubt>;

impl Calibration {
    #[inline(always)]
    pub fn of(&self, member: Member) -> &Checks {
        &self.checks[member as usize]
    }

    #[inline(always)]
    fn lacks(&self, member: Member) -> bool {
        self.of(member).known == 0
    }

    #[inline(always)]
    fn learn(&mut self, member: Member) {
        self.checks[member as usize].known = 1;
    }

    /// Counts one check of `member`. CPUs may race here, which at worst loses a count.
    #[inline(always)]
    fn check(&mut self, member: Member, holds: bool) -> Fit {
        let checks = &mut self.checks[member as usize];
        if !holds || checks.known == 0 {
            checks.failed = checks.failed.wrapping_add(1);
            return Err(Doubt::Failed);
        }
        if checks.agreed < Checks::MOST_AGREED {
            checks.agreed += 1;
            // Other requests' sizes have nothing to be checked against, and are read from now on.
            if matches!(member, Member::Bytes) {
                self.layout.has_bytes = 1;
            }
        }
        Ok(())
    }
}

/// The first offset of the `words` from zero on for which `matches` holds.
#[inline(always)]
fn first(words: u64, matches: impl Fn(u64) -> bool) -> Option<u64> {
    let mut offset = 0;
    while offset < 8 * words {
        if matches(offset) {
            return Some(offset);
        }
        offset += 8;
    }
    None
}

/// Whether a word can be the address of a kernel object, on x86-64 and arm64 alike.
#[inline(always)]
fn is_pointer(word: u64) -> bool {
    word & 0xff00_0000_0000_0007 == 0xff00_0000_0000_0000
}

#[inline(always)]
fn route(hops: u64, offsets: [u64; 3], bias: u64) -> Route {
    Route {
        offsets: [offsets[0] as i64, offsets[1] as i64, offsets[2] as i64],
        hops,
        bias: bias as i64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_failure_refutes_a_route_unless_many_requests_agreed() {
        let refuted = |agreed, failed| {
            let checks = Checks {
                agreed,
                failed,
                ..Checks::default()
            };
            checks.is_refuted()
        };
        assert!(refuted(0, 1) && refuted(15, 1) && refuted(Checks::MOST_AGREED, 257));
        assert!(!refuted(0, 0) && !refuted(16, 1) && !refuted(Checks::MOST_AGREED, 256));
    }
}
