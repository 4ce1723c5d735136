pub struct Formats;

pub fn parse_settings() -> crate::stats::ParseSettings {
    crate::stats::ParseSettings::default()
}
