use crate::fs::formats::Formats;

pub static FORMATS: Formats = Formats;
