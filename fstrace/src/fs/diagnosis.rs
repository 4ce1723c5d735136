pub struct DiagnosisRules;
