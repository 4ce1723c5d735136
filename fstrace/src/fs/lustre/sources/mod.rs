use crate::fs::sources::Sources;

pub static SOURCES: Sources = Sources;
