use std::sync::Arc;

use autoclaw_core::{
    Code, Result, json,
    session::{Archive, Event, Record, SessionId, SessionKey, Snapshot, Store, Tenant, Timing},
};

use super::records::{code, fresh, record, said, write};

/// Checks a [`Store`]. It works under tenants with random names, so the store need not be empty.
pub async fn store(shared: Arc<dyn Store>) {
    let store = &*shared;
    let run = async {
        reads_back_what_was_appended(store).await?;
        keeps_every_field_of_format_2(store).await?;
        refuses_a_gap_or_a_repeat(store).await?;
        has_one_writer(store).await?;
        keeps_tenants_apart(store).await?;
        lists_in_pages(store).await?;
        keeps_the_last_snapshot(store).await?;
        deletes_everything(store).await?;
        finds_interrupted_turns(store).await?;
        forks_exports_and_imports(&shared).await?;
        super::blobs::check(&shared).await?;
        super::family::check(&shared).await?;
        super::tenants::check(&shared).await
    };
    if let Err(error) = run.await {
        panic!("the store failed: {error}");
    }
}

async fn reads_back_what_was_appended(store: &dyn Store) -> Result<()> {
    let key = fresh("it's; a \"session\" 猫/..");
    assert_eq!(store.read(&key, 0..u64::MAX).await?, [], "an unknown session has no records");
    let mut records = said(0..5);
    let data =
        json!({"big": u64::MAX, "nul": "a\u{0}b", "ratio": 0.1 + 0.2, "text": "'; -- 猫 🐈"});
    let gap = json!({"at": 0, "secret": "KEY", "check": 7, "offset": 0, "len": 9});
    let redactions =
        serde_json::from_value(json!([{"pointer": "/data", "was": "string", "gaps": [gap]}]))?;
    let timing = Some(Timing { total_us: 7, first_token_us: Some(3) });
    let mut odd = Record::new(5, Event::custom("odd", data));
    odd.redactions = redactions;
    odd.timing = timing;
    records.push(Arc::new(odd));
    write(store, &key, &records[..2]).await?;
    write(store, &key, &records[2..]).await?;
    assert_eq!(store.read(&key, 0..u64::MAX).await?, records, "records come back exactly");
    assert_eq!(store.len(&key).await?, 6, "the length counts the records");
    assert_eq!(store.len(&fresh("unknown")).await?, 0, "an unknown session has no length");
    assert_eq!(store.read(&key, 1..3).await?, records[1..3], "a range excludes its end");
    assert_eq!(store.read(&key, 6..9).await?, [], "a range past the end is empty");
    Ok(())
}

async fn keeps_every_field_of_format_2(store: &dyn Store) -> Result<()> {
    let usage =
        json!({"input": 9, "output": 4, "reasoning": 3, "cost": 0.000_012, "estimated": true});
    let opaque = json!({"by": "a/b", "kind": "search", "data": "{}", "size": 2});
    let tool = |kind| json!({"name": kind, "description": "", "parameters": {}, "kind": kind});
    let error = json!({"code": "ERROR_CANCELLED", "message": "cancelled"});
    let events = [
        json!({"type": "prompt", "system": "猫", "tools": [tool("deferred"), tool("hosted")]}),
        json!({"type": "skills_loaded", "names": ["deferred"]}),
        json!({"type": "permissions", "limit": "read-only"}),
        json!({"type": "turn_started", "origin": {"custom": "timer"}, "context": {"user": "ada"}}),
        json!({"type": "request_failed", "error": error, "partial": {"model": "a/b", "usage": usage}}),
        json!({"type": "reply", "parts": [{"opaque": opaque}], "usage": usage, "id": "reply-1"}),
        json!({"type": "state", "patches": {"notes": [{"op": "append", "text": "more"}]}}),
        json!({"type": "turn_ended", "outcome": "answered"}),
    ];
    let records = (0..).zip(events).map(|(seq, event)| record(seq, event));
    let records = records.collect::<Result<Vec<_>>>()?;
    let key = fresh("fields");
    write(store, &key, &records).await?;
    assert_eq!(store.read(&key, 0..99).await?, records, "every kind of event comes back exactly");
    Ok(())
}

async fn refuses_a_gap_or_a_repeat(store: &dyn Store) -> Result<()> {
    let key = fresh("order");
    let lease = store.lease(&key).await?;
    lease.append(&said(0..2), &[]).await?;
    assert_eq!(
        code(lease.append(&said(1..3), &[]).await),
        Some(Code::Storage),
        "a repeat is refused"
    );
    assert_eq!(code(lease.append(&said(3..4), &[]).await), Some(Code::Storage), "a gap is refused");
    let torn = [said(2..3), said(4..5)].concat();
    assert_eq!(
        code(lease.append(&torn, &[]).await),
        Some(Code::Storage),
        "a gap inside a batch is refused"
    );
    assert_eq!(store.read(&key, 0..9).await?, said(0..2), "a refused batch leaves nothing behind");
    lease.release().await
}

async fn has_one_writer(store: &dyn Store) -> Result<()> {
    let key = fresh("lease");
    let first = store.lease(&key).await?;
    assert_eq!(
        code(store.lease(&key).await),
        Some(Code::SessionBusy),
        "a second writer is refused"
    );
    first.append(&said(0..1), &[]).await?;
    assert_eq!(store.read(&key, 0..9).await?.len(), 1, "reading needs no lease");
    first.release().await?;

    let second = store.lease(&key).await?;
    assert!(second.token() > first.token(), "tokens grow");
    assert_eq!(
        code(first.append(&said(1..2), &[]).await),
        Some(Code::SessionBusy),
        "an old lease cannot append"
    );
    assert_eq!(code(first.delete().await), Some(Code::SessionBusy), "an old lease cannot delete");
    drop(first);
    assert_eq!(
        code(store.lease(&key).await),
        Some(Code::SessionBusy),
        "an old lease cannot free a new one"
    );
    drop(second);
    store
        .lease(&key)
        .await
        .map_err(|error| error.context("after its lease was dropped"))?
        .release()
        .await
}

async fn keeps_tenants_apart(store: &dyn Store) -> Result<()> {
    let ours = fresh("same");
    let theirs = fresh("same");
    let held = store.lease(&ours).await?;
    held.append(&said(0..3), &[]).await?;
    held.save_snapshot(Snapshot("ours".into())).await?;
    assert_eq!(store.read(&theirs, 0..9).await?, [], "another tenant reads nothing");
    assert_eq!(store.snapshot(&theirs).await?, None, "another tenant has no snapshot");
    assert_eq!(store.list(&theirs.tenant, None, 9).await?, [], "another tenant lists nothing");
    store.lease(&theirs).await?.delete().await?;
    assert_eq!(store.read(&ours, 0..9).await?.len(), 3, "another tenant deletes nothing");
    held.release().await
}

async fn lists_in_pages(store: &dyn Store) -> Result<()> {
    let tenant = Tenant::from(SessionId::random().as_str());
    for id in ["b", "猫", "a", "B", "a1"] {
        write(store, &SessionKey::new(&tenant, id), &said(0..1)).await?;
    }
    store.lease(&SessionKey::new(&tenant, "never written")).await?.release().await?;
    let first = store.list(&tenant, None, 3).await?;
    assert_eq!(first, ["B", "a", "a1"].map(SessionId::from), "ids come in byte order");
    assert_eq!(
        store.list(&tenant, first.last(), 3).await?,
        ["b", "猫"].map(SessionId::from),
        "the next page"
    );
    Ok(())
}

async fn keeps_the_last_snapshot(store: &dyn Store) -> Result<()> {
    let key = fresh("snapshot");
    let lease = store.lease(&key).await?;
    lease.append(&said(0..1), &[]).await?;
    assert_eq!(store.snapshot(&key).await?, None, "there is no snapshot at first");
    for text in ["old", "new 猫"] {
        lease.save_snapshot(Snapshot(text.into())).await?;
    }
    assert_eq!(store.snapshot(&key).await?, Some(Snapshot("new 猫".into())), "the last one stands");
    lease.release().await
}

async fn deletes_everything(store: &dyn Store) -> Result<()> {
    let key = fresh("delete");
    let lease = store.lease(&key).await?;
    lease.append(&said(0..3), &[]).await?;
    lease.save_snapshot(Snapshot("view".into())).await?;
    lease.delete().await?;
    lease.release().await?;
    assert_eq!(store.read(&key, 0..9).await?, [], "the records are gone");
    assert_eq!(store.snapshot(&key).await?, None, "the snapshot is gone");
    assert_eq!(store.list(&key.tenant, None, 9).await?, [], "the id is gone");
    write(store, &key, &said(0..1)).await.map_err(|error| error.context("reusing a deleted id"))
}

async fn finds_interrupted_turns(store: &dyn Store) -> Result<()> {
    let key = fresh("interrupted");
    let is_listed =
        async || Ok::<_, autoclaw_core::Error>(store.interrupted(usize::MAX).await?.contains(&key));
    let lease = store.lease(&key).await?;
    lease.append(&[record(0, json!({"type": "turn_started"}))?], &[]).await?;
    lease.append(&said(1..2), &[]).await?;
    assert!(!is_listed().await?, "a turn whose lease is held is not interrupted");
    drop(lease);
    assert!(is_listed().await?, "a turn whose lease was dropped is interrupted");
    write(store, &key, &[record(2, json!({"type": "turn_paused"}))?]).await?;
    assert!(!is_listed().await?, "a turn that waits for a person is not interrupted");
    Ok(())
}

async fn forks_exports_and_imports(store: &Arc<dyn Store>) -> Result<()> {
    let key = fresh("original");
    let archive = Archive::new(store.clone(), &key.tenant);
    write(&**store, &key, &said(0..700)).await?;
    archive.fork("original", Some(600), "fork").await?;
    assert_eq!(
        archive.records("fork").await?,
        said(0..600),
        "a fork holds the start of the original"
    );
    assert_eq!(
        code(archive.fork("original", None, "fork").await),
        Some(Code::InvalidInput),
        "a fork overwrites nothing"
    );

    let transcript = archive.export("original").await?;
    archive.delete("original").await?;
    archive.import(&transcript, "copy").await?;
    assert_eq!(archive.export("copy").await?, transcript, "an import exports as it came");
    assert_eq!(
        archive.list(None, 9).await?,
        ["copy", "fork"].map(SessionId::from),
        "a fork outlives its original"
    );
    Ok(())
}
