//! Takes a tracepoint's `format` file, and gives where the fields of its record lie.

use anyhow::{Context, Result};

pub struct EventFormat {
    pub name: &'static str,
    pub(super) id: u64,
    text: String,
}

impl EventFormat {
    pub(super) fn new(name: &'static str, id: u64, text: String) -> Self {
        Self { name, id, text }
    }

    /// The offset of a field that holds a 32-bit number.
    pub fn number(&self, field: &str) -> Result<u16> {
        self.offset(field, false)
    }

    /// The offset of a field that tells where a text of any length is.
    pub fn text(&self, field: &str) -> Result<u16> {
        self.offset(field, true)
    }

    fn offset(&self, field: &str, is_text: bool) -> Result<u16> {
        let offset = self.text.lines().find_map(|line| {
            let mut parts = line.split(';').map(str::trim);
            let (kind, name) = parts.next()?.strip_prefix("field:")?.rsplit_once(' ')?;
            let offset = parts.next()?.strip_prefix("offset:")?.parse().ok()?;
            let fits = parts.next()? == "size:4" && kind.starts_with("__data_loc") == is_text;
            (name == field && fits).then_some(offset)
        });
        offset.with_context(|| {
            let name = self.name;
            format!("this kernel's tracepoint {name} has no {field} of the kind that is known")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_only_with_the_size_and_kind_that_the_probes_read() {
        let format = "name: rpc_request\nformat:\n\
             \tfield:unsigned int task_id;\toffset:12;\tsize:4;\tsigned:0;\n\
             \tfield:bool async;\toffset:24;\tsize:1;\tsigned:0;\n\
             \tfield:__data_loc char[] procname;\toffset:32;\tsize:4;\tsigned:1;\n";
        let event = EventFormat::new("rpc_request", 1, format.into());
        assert_eq!(event.number("task_id").unwrap(), 12);
        assert_eq!(event.text("procname").unwrap(), 32);
        for field in ["async", "procname", "id"] {
            assert!(event.number(field).is_err(), "{field}");
        }
        assert!(event.text("task_id").is_err());
    }
}
