use std::{collections::BTreeMap, fmt, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};

use super::{Tenant, decode, id::check_name};
use crate::{
    backoff::Backoff,
    error::{Code, Error, Result},
    message::json,
};

const MAX_VALUE_BYTES: usize = 1 << 20;

/// The part of a store that belongs to a tenant rather than to one session.
#[async_trait]
pub trait TenantStore: Send + Sync + 'static {
    /// The text under `key`.
    async fn value(&self, tenant: &Tenant, key: &str) -> Result<Option<String>>;

    /// Every key that has a value, in byte order.
    async fn keys(&self, tenant: &Tenant) -> Result<Vec<String>>;

    /// Atomically replaces `old` with `new`. Returns `false`, and changes nothing, if it is not
    /// `old`.
    async fn swap(
        &self,
        tenant: &Tenant,
        key: &str,
        old: Option<&str>,
        new: Option<&str>,
    ) -> Result<bool>;

    /// Atomically adds `amount` to a counter, and returns the total. A later `period` than any
    /// before starts it from 0.
    async fn count(&self, tenant: &Tenant, counter: &str, period: u64, amount: u64) -> Result<u64>;
}

/// Key-value state that all of a tenant's sessions share, and that outlives them.
///
/// Unlike session state, a write takes effect at once and is not in any log.
#[derive(Clone)]
pub struct TenantState {
    store: Arc<dyn TenantStore>,
    tenant: Tenant,
}

impl TenantState {
    /// The state of `tenant` in `store`.
    pub fn new(store: Arc<dyn TenantStore>, tenant: Tenant) -> Self {
        Self { store, tenant }
    }

    /// The value at `key`, or `None`. It is an error if the value is not a `T`.
    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.check(key)?;
        parse(key, self.store.value(&self.tenant, key).await?.as_deref())
    }

    /// Every key, in order.
    pub async fn keys(&self) -> Result<Vec<String>> {
        check_name("tenant", self.tenant.as_str())?;
        self.store.keys(&self.tenant).await
    }

    /// Stores `value`, of at most 1 MiB, at `key`. A value that serializes as `null` removes the
    /// key.
    pub async fn set(&self, key: &str, value: impl Serialize) -> Result<()> {
        let text = encode(&value)?;
        self.replace(key, |_| Ok((text.clone(), ()))).await
    }

    /// Changes the value at `key` atomically across workers, starting from `T::default()` if there
    /// is none, and returns the new value. After a conflict, `change` runs again.
    pub async fn update<T>(&self, key: &str, change: impl Fn(&mut T)) -> Result<T>
    where
        T: Serialize + DeserializeOwned + Default,
    {
        self.replace(key, |old| {
            let mut value = parse(key, old)?.unwrap_or_default();
            change(&mut value);
            Ok((encode(&value)?, value))
        })
        .await
    }

    /// The SDK keeps its own values under tenants whose names no application can have.
    fn check(&self, key: &str) -> Result<()> {
        check_name("tenant", self.tenant.as_str()).and(check_name("key", key))
    }

    async fn replace<T>(
        &self,
        key: &str,
        next: impl Fn(Option<&str>) -> Result<(Option<String>, T)>,
    ) -> Result<T> {
        self.check(key)?;
        let mut attempts = 0;
        loop {
            let old = self.store.value(&self.tenant, key).await?;
            let (new, value) = next(old.as_deref())?;
            if self.store.swap(&self.tenant, key, old.as_deref(), new.as_deref()).await? {
                return Ok(value);
            }
            Backoff::CONTENTION.sleep(&mut attempts).await;
        }
    }
}

fn parse<T: DeserializeOwned>(key: &str, text: Option<&str>) -> Result<Option<T>> {
    decode(key, &serde_json::from_str(text.unwrap_or("null"))?)
}

fn encode(value: &impl Serialize) -> Result<Option<String>> {
    let text = Some(json::canonical(value)?)
        .filter(|value| !value.is_null())
        .map(|value| value.to_string());
    if text.as_ref().is_some_and(|text| text.len() > MAX_VALUE_BYTES) {
        return Err(Error::new(Code::InvalidInput, "the value is over the limit of 1 MiB"));
    }
    Ok(text)
}

impl fmt::Debug for TenantState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TenantState").field(&self.tenant).finish()
    }
}

/// Tenants' values and counters in memory.
#[derive(Debug, Default)]
pub(crate) struct InMemory {
    values: Mutex<BTreeMap<Tenant, BTreeMap<String, String>>>,
    counters: Mutex<BTreeMap<(Tenant, String), (u64, u64)>>,
}

#[async_trait]
impl TenantStore for InMemory {
    async fn value(&self, tenant: &Tenant, key: &str) -> Result<Option<String>> {
        Ok(self.values.lock().get(tenant).and_then(|values| values.get(key).cloned()))
    }

    async fn keys(&self, tenant: &Tenant) -> Result<Vec<String>> {
        Ok(self
            .values
            .lock()
            .get(tenant)
            .into_iter()
            .flat_map(|values| values.keys().cloned())
            .collect())
    }

    async fn swap(
        &self,
        tenant: &Tenant,
        key: &str,
        old: Option<&str>,
        new: Option<&str>,
    ) -> Result<bool> {
        let mut tenants = self.values.lock();
        let values = tenants.entry(tenant.clone()).or_default();
        match new {
            _ if values.get(key).map(String::as_str) != old => return Ok(false),
            Some(new) => values.insert(key.into(), new.into()),
            None => values.remove(key),
        };
        Ok(true)
    }

    async fn count(&self, tenant: &Tenant, counter: &str, period: u64, amount: u64) -> Result<u64> {
        let mut counters = self.counters.lock();
        let (latest, total) = counters.entry((tenant.clone(), counter.into())).or_default();
        if period > *latest {
            *latest = period;
            *total = 0;
        }
        *total = total.saturating_add(amount);
        Ok(*total)
    }
}
