//! The chunks that tell the client of a call.

use serde_json::{Value, json};

use crate::{error::Code, human::Approval, message::Handle, web::inquiry::Inquiry};

pub(super) fn id(call: Handle) -> String {
    call.0.to_string()
}

pub(super) fn input(id: &str, skill: &str, input: &Value) -> Value {
    json!({"type": "tool-input-available", "toolCallId": id, "toolName": skill, "input": input})
}

pub(super) fn ending(call: Handle, is_denied: bool, result: Result<Value, Code>) -> Value {
    let id = id(call);
    match result {
        _ if is_denied => json!({"type": "tool-output-denied", "toolCallId": id}),
        Ok(output) => json!({"type": "tool-output-available", "toolCallId": id, "output": output}),
        Err(code) => json!({"type": "tool-output-error", "toolCallId": id, "errorText": code}),
    }
}

/// The person has to see the very arguments that would run, so those are sent again.
pub(super) fn approval_request(approval: &Approval) -> [Value; 2] {
    let call = id(approval.call);
    let request = json!({
        "type": "tool-approval-request",
        "approvalId": Inquiry::Approval(approval).id(),
        "toolCallId": call,
        "reason": approval.reason,
    });
    [input(&call, &approval.skill, &approval.arguments), request]
}
