//! How often a real model makes the right call: from a bare request, through rig and through AutoClaw.
//!
//! `calls DATA SET CONTENDER…` asks the llama-server at `LLAMACPP_BASE_URL`, and prints one line for
//! each contender. Each question's outcome goes to standard error.
//!
//! | SET | Questions | Tools |
//! |---|---|---|
//! | `simple` | `calls.jsonl` | its own one |
//! | `unfit` | every third of those | that of another question |
//! | `few` | every fifth of `bfcl.queries.jsonl` | its own few |
//! | `all` | the same | all 425 |
//! | `later` | every second of those, after a turn on another topic | all 425 |
//!
//! A contender is `bare`, `rig`, `native` or `action`.

mod contenders;
mod judge;

use std::path::Path;

use autoclaw_benches::data::{self, Question, Tool};
use autoclaw_core::{Error, Result};

use self::contenders::Contender;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [folder, set, names @ ..] = &arguments[..] else {
        return Err(Error::failed("usage: calls DATA SET CONTENDER…"));
    };
    let questions = questions(Path::new(folder), set)?;
    for name in names {
        let contender = Contender::new(name, set == "later")?;
        let [mut called, mut right_tool, mut right, mut right_at_once, mut tokens] = [0; 5];
        for (number, question) in questions.iter().enumerate() {
            let outcome = contender.ask(question).await?;
            tokens = tokens.max(outcome.first_request_tokens);
            eprintln!("{name} {number}: wanted {:?}, got {outcome:?}", question.want);
            let Some(call) = outcome.call else { continue };
            let is_its_tool = question.want.contains(&call.name);
            let is_right = is_its_tool && judge::fits(&call.arguments, &question.allowed);
            called += 1;
            right_tool += u64::from(is_its_tool);
            right += u64::from(is_right);
            right_at_once += u64::from(is_right && outcome.requests == 1);
        }
        println!(
            "{set}, {name}: of {}, {called} calls, {right_tool} to the right tool, {right} wholly right \
             ({right_at_once} in one request); the largest first request had {tokens} tokens",
            questions.len()
        );
    }
    Ok(())
}

/// The questions of `set`, each with the tools that it is asked with.
fn questions(folder: &Path, set: &str) -> Result<Vec<Question>> {
    if let "simple" | "unfit" = set {
        let all: Vec<Question> = data::rows(folder, "calls")?;
        return Ok(if set == "simple" { all } else { mismatched(&all) });
    }
    let catalogue: Vec<Tool> = data::rows(folder, "bfcl.tools")?;
    let step = match set {
        "few" | "all" => 5,
        "later" => 10,
        _ => return Err(Error::failed(format!("there is no set `{set}`"))),
    };
    let with_tools = |question: Question| {
        let named = |name: &String| catalogue.iter().find(|tool| tool.name == *name).cloned();
        let own = question.offered.iter().filter_map(named).collect();
        Question { tools: if set == "few" { own } else { catalogue.clone() }, ..question }
    };
    Ok(data::rows(folder, "bfcl.queries")?.into_iter().step_by(step).map(with_tools).collect())
}

/// Neighbouring questions share a tool, so each gets that of one a third of the set away.
fn mismatched(all: &[Question]) -> Vec<Question> {
    let others = all.iter().cycle().skip(all.len() / 3);
    let pairs = all.iter().zip(others).filter(|(question, other)| question.want != other.want);
    pairs
        .step_by(3)
        .map(|(it, other)| Question { tools: other.tools.clone(), ..it.clone() })
        .collect()
}
