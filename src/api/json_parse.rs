//! Reads JSON from a caller, within bounds and with no key given twice.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, map::Entry};

use crate::api::fields::MAX_REQUEST_VALUES;

/// An object takes hundreds of bytes, and no request has a list of them.
const MAX_OBJECTS: usize = 4096;

/// An error of the `Data` category is a bound or a repeated key. Any other is bad syntax.
pub fn parse(text: &[u8]) -> serde_json::Result<Value> {
    let mut deserializer = serde_json::Deserializer::from_slice(text);
    let value = Counts::default().deserialize(&mut deserializer)?;
    deserializer.end()?;
    Ok(value)
}

/// About the bytes that a value takes. The parser has bounded its depth.
pub fn memory_of(value: &Value) -> usize {
    const OBJECT_BYTES: usize = 512;
    let inside = match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
        Value::String(text) => text.len(),
        Value::Array(list) => list.iter().map(memory_of).sum(),
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(key, value)| key.len() + memory_of(value));
            OBJECT_BYTES + fields.sum::<usize>()
        }
    };
    size_of::<Value>() + inside
}

/// What has been read so far.
#[derive(Default)]
struct Counts {
    values: usize,
    objects: usize,
}

impl<'de> DeserializeSeed<'de> for &mut Counts {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.values += 1;
        if self.values > MAX_REQUEST_VALUES {
            let message = format!("more than the limit of {MAX_REQUEST_VALUES} values");
            return Err(de::Error::custom(message));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Counts {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(element) = elements.next_element_seed(&mut *self)? {
            list.push(element);
        }
        Ok(list.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        self.objects += 1;
        if self.objects > MAX_OBJECTS {
            let message = format!("more than the limit of {MAX_OBJECTS} objects");
            return Err(de::Error::custom(message));
        }
        let mut object = Map::new();
        while let Some(key) = fields.next_key::<String>()? {
            match object.entry(key) {
                Entry::Vacant(entry) => entry.insert(fields.next_value_seed(&mut *self)?),
                Entry::Occupied(entry) => {
                    let message = format!("duplicate field `{:.200}`", entry.key());
                    return Err(de::Error::custom(message));
                }
            };
        }
        Ok(object.into())
    }
}
