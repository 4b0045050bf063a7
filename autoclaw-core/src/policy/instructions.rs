//! Tells the model a turn's instructions, unless they are the last that it was told.

use async_trait::async_trait;

use crate::{
    error::Result,
    hook::{Folds, Middleware, StepDecision, Turn},
    message::Note,
    session::InstructionNotes,
};

const HEADING: &str = "Instructions from the application, in place of any that it gave earlier:\n";
const LAPSED: &str = "The application's earlier instructions no longer hold.";

pub(crate) struct Instructions;

#[async_trait]
impl Middleware for Instructions {
    fn folds(&self, folds: &mut Folds) {
        folds.add::<InstructionNotes>();
    }

    async fn before_step(&self, turn: &Turn) -> Result<StepDecision> {
        let view = turn.view();
        let Some(so_far) = view.turn().filter(|so_far| so_far.steps == 0) else {
            return Ok(StepDecision::Proceed);
        };
        let told = turn.fold::<InstructionNotes>()?;
        let last =
            told.places(&view).pop().and_then(|place| view.history()[place].contents().next());
        let text = match &so_far.instructions {
            Some(instructions) => format!("{HEADING}{instructions}"),
            None if last.is_some() || told.is_in_a_summary() => LAPSED.into(),
            None => return Ok(StepDecision::Proceed),
        };
        if last.is_some_and(|(_, content)| content.text() == text) {
            return Ok(StepDecision::Proceed);
        }
        Ok(StepDecision::Add(vec![Note::stock(InstructionNotes::KIND, text)]))
    }
}
