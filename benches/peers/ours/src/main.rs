use autoclaw_core::{policy::Budget, prelude::*};

/// Read a page.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(read_only)]
struct ReadPage {
    /// Which one.
    number: usize,
}

impl Execute for ReadPage {
    type Output = String;

    async fn execute(self, _cx: &Context) -> Result<String> {
        Ok(work::page(self.number))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    // Every default is on. The window and the budget are raised so that the whole history is sent.
    let model = Model::new("openai/mock").base_url(work::setting("URL")).context_window(10_000_000);
    let agent = Agent::builder(model).skill::<ReadPage>().budget(Budget::default().steps(10_000));
    #[cfg(feature = "sqlite")]
    let agent =
        agent.store(autoclaw_core::session::SqliteStore::open(work::setting("STORE")).await?);
    let agent = agent.build()?;
    work::measure(async |is_warm_up| {
        let mut updates = agent.session().send(work::prompt(is_warm_up)).stream();
        let mut deltas = 0;
        while let Some(update) = updates.next().await {
            deltas += usize::from(matches!(update.expect("the turn goes on"), Update::Text(_)));
        }
        deltas
    })
    .await;
    Ok(())
}
