//! Results that are nothing but an image or a document.

use crate::{
    error::{Code, Error, Result},
    message::Output,
    skill::Context,
};

/// `output`, unless it has an attachment and goes to a workflow. Its text is then only the file's name,
/// which the next step would take for the file.
pub(super) fn for_a_model<D>(output: Output, cx: &Context<D>) -> Result<Output> {
    if !cx.call.is_verbatim || output.attachments().is_empty() {
        return Ok(output);
    }
    let message = format!("{} is not text, and only text passes between steps", output.to_text());
    Err(Error::new(Code::InvalidRequest, message)
        .with_hint("Name it in the prompt of an `agent` step, whose model can read it."))
}
