//! Puts one question of the `calls` benchmark through rig, and prints its first call and the prompt's size.
//!
//! `rig-calls URL MAX_OUTPUT QUESTION TOOLS_JSON`

use rig::{
    completion::{CompletionRequest, ToolDefinition},
    providers::openai::OpenAIConfig,
};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [url, max_output, question, tools] = &arguments[..] else {
        return Err("usage: rig-calls URL MAX_OUTPUT QUESTION TOOLS_JSON".into());
    };
    let tools: Vec<ToolDefinition> = serde_json::from_str(tools)?;
    let model = OpenAIConfig::new("none").with_base_url(url).client().chat("granite");
    let request = CompletionRequest::new(question.as_str()).tools(tools).temperature(0.0);
    match model.call(request.max_tokens(max_output.parse::<u64>()?)).await {
        Ok(reply) => {
            let call = reply.tool_calls().next().map(|call| &call.function);
            println!("{}", json!([call, reply.usage.input_tokens]));
        }
        Err(error) => {
            eprintln!("{error}");
            println!("[null, 0]");
        }
    }
    Ok(())
}
