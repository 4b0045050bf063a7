use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Jobs,
    table::{Job, KEY, Records},
};
use crate::{
    error::{Code, Error, Result},
    skill::{Context, DynSkill, Execute, Skill},
};

pub(super) fn all(jobs: &Jobs) -> Result<Vec<DynSkill>> {
    let skills = [
        DynSkill::of_with::<JobList, _>(jobs.clone()),
        DynSkill::of_with::<JobOutput, _>(jobs.clone()),
        DynSkill::of_with::<JobKill, _>(jobs.clone()),
    ];
    #[cfg(feature = "local")]
    let skills = skills.into_iter().chain(jobs.code.iter().map(|runner| {
        Ok(runner.guard(DynSkill::of_with::<start::JobStart, _>((jobs.clone(), runner.clone()))?))
    }));
    skills.into_iter().collect()
}

fn job(cx: &Context<Jobs>, number: u64) -> Result<Arc<Job>> {
    let is_own =
        cx.state().get::<Records>(KEY)?.is_some_and(|records| records.contains_key(&number));
    let message = match cx.deps().table.of(&cx.call.session).remove(&number) {
        Some(job) if is_own => return Ok(job),
        None if is_own => format!("job {number} is lost or long over, and its output is gone"),
        _ => format!("there is no job {number}"),
    };
    Err(Error::new(Code::NotFound, message))
}

/// List your background jobs.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(__stock, read_only)]
struct JobList {}

impl Execute<Jobs> for JobList {
    type Output = Vec<Value>;

    async fn execute(self, cx: &Context<Jobs>) -> Result<Vec<Value>> {
        let records = cx.state().get::<Records>(KEY)?;
        let live = cx.deps().table.of(&cx.call.session);
        let rows = records.into_iter().flatten().map(|(number, record)| {
            let status = live.get(&number).map_or(record.status, |job| job.status());
            json!({"job": number, "title": record.title, "status": status})
        });
        Ok(rows.collect())
    }
}

/// Read a job's output. You are told when a job ends, so there is no need to poll.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(__stock, read_only, timeout = "11m")]
struct JobOutput {
    /// The job's number.
    job: u64,
    /// The byte to start at. The default shows the end.
    offset: Option<u64>,
    /// How long to wait for the job to end first.
    #[schemars(range(max = 600))]
    wait_seconds: Option<u64>,
}

impl Execute<Jobs> for JobOutput {
    type Output = Value;

    async fn execute(self, cx: &Context<Jobs>) -> Result<Value> {
        let job = job(cx, self.job)?;
        let wait = Duration::from_secs(self.wait_seconds.unwrap_or(0));
        let _ = tokio::time::timeout(wait, job.ended.cancelled()).await;
        let status = job.status();
        let page = job.log.page(self.offset, 16 << 10, &cx.call.secrets);
        Ok(json!({
            "status": status,
            "offset": page.start,
            "next_offset": page.end,
            "output": page.text,
        }))
    }
}

/// Stop a job.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(__stock, idempotent)]
struct JobKill {
    /// The job's number.
    job: u64,
}

impl Execute<Jobs> for JobKill {
    type Output = Value;

    async fn execute(self, cx: &Context<Jobs>) -> Result<Value> {
        let job = job(cx, self.job)?;
        job.kill.cancel();
        job.ended.cancelled().await;
        Ok(json!({"status": job.status()}))
    }
}

#[cfg(feature = "local")]
mod start {
    use super::*;
    use crate::{
        builtin::{CodeRunner, code::Language},
        local::{Exit, Process},
    };

    /// Start a script in the background, in the workspace folder. You are told when it ends.
    #[derive(Deserialize, JsonSchema, Skill)]
    #[skill(__stock)]
    pub(super) struct JobStart {
        /// A few words on what it is for.
        #[schemars(length(min = 1, max = 200))]
        title: String,
        /// The script's language.
        language: Language,
        /// The script.
        code: String,
        /// How long it may run. The default is 60.
        #[schemars(range(min = 1, max = 1440))]
        timeout_minutes: Option<u64>,
    }

    impl Execute<(Jobs, CodeRunner)> for JobStart {
        type Output = Value;

        async fn execute(self, cx: &Context<(Jobs, CodeRunner)>) -> Result<Value> {
            let (jobs, runner) = cx.deps().clone();
            let limit = Duration::from_secs(60 * self.timeout_minutes.unwrap_or(60));
            let approved = cx.call.approved.clone();
            let number = jobs.start(cx, &self.title, |log| async move {
                let watched = |process: Process| {
                    process.timeout(limit).max_output(1000).on_output(move |bytes| log.write(bytes))
                };
                let finished = runner.run(self.language, self.code, approved, watched).await?;
                let notes: String =
                    finished.set_aside.iter().map(|note| format!("\n{note}")).collect();
                match finished.exit {
                    Exit::Code(0) => Ok(format!("It exited with status 0.{notes}")),
                    exit => Err(Error::failed(format!("the script {exit}{notes}"))),
                }
            })?;
            Ok(json!({"job": number}))
        }
    }
}
