//! Reads JSON with comments into typed settings. Keys match in any letter case, and every error
//! has a position.

use std::{collections::HashSet, fmt};

use jsonc_parser::{
    CollectOptions, ParseOptions,
    ast::{Object, Value},
    common::Ranged,
};
use serde::{
    Deserialize, Deserializer,
    de::{
        self, IntoDeserializer, Visitor,
        value::{MapDeserializer, SeqDeserializer},
    },
};

use super::settings::Settings;

/// Comments and trailing commas only. A missing comma or quote may be a half-finished edit.
pub const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// A struct that begins with this field may be written as just that field's string.
const SHORTHAND_FIELD: &str = "command";

#[derive(Debug, thiserror::Error)]
#[error("line {line}, column {column}: {cause}")]
pub struct ParseError {
    line: usize,
    column: usize,
    cause: String,
}

impl ParseError {
    pub fn at(text: &str, offset: usize, cause: impl ToString) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        Self {
            line: before.matches('\n').count() + 1,
            column: before[line_start..].chars().count() + 1,
            cause: cause.to_string(),
        }
    }
}

pub fn decode(bytes: &[u8]) -> Result<String, ParseError> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    // UTF-16 with no byte order mark is valid UTF-8, but full of NULs.
    if malformed || text.contains('\0') {
        let offset = text.find(['\0', char::REPLACEMENT_CHARACTER]);
        let cause = "this is not UTF-8, nor UTF-16 with a byte order mark";
        return Err(ParseError::at(&text, offset.unwrap_or(0), cause));
    }
    Ok(text.into_owned())
}

pub fn parse(text: &str) -> Result<Settings, ParseError> {
    let tree = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &SYNTAX)
        .map_err(|error| ParseError::at(text, error.range().start, error.kind()))?;
    let root = tree
        .value
        .ok_or_else(|| ParseError::at(text, 0, "the file is empty; write {} for the defaults"))?;
    Settings::deserialize(Node {
        value: &root,
        key: None,
    })
    .map_err(|error| ParseError::at(text, error.offset.unwrap_or(0), error.cause))
}

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
struct Mismatch {
    offset: Option<usize>,
    cause: String,
}

impl de::Error for Mismatch {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self {
            offset: None,
            cause: cause.to_string(),
        }
    }
}

#[derive(Clone, Copy)]
struct Node<'a> {
    value: &'a Value<'a>,
    key: Option<&'a str>,
}

impl Node<'_> {
    /// Gives an error this node's position and key, unless a deeper node has.
    fn locate<T>(self, result: Result<T, Mismatch>) -> Result<T, Mismatch> {
        match result {
            Err(error) if error.offset.is_none() => Err(Mismatch {
                offset: Some(self.value.start()),
                cause: match self.key {
                    Some(key) => format!("{key}: {error}"),
                    None => error.cause,
                },
            }),
            located => located,
        }
    }

    /// Names what was expected in JSON's terms, where serde would use Rust's.
    fn only_if<'de, V: Visitor<'de>>(
        self,
        fits: bool,
        expected: &str,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        if fits {
            self.deserialize_any(visitor)
        } else {
            self.locate(Err(de::Error::custom(format!("expected {expected}"))))
        }
    }
}

/// Pairs each property with the field that it names. Null stands for an absent key, as
/// serializers write it.
fn match_fields<'a>(
    object: &'a Object<'a>,
    fields: &[&'static str],
) -> Result<Vec<(&'static str, Node<'a>)>, Mismatch> {
    let mut seen = HashSet::new();
    let mut matched = Vec::new();
    for property in &object.properties {
        let name = property.name.as_str();
        let refuse = |cause| {
            Err(Mismatch {
                offset: Some(property.start()),
                cause,
            })
        };
        let Some(&field) = fields.iter().find(|field| field.eq_ignore_ascii_case(name)) else {
            let nearest = most_alike(fields, name);
            return refuse(format!(
                "unknown key {name:.100?}; did you mean {nearest:?}?"
            ));
        };
        if !seen.insert(field) {
            return refuse(format!("the key {field:?} is given twice"));
        }
        if property.value.as_null_keyword().is_none() {
            let node = Node {
                value: &property.value,
                key: Some(field),
            };
            matched.push((field, node));
        }
    }
    Ok(matched)
}

fn most_alike(fields: &[&'static str], name: &str) -> &'static str {
    let name = name.to_lowercase();
    let likeness = |field: &str| strsim::sorensen_dice(&field.to_lowercase(), &name);
    fields
        .iter()
        .copied()
        .max_by(|one, other| likeness(one).total_cmp(&likeness(other)))
        .unwrap_or_default()
}

impl<'de> Deserializer<'de> for Node<'_> {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.locate(match self.value {
            Value::StringLit(string) => visitor.visit_str(&string.value),
            Value::NumberLit(number) => number
                .value
                .parse()
                .map_err(de::Error::custom)
                .and_then(|number| visitor.visit_f64(number)),
            Value::BooleanLit(boolean) => visitor.visit_bool(boolean.value),
            Value::NullKeyword(_) => Err(de::Error::invalid_type(
                de::Unexpected::Other("null"),
                &visitor,
            )),
            Value::Array(array) => {
                let elements = array.elements.iter().map(|value| Node { value, ..self });
                visitor.visit_seq(SeqDeserializer::new(elements))
            }
            Value::Object(object) => {
                let entries = object.properties.iter().map(|property| {
                    let name = property.name.as_str();
                    let node = Node {
                        value: &property.value,
                        key: Some(name),
                    };
                    (name, node)
                });
                visitor.visit_map(MapDeserializer::new(entries))
            }
        })
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.only_if(
            self.value.as_number_lit().is_some(),
            "a number, with no quotes",
            visitor,
        )
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.only_if(
            self.value.as_string_lit().is_some(),
            "text in quotes",
            visitor,
        )
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.only_if(
            self.value.as_boolean_lit().is_some(),
            "true or false, with no quotes",
            visitor,
        )
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.only_if(self.value.as_array().is_some(), "a list in [ ]", visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.locate(visitor.visit_some(self))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        let entries = match self.value {
            Value::Object(object) => match_fields(object, fields),
            Value::StringLit(_) if fields.first() == Some(&SHORTHAND_FIELD) => {
                Ok(vec![(SHORTHAND_FIELD, self)])
            }
            _ => Err(de::Error::custom("expected an object in { }")),
        };
        self.locate(
            entries
                .and_then(|entries| visitor.visit_map(MapDeserializer::new(entries.into_iter()))),
        )
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 char str bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct map enum identifier ignored_any
    }
}

impl IntoDeserializer<'_, Mismatch> for Node<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_name_the_position_and_the_cause() {
        for (text, expected) in [
            ("", "line 1, column 1: the file is empty"),
            ("[]", "line 1, column 1: expected an object"),
            (
                "{\n  \"blacklist\": []}",
                "line 2, column 3: unknown key \"blacklist\"; \
                 did you mean \"commandBlacklist\"?",
            ),
            (r#"{"limits": {"memory": 1}}"#, "did you mean \"memoryMb\"?"),
            (
                r#"{"workers": 1, "Workers": 2}"#,
                "column 16: the key \"workers\" is given twice",
            ),
            (
                r#"{"workers": 0}"#,
                "column 13: workers: 0 is not a whole number from 1 to 4096",
            ),
            (
                r#"{"commandTimeoutSeconds": -1}"#,
                "commandTimeoutSeconds: -1.0 is not a number of seconds above 0",
            ),
            (
                r#"{"commandBlacklist": ["a", null]}"#,
                "column 28: commandBlacklist: expected text in quotes",
            ),
            (
                r#"{"commandBlacklist": "a"}"#,
                "commandBlacklist: expected a list",
            ),
            (r#"{"workers": "4"}"#, "workers: expected a number"),
            (
                r#"{"env": {"set": {"CI": 1}}}"#,
                "CI: expected text in quotes",
            ),
            (r#"{"commandBlacklist": ["a" "b"]}"#, "line 1, column 26"),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }

    #[test]
    fn keys_match_in_any_case_but_variable_names_keep_theirs() {
        let text = r#"{"ENV": {"Set": {"a": "1", "A": "2"}}, "shell": null,
            "commandallowlist": ["ls", {"Command": "cat"}]}"#;
        let settings = parse(text).unwrap();
        assert_eq!(settings.env.set.len(), 2);
        let allowed: Vec<_> = settings
            .command_allowlist
            .unwrap()
            .into_iter()
            .map(|allowed| allowed.command)
            .collect();
        assert_eq!(allowed, ["ls", "cat"]);
    }

    #[test]
    fn a_legacy_code_page_is_named_instead_of_misread() {
        assert!(
            decode(b"{\"shell\": \"caf\xe9\"}")
                .unwrap_err()
                .to_string()
                .contains("column 15: this is not UTF-8")
        );
    }
}
