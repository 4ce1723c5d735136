//! The requests of GPFS are not traced, so findings need no rules of its own.

use crate::fs::diagnosis::DiagnosisRules;

pub static DIAGNOSIS: DiagnosisRules = DiagnosisRules::DEFAULT;
