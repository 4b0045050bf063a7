use std::{ops::Range, sync::Arc};

use autoclaw_core::{
    async_trait, json,
    message::{Blob, BlobId, Bytes},
    policy::Budget,
    prelude::*,
    session::{
        Event, Lease, MemoryStore, Record, SessionId, SessionKey, Snapshot, Store, Tenant,
        Transcript,
    },
    state::TenantStore,
};
use autoclaw_testkit::Scripted;
use parking_lot::Mutex;

use crate::fixtures::*;

/// Counts the records that are read, and can lose one. It stores `STALL`, and never says so.
#[derive(Clone, Default)]
struct Spy {
    inner: MemoryStore,
    read: Arc<Mutex<usize>>,
    lost: Arc<Mutex<Option<u64>>>,
    stalls: Runs,
}

const STALL: &str = "Stall.";

struct Stalling(Arc<dyn Lease>, Runs);

#[async_trait]
impl Lease for Stalling {
    fn token(&self) -> u64 {
        self.0.token()
    }

    async fn append(&self, records: &[Arc<Record>], blobs: &[Blob]) -> Result<()> {
        self.0.append(records, blobs).await?;
        if records[0].event == Event::User(STALL.into()) && self.1.add() == 1 {
            std::future::pending::<()>().await;
        }
        Ok(())
    }

    async fn save_snapshot(&self, snapshot: Snapshot) -> Result<()> {
        self.0.save_snapshot(snapshot).await
    }

    async fn delete(&self) -> Result<()> {
        self.0.delete().await
    }

    async fn release(&self) -> Result<()> {
        self.0.release().await
    }
}

#[async_trait]
impl Store for Spy {
    async fn lease(&self, key: &SessionKey) -> Result<Arc<dyn Lease>> {
        Ok(Arc::new(Stalling(self.inner.lease(key).await?, self.stalls.clone())))
    }

    async fn read(&self, key: &SessionKey, range: Range<u64>) -> Result<Vec<Arc<Record>>> {
        let mut records = self.inner.read(key, range).await?;
        records.retain(|record| Some(record.seq) != *self.lost.lock());
        *self.read.lock() += records.len();
        Ok(records)
    }

    async fn blob(&self, tenant: &Tenant, id: &BlobId) -> Result<Option<Bytes>> {
        self.inner.blob(tenant, id).await
    }

    async fn children(&self, key: &SessionKey) -> Result<Vec<SessionId>> {
        self.inner.children(key).await
    }

    async fn snapshot(&self, key: &SessionKey) -> Result<Option<Snapshot>> {
        self.inner.snapshot(key).await
    }

    async fn list(
        &self,
        tenant: &Tenant,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<SessionId>> {
        self.inner.list(tenant, after, limit).await
    }

    async fn interrupted(&self, limit: usize) -> Result<Vec<SessionKey>> {
        self.inner.interrupted(limit).await
    }
}

#[async_trait]
impl TenantStore for Spy {
    async fn value(&self, tenant: &Tenant, key: &str) -> Result<Option<String>> {
        self.inner.value(tenant, key).await
    }

    async fn keys(&self, tenant: &Tenant) -> Result<Vec<String>> {
        self.inner.keys(tenant).await
    }

    async fn swap(
        &self,
        tenant: &Tenant,
        key: &str,
        old: Option<&str>,
        new: Option<&str>,
    ) -> Result<bool> {
        self.inner.swap(tenant, key, old, new).await
    }

    async fn count(&self, tenant: &Tenant, counter: &str, period: u64, amount: u64) -> Result<u64> {
        self.inner.count(tenant, counter, period, amount).await
    }
}

#[tokio::test]
async fn a_long_session_reopens_from_its_snapshot_with_the_same_prefix() {
    let model = (0..300)
        .fold(Scripted::new(), |model, n| model.call("find_note", json!({"query": n.to_string()})));
    let model = model.say("done").say("again").asides(|_| Ok(Scripted::text_reply("A summary.")));
    let store = Spy::default();
    let agent = notes_agent(model.model().context_window(12_000), &Runs::default())
        .store(store.clone())
        .budget(Budget::unlimited())
        .build()
        .unwrap();
    agent.open("s").send("go").await.unwrap();

    *store.read.lock() = 0;
    agent.open("s").send("more").await.unwrap();
    assert!(*store.read.lock() < 150, "only the events after the snapshot are read");
    let [.., before, after] = &model.requests()[..] else { panic!() };
    assert!(after.history.starts_with(&before.history));

    let fork = agent.open("s").fork(None).await.unwrap();
    fork.write_state(|state| state.set("a", &1)).await.unwrap();
    *store.read.lock() = 0;
    agent.open(fork.id()).view().await.unwrap();
    assert!(*store.read.lock() < 10, "a fork is read whole only once");
}

#[tokio::test]
async fn steering_that_was_being_stored_at_a_cancellation_is_logged_once() {
    let store = Spy::default();
    let started = Runs::default();
    let steered = Runs::default();
    let gates = (started.clone(), steered.clone());
    let wait = skill(reads("wait"), move |_, _| {
        let (started, steered) = gates.clone();
        async move {
            started.add();
            steered.reach(1).await;
            Ok(())
        }
    });
    let agent = Agent::builder(Scripted::new().call("wait", "{}")).skills(wait);
    let session = agent.store(store.clone()).build().unwrap().session();
    let user = async {
        started.reach(1).await;
        assert!(session.steer(STALL));
        steered.add();
        store.stalls.reach(1).await;
        session.cancel();
    };
    let (reply, ()) = tokio::join!(session.send("go").into_future(), user);
    assert_eq!(reply.unwrap_err().code(), Code::Cancelled);
    let events = events(&session).await;
    assert_eq!(events.iter().filter(|event| **event == Event::User(STALL.into())).count(), 1);
}

#[tokio::test]
async fn a_gap_in_the_log_is_reported_with_its_position() {
    let store = Spy::default();
    let agent = Agent::builder(Scripted::new().say("a")).store(store.clone()).build().unwrap();
    agent.open("s").send("go").await.unwrap();
    *store.lost.lock() = Some(2);
    let error = agent.open("s").send("more").await.unwrap_err();
    assert!(
        error.code() == Code::Storage && error.message().contains("where event 2 belongs"),
        "{error}"
    );
}

#[tokio::test]
async fn a_change_of_prompt_is_logged_and_no_change_is_not() {
    let agent =
        Agent::builder(Scripted::new().otherwise(|_| Ok(Scripted::text_reply("a")))).system("one");
    for system in ["one", "one", "two"] {
        agent.clone().system(system).build().unwrap().open("s").send("go").await.unwrap();
    }
    let events = events(&agent.build().unwrap().open("s")).await;
    let prompts = events
        .iter()
        .filter_map(|e| if let Event::Prompt(p) = e { Some(p.system.as_str()) } else { None });
    assert_eq!(prompts.collect::<Vec<_>>(), ["one", "two"]);
}

#[tokio::test]
async fn a_deleted_session_starts_afresh_through_every_handle() {
    let model = Scripted::new().say("a").say("b").say("c");
    let agent = Agent::builder(&model).clock(|| std::time::UNIX_EPOCH).build().unwrap();
    let stale = agent.open("s");
    stale.send("secret").await.unwrap();
    agent.open("s").delete().await.unwrap();
    agent.open("s").send("fresh").await.unwrap();
    stale.send("hello").await.unwrap();
    assert!(text_of(&model.requests()[2]).starts_with("fresh"));
}

async fn transcript() -> Transcript {
    let busy = Error::new(Code::Overloaded, "busy");
    let model = Scripted::new()
        .fail(busy)
        .calls([("save_note", r#"{"note":"a"}"#), ("nope", "{")])
        .say("Done.");
    let agent =
        Agent::builder(model).skill_with::<SaveNote, _>(Runs::default()).secret("KEY", "hunter2!");
    let session = agent.build().unwrap().session();
    session.send("Save hunter2!").await.unwrap();
    session.transcript().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_transcript_has_no_clock_values_ids_retries_or_secrets() {
    let transcript = transcript().await;
    insta::assert_snapshot!("transcript", transcript);
    assert_eq!(transcript.to_string().parse::<Transcript>().unwrap(), transcript);
}

#[tokio::test(start_paused = true)]
async fn a_transcript_reads_the_same_however_it_was_saved() {
    let transcript = transcript().await;
    let text = transcript.to_string();
    for saved in [
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        text.replace('\n', " \n\n"),
        text.trim_end().into(),
    ] {
        assert_eq!(saved.parse::<Transcript>().unwrap(), transcript);
    }
}

#[tokio::test(start_paused = true)]
async fn a_damaged_transcript_is_never_read_as_a_shorter_one() {
    let text = transcript().await.to_string();
    for (at, _) in text.trim_end().char_indices() {
        assert!(text[..at].parse::<Transcript>().unwrap_err().message().starts_with("line "));
    }
    let error = |text: String| text.parse::<Transcript>().unwrap_err().message().to_owned();
    assert!(
        error(text.replace("\"type\":\"user\"", "\"type\":\"usr\""))
            .starts_with("line 4: unknown variant")
    );
    assert!(error(text.replace("\"call\":4", "\"call\":9")).contains("call #9 is not waiting"));
    assert!(error(text.replace("\"autoclaw\":2", "\"autoclaw\":3")).contains("has format 3"));
}

#[tokio::test]
async fn only_the_working_folder_itself_is_made_portable_and_it_comes_back_exactly() {
    let here = std::env::current_dir().unwrap().display().to_string();
    let session = Agent::builder(Scripted::new().say("a")).build().unwrap().session();
    session
        .send(format!("{here}/a {here} {here}. {here}x /old{here} ${{CWD}} ${{CWD_}}"))
        .await
        .unwrap();
    let exact = session.transcript().await.unwrap();
    let portable = exact.clone().portable().unwrap().to_string();
    assert!(
        portable.contains(&format!("${{CWD}}/a ${{CWD}} ${{CWD}}. {here}x /old{here} ")),
        "{portable}"
    );
    assert_eq!(portable.parse::<Transcript>().unwrap().localized().unwrap(), exact);
    assert_eq!(exact.clone().localized().unwrap(), exact);
}
