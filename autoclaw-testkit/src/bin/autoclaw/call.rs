use std::path::PathBuf;

use autoclaw_core::{Code, Context, Error, Value, folder::Loader, json, message::parse_json};
use clap::Args;

use crate::console::{Console, Failure};

#[derive(Args)]
pub(crate) struct Call {
    /// The skill's folder.
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The arguments, as a JSON object.
    #[arg(value_name = "ARGS_JSON", default_value = "{}")]
    arguments: String,
    /// Let the skill have this provider's key, if it declares it.
    #[arg(long, value_name = "VARIABLE")]
    grant: Vec<String>,
}

impl Call {
    pub(crate) async fn execute(self, console: Console) -> Result<(), Failure> {
        let arguments: Value =
            parse_json(&self.arguments).map_err(|error| Error::from(error).context("ARGS_JSON"))?;
        let loaded =
            self.grant.iter().fold(Loader::new(&self.folder), Loader::grant).load().await?;
        let result = match (&loaded.manifests[..], &loaded.instructions[..], &loaded.problems[..]) {
            ([only], _, []) => {
                let cx = Context::default();
                let running = loaded.skills.get(&only.definition.name)?.call(arguments, &cx);
                tokio::select! {
                    output = running => output?.value().clone(),
                    _ = tokio::signal::ctrl_c() => return Err(Error::new(Code::Cancelled, "the call was cancelled").into()),
                }
            }
            (_, _, [problem, ..]) => return Err(problem.clone().into()),
            ([], [only], []) => only.text().into(),
            _ => {
                return Err(Failure::Usage(Error::new(
                    Code::Config,
                    format!("{} holds several skills; name one's folder", self.folder.display()),
                )));
            }
        };
        console.result(
            &json!({"result": result}),
            &result.as_str().map_or_else(|| format!("{result:#}"), Into::into),
        );
        Ok(())
    }
}
