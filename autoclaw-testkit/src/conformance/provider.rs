use autoclaw_core::{
    Agent, Code, Model, Outcome, Result, Update, json,
    policy::Retry,
    session::Event,
    skill::{Definition, DynSkill},
};

/// What the service behind a provider is to do with its first request. It answers any later one as
/// with [`Say`](Self::Say).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    /// Stream `Hello ` and then `猫`, and report 7 tokens of input and 2 of output.
    Say,
    /// Call `look` with `{"n":1}` and with `{"n":2}`, in one reply.
    Call,
    /// Stream `Hello `, and end the stream with no word that the reply is complete.
    BreakOff,
    /// Refuse with HTTP 429, or whatever else means that there were too many requests.
    Throttle,
}

/// Checks a [`Provider`](autoclaw_core::provider::Provider). `service` returns a model whose
/// service behaves as it is told.
pub async fn provider(service: impl AsyncFn(Behaviour) -> Model) {
    for behaviour in [Behaviour::Say, Behaviour::Call, Behaviour::BreakOff, Behaviour::Throttle] {
        let model = service(behaviour).await;
        let who = format!("{} told to {behaviour:?}", model.id());
        let code =
            turn(model, behaviour, &who).await.err().map(|e| (e.code().clone(), e.is_retryable()));
        let expected = match behaviour {
            Behaviour::Say | Behaviour::Call => None,
            Behaviour::BreakOff => Some((Code::BadResponse, true)),
            Behaviour::Throttle => Some((Code::RateLimit, true)),
        };
        assert_eq!(code, expected, "{who}");
    }
}

async fn turn(model: Model, behaviour: Behaviour, who: &str) -> Result<()> {
    let rules = Definition::new("look", "Look.").read_only();
    let look =
        DynSkill::new(rules, json!({}), |arguments, _| async move { Ok(arguments["n"].clone()) })?;
    let session = Agent::builder(model).skills(look).retry(Retry::times(0)).build()?.session();
    let mut updates = session.send("Go.").stream();
    let mut pieces = Vec::new();
    let mut results = Vec::new();
    while let Some(update) = updates.next().await {
        match update? {
            Update::Text(piece) => pieces.push(piece),
            Update::Logged(record) => match &record.event {
                Event::Result(result) => results.push(result.text()),
                Event::Reply(reply) if reply.calls().next().is_none() => {
                    assert_eq!((reply.usage.input, reply.usage.output), (7, 2), "{who}");
                }
                _ => {}
            },
            Update::Done(reply) => {
                assert_eq!((reply.outcome, &*reply.text), (Outcome::Answered, "Hello 猫"), "{who}")
            }
            _ => {}
        }
    }
    assert_eq!(pieces, ["Hello ", "猫"], "{who}");
    assert_eq!(results, if behaviour == Behaviour::Call { &["1", "2"][..] } else { &[] }, "{who}");
    Ok(())
}
