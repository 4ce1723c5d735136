//! Shared by the tests that search a page's text.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;

/// A page with its compressed timeline written out. Other text stays as it is.
pub fn unpacked(text: &str) -> String {
    let Some((before, rest)) = text.split_once(r#""timeline":""#) else {
        return text.to_owned();
    };
    let (packed, after) = rest.split_once('"').unwrap();
    let gzip = BASE64_STANDARD.decode(packed).unwrap();
    let timeline = io::read_to_string(GzDecoder::new(&gzip[..])).unwrap();
    format!(r#"{before}"timeline":{timeline}{after}"#)
}
