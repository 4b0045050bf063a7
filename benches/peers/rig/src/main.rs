use futures_util::StreamExt;
use rig::{
    agent::MultiTurnStreamItem,
    prelude::*,
    providers::openai::OpenAIConfig,
    streaming::{Item, StreamEvent},
    tool::{Tool, ToolContext},
};
use serde_json::json;

struct ReadPage;

#[derive(serde::Deserialize)]
struct Arguments {
    number: usize,
}

impl Tool for ReadPage {
    const NAME: &'static str = "read_page";
    type Args = Arguments;
    type Output = String;
    type Error = std::convert::Infallible;

    fn description(&self) -> String {
        "Read a page.".into()
    }

    fn parameters(&self) -> serde_json::Value {
        let number = json!({"type": "integer", "description": "Which one."});
        json!({"type": "object", "properties": {"number": number}, "required": ["number"]})
    }

    async fn call(&self, _: &mut ToolContext, arguments: Arguments) -> Result<String, Self::Error> {
        Ok(work::page(arguments.number))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let model = OpenAIConfig::new("none").with_base_url(work::setting("URL")).client().chat("mock");
    let agent = AgentBuilder::new(model).tool(ReadPage).build();
    work::measure(async |is_warm_up| {
        let mut items = agent.prompt(work::prompt(is_warm_up)).max_turns(10_000).stream();
        let mut deltas = 0;
        while let Some(item) = items.next().await {
            let item = item.expect("the turn goes on");
            deltas += usize::from(matches!(
                item,
                MultiTurnStreamItem::StreamAssistantItem(Item::Event(StreamEvent::Text { .. }))
            ));
        }
        deltas
    })
    .await;
}
