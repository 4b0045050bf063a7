use std::path::PathBuf;

use autoclaw_core::{
    Error, Value, json,
    workflow::{Report, Run, Status, Workflow},
};
use autoclaw_testkit::{Scripted, chat};
use clap::Args;

use crate::{
    console::{Console, Failure},
    setup::{self, Setup},
    waiting::{self, Response},
};

#[derive(Args)]
pub(crate) struct RunWorkflow {
    /// The workflow's YAML.
    file: PathBuf,
    /// The value of an input. It can be repeated.
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair, conflicts_with = "Response")]
    input: Vec<(String, String)>,
    /// Run this step and all after it again, and keep the results of those before.
    #[arg(long, value_name = "STEP", requires = "session", conflicts_with = "Response")]
    from: Option<String>,
    /// Write the run to this file as a transcript.
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    response: Response,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.trim().into(), value.into()))
        .ok_or("it has no `=`")
}

impl RunWorkflow {
    pub(crate) async fn execute(self, console: Console) -> Result<(), Failure> {
        setup::check_record(self.record.as_ref()).await?;
        let workflow = Workflow::load(&self.file).await?;
        let model = if workflow.needs_model() {
            self.setup.model.model()?
        } else {
            Scripted::new().model()
        };
        let (agent, supplies) = self.setup.agent(model, console).await?;
        let session = self.setup.open(agent).await?;
        let run = self.from.iter().fold(workflow.run(session.agent(), session.id())?, Run::from);
        let run = self.input.iter().fold(run, |run, (name, value)| run.input(name, value.as_str()));

        setup::check_open_calls(run.session(), &supplies).await?;
        let turn = match self.response.send(run.session()).await? {
            Some(turn) => Some(turn),
            None => run.turn().await?,
        };
        let ran = match turn {
            Some(turn) => chat::show(run.session(), turn, false).await.map(drop),
            None => Ok(()),
        };
        supplies.mcp.close().await;
        setup::record(run.session(), self.record.as_ref()).await?;
        self.report(&run, run.report_after(ran).await, console).await
    }

    async fn report(
        &self,
        run: &Run,
        report: Result<Report, Error>,
        console: Console,
    ) -> Result<(), Failure> {
        let id = run.session().id();
        // The output is the user's data, and stays whole. The rest is an account of the run.
        let secrets = run.session().agent().secrets_with_sources().await;
        let scrubbed = |mut value: Value| {
            secrets.scrub_json(&mut value);
            value
        };
        let Report { steps, failures, .. } = match &report {
            Ok(report) => report.clone(),
            Err(_) => run.report().await?,
        };
        let mut result = json!({"session": id, "steps": scrubbed(steps.into())});
        if !failures.is_empty() {
            result["failures"] = scrubbed(json!(failures));
        }
        for failure in &failures {
            let item = failure.item.clone().map(|item| format!(" for the item {}", scrubbed(item)));
            let step = &failure.step;
            let error = &failure.error;
            console.progress(&format!(
                "Step `{step}` failed{}, and the run went on. {error}",
                item.unwrap_or_default()
            ));
        }
        let error = match report.map(|report| report.status) {
            Ok(Status::Finished(output)) => {
                result["output"] = output.clone();
                console.result(
                    &result,
                    &output.as_str().map_or_else(|| format!("{output:#}"), Into::into),
                );
                return Ok(());
            }
            Ok(Status::Waiting(calls)) => {
                return Err(waiting::report(run.session(), &calls, result, console));
            }
            Ok(Status::Draft { step, arguments, error }) => {
                result["draft"] = json!({"step": step, "arguments": scrubbed(arguments)});
                error.context(format_args!("step `{step}` is saved as a draft"))
            }
            Ok(_) => Error::failed("the workflow did not finish"),
            Err(error) => error,
        };
        result["error"] = Value::take(&mut error.to_json()["error"]);
        console.result(&result, "");
        console.progress(&error.to_string());
        if self.setup.store.lasts() {
            console.progress(&format!("To resume, run again with --session {id}"));
        }
        Err(Failure::Status(1))
    }
}
