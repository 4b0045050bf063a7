//! Tries skills on arguments that are generated from their own schemas.

mod invalid;
mod valid;

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use autoclaw_core::{
    Code, Context, Error, Result, Skills, Value,
    skill::{DynSkill, Effect},
};
use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::TestRunner,
};

const MAX_SHRINKS: usize = 300;

/// A check that each skill's schema, parser and code agree.
///
/// Valid arguments must parse, and must not make the skill panic. Arguments that break the schema
/// must never reach it. The cases are seeded, so a failure comes back on every run.
///
/// ```no_run
/// # async fn test(skills: autoclaw_core::Skills) {
/// autoclaw_testkit::fuzz(&skills).run("save_note").assert().await;
/// # }
/// ```
pub fn fuzz(skills: &Skills) -> Fuzz {
    Fuzz { skills: skills.clone(), cases: 128, runs: BTreeSet::new(), parses: BTreeSet::new() }
}

/// See [`fuzz`].
#[derive(Clone, Debug)]
#[must_use = "call `assert` to run the check"]
pub struct Fuzz {
    skills: Skills,
    cases: usize,
    runs: BTreeSet<String>,
    parses: BTreeSet<String>,
}

impl Fuzz {
    /// Sets how many valid cases each skill gets. The default is 128.
    pub fn cases(self, cases: usize) -> Self {
        Self { cases, ..self }
    }

    /// Really runs a skill that has side effects. By default its arguments are only parsed.
    pub fn run(mut self, skill: impl Into<String>) -> Self {
        self.runs.insert(skill.into());
        self
    }

    /// Only parses the arguments of a read-only skill, such as one that would reach the network.
    pub fn parse_only(mut self, skill: impl Into<String>) -> Self {
        self.parses.insert(skill.into());
        self
    }

    /// Panics with the smallest arguments that show a fault.
    pub async fn assert(self) {
        if let Err(error) = self.check().await {
            panic!("{}", crate::printable(error.message()));
        }
    }

    /// As [`assert`](Self::assert), with an error in place of the panic.
    pub async fn check(self) -> Result<()> {
        self.skills.faults().first().cloned().map_or(Ok(()), Err)?;
        self.runs
            .iter()
            .chain(&self.parses)
            .try_for_each(|name| self.skills.get(name).map(drop))?;
        for skill in &self.skills {
            let reads = skill.definition().effect == Effect::ReadOnly
                && !self.parses.contains(skill.name());
            let trial = Trial { skill, runs: reads || self.runs.contains(skill.name()) };
            trial
                .repeat(self.cases)
                .await
                .map_err(|error| error.context(format_args!("skill `{}`", skill.name())))?;
        }
        Ok(())
    }
}

struct Trial<'a> {
    skill: &'a DynSkill,
    runs: bool,
}

impl Trial<'_> {
    async fn repeat(&self, cases: usize) -> Result<()> {
        let source = self.skill.schema().source();
        let mut runner = TestRunner::deterministic();
        let strategy = valid::values(source);
        let mut tried = 0;
        for _ in 0..cases * 20 {
            let mut tree =
                strategy.new_tree(&mut runner).map_err(|why| Error::failed(why.to_string()))?;
            tried += usize::from(self.is_valid(&tree.current()));
            let Some(mut fault) = self.fault(&tree.current()).await else {
                if tried == cases { return Ok(()) } else { continue }
            };
            let mut moved = tree.simplify();
            for _ in 0..MAX_SHRINKS {
                if !moved {
                    break;
                }
                moved = match self.fault(&tree.current()).await {
                    Some(smaller) => {
                        fault = smaller;
                        tree.simplify()
                    }
                    None => tree.complicate(),
                };
            }
            return Err(Error::failed(fault));
        }
        if tried == 0 {
            Err(Error::new(
                Code::Config,
                "no valid arguments could be generated; add `examples` to the fields that are \
                 hardest to hit",
            ))
        } else {
            Ok(())
        }
    }

    /// The generator does not know every keyword, so some of its values are of no use.
    fn is_valid(&self, arguments: &Value) -> bool {
        self.skill
            .schema()
            .check(arguments.clone())
            .is_ok_and(|checked| checked.value == *arguments)
    }

    async fn fault(&self, arguments: &Value) -> Option<String> {
        if !self.is_valid(arguments) {
            return None;
        }
        let reached = Arc::new(AtomicBool::new(false));
        let flag = reached.clone();
        let probe = self
            .skill
            .with_handler(move |_, _| std::future::ready(Ok(flag.swap(true, Ordering::SeqCst))));
        let cx = Context::default();
        if let Err(error) = probe.call(arguments.clone(), &cx).await {
            return Some(format!(
                "the schema accepts {arguments}, but the parser does not: {}",
                error.message()
            ));
        }
        for broken in invalid::variations(self.skill.schema().source(), arguments) {
            reached.store(false, Ordering::SeqCst);
            if probe.call(broken.clone(), &cx).await.is_ok() || reached.load(Ordering::SeqCst) {
                return Some(format!("{broken} breaks the schema, but reached the skill"));
            }
        }
        let error = if self.runs {
            self.skill.call(arguments.clone(), &cx).await.err()?
        } else {
            return None;
        };
        error
            .message()
            .starts_with(&format!("`{}` panicked", self.skill.name()))
            .then(|| format!("on {arguments}, {}", error.message()))
    }
}
