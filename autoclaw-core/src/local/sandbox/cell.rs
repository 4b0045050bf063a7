//! Runs a program in any sandbox under the rules of trust.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Automatic, Confinement, Sandbox, Unconfined};
use crate::{
    background::unblock,
    error::{Code, Error, Result},
    local::{
        Finished, Process,
        protection::{Survey, Watch},
    },
    skill::DynSkill,
    trust::{Area, Class},
};

/// A sandbox, and what it lets a program reach.
#[derive(Clone, Debug)]
pub(crate) struct Cell {
    pub(crate) sandbox: Arc<dyn Sandbox>,
    pub(crate) confinement: Confinement,
}

impl Default for Cell {
    fn default() -> Self {
        Self { sandbox: Arc::new(Automatic), confinement: Confinement::default() }
    }
}

impl Cell {
    /// No sandbox at all.
    pub(crate) fn open() -> Self {
        Self { sandbox: Arc::new(Unconfined), ..Self::default() }
    }

    /// Gives a skill that runs code here the rules that this sandbox calls for.
    pub(crate) fn asking_first(&self, skill: DynSkill) -> DynSkill {
        if !self.sandbox.confines() {
            return skill.with_definition(|skill| {
                skill.approval = true;
                skill.approval_each_time = true;
            });
        }
        let cell = self.clone();
        skill.approval_when(move |_, _| {
            let cell = cell.clone();
            async move { cell.concern().await }
        })
    }

    /// Why a person has to approve a run, if the sandbox cannot protect what is there.
    pub(crate) async fn concern(&self) -> Result<Option<String>> {
        if !self.sandbox.confines() || self.sandbox.protects().await {
            return Ok(None);
        }
        let areas = self.confinement.areas.clone();
        let surveys = unblock(move || areas.iter().map(Survey::of).collect()).await?;
        Ok(concern(&with_surveys(&self.confinement, surveys)))
    }

    /// Runs `process`. `approved` is the [`concern`](Self::concern) that a person has accepted.
    pub(crate) async fn run(&self, process: Process, approved: Option<&str>) -> Result<Finished> {
        if self.sandbox.confines() {
            run(&*self.sandbox, process, &self.confinement, approved).await
        } else {
            self.sandbox.run(process, &self.confinement).await
        }
    }
}

/// The watches over one run. If the run is dropped, they still sweep once more.
struct Watches(Vec<Arc<Watch>>);

impl Drop for Watches {
    fn drop(&mut self) {
        for watch in std::mem::take(&mut self.0) {
            let _ = std::thread::Builder::new().spawn(move || drop(watch.finish()));
        }
    }
}

pub(super) async fn run(
    sandbox: &dyn Sandbox,
    process: Process,
    confinement: &Confinement,
    approved: Option<&str>,
) -> Result<Finished> {
    let areas = confinement.areas.clone();
    let start =
        move || areas.iter().map(|area| check(area).and_then(|()| Watch::start(area))).collect();
    let mut watches = Watches(unblock(start).await?);
    let surveys = watches.0.iter().map(|watch| watch.survey.clone()).collect();
    let confinement = with_surveys(confinement, surveys);

    let protects = sandbox.protects().await;
    let concern = concern(&confinement).filter(|_| !protects);
    if let Some(concern) = concern.filter(|concern| Some(&**concern) != approved) {
        return Err(Error::new(Code::PermissionDenied, format!("not run: {concern}"))
            .with_hint("It needs a person's approval, or bubblewrap."));
    }
    let ran = tokio::select! {
        ran = sandbox.run(process, &confinement) => ran,
        error = keep_watch(&watches.0, protects) => Err(error),
    };

    let ended = watches.0.clone();
    let notes =
        unblock(move || ended.iter().map(|watch| watch.finish()).collect::<Result<Vec<_>>>()).await;
    watches.0.clear();
    Ok(Finished { set_aside: notes?.concat(), ..ran? })
}

fn with_surveys(confinement: &Confinement, surveys: Arc<[Survey]>) -> Confinement {
    let mut confinement = confinement.clone();
    confinement.surveys = Some(surveys);
    confinement
}

/// A sandbox is given folders by their paths, which must still lead where they did.
fn check(area: &Area) -> Result<()> {
    let fault = match area.root.canonicalize() {
        Ok(real) if real != area.root => "has been replaced by a link",
        Ok(real) if real.parent().is_none() => "is the whole machine",
        _ => return Ok(()),
    };
    Err(Error::new(
        Code::PermissionDenied,
        format!("not run: the folder {} {fault}", area.root.display()),
    ))
}

fn concern(confinement: &Confinement) -> Option<String> {
    const NAMED: usize = 5;
    let mut paths = confinement.protected();
    paths.retain(|(_, class)| *class > Class::Ordinary);
    paths.sort_by_key(|(_, class)| std::cmp::Reverse(*class));
    let mut named: Vec<_> =
        paths.iter().take(NAMED).map(|(path, _)| path.display().to_string()).collect();
    if paths.len() > NAMED {
        named.push(format!("and {} more", paths.len() - NAMED));
    }
    (!named.is_empty()).then(|| {
        format!("this sandbox, unlike bubblewrap, cannot keep code from {}", named.join(", "))
    })
}

/// Sweeps now and then during a long run. It returns only if the run has to be stopped.
async fn keep_watch(watches: &[Arc<Watch>], protects: bool) -> Error {
    const PAUSE: Duration = Duration::from_millis(100);
    const LEAST_BETWEEN_SWEEPS: Duration = Duration::from_secs(2);
    let mut next_sweep = Instant::now() + LEAST_BETWEEN_SWEEPS;
    loop {
        futures_timer::Delay::new(PAUSE).await;
        let watches = watches.to_vec();
        let look = move || {
            if let Some(path) =
                watches.iter().find_map(|watch| watch.replaced()).filter(|_| protects)
            {
                let message = format!(
                    "the program was stopped, because the protected {} was replaced while it ran",
                    path.display()
                );
                return Err(Error::new(Code::OutcomeUnknown, message));
            }
            let started = Instant::now();
            if started < next_sweep {
                return Ok(next_sweep);
            }
            watches.iter().try_for_each(|watch| watch.sweep())?;
            Ok(Instant::now() + LEAST_BETWEEN_SWEEPS.max(started.elapsed() * 20))
        };
        match unblock(look).await {
            Ok(next) => next_sweep = next,
            Err(error) => return error,
        }
    }
}
