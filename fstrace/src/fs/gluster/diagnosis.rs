//! Gluster's requests. All bricks of a volume are peers, and a site chose their whole names.

use super::requests;
use crate::fs::diagnosis::DiagnosisRules;

pub static DIAGNOSIS: DiagnosisRules = DiagnosisRules {
    protocols: &[&requests::REQUESTS],
    is_lock_counter: |name| name.ends_with("lk"),
    ..DiagnosisRules::DEFAULT
};
