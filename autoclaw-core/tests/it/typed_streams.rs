//! A typed answer that streams.

use autoclaw_core::{
    Value,
    agent::AnswerUpdate,
    async_trait, json,
    message::Response,
    prelude::*,
    provider::{Delta, Provider, Request, Sink},
};
use autoclaw_testkit::Scripted;
use parking_lot::Mutex;

/// A scripted model that writes each of its texts a character at a time.
struct Typist(Mutex<Vec<String>>);

#[async_trait]
impl Provider for Typist {
    async fn complete(&self, _request: &Request, sink: &mut Sink<'_>) -> Result<Response> {
        let text = self.0.lock().remove(0);
        for letter in text.chars() {
            sink(Delta::Text(letter.encode_utf8(&mut [0; 4])));
        }
        Ok(Scripted::text_reply(text))
    }
}

async fn stream<T>(texts: &[&str]) -> (Vec<Value>, Result<T>)
where
    T: serde::de::DeserializeOwned + JsonSchema + 'static,
{
    let typist = Typist(Mutex::new(texts.iter().map(|text| text.to_string()).collect()));
    let model = Model::custom("scripted/typist", typist).profile_field("stop_loops", false);
    let mut updates =
        Agent::builder(model).build().unwrap().session().send("Go.").stream_answer::<T>();
    let mut partials = Vec::new();
    loop {
        match updates.next().await.unwrap() {
            Ok(AnswerUpdate::Partial(value)) => partials.push(value),
            Ok(AnswerUpdate::Done(typed)) => return (partials, Ok(typed.value)),
            Ok(other) => panic!(
                "an unknown update after {partials:?}: {}",
                std::any::type_name_of_val(&other)
            ),
            Err(error) => return (partials, Err(error)),
        }
    }
}

/// Whether `whole` could be what `part` grows into.
fn grows_into(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::String(part), Value::String(whole)) => whole.starts_with(part),
        (Value::Array(part), Value::Array(whole)) => {
            part.len() <= whole.len() && part.iter().zip(whole).all(|(a, b)| grows_into(a, b))
        }
        (Value::Object(part), Value::Object(whole)) => {
            part.iter().all(|(key, part)| whole.get(key).is_some_and(|it| grows_into(part, it)))
        }
        _ => part == whole,
    }
}

#[derive(Debug, Deserialize, JsonSchema, PartialEq)]
struct Port {
    name: String,
    #[schemars(range(max = 500))]
    berths: u32,
}

#[tokio::test]
async fn a_string_grows_and_a_number_comes_whole() {
    let (partials, port) =
        stream::<Port>(&["```json\n{\"name\": \"Ys\", \"berths\": 120}\n```"]).await;
    let steps =
        json!([{}, {"name": ""}, {"name": "Y"}, {"name": "Ys"}, {"name": "Ys", "berths": 120}]);
    assert_eq!((json!(partials), port.unwrap()), (steps, Port { name: "Ys".into(), berths: 120 }));
}

#[tokio::test]
async fn each_partial_value_grows_into_the_next() {
    let text = r#"{"a\"}": [1.5e3, -2, [], {}, null, true], "b": {"c": "x\\\n\ud83d\udc08é,]}"}, "d": [[["e"]]] }"#;
    let (partials, whole) = stream::<Value>(&[text]).await;
    assert_eq!(partials.last(), Some(&whole.unwrap()));
    assert!(partials.len() > 20 && partials.windows(2).all(|pair| grows_into(&pair[0], &pair[1])));
}

#[tokio::test]
async fn a_corrected_answer_starts_again_and_one_that_never_fits_is_an_error() {
    let wrong = r#"{"name": "A", "berths": 900}"#;
    let (partials, port) = stream::<Port>(&[wrong, r#"{"name": "B", "berths": 9}"#]).await;
    assert_eq!(
        (partials.last().unwrap(), port.unwrap().berths),
        (&json!({"name": "B", "berths": 9}), 9)
    );
    assert_eq!(stream::<Port>(&[wrong; 3]).await.1.unwrap_err().code(), Code::InvalidInput);
}

#[tokio::test]
async fn a_long_answer_is_not_read_again_at_every_character() {
    let text =
        json!(Vec::from_iter((0..10_000).map(|number| format!("port {number}")))).to_string();
    let (partials, ports) = stream::<Vec<String>>(&[&text]).await;
    let read: usize = partials.iter().map(|value| value.to_string().len()).sum();
    assert!(ports.unwrap().len() == 10_000 && read < 60 * text.len(), "{read} of {}", text.len());
}
