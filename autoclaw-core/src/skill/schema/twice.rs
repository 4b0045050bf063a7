//! Asks a type's parser whether a document gives one field twice.
//!
//! serde's derive reports that through `Error::duplicate_field`, with the field's own name. So an
//! error type of ours gets the name itself, at any depth and through flattened and tagged types.

use std::fmt;

use serde::{
    Deserializer,
    de::{
        self, DeserializeOwned, IntoDeserializer, Visitor,
        value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer},
    },
};
use serde_json::Value;

/// The field of `T` that `document` gives under two names, if that is its first fault.
pub(super) fn given_twice<T: DeserializeOwned>(document: &Value) -> Option<&'static str> {
    match T::deserialize(Document(document)) {
        Err(Fault::Twice(field)) => Some(field),
        _ => None,
    }
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("`{0}` is given twice")]
    Twice(&'static str),
    #[error("the document does not fit")]
    Other,
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::Other
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::Twice(field)
    }
}

/// A JSON value that is read with [`Fault`] as the error.
#[derive(Clone, Copy)]
struct Document<'a>(&'a Value);

fn entries<'a>(
    fields: &'a serde_json::Map<String, Value>,
) -> MapDeserializer<'a, impl Iterator<Item = (&'a str, Document<'a>)>, Fault> {
    MapDeserializer::new(fields.iter().map(|(name, value)| (name.as_str(), Document(value))))
}

impl<'de> Deserializer<'de> for Document<'de> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.0 {
            Value::Object(fields) => visitor.visit_map(entries(fields)),
            Value::Array(items) => {
                visitor.visit_seq(SeqDeserializer::new(items.iter().map(Document)))
            }
            plain => plain.deserialize_any(visitor).map_err(|_| Fault::Other),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.0 {
            Value::Object(fields) => {
                visitor.visit_enum(MapAccessDeserializer::new(entries(fields)))
            }
            plain => plain.deserialize_enum(name, variants, visitor).map_err(|_| Fault::Other),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Fault> for Document<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
