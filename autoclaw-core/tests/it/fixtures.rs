//! Skills and helpers that many tests share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use autoclaw_core::{
    Value,
    agent::AgentBuilder,
    json,
    message::{Message, Output, Part},
    prelude::*,
    provider::Request,
    session::{CallResult, Event},
    skill::{Definition, DynSkill},
};
use autoclaw_testkit::Scripted;

/// Find a note.
#[derive(Deserialize, Serialize, JsonSchema, Skill)]
#[skill(read_only)]
pub(crate) struct FindNote {
    /// Words to look for.
    query: String,
    /// How many notes at most.
    #[schemars(range(min = 1, max = 50))]
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<u32>,
}

impl Execute for FindNote {
    type Output = Self;

    async fn execute(self, _cx: &Context) -> Result<Self> {
        Ok(self)
    }
}

/// How often a skill has run.
#[derive(Clone, Default)]
pub(crate) struct Runs(Arc<AtomicUsize>);

impl Runs {
    pub(crate) fn add(&self) -> usize {
        self.0.fetch_add(1, Ordering::SeqCst) + 1
    }

    pub(crate) fn count(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }

    pub(crate) async fn reach(&self, count: usize) {
        while self.count() < count {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

/// Save a note.
#[derive(Deserialize, JsonSchema, Skill)]
pub(crate) struct SaveNote {
    /// The text.
    note: String,
}

impl Execute<Runs> for SaveNote {
    type Output = String;

    async fn execute(self, cx: &Context<Runs>) -> Result<String> {
        cx.deps().add();
        Ok(format!("saved {}", self.note))
    }
}

pub(crate) fn reads(name: &str) -> Definition {
    writes(name).read_only()
}

pub(crate) fn writes(name: &str) -> Definition {
    Definition::new(name, "A skill for a test.")
}

/// A skill that takes any object.
pub(crate) fn skill<F, T>(
    definition: Definition,
    run: impl Fn(Value, Context) -> F + Send + Sync + 'static,
) -> DynSkill
where
    F: Future<Output = Result<T>> + Send + 'static,
    T: Serialize + 'static,
{
    DynSkill::new(definition, json!({"type": "object"}), run).unwrap()
}

/// A skill that counts its start, and never ends.
pub(crate) fn hanging(definition: Definition, runs: &Runs) -> DynSkill {
    let runs = runs.clone();
    skill(definition, move |_, _| {
        runs.add();
        std::future::pending::<Result<()>>()
    })
}

pub(crate) fn notes_agent(model: impl Into<Model>, runs: &Runs) -> AgentBuilder {
    Agent::builder(model).skill::<FindNote>().skill_with::<SaveNote, _>(runs.clone())
}

pub(crate) async fn events(session: &Session) -> Vec<Event> {
    session.records().await.unwrap().iter().map(|record| record.event.clone()).collect()
}

pub(crate) async fn results(session: &Session) -> Vec<CallResult> {
    let result = |event| if let Event::Result(result) = event { Some(result) } else { None };
    events(session).await.into_iter().filter_map(result).collect()
}

/// The code of each result, or `ok`.
pub(crate) async fn codes(session: &Session) -> Vec<String> {
    let code = |result: CallResult| {
        result.result.err().map_or("ok".into(), |error| error.code().to_string())
    };
    results(session).await.into_iter().map(code).collect()
}

/// Has a scripted model make one call, and returns its result.
pub(crate) async fn one_call(
    skills: impl Into<Skills>,
    name: &str,
    arguments: impl ToString,
) -> Result<Output> {
    let model = Scripted::new().call(name, arguments).say("done");
    let session = Agent::builder(&model).skills(skills).build().unwrap().session();
    assert_eq!(session.send("go").await.unwrap().outcome, Outcome::Answered);
    assert_valid(model.requests().last().unwrap());
    results(&session).await.remove(0).result
}

/// All the text of a request's messages, one on each line.
pub(crate) fn text_of(request: &Request) -> String {
    let text = |message: &Message| match message {
        Message::User(input) => input.text().into_owned(),
        Message::Assistant(parts) => json!(parts).to_string(),
        Message::Results(results) => {
            results.iter().map(|one| one.text().into_owned()).collect::<Vec<_>>().join("\n")
        }
        other => panic!("an unknown kind of message: {other:?}"),
    };
    request.history.iter().map(|entry| text(entry.message())).collect::<Vec<_>>().join("\n")
}

/// Asserts what every provider demands of a history.
#[track_caller]
pub(crate) fn assert_valid(request: &Request) {
    let mut open = Vec::new();
    let mut ids = std::collections::BTreeSet::new();
    assert!(
        matches!(request.history[0].message(), Message::User(_)),
        "a history starts with the user"
    );
    assert!(
        !matches!(request.history.last().unwrap().message(), Message::Assistant(_)),
        "the model spoke last"
    );
    for entry in request.history.iter() {
        let expected = std::mem::take(&mut open);
        match entry.message() {
            Message::Results(results) => {
                assert_eq!(results.iter().map(|one| &one.id).collect::<Vec<_>>(), expected);
                assert!(results.iter().all(|one| !one.text().trim().is_empty()));
                continue;
            }
            Message::User(input) => {
                assert!(!input.text().trim().is_empty() || input.content.has_attachments())
            }
            Message::Assistant(parts) => {
                assert!(parts.iter().any(|part| part.as_reasoning().is_none()));
                for call in parts.iter().filter_map(Part::as_call) {
                    assert!(serde_json::from_str::<Value>(&call.arguments).unwrap().is_object());
                    assert!(
                        writes(&format!("_{}", &call.name[1..])).has_legal_name(),
                        "{}",
                        call.name
                    );
                    assert!(ids.insert(&call.id), "the id {} is used twice", call.id);
                    open.push(&call.id);
                }
            }
            other => panic!("an unknown kind of message: {other:?}"),
        }
        assert!(expected.is_empty(), "{expected:?} have no results");
    }
}

/// Prose of about `words` words, which differs with `seed`.
pub(crate) fn prose(seed: u64, words: usize) -> String {
    const WORDS: [&str; 12] = [
        "river", "stone", "under", "light", "the", "quiet", "market", "of", "paper", "and",
        "north", "glass",
    ];
    let mut random = fastrand::Rng::with_seed(seed);
    (0..words).map(|_| WORDS[random.usize(..WORDS.len())]).collect::<Vec<_>>().join(" ")
}

/// A PDF of blank pages, with `padding` bytes of comment to make it large.
#[cfg(feature = "pdf")]
pub(crate) fn pdf(name: &str, pages: usize, padding: usize) -> autoclaw_core::message::Document {
    let kids: String = (0..pages).map(|page| format!("{} 0 R ", page + 3)).collect();
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {pages} >>"),
    ];
    objects.resize(pages + 2, "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 9 9] >>".into());
    let mut file = format!("%PDF-1.4\n%{name}{}\n", "x".repeat(padding));
    let mut table = format!("xref\n0 {}\n0000000000 65535 f \n", objects.len() + 1);
    for (number, object) in (1..).zip(&objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let size = objects.len() + 1;
    let end =
        format!("trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n", file.len());
    autoclaw_core::message::Document::new(name, file + &table + &end).unwrap()
}

/// The attachments of `request`, in order.
pub(crate) fn attachments(request: &Request) -> Vec<&autoclaw_core::message::Block> {
    let contents = request.history.iter().flat_map(|entry| entry.contents());
    contents.flat_map(|(_, content)| content.attachments()).collect()
}

/// The lines of `NAME.jsonl` in the folder of recordings that `AUTOCLAW_TEST_WIRE` names. Without that
/// variable the test is skipped. With it, a file that is missing or empty fails the test.
pub(crate) fn recordings(name: &str) -> Option<Vec<Value>> {
    rows_in("AUTOCLAW_TEST_WIRE", name)
}

/// The same, for the public sets of tools and questions that `AUTOCLAW_TEST_DATA` names.
pub(crate) fn public_data(name: &str) -> Option<Vec<Value>> {
    rows_in("AUTOCLAW_TEST_DATA", name)
}

/// The tools of one of those sets. Those of MCP servers are numbered, since names repeat.
pub(crate) fn public_skills(set: &str) -> Option<Skills> {
    let skill = |(number, row): (usize, Value)| {
        let mut name = row["name"].as_str().unwrap().to_owned();
        if row["server"].is_string() {
            name = format!(
                "tool_{number}_{}",
                name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
            );
            name.truncate(64);
        }
        let definition = Definition::new(name, row["description"].as_str().unwrap_or_default());
        DynSkill::new(definition, row["parameters"].clone(), |_, _| async { Ok("Done.") }).unwrap()
    };
    Some(public_data(&format!("{set}.tools"))?.into_iter().enumerate().map(skill).collect())
}

/// Forty skills of about 300 tokens, each on one of [`SUBJECTS`] and a number: `tide_0`, `berth_1` and so on.
pub(crate) fn harbour(runs: &Runs) -> Skills {
    let skill = |number: usize| {
        let subject = SUBJECTS[number % SUBJECTS.len()];
        let about = format!("Look up the {subject}. {}", prose(number as u64, 280));
        tide(Definition::new(format!("{subject}_{number}"), about).read_only(), runs)
    };
    (0..40).map(skill).collect()
}

pub(crate) const SUBJECTS: [&str; 10] =
    ["tide", "berth", "pilot", "crane", "customs", "fuel", "ferry", "buoy", "anchor", "cargo"];

fn rows_in(variable: &str, name: &str) -> Option<Vec<Value>> {
    let Some(folder) = std::env::var_os(variable) else {
        eprintln!("skipped, because {variable} is not set");
        return None;
    };
    let path = std::path::Path::new(&folder).join(format!("{name}.jsonl"));
    let text = std::fs::read_to_string(&path).unwrap_or_else(|why| panic!("{path:?}: {why}"));
    let lines: Vec<Value> = text.lines().map(|line| line.parse().unwrap()).collect();
    assert!(!lines.is_empty(), "{path:?} is empty");
    Some(lines)
}

pub(crate) fn tide_spec() -> autoclaw_core::message::ToolSpec {
    tide(reads("tide"), &Runs::default()).spec()
}

/// A skill with arguments of every type, which returns them.
pub(crate) fn tide(definition: Definition, runs: &Runs) -> DynSkill {
    let schema = json!({
        "type": "object",
        "properties": {
            "port": {"type": "string"},
            "days": {"type": "integer"},
            "metric": {"type": "boolean"},
            "note": {"type": ["string", "null"]},
            "hours": {"type": "array", "items": {"type": "integer"}},
        },
        "required": ["port"],
        "additionalProperties": false,
    });
    let runs = runs.clone();
    let echo = move |arguments: Value, _| {
        runs.add();
        std::future::ready(Ok(arguments))
    };
    DynSkill::new(definition, schema, echo).unwrap()
}
