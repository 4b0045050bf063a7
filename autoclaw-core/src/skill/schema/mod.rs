//! From a model's text to valid arguments: [`syntax`], then [`mend`], then validation.

mod advertise;
mod alias;
mod declared;
mod derived;
mod dispatch;
mod faults;
mod mend;
mod options;
mod outdated;
mod syntax;
mod twice;
mod validator;
mod variant;

use std::{
    any::TypeId,
    collections::BTreeMap,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

pub(crate) use self::syntax::Trust;
use self::validator::{LazyValidator, Validator};
use crate::{
    error::{Code, Error, Result},
    message::{field_order, json, numbers, schema, text},
};

const MAX_ARGUMENT_BYTES: usize = 16 << 20;
const MAX_READINGS: u64 = 4096;

/// A JSON Schema that mends and validates what a model wrote.
#[derive(Clone)]
pub struct Schema(Arc<Compiled>);

struct Compiled {
    source: Value,
    advertised: Value,
    validator: LazyValidator,
    has_references: bool,
    /// For a derived schema, the type's own parser.
    parser: Option<Parser>,
    /// The type is a unit struct, which serde reads from `null` and a model writes as `{}`.
    unit: bool,
}

#[derive(Clone, Copy)]
struct Parser {
    parse: fn(&Schema, &Value) -> Result<()>,
    given_twice: fn(&Value) -> Option<&'static str>,
    identify: fn(&[variant::Step], &str) -> Option<u64>,
}

/// A value that fits its [`Schema`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Checked {
    /// The value, after repairs.
    pub value: Value,
    /// Each slip that was mended.
    pub repairs: Vec<String>,
}

impl Schema {
    /// Takes a schema as it is written. References to files and URLs are refused.
    ///
    /// A model is shown the fields in the order of the keyword `x-field-order`, or else of the keys.
    /// Without serde_json's `preserve_order`, `json!` sorts those, and `required` gives the order.
    /// [`parse_schema`](crate::message::parse_schema) keeps that of a text.
    pub fn new(schema: Value) -> Result<Self> {
        Self::compile(schema, None, false)
    }

    /// The schema of `T`, tightened so that it accepts what `T`'s parser accepts and no unknown
    /// field.
    ///
    /// It is built once for each type.
    pub fn of<T: JsonSchema + DeserializeOwned + 'static>() -> Result<Self> {
        static BUILT: Mutex<BTreeMap<TypeId, Result<Schema>>> = Mutex::new(BTreeMap::new());
        if let Some(built) = BUILT.lock().get(&TypeId::of::<T>()) {
            return built.clone();
        }
        let parser = Parser {
            parse: |schema, json| schema.parse::<T>(json).map(drop),
            given_twice: twice::given_twice::<T>,
            identify: variant::identify::<T>,
        };
        let built = derived::generate::<T>()
            .and_then(|(source, unit)| Self::compile(source, Some(parser), unit));
        BUILT.lock().insert(TypeId::of::<T>(), built.clone());
        built
    }

    /// A schema that shows a model `advertised`, and accepts any value.
    ///
    /// A replay uses it for a typed answer, since the log holds the verdicts but not the Rust type.
    pub(crate) fn unchecked(advertised: Value) -> Result<Self> {
        let any =
            serde_json::json!({"type": ["array", "boolean", "null", "number", "object", "string"]});
        let compiled = Arc::into_inner(Self::new(any)?.0)
            .ok_or_else(|| Error::config("the schema is shared"))?;
        Ok(Self(Arc::new(Compiled { advertised, ..compiled })))
    }

    fn compile(source: Value, parser: Option<Parser>, unit: bool) -> Result<Self> {
        let mut ordered =
            json::shallow(source).map_err(|error| validator::invalid(error.message()))?;
        field_order::note_as_given(&mut ordered);
        outdated::update(&mut ordered);
        ordered.sort_all_objects();
        let advertised = advertise::for_model(&ordered);
        let source = field_order::forgotten(ordered);
        let text = source.to_string();
        let validator = LazyValidator::new(&source, &text)?;
        let has_references = text.contains("\"$ref\":");
        Ok(Self(Arc::new(Compiled { source, advertised, validator, has_references, parser, unit })))
    }

    fn validator(&self) -> Result<&Validator> {
        self.0.validator.get(self.source())
    }

    /// Refuses a schema whose values are not objects, since every provider passes one to a tool.
    pub(super) fn for_arguments(self) -> Result<Self> {
        if self.advertised()["type"] == "object" {
            return Ok(self);
        }
        Err(Error::config("the arguments must be a JSON object").with_hint(
            "Give the schema `\"type\": \"object\"`, or make the value a field of a struct.",
        ))
    }

    /// The schema that values are validated against.
    pub fn source(&self) -> &Value {
        &self.0.source
    }

    /// The schema that a model is shown. Its root is a single shape, as providers require.
    ///
    /// [`InOrder`](crate::message::InOrder) writes it with its fields in their author's order.
    pub fn advertised(&self) -> &Value {
        &self.0.advertised
    }

    /// Mends the lossless slips in `value`, and reports every fault that remains.
    pub fn check(&self, value: Value) -> Result<Checked> {
        self.check_with(value, Vec::new())
    }

    /// As [`check`](Self::check), from text. `skill` is the name under which it was called.
    pub(crate) fn read(&self, text: &str, skill: Option<&str>, trust: Trust) -> Result<Checked> {
        if text.len() > MAX_ARGUMENT_BYTES {
            return Err(Error::new(Code::InvalidInput, "the JSON is over the limit of 16 MiB"));
        }
        let mut repairs = Vec::new();
        let mut value = syntax::parse(text, trust, &mut repairs)?;
        // Action mode passes on an action whose JSON it could not read, so that it is mended here.
        let declared = self.advertised()["properties"].get("parameters").is_some();
        if !declared
            && skill.is_some_and(|skill| value["action"] == skill)
            && let Some(envelope) = value.as_object_mut().filter(|envelope| envelope.len() == 2)
            && let Some(parameters) = envelope.remove("parameters")
        {
            repairs.push("took the parameters out of the action around them".into());
            value = parameters;
        }
        self.check_with(value, repairs).map_err(|error| match numbers::first_inexact(text) {
            None => error,
            Some(number) => error.with_hint(format!(
                "{} has more digits than a number can hold, so it is taken as a string.",
                text::excerpt(number, 60)
            )),
        })
    }

    /// The value in a model's typed answer, mended and validated like a skill's arguments.
    pub fn read_answer(&self, text: &str) -> Result<Value> {
        let read = self.read(text, None, Trust::Exact).or_else(|faults| {
            // Asked for a string or a variant's name, a model often leaves the quotes off.
            let bare = self.takes_text().then(|| self.check(text.trim().into()).ok());
            bare.flatten().ok_or(faults)
        });
        let checked =
            read.map_err(|faults| faults.context("the answer does not fit its schema"))?;
        self.parses(&checked.value)?;
        Ok(checked.value)
    }

    fn check_with(&self, value: Value, repairs: Vec<String>) -> Result<Checked> {
        let value = self.bounded(value)?;
        let validator = self.validator()?;
        let is_valid = validator.accepts(&value);
        if is_valid && !mend::has_floats(&value) {
            return Ok(Checked { value, repairs });
        }
        let mended = mend::mend(self, value, is_valid, repairs);
        let value = self.bounded(mended.value)?;
        let repairs = mended.repairs;
        if !validator.accepts(&value) {
            return Err(validator.faults(&value));
        }
        Ok(Checked { value, repairs })
    }

    /// Refuses a value that would take too long to validate.
    fn bounded(&self, value: Value) -> Result<Value> {
        let value = json::sorted(value)?;
        if self.0.has_references
            && options::readings(self.source(), &[self.source()], &value) > MAX_READINGS
        {
            return Err(Error::new(
                Code::InvalidInput,
                "the JSON nests untagged alternatives too deeply",
            ));
        }
        Ok(value)
    }

    /// Turns a checked value into its Rust type.
    pub(crate) fn parse<T: DeserializeOwned>(&self, value: &Value) -> Result<T> {
        let value = if self.0.unit { &Value::Null } else { value };
        serde_path_to_error::deserialize(value).map_err(|error| {
            let path = error.path().iter().fold(String::new(), |path, segment| match segment {
                Segment::Seq { index } => format!("{path}/{index}"),
                Segment::Map { key } | Segment::Enum { variant: key } => json::pointer(&path, key),
                Segment::Unknown => path,
            });
            faults::error(vec![(path, text::excerpt(&error.inner().to_string(), 500).into())])
        })
    }

    /// Runs the type's own parser, if there is one, for its verdict alone.
    pub(crate) fn parses(&self, value: &Value) -> Result<()> {
        let Some(parser) = self.0.parser else { return Ok(()) };
        catch_unwind(AssertUnwindSafe(|| (parser.parse)(self, value))).unwrap_or_else(|panic| {
            let why = super::panic_message(&*panic);
            Err(Error::new(Code::SkillFailed, format!("the parser panicked: {why}")))
        })
    }

    /// Whether a bare string could be a value of this schema.
    fn takes_text(&self) -> bool {
        let shapes = schema::shapes(self.source(), self.source()).unwrap_or_default();
        shapes.iter().any(|shape| schema::has_type(shape, "string"))
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Schema({})", self.source())
    }
}
