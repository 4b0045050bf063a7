use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    error::Error,
    message::{Content, Handle, InOrder, Output},
    state::{Patches, Values},
};

/// How a call ended, and everything that is committed with that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallResult {
    /// The call.
    pub call: Handle,
    /// The skill's name, as the model wrote it.
    pub skill: String,
    /// The arguments after repairs and edits, if they differ from the model's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    /// Whether a person changed them when they approved the call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub edited_by_person: bool,
    /// The slips that were mended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<String>,
    /// The whole output, or the error.
    #[serde(flatten, with = "output_or_error")]
    pub result: Result<Output, Error>,
    /// Whether middleware changed what a skill with effects returned.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaced: bool,
    /// The values that the call wrote to the state, where they are logged whole.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub state: Values,
    /// Its changes to large values of the state.
    #[serde(default, skip_serializing_if = "Patches::is_empty")]
    pub patches: Patches,
}

impl CallResult {
    pub(crate) fn new(call: Handle, skill: &str, result: Result<Output, Error>) -> Self {
        let skill = skill.to_owned();
        Self {
            call,
            skill,
            arguments: None,
            edited_by_person: false,
            repairs: Vec::new(),
            result,
            replaced: false,
            state: Values::new(),
            patches: Patches::new(),
        }
    }

    /// What the model reads: the [text](Self::text), any edit that a person made, and then any attachments.
    pub fn content(&self) -> Content {
        let text = self.text();
        // Providers reject empty content.
        let mut content =
            Content::from(if text.trim().is_empty() { "(no output)".into() } else { text });
        if let Some(arguments) = self.arguments.as_ref().filter(|_| self.edited_by_person) {
            content.append_text(&format!(
                "\n[The user changed the arguments to {}]",
                InOrder(arguments)
            ));
        }
        if let Ok(output) = &self.result {
            content.extend(output.attachments().iter().cloned());
        }
        content
    }

    /// The text that the model reads: the output, or the error's code, message and hint as JSON.
    pub fn text(&self) -> String {
        match &self.result {
            Ok(output) => output.to_text().into_owned(),
            Err(error) => {
                let field = |name, text| format!(",\"{name}\":{}", Value::from(text));
                format!(
                    "{{\"error\":{{\"code\":{}{}{}}}}}",
                    Value::from(error.code().as_str()),
                    field("message", error.message()),
                    error.hint().map(|hint| field("hint", hint)).unwrap_or_default(),
                )
            }
        }
    }
}

mod output_or_error {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::{error::Error, message::Output};

    #[derive(Serialize, Deserialize)]
    #[serde(untagged, expecting = "a result has an `output` or an `error`")]
    enum Either<O, E> {
        Failed { error: E },
        Done(O),
    }

    pub(super) fn serialize<S: Serializer>(
        result: &Result<Output, Error>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        result
            .as_ref()
            .map_or_else(|error| Either::Failed { error }, Either::Done)
            .serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Result<Output, Error>, D::Error> {
        Ok(match Either::deserialize(deserializer)? {
            Either::Failed { error } => Err(error),
            Either::Done(output) => Ok(output),
        })
    }
}
