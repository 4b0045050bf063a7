//! Turns MCP servers into skills.

mod callbacks;
mod content;
mod failure;
mod form;
mod link;
mod tools;
mod transport;

use std::{collections::BTreeMap, fmt, sync::Arc};

use async_trait::async_trait;
use futures_util::future::join_all;
use parking_lot::Mutex;

use self::link::{Catalogue, Link};
pub use self::tools::tool_name;
use super::Config;
use crate::{
    error::{Error, Result},
    skill::{SkillSource, Skills},
};

/// Connections to MCP servers, whose tools it gives to an agent as a [`SkillSource`].
///
/// Clones share the connections. The servers' programs end when the last clone and the last of
/// their skills are dropped, or when this process dies.
#[derive(Clone, Default)]
pub struct Mcp(Arc<Mutex<Servers>>);

#[derive(Default)]
struct Servers {
    links: BTreeMap<String, Result<Arc<Link>>>,
    /// The catalogues that `skills` and `unusable` were made from.
    seen: Vec<Arc<Catalogue>>,
    skills: Arc<Skills>,
    unusable: Vec<Error>,
}

impl Mcp {
    /// Connects to every server at once. One that fails is in [`problems`](Self::problems), and is
    /// tried again as agents run.
    pub async fn connect(config: Config) -> Self {
        let mcp = Self::default();
        mcp.reload(config).await;
        mcp
    }

    /// Changes to `config`. A server whose entry is the same keeps its connection.
    pub async fn reload(&self, config: Config) {
        let old = self.0.lock().links.clone();
        let links = config.servers.into_iter().map(async |(name, connection)| {
            let link = connection.map(|connection| match old.get(&name) {
                Some(Ok(link)) if link.connection == connection => link.clone(),
                _ => Arc::new(Link::new(name.clone(), connection)),
            });
            if let Ok(link) = &link {
                let _kept_in_the_link = link.live().await;
            }
            (name, link)
        });
        let links = join_all(links.collect::<Vec<_>>()).await;
        self.0.lock().links = links.into_iter().collect();
        self.skills().await;
    }

    /// Why each server that is not connected is not, and why any tool is left out.
    pub fn problems(&self) -> Vec<Error> {
        let servers = self.0.lock();
        let problem = |(name, link): (&String, &Result<Arc<Link>>)| match link {
            Ok(link) => link.problem(),
            Err(error) => Some(error.clone().context(format_args!("MCP server `{name}`"))),
        };
        servers.links.iter().filter_map(problem).chain(servers.unusable.clone()).collect()
    }

    /// Disconnects from every server, and gives their programs two seconds to exit by themselves.
    pub async fn close(&self) {
        let links = std::mem::take(&mut *self.0.lock()).links;
        join_all(links.values().flatten().map(|link| link.close())).await;
    }
}

#[async_trait]
impl SkillSource for Mcp {
    async fn skills(&self) -> Arc<Skills> {
        let links: Vec<_> = self.0.lock().links.values().flatten().cloned().collect();
        let catalogues = join_all(links.iter().map(Link::catalogue)).await;
        let servers = &mut *self.0.lock();
        if !catalogues.iter().map(Arc::as_ptr).eq(servers.seen.iter().map(Arc::as_ptr)) {
            let made =
                links.iter().zip(&catalogues).flat_map(|(link, tools)| tools::skills(link, tools));
            let mut skills = Vec::new();
            let mut unusable = Vec::new();
            made.for_each(|skill| {
                skill.map_or_else(|error| unusable.push(error), |skill| skills.push(skill))
            });
            servers.skills = Arc::new(skills.into_iter().collect());
            servers.unusable = unusable;
            servers.seen = catalogues;
        }
        servers.skills.clone()
    }

    fn may_change(&self) -> bool {
        self.0.lock().links.values().flatten().any(|link| link.may_change())
    }
}

impl fmt::Debug for Mcp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Mcp").field(&self.0.lock().links.keys()).finish()
    }
}
