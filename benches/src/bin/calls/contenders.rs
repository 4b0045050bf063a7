//! The ways in which one question is put to the model. All use temperature 0 and the same output limit.

use std::process::Command;

use autoclaw_benches::data::{self, Question};
use autoclaw_core::{
    Value,
    hook::{self, StepDecision},
    json,
    message::{Response, ToolMode},
    policy::Budget,
    prelude::*,
    reqwest,
    session::Event,
};
use autoclaw_testkit::Scripted;

const MAX_OUTPUT: u64 = 300;
const WINDOW: u64 = 8000;
/// Enough for a search and a correction. The last is for an answer alone.
const STEPS: u64 = 4;
const EARLIER_TOPIC: &str = "What is the weather like in Lisbon?";
const RIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/target/debug/rig-calls");

#[derive(Debug, Deserialize)]
pub(crate) struct Call {
    pub(crate) name: String,
    pub(crate) arguments: Value,
}

#[derive(Debug)]
pub(crate) struct Outcome {
    /// The first call that a tool's code would get.
    pub(crate) call: Option<Call>,
    pub(crate) requests: u64,
    pub(crate) first_request_tokens: u64,
}

pub(crate) enum Contender {
    Bare(String),
    Rig(String),
    Ours { model: Model, after_another_topic: bool },
}

impl Contender {
    pub(crate) fn new(name: &str, after_another_topic: bool) -> Result<Self> {
        let url = std::env::var("LLAMACPP_BASE_URL")
            .map_err(|_| Error::failed("set LLAMACPP_BASE_URL"))?;
        let mode: ToolMode = match name {
            "bare" => return Ok(Self::Bare(url)),
            "rig" => return Ok(Self::Rig(url)),
            mode => mode.parse()?,
        };
        let model = Model::new("llamacpp/granite").tool_mode(mode).context_window(WINDOW);
        Ok(Self::Ours { model: model.temperature(0.0).max_output(MAX_OUTPUT), after_another_topic })
    }

    pub(crate) async fn ask(&self, question: &Question) -> Result<Outcome> {
        match self {
            Self::Bare(url) => bare(url, question).await,
            Self::Rig(url) => rig(url, question),
            Self::Ours { model, after_another_topic } => {
                ours(model, question, *after_another_topic).await
            }
        }
    }
}

async fn bare(url: &str, question: &Question) -> Result<Outcome> {
    let mut tools = Vec::new();
    for tool in &question.tools {
        tools.push(format!(r#"{{"type":"function","function":{}}}"#, serde_json::to_string(tool)?));
    }
    let body = format!(
        r#"{{"model":"granite","temperature":0,"max_tokens":{MAX_OUTPUT},"messages":[{}],"tools":[{}]}}"#,
        json!({"role": "user", "content": question.query}),
        tools.join(",")
    );
    let request = reqwest::Client::new().post(format!("{url}/chat/completions")).body(body);
    let reply: Value = serde_json::from_slice(&request.send().await?.bytes().await?)?;
    let function = &reply["choices"][0]["message"]["tool_calls"][0]["function"];
    let call = function["name"].as_str().map(|name| Call {
        name: name.into(),
        arguments: function["arguments"]
            .as_str()
            .and_then(|it| it.parse().ok())
            .unwrap_or_default(),
    });
    let first_request_tokens = reply["usage"]["prompt_tokens"].as_u64().unwrap_or(0);
    Ok(Outcome { call, requests: 1, first_request_tokens })
}

fn rig(url: &str, question: &Question) -> Result<Outcome> {
    let tools = serde_json::to_string(&question.tools)?;
    let ran =
        Command::new(RIG).args([url, &MAX_OUTPUT.to_string(), &question.query, &tools]).output();
    let ran =
        ran.map_err(|why| Error::from(why).context("build `rig-calls` in benches/peers first"))?;
    let (call, first_request_tokens) = serde_json::from_slice(&ran.stdout)?;
    Ok(Outcome { call, requests: 1, first_request_tokens })
}

/// An agent with the default settings, whose turn ends as soon as a skill has run.
async fn ours(model: &Model, question: &Question, after_another_topic: bool) -> Result<Outcome> {
    let agent = Agent::builder(model.clone()).skills(data::skills(&question.tools)?);
    let agent = agent.budget(Budget::default().steps(STEPS));
    if after_another_topic {
        let scripted = hook::around_request(|_, mut call, next| async move {
            call.model = Scripted::new().say("It is sunny.").model().context_window(WINDOW);
            next.run(call).await
        });
        agent.clone().middleware(scripted).build()?.open("s").send(EARLIER_TOPIC).await?;
    }
    let remember = hook::around_call(|_, call, next| async move {
        if !call.skill().definition().is_stock() && call.state().get::<Value>("call")?.is_none() {
            call.state()
                .set("call", &json!({"name": call.name(), "arguments": call.arguments()}))?;
        }
        next.run(call).await
    });
    let stop = hook::before_step(|turn| async move {
        Ok(match turn.view().values().get("call") {
            Some(_) => StepDecision::Reject(Error::failed("a skill has run")),
            None => StepDecision::Proceed,
        })
    });
    let session = agent.middleware(remember).middleware(stop).build()?.open("s");
    let earlier = session.records().await?.len();
    match session.send(&question.query).await {
        Err(error) if !matches!(error.code(), Code::SkillFailed | Code::BadResponse) => {
            return Err(error);
        }
        _ => {}
    }

    let records = session.records().await?;
    let reply = |event: &Event| match event {
        Event::Reply(reply) | Event::Draft { response: reply, .. } => Some(reply.clone()),
        _ => None,
    };
    let replies: Vec<Response> =
        records[earlier..].iter().filter_map(|it| reply(&it.event)).collect();
    Ok(Outcome {
        call: session.view().await?.state().get("call")?,
        requests: replies.len() as u64,
        first_request_tokens: replies.first().map_or(0, |reply| reply.usage.input),
    })
}
