use async_trait::async_trait;
use reqwest::{StatusCode, Url};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{body, web_url};
use crate::{
    error::{Code, Error, Result},
    net,
    skill::{Context, Execute, Skill},
};

/// Search the web.
#[derive(Debug, Deserialize, JsonSchema, Skill)]
#[skill(__stock, read_only, timeout = "30s")]
pub struct WebSearch {
    /// What to look for.
    #[schemars(length(min = 1))]
    query: String,
    /// How many results at most. The default is 8.
    #[schemars(range(min = 1, max = 30))]
    limit: Option<usize>,
}

/// What [`WebSearch`] depends on.
#[async_trait]
pub trait SearchEngine: Send + Sync + 'static {
    /// The best results first. Any past `limit` are dropped.
    async fn search(&self, query: &str, limit: usize) -> Result<Vec<Hit>>;
}

/// One result of a search.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Hit {
    /// The page's title.
    pub title: String,
    /// Its address.
    pub url: String,
    /// A few of its words.
    pub snippet: String,
}

impl<E: SearchEngine> Execute<E> for WebSearch {
    type Output = Vec<Hit>;

    async fn execute(self, cx: &Context<E>) -> Result<Vec<Hit>> {
        let limit = self.limit.unwrap_or(8);
        Ok(cx.deps().search(&self.query, limit).await?.into_iter().take(limit).collect())
    }
}

/// A SearXNG server, with `json` among the `search.formats` of its settings.
#[derive(Clone, Debug)]
pub struct Searxng(Url);

impl Searxng {
    /// The server at `url`, such as `http://localhost:8888`.
    pub fn new(url: &str) -> Result<Self> {
        let base = url.trim().trim_end_matches('/').trim_end_matches("/search");
        web_url(Url::parse(&format!("{base}/search"))).map(Self)
    }
}

#[async_trait]
impl SearchEngine for Searxng {
    async fn search(&self, query: &str, _limit: usize) -> Result<Vec<Hit>> {
        let mut url = self.0.clone();
        url.query_pairs_mut().append_pair("q", query).append_pair("format", "json");
        let response = net::client(&url, |client| client).await?.get(url).send().await?;
        if response.status() == StatusCode::FORBIDDEN {
            return Err(Error::new(Code::Config, "SearXNG refuses to answer in JSON")
                .with_hint("Add `json` to `search.formats` in its settings.yml."));
        }
        let reply: Value =
            serde_json::from_slice(&body(response.error_for_status()?).await?).unwrap_or_default();
        let unusable =
            || Error::new(Code::BadResponse, "the reply is not a list of SearXNG's results");
        let results = reply["results"].as_array().ok_or_else(unusable)?;
        let failed = &reply["unresponsive_engines"];
        if results.is_empty() && failed.get(0).is_some() {
            return Err(Error::new(Code::Server, format!("SearXNG's engines failed: {failed}")));
        }
        let hit = |result: &Value| {
            let [title, url, snippet] = ["title", "url", "content"]
                .map(|key| result[key].as_str().unwrap_or_default().into());
            Hit { title, url, snippet }
        };
        Ok(results.iter().map(hit).collect())
    }
}
