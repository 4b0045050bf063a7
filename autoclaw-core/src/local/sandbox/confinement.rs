use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    local::{
        Workspace,
        group::Allowance,
        protection::{Kind, Survey},
    },
    trust::{Area, Class, Trail},
};

/// What a sandboxed program may reach, beside the system's programs and a temporary folder.
#[derive(Clone, Debug)]
#[must_use]
pub struct Confinement {
    folders: Vec<(PathBuf, bool)>,
    /// Those of the folders that are the model's, and so have hidden and guarded paths.
    pub(super) areas: Vec<Arc<Area>>,
    /// What the areas hold, once a run is about to start.
    pub(super) surveys: Option<Arc<[Survey]>>,
    pub(super) allowance: Allowance,
}

impl Default for Confinement {
    fn default() -> Self {
        let allowance = Allowance { memory: 2 << 30, processes: 128 };
        Self { folders: Vec::new(), areas: Vec::new(), surveys: None, allowance }
    }
}

impl From<&Workspace> for Confinement {
    fn from(workspace: &Workspace) -> Self {
        workspace.areas().cloned().fold(Self::default(), Self::with_area)
    }
}

impl Confinement {
    /// Lets the program read and write `folder`, apart from its hidden and guarded paths.
    pub fn writable(self, folder: impl Into<PathBuf>) -> Self {
        let given = folder.into();
        let real = Trail::of(&given).end;
        let marks = self.areas.first().map(|area| area.marks.clone()).unwrap_or_default();
        self.with_area(Area::new(real, true, marks))
    }

    /// Lets the program read `folder`, and run the programs there. Use it for an interpreter that
    /// is installed in the home folder.
    pub fn readable(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folders.push((folder.into(), false));
        self
    }

    /// Sets how many bytes of memory all of its processes may hold together. The default is 2 GiB.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.allowance.memory = bytes;
        self
    }

    /// Sets how many processes it may have at once. The default is 128.
    pub fn processes(mut self, count: usize) -> Self {
        self.allowance.processes = count;
        self
    }

    /// Each folder, and whether it can be written.
    pub fn folders(&self) -> impl Iterator<Item = (&Path, bool)> {
        self.folders.iter().map(|(folder, writable)| (folder.as_path(), *writable))
    }

    /// The files and folders inside those whose class is not that of the folder around them, outer
    /// ones first. Neither they nor the folders that hold them may be moved.
    ///
    /// A [`Sandbox`](super::Sandbox) is given the list as its run starts. Before that it is empty.
    pub fn protected(&self) -> Vec<(&Path, Class)> {
        let mut protected = Vec::new();
        for survey in self.surveys() {
            for (path, entry) in &survey.found {
                let is_inner = |other: &Survey| {
                    other.root().starts_with(survey.root())
                        && other.root() != survey.root()
                        && path.starts_with(other.root())
                };
                // A link is put back if it changes, and what it leads to is listed itself.
                let is_link = matches!(entry.kind, Kind::Link(_));
                let class = match entry.class {
                    Class::Ordinary if !survey.is_writable() => Class::Guarded,
                    class => class,
                };
                let is_read_only_anyway = entry.class == Class::Guarded && !survey.is_writable();
                if !is_link && !is_read_only_anyway && !self.surveys().iter().any(is_inner) {
                    protected.push((path.as_path(), class));
                }
            }
        }
        protected.sort();
        protected
    }

    /// The limit that [`memory`](Self::memory) sets.
    pub fn memory_limit(&self) -> u64 {
        self.allowance.memory
    }

    /// The limit that [`processes`](Self::processes) sets.
    pub fn process_limit(&self) -> usize {
        self.allowance.processes
    }

    pub(crate) fn with_area(mut self, area: Arc<Area>) -> Self {
        self.folders.push((area.root.clone(), area.is_writable));
        self.areas.push(area);
        self
    }

    /// Lets the program write a temporary folder of ours, in which nothing needs protecting.
    pub(crate) fn with_scratch(mut self, folder: &Path) -> Self {
        self.folders.push((folder.into(), true));
        self
    }

    pub(crate) fn at_least_readable(self, folder: PathBuf) -> Self {
        let reached = self.folders().any(|(outer, _)| folder.starts_with(outer));
        if reached { self } else { self.readable(folder) }
    }

    pub(super) fn surveys(&self) -> &[Survey] {
        self.surveys.as_deref().unwrap_or_default()
    }
}
