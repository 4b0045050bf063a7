//! Writes tools as text, for action mode and for those that come with a message.
//!
//! The form is that of most chat templates, down to the spaces, since small models were trained on it.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Serializer, json, ser::Formatter};

use crate::message::{InOrder, ToolSpec};

pub(super) fn write<'a>(tools: impl IntoIterator<Item = &'a ToolSpec>) -> String {
    enclose(&lines(tools))
}

pub(super) fn enclose(lines: &str) -> String {
    format!("<tools>\n{lines}</tools>")
}

/// One line for each tool.
pub(super) fn lines<'a>(tools: impl IntoIterator<Item = &'a ToolSpec>) -> String {
    let mut lines = Vec::new();
    for ToolSpec { name, description, parameters, .. } in tools {
        let function = json!({"name": name, "description": description, "parameters": parameters});
        let tool = json!({"type": "function", "function": function});
        // A `Value` always serializes, and the buffer always takes it.
        let _ = InOrder(&tool).serialize(&mut Serializer::with_formatter(&mut lines, Spaced));
        lines.push(b'\n');
    }
    String::from_utf8_lossy(&lines).into_owned()
}

/// JSON on one line, with a space after each comma and colon.
struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}
