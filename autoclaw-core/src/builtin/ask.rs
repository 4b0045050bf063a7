use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    error::Result,
    human::{Answer, Question},
    skill::{Context, Execute, Skill},
};

/// Ask the user something that only they can tell you.
#[derive(Debug, Deserialize, JsonSchema, Skill)]
#[skill(__stock, read_only)]
pub struct AskUserQuestion {
    /// The question.
    #[schemars(length(min = 1))]
    question: String,
    /// Answers to choose from.
    #[serde(default)]
    #[schemars(length(max = 20))]
    options: Vec<String>,
    /// Whether several may be chosen.
    #[serde(default)]
    multi_select: bool,
}

impl Execute for AskUserQuestion {
    type Output = Answer;

    async fn execute(self, cx: &Context) -> Result<Answer> {
        let question = Question::new(self.question).options(self.options);
        cx.ask(if self.multi_select { question.multiple() } else { question }).await
    }
}
