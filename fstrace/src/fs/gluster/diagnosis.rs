//! Gluster's requests. All bricks of a volume are peers, and a site chose their whole names.

use super::requests;
use crate::fs::diagnosis::DiagnosisRules;

pub static DIAGNOSIS: DiagnosisRules = DiagnosisRules {
    protocols: &[&requests::REQUESTS],
    daemon: Some("glusterfs"),
    is_lock_counter: |name| name.ends_with("lk"),
    // Any of its servers, and then the volume.
    file_system_of: |source| {
        let path = source.rsplit_once(':').map_or(source, |(_, path)| path);
        path.split('/')
            .find(|part| !part.is_empty())
            .unwrap_or(source)
    },
    ..DiagnosisRules::DEFAULT
};
