use crate::fs::diagnosis::DiagnosisRules;

pub static DIAGNOSIS: DiagnosisRules = DiagnosisRules;
