//! Gives each path of one area its class.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Kind, git, names};
use crate::trust::{Area, Class, Trail};

#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub(super) area: Arc<Area>,
    /// Paths that have a class whatever their names: by the application's word, by their use in
    /// this process, or because a protected link or setting leads to them.
    known: BTreeMap<PathBuf, Class>,
    pub(super) is_searched_for_skills: bool,
}

/// What a folder hands down to the entries in it.
#[derive(Clone, Debug)]
pub(super) struct GoalProgress {
    pub(super) class: Class,
    name: String,
    /// The application has said that no rule of names applies here.
    is_lifted: bool,
    pub(super) is_among_packages: bool,
    /// Whether any of the known paths lies deeper.
    holds_known: bool,
}

impl Rules {
    pub(super) fn new(area: &Arc<Area>) -> Self {
        Self {
            area: area.clone(),
            known: area.known_classes(),
            is_searched_for_skills: area.is_searched_for_skills(),
        }
    }

    /// Whether this process has come to rely on nothing more in the area since these were made.
    pub(crate) fn is_current(&self) -> bool {
        let is_known = |(path, class): (PathBuf, Class)| self.known.get(&path) >= Some(&class);
        self.area.known_classes().into_iter().all(is_known)
            && self.is_searched_for_skills == self.area.is_searched_for_skills()
    }

    /// Gives `path` at least `class`. Returns whether that is news.
    pub(super) fn raise(&mut self, path: &Path, class: Class) -> bool {
        let root = &self.area.root;
        let is_news = path.starts_with(root) && path != root && {
            let standing = self.standing_of(path);
            standing.class < class && !standing.is_lifted
        };
        if is_news {
            self.known.insert(path.into(), class);
        }
        is_news
    }

    /// The class of `path`, which lies in the area and need not exist.
    pub(crate) fn class_of(&self, path: &Path) -> Class {
        self.standing_of(path).class
    }

    /// What gives the class of an entry of `folder`, from its name and whether it is a folder.
    pub(crate) fn classes_in<'a>(
        &'a self,
        folder: &Path,
    ) -> impl Fn(&OsStr, bool) -> Class + use<'a> {
        let standing = self.standing_of(folder);
        let folder = folder.to_owned();
        move |name, is_folder| {
            let kind = if is_folder { Kind::Folder } else { Kind::File };
            self.step(&standing, &folder.join(name), &kind).class
        }
    }

    /// The paths that are known to be protected, whether or not they exist.
    pub(super) fn known_paths(&self) -> impl Iterator<Item = &Path> {
        self.known.iter().filter(|(_, class)| **class > Class::Ordinary).map(|(path, _)| &**path)
    }

    pub(super) fn standing_of(&self, path: &Path) -> GoalProgress {
        let mut reached = self.area.root.clone();
        let own = self.known.get(&reached).copied();
        let mut standing = GoalProgress {
            class: own.unwrap_or(Class::Ordinary),
            name: names::lower(&reached),
            is_lifted: own == Some(Class::Ordinary),
            is_among_packages: false,
            holds_known: true,
        };
        let mut parts =
            path.strip_prefix(&self.area.root).unwrap_or(Path::new("")).iter().peekable();
        while let Some(part) = parts.next() {
            reached.push(part);
            let is_folder = parts.peek().is_some() || reached.is_dir();
            standing =
                self.step(&standing, &reached, if is_folder { &Kind::Folder } else { &Kind::File });
        }
        standing
    }

    /// The standing of the entry at `path`, in a folder of the standing `outer`.
    pub(super) fn step(&self, outer: &GoalProgress, path: &Path, kind: &Kind) -> GoalProgress {
        let name = names::lower(path);
        let known = outer.holds_known.then(|| self.known.get(path).copied()).flatten();
        let is_lifted = known.map_or(outer.is_lifted, |class| class == Class::Ordinary);
        let holds_known = outer.holds_known && *kind != Kind::File && self.holds_known(path);
        let class = match known {
            _ if is_lifted => Class::Ordinary,
            _ if outer.class == Class::Hidden => Class::Hidden,
            _ => {
                let stands_in =
                    matches!(kind, Kind::Link(_)) && (holds_known || self.is_a_way_in(path, &name));
                let by_place = if stands_in { Class::Guarded } else { outer.class };
                self.by_name(outer, path, &name, kind).max(by_place).max(known.unwrap_or(by_place))
            }
        };
        let is_among_packages = outer.is_among_packages || names::holds_packages(&name);
        GoalProgress { class, name, is_lifted, is_among_packages, holds_known }
    }

    fn by_name(&self, outer: &GoalProgress, path: &Path, name: &str, kind: &Kind) -> Class {
        let is_folder = *kind == Kind::Folder;
        let defines_a_skill = self.is_searched_for_skills && names::SKILL_FILES.contains(&name);
        match outer.is_among_packages {
            _ if defines_a_skill => Class::Guarded,
            _ if git::is_guarded(path, name, is_folder) => match git::without_credentials(path) {
                Some(_) => Class::Hidden,
                None => Class::Guarded,
            },
            true => Class::Ordinary,
            false => names::class(path, &outer.name, name, is_folder),
        }
    }

    fn holds_known(&self, folder: &Path) -> bool {
        let mut from_here = self.known.range(folder.to_owned()..).map(|(path, _)| path);
        from_here.find(|path| *path != folder).is_some_and(|next| next.starts_with(folder))
    }

    /// Whether the link at `path` would lead a program to files that no rule here would see.
    fn is_a_way_in(&self, path: &Path, name: &str) -> bool {
        let leads_out = || {
            let end = Trail::of(path).end;
            !end.starts_with(&self.area.root) && !end.is_file()
        };
        names::holds_protected(name) || self.is_searched_for_skills && leads_out()
    }
}
