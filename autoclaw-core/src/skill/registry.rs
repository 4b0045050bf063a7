use super::{DynSkill, Execute};
use crate::{
    error::{Code, Error, Result},
    message::text,
};

/// A set of skills, in order of name. The order is fixed so that requests keep their prefix.
///
/// Adding never fails. Mistakes are kept, and reported by the linter or when an agent is built.
#[derive(Clone, Debug, Default)]
pub struct Skills {
    skills: Vec<DynSkill>,
    faults: Vec<Error>,
}

impl Skills {
    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the derived skill `S`.
    #[must_use]
    pub fn skill<S: Execute>(self) -> Self {
        self.skill_with::<S, ()>(())
    }

    /// Adds the derived skill `S`, with its dependency.
    #[must_use]
    pub fn skill_with<S: Execute<D>, D: Send + Sync + 'static>(mut self, deps: D) -> Self {
        match DynSkill::of_with::<S, D>(deps) {
            Ok(skill) => self.insert(skill),
            Err(fault) => self.faults.push(fault),
        }
        self
    }

    /// Adds a [`DynSkill`], or another set.
    #[must_use]
    pub fn with(mut self, more: impl Into<Self>) -> Self {
        let more = more.into();
        for skill in more.skills {
            self.insert(skill);
        }
        self.faults.extend(more.faults);
        self
    }

    /// Replaces each skill with what `change` makes of it.
    #[must_use]
    pub fn map(self, change: impl FnMut(DynSkill) -> DynSkill) -> Self {
        Self { faults: self.faults, ..self.skills.into_iter().map(change).collect() }
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&DynSkill) -> bool) {
        self.skills.retain(keep);
    }

    /// The skill called `name`, or an `ERROR_TOOL_NOT_FOUND` that suggests another.
    pub fn get(&self, name: &str) -> Result<&DynSkill> {
        if let Ok(index) = self.skills.binary_search_by(|skill| skill.name().cmp(name)) {
            return Ok(&self.skills[index]);
        }
        let names: Vec<_> = self.iter().map(DynSkill::name).collect();
        Err(not_found(name, &names, &names))
    }

    /// Whether there is a skill called `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.skills.binary_search_by(|skill| skill.name().cmp(name)).is_ok()
    }

    /// The skills, in order of name.
    pub fn iter(&self) -> std::slice::Iter<'_, DynSkill> {
        self.skills.iter()
    }

    /// The errors of the skills that could not be added.
    pub fn faults(&self) -> &[Error] {
        &self.faults
    }

    /// Refuses a set that no provider would take.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(fault) = self.faults.first() {
            return Err(fault.clone());
        }
        if let Some(skill) = self.iter().find(|skill| !skill.definition().has_legal_name()) {
            return Err(Error::config(format!("{:?} is not a legal skill name", skill.name()))
                .with_hint(
                    "Use up to 64 ASCII letters, digits, `_` or `-`, starting with a letter.",
                ));
        }
        match self.skills.windows(2).find(|pair| pair[0].name() == pair[1].name()) {
            Some(pair) => Err(Error::config(format!("two skills are called `{}`", pair[0].name()))
                .with_hint("Rename one, for example with `#[skill(name = \"…\")]`.")),
            None => Ok(()),
        }
    }

    fn insert(&mut self, skill: DynSkill) {
        let index = self.skills.partition_point(|other| other.name() <= skill.name());
        self.skills.insert(index, skill);
    }
}

/// The error for a call to `name`. It suggests the nearest of `known`, or else says which are `at_hand`.
pub(crate) fn not_found(name: &str, known: &[&str], at_hand: &[&str]) -> Error {
    let hint = match text::nearest(name, known.iter().copied()) {
        Some(near) => format!("Did you mean `{near}`?"),
        None if at_hand.is_empty() => "There are no tools.".into(),
        None => format!("The tools are: {}", text::excerpt(&at_hand.join(", "), 600)),
    };
    let message = format!("there is no tool called `{}`", text::excerpt(name, 100));
    Error::new(Code::ToolNotFound, message).with_hint(hint)
}

impl From<DynSkill> for Skills {
    fn from(skill: DynSkill) -> Self {
        Self { skills: vec![skill], faults: Vec::new() }
    }
}

impl FromIterator<DynSkill> for Skills {
    fn from_iter<I: IntoIterator<Item = DynSkill>>(skills: I) -> Self {
        let mut skills: Vec<_> = skills.into_iter().collect();
        skills.sort_by(|a, b| a.name().cmp(b.name()));
        Self { skills, faults: Vec::new() }
    }
}

impl<'a> IntoIterator for &'a Skills {
    type Item = &'a DynSkill;
    type IntoIter = std::slice::Iter<'a, DynSkill>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
