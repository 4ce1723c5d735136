//! Turns the text of one value into the model.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Result, Value};

use crate::model::{Record, Text};

/// None for a type of record that a later release knows.
pub fn record(json: &[u8]) -> Result<Option<Record>> {
    #[derive(Deserialize)]
    struct Tagged {
        r#type: Text,
    }

    // Intervals are nearly all of a capture, and serde's own tagged enums parse everything twice.
    if json.starts_with(br#"{"type":"interval","#) {
        return Ok(Some(Record::Interval(value(json)?)));
    }
    Ok(Some(match value::<Tagged>(json)?.r#type.as_str() {
        "mount" => Record::Mount(value(json)?),
        "owner" => Record::Owner(value(json)?),
        "probe" => Record::Probe(value(json)?),
        "source" => Record::Source(value(json)?),
        "event" => Record::Event(value(json)?),
        "interval" => Record::Interval(value(json)?),
        _ => return Ok(None),
    }))
}

pub fn value<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    // Checking the whole text at once is faster than serde_json's check of each string.
    let text = std::str::from_utf8(json).map_err(serde::de::Error::custom)?;
    serde_json::from_str(text).or_else(|error| {
        let mut value = serde_json::from_str(text)?;
        restore_integers(&mut value);
        serde_json::from_value(value).map_err(|_| error)
    })
}

/// Tools that hold every number as a float, as jq 1.6 does, write some integers as `1e+18`.
fn restore_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(restore_integers),
        Value::Object(fields) => fields.values_mut().for_each(restore_integers),
        Value::Number(number) if number.is_f64() => {
            let whole =
                |float: &f64| float.fract() == 0.0 && (0.0..=u64::MAX as f64).contains(float);
            if let Some(float) = number.as_f64().filter(whole) {
                *value = (float as u64).into();
            }
        }
        _ => {}
    }
}
