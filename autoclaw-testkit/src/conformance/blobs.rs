//! A store keeps each blob once for a tenant, for as long as any session uses it.

use std::{slice::from_ref, sync::Arc};

use autoclaw_core::{
    Code, Result, json,
    message::{Blob, Image, Input},
    session::{Archive, Event, Record, SessionKey, Store},
};
use futures_util::future::try_join_all;

use super::records::{code, fresh, record, said, write};

pub(super) async fn check(store: &Arc<dyn Store>) -> Result<()> {
    goes_with_its_last_user(store).await?;
    is_added_with_its_records_or_not_at_all(&**store).await?;
    survives_users_that_come_and_go_at_once(store).await?;
    a_shared_prompt_outlives_its_first_session(store).await?;
    follows_a_fork_and_an_export(store).await
}

fn sample() -> Blob {
    Blob::new((0..=255).cycle().take(300_000).collect::<Vec<u8>>())
}

async fn begin_with(store: &dyn Store, key: &SessionKey, blob: &Blob) -> Result<()> {
    let lease = store.lease(key).await?;
    let appended = lease.append(&said(0..1), from_ref(blob)).await;
    lease.release().await.and(appended)
}

async fn goes_with_its_last_user(store: &Arc<dyn Store>) -> Result<()> {
    let blob = sample();
    let first = fresh("first");
    let second = SessionKey::new(&first.tenant, "second");
    let stranger = fresh("first");
    let kept = async |key: &SessionKey| store.blob(&key.tenant, blob.id()).await;

    begin_with(&**store, &first, &blob).await?;
    assert_eq!(kept(&first).await?.as_ref(), blob.bytes(), "the bytes come back exactly");
    assert_eq!(kept(&stranger).await?, None, "another tenant cannot read them");
    assert_eq!(
        code(begin_with(&**store, &stranger, &blob.reference()).await),
        Some(Code::NotFound),
        "another tenant cannot refer to them"
    );
    begin_with(&**store, &stranger, &blob).await?;
    begin_with(&**store, &second, &blob.reference()).await?;

    let archive = Archive::new(store.clone(), &first.tenant);
    archive.delete("first").await?;
    assert!(kept(&second).await?.is_some(), "a blob stays while any session uses it");
    archive.delete("second").await?;
    assert_eq!(kept(&second).await?, None, "a blob goes with its last user");
    assert!(kept(&stranger).await?.is_some(), "another tenant's copy stays");
    Ok(())
}

async fn is_added_with_its_records_or_not_at_all(store: &dyn Store) -> Result<()> {
    let blob = sample();
    let key = fresh("together");
    let lease = store.lease(&key).await?;
    let absent = Blob::new("absent").reference();
    assert!(lease.append(&said(0..1), &[blob.clone(), absent]).await.is_err());
    assert!(lease.append(&said(1..2), from_ref(&blob)).await.is_err());
    assert_eq!(store.read(&key, 0..9).await?, [], "a refused append leaves no record");
    assert_eq!(store.blob(&key.tenant, blob.id()).await?, None, "a refused append leaves no blob");

    lease.append(&[], &[blob.clone(), blob.reference()]).await?;
    assert!(store.blob(&key.tenant, blob.id()).await?.is_some(), "a blob can come alone");
    assert_eq!(store.list(&key.tenant, None, 9).await?, [], "a blob alone makes no session");
    lease.release().await?;
    assert_eq!(store.blob(&key.tenant, blob.id()).await?, None, "it goes if no record follows");
    assert_eq!(
        code(lease.append(&[], from_ref(&blob)).await),
        Some(Code::SessionBusy),
        "an old lease cannot add a blob"
    );
    Ok(())
}

async fn survives_users_that_come_and_go_at_once(store: &Arc<dyn Store>) -> Result<()> {
    let blob = Blob::new("contended");
    let tenant = fresh("any").tenant;
    let come_and_go = async |number: u32| {
        let key = SessionKey::new(&tenant, number.to_string());
        for _ in 0..5 {
            begin_with(&**store, &key, &blob).await?;
            assert!(store.blob(&tenant, blob.id()).await?.is_some(), "no deletion takes it early");
            Archive::new(store.clone(), &tenant).delete(&key.id).await?;
        }
        Result::<()>::Ok(())
    };
    try_join_all((0..8).map(come_and_go)).await?;
    assert_eq!(store.blob(&tenant, blob.id()).await?, None, "no deletion leaves it behind");
    Ok(())
}

async fn a_shared_prompt_outlives_its_first_session(store: &Arc<dyn Store>) -> Result<()> {
    let prompt = [record(0, json!({"type": "prompt", "system": "Be brief. ".repeat(1000)}))?];
    let first = fresh("first");
    let second = SessionKey::new(&first.tenant, "second");
    write(&**store, &first, &prompt).await?;
    write(&**store, &second, &prompt).await?;
    Archive::new(store.clone(), &first.tenant).delete("first").await?;
    assert_eq!(store.read(&second, 0..9).await?, prompt, "each session has its whole prompt");
    Ok(())
}

async fn follows_a_fork_and_an_export(store: &Arc<dyn Store>) -> Result<()> {
    let image = Image::new("image/png", b"the bytes of a picture")?;
    let key = fresh("original");
    let message = Record::new(0, Event::User(Input::new("Look.").image(image.clone())));
    let lease = store.lease(&key).await?;
    lease.append(&[message.into()], from_ref(image.blob())).await?;
    lease.release().await?;

    let archive = Archive::new(store.clone(), &key.tenant);
    archive.fork("original", None, "fork").await?;
    archive.delete("original").await?;
    let elsewhere = Archive::new(store.clone(), fresh("any").tenant);
    elsewhere.import(&archive.export("fork").await?.to_string().parse()?, "copy").await?;
    let bytes = elsewhere.load(&image.blob().reference()).await?;
    assert_eq!(Some(&bytes), image.blob().bytes(), "a copy has the attachments too");
    Ok(())
}
