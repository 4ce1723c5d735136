//! What NFS's requests mean. A server's name is its address, of which `--redact` keeps nothing.

use super::requests;
use crate::fs::diagnosis::DiagnosisRules;

pub static DIAGNOSIS: DiagnosisRules = DiagnosisRules {
    protocols: &[&requests::PROCEDURES],
    ..DiagnosisRules::DEFAULT
};
