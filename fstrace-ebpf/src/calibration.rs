//! Runs a protocol's calibration on a live request. The verifier drops all of this for a probe whose
//! layout comes from its module's BTF.

use bytemuck::Pod;
use fstrace_common::calibration::{Calibration, Fit, Memory, ceph, ptlrpc};
use fstrace_common::request::{RequestLayout, protocol};

use crate::maps::{CALIBRATIONS, PROBE};
use crate::memory::{found, kernel};

struct Kernel;

impl Memory for Kernel {
    #[inline(always)]
    fn read<T: Pod>(&self, address: u64) -> T {
        kernel(address)
    }
}

/// Where in its life a request is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Begin,
    End,
    Free,
}

/// The routes for this probe's requests, and whether they hold for `subject`. `None` if user space
/// has turned the protocol off.
#[inline(always)]
pub fn layout(subject: u64, stage: Stage) -> Option<(&'static RequestLayout, Fit)> {
    if constant!(PROBE.calibrated) == 0 {
        return Some((&PROBE.request, Ok(())));
    }
    let calibration = found(CALIBRATIONS.get_ptr_mut(constant!(PROBE.id)))?;
    let fit = check(subject, stage, calibration);
    Some((&calibration.layout, fit))
}

#[inline(always)]
fn check(subject: u64, stage: Stage, found: &mut Calibration) -> Fit {
    match (constant!(PROBE.request.protocol), stage) {
        (protocol::PTLRPC, Stage::Begin) => ptlrpc::at_begin(&Kernel, subject, found),
        (protocol::PTLRPC, Stage::End) => ptlrpc::at_reply(&Kernel, subject, found),
        (protocol::CEPH_MDS, Stage::Begin) => ceph::mds::at_begin(&Kernel, subject, found),
        (protocol::CEPH_MDS, Stage::End) => ceph::mds::at_reply(&Kernel, subject, found),
        (protocol::CEPH_MDS, Stage::Free) => ceph::mds::at_free(&Kernel, subject, found),
        (protocol::CEPH_OSD, Stage::Begin) => ceph::osd::at_begin(&Kernel, subject, found),
        (protocol::CEPH_OSD, Stage::End) => ceph::osd::at_end(&Kernel, subject, found),
        _ => Ok(()),
    }
}
