//! Finds the order in which a type declares its fields, which schemars does not keep.
//!
//! In the schema for writing a type, every field is required and listed in order, unless it can be
//! skipped. For a struct with such a field, serde is asked.

use std::{cell::Cell, iter::once};

use serde::{
    Deserializer,
    de::{
        DeserializeOwned, Error as _, IntoDeserializer, Visitor,
        value::{Error, MapDeserializer, SeqDeserializer},
    },
};
use serde_json::Value;

use crate::message::{field_order, schema};

/// Notes the order of each object in `for_reading`. `for_writing` is the other schema of the same `T`.
pub(super) fn note_order<T: DeserializeOwned>(for_reading: &mut Value, for_writing: &Value) {
    field_order::note(for_reading, &|pointer| {
        if let Some(names) = struct_fields::<T>(pointer) {
            return Some(names.iter().map(|name| (*name).into()).collect());
        }
        let required = schema::list(for_writing.pointer(pointer)?.as_object()?, "required");
        Some(required.iter().filter_map(Value::as_str).map(Into::into).collect())
    });
}

/// The fields of the struct whose schema is at `pointer`. `None` if serde buffers that part of the
/// document, as it does for flattened fields and tagged enums.
fn struct_fields<T: DeserializeOwned>(pointer: &str) -> Option<&'static [&'static str]> {
    let path: Vec<_> = pointer.split('/').skip(1).collect();
    let found = Cell::new(None);
    drop(T::deserialize(Probe { path: &path, found: &found }));
    found.get()
}

/// Leads a parser down one path of an imagined document.
#[derive(Clone, Copy)]
struct Probe<'a> {
    /// What is left of the way through the schema.
    path: &'a [&'a str],
    found: &'a Cell<Option<&'static [&'static str]>>,
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.path {
            ["properties", key, path @ ..] => {
                visitor.visit_map(MapDeserializer::new(once((*key, Self { path, ..self }))))
            }
            ["items", path @ ..] => {
                visitor.visit_seq(SeqDeserializer::new(once(Self { path, ..self })))
            }
            _ => Err(Error::custom("not a struct")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.path.is_empty() {
            self.found.set(Some(fields));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
