use serde_json::Value;

use super::{Definition, DynSkill, Skills};
use crate::{
    background::unblock,
    error::Result,
    message::schema,
    search::{Ranker, Ranking, Subject, WordIndex, best_first, spaced},
};

/// What a word counts for in each part of a skill, beside 1 in its description.
const NAME_WEIGHT: f32 = 2.0;
const FIELD_WEIGHT: f32 = 1.0;
const DETAIL_WEIGHT: f32 = 0.5;

/// Finds the skills that suit a question, as an agent does when its skills are deferred.
///
/// Words count in names, descriptions, fields, enums and examples. Each `SKILL.md` is found by itself.
///
/// ```
/// use autoclaw_core::{json, prelude::*, skill::{Definition, DynSkill, SkillIndex}};
///
/// let skill = |name, about| DynSkill::new(Definition::new(name, about), json!({}), |_, _| async { Ok(()) });
/// let skills = Skills::from_iter([skill("tide", "The next high tide.")?, skill("book", "Book a berth.")?]);
/// assert_eq!(SkillIndex::new(&skills).search("booking berths", 5)[0].name(), "book");
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct SkillIndex {
    skills: Skills,
    documents: Vec<Document>,
    words: WordIndex,
}

#[derive(Debug)]
struct Document {
    skill: DynSkill,
    catalogue: Option<DynSkill>,
    subject: Subject,
}

/// A skill that a search has found.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Match<'a> {
    /// The skill.
    pub skill: &'a DynSkill,
    /// For a `SKILL.md`, the `load_skill` that lists it.
    pub catalogue: Option<&'a DynSkill>,
}

impl<'a> Match<'a> {
    /// The name of what was found.
    pub fn name(&self) -> &'a str {
        self.skill.name()
    }
}

impl SkillIndex {
    /// The index of `skills`. With thousands this takes tens of milliseconds.
    pub fn new(skills: &Skills) -> Self {
        let mut index =
            Self { skills: skills.clone(), documents: Vec::new(), words: WordIndex::default() };
        for skill in skills {
            if skill.entries().is_empty() {
                index.add(skill, None);
            }
            for entry in skill.entries() {
                index.add(entry, Some(skill));
            }
        }
        index
    }

    /// As [`new`](Self::new), without blocking the runtime.
    pub async fn build(skills: &Skills) -> Result<Self> {
        let skills = skills.clone();
        unblock(move || Ok(Self::new(&skills))).await
    }

    fn add(&mut self, skill: &DynSkill, catalogue: Option<&DynSkill>) {
        let name = skill.name().trim_start_matches("mcp__");
        let Definition { description, examples, .. } = skill.definition();
        let mut texts = vec![(name, NAME_WEIGHT), (description, 1.0)];
        texts.extend(examples.iter().map(|example| (&**example, DETAIL_WEIGHT)));
        gather(skill.schema().advertised(), &mut texts);
        self.words.add(texts);
        let subject = Subject::new(&format!("{}: {description}", spaced(name)));
        self.documents.push(Document {
            skill: skill.clone(),
            catalogue: catalogue.cloned(),
            subject,
        });
    }

    /// Whether it was made from these very skills.
    pub fn is_of(&self, skills: &Skills) -> bool {
        self.skills.iter().len() == skills.iter().len()
            && self.skills.iter().zip(skills).all(|(ours, theirs)| ours.reads_as(theirs))
    }

    /// Everything that can be found.
    pub fn iter(&self) -> impl Iterator<Item = Match<'_>> {
        self.documents.iter().map(Document::as_match)
    }

    /// The best `limit` matches by words alone. A skill that shares no word with `query` is none.
    pub fn search(&self, query: &str, limit: usize) -> Vec<Match<'_>> {
        let best = best_first(&self.words.scores(query), limit);
        best.into_iter().map(|at| self.documents[at].as_match()).collect()
    }

    /// The best `limit` matches by `ranker`, among the skills that are `allowed`.
    pub async fn rank(
        &self,
        ranker: &Ranker,
        query: &str,
        limit: usize,
        allowed: impl Fn(Match<'_>) -> bool,
    ) -> Ranking<Match<'_>> {
        let scored = self.documents.iter().zip(self.words.scores(query));
        let (documents, candidates): (Vec<_>, Vec<_>) = scored
            .filter(|(document, _)| allowed(document.as_match()))
            .map(|(document, score)| (document, (score, &document.subject)))
            .unzip();
        let Ranking { best, embedder_error } = ranker.rank(query, &candidates, limit).await;
        Ranking {
            best: best.into_iter().map(|at| documents[at].as_match()).collect(),
            embedder_error,
        }
    }
}

impl Document {
    fn as_match(&self) -> Match<'_> {
        Match { skill: &self.skill, catalogue: self.catalogue.as_ref() }
    }
}

/// Adds the words of a schema, at every depth, to `texts`.
fn gather<'a>(form: &'a Value, texts: &mut Vec<(&'a str, f32)>) {
    let Value::Object(object) = form else { return };
    texts.extend(form["description"].as_str().map(|words| (words, DETAIL_WEIGHT)));
    let choices = schema::list(object, "enum").iter().chain(object.get("const"));
    texts.extend(choices.filter_map(Value::as_str).map(|choice| (choice, FIELD_WEIGHT)));
    for (name, field) in schema::properties(object) {
        texts.push((name, FIELD_WEIGHT));
        gather(field, texts);
    }
    let options = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|it| schema::list(object, it));
    let named = ["$defs", "definitions"].into_iter().filter_map(|it| form[it].as_object());
    for inner in options.chain(named.flat_map(|all| all.values())).chain(object.get("items")) {
        gather(inner, texts);
    }
}
