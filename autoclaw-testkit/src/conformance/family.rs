//! A store knows a session's children by their logs, and never by their ids.

use std::sync::Arc;

use autoclaw_core::{
    Result, json,
    session::{Archive, SessionId, SessionKey, Store},
};

use super::records::{fresh, record, write};

pub(super) async fn check(store: &Arc<dyn Store>) -> Result<()> {
    let tenant = fresh("any").tenant;
    let start = async |id: &str, parent: Option<&str>| {
        let started = record(0, json!({"type": "turn_started", "parent": parent}))?;
        write(&**store, &SessionKey::new(&tenant, id), &[started]).await
    };
    let ids = |ids: &[&str]| Vec::from_iter(ids.iter().copied().map(SessionId::from));
    start("gift", None).await?;
    start("gift~for-mum", None).await?;
    start("child", Some("gift")).await?;
    start("grandchild", Some("child")).await?;

    let archive = Archive::new(store.clone(), &tenant);
    archive.fork("child", None, "copy").await?;
    assert_eq!(archive.children("gift").await?, ids(&["child"]), "only true children are found");
    assert_eq!(store.children(&fresh("gift")).await?, [], "another tenant's session has none");

    let interrupted = store.interrupted(usize::MAX).await?.into_iter();
    let mut interrupted: Vec<_> =
        interrupted.filter(|key| key.tenant == tenant).map(|key| key.id).collect();
    interrupted.sort();
    assert_eq!(interrupted, ids(&["gift", "gift~for-mum"]), "a child goes on with its parent");

    archive.delete("gift").await?;
    let left = archive.list(None, 9).await?;
    assert_eq!(left, ids(&["copy", "gift~for-mum"]), "only descendants go with a session");
    start("child", None).await?;
    assert_eq!(archive.children("gift").await?, [], "a deleted session forgets its parent");
    Ok(())
}
