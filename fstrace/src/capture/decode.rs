//! Turns the text of one value into the model.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Result, Value};

use super::packed::PackedInterval;
use crate::model::{Owner, OwnerId, Record, Text};

/// None for a type of record that a later release knows.
pub fn record(json: &[u8]) -> Result<Option<Record>> {
    #[derive(Deserialize)]
    struct Tagged {
        r#type: Text,
    }

    #[derive(Deserialize)]
    struct Identified {
        id: OwnerId,
    }

    // Intervals are nearly all of a capture, and serde's own tagged enums parse everything twice.
    if json.starts_with(br#"{"type":"interval","#) {
        return Ok(Some(Record::Interval(value(json)?)));
    }
    let packed = || Ok(Record::Interval(value::<PackedInterval>(json)?.into()));
    if json.starts_with(br#"{"type":"packed_interval","#) {
        return packed().map(Some);
    }
    Ok(Some(match value::<Tagged>(json)?.r#type.as_str() {
        "mount" => Record::Mount(value(json)?),
        // Every other field of an owner may be left out.
        "owner" => Record::Owner(Owner {
            id: value::<Identified>(json)?.id,
            ..value(json)?
        }),
        "probe" => Record::Probe(value(json)?),
        "source" => Record::Source(value(json)?),
        "event" => Record::Event(value(json)?),
        "interval" => Record::Interval(value(json)?),
        "packed_interval" => packed()?,
        _ => return Ok(None),
    }))
}

/// An error names the field at fault, as `rows[2].count`.
pub fn value<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    // Checking the whole text at once is faster than serde_json's check of each string.
    let text = std::str::from_utf8(json).map_err(serde::de::Error::custom)?;
    serde_json::from_str(text).or_else(|_| {
        let mut value: Value = serde_json::from_str(text)?;
        restore_integers(&mut value);
        serde_path_to_error::deserialize(value).map_err(|error| {
            serde::de::Error::custom(match error.path().iter().next() {
                Some(_) => format!("field `{}`: {}", error.path(), error.inner()),
                None => error.inner().to_string(),
            })
        })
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
