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
/// The share of the best score from which a match is as good as the best.
const CLOSE: f32 = 0.8;
/// The share that a match needs from words of its own, to be about another part of the query.
const APART: f32 = 0.3;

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
    document: usize,
    score: f32,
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
        (0..self.documents.len()).map(|at| self.as_match(at, 0.0))
    }

    /// The best `limit` matches by words alone. A skill that shares no word with `query` is none.
    pub fn search(&self, query: &str, limit: usize) -> Vec<Match<'_>> {
        let best = best_first(&self.words.scores(query), limit);
        best.into_iter().map(|(at, score)| self.as_match(at, score)).collect()
    }

    /// The best `limit` matches by `ranker`, among the skills that are `allowed`.
    pub async fn rank(
        &self,
        ranker: &Ranker,
        query: &str,
        limit: usize,
        allowed: impl Fn(Match<'_>) -> bool,
    ) -> Ranking<Match<'_>> {
        let scored = self.words.scores(query).into_iter().enumerate();
        let (places, candidates): (Vec<_>, Vec<_>) = scored
            .filter(|(at, score)| allowed(self.as_match(*at, *score)))
            .map(|(at, score)| (at, (score, &self.documents[at].subject)))
            .unzip();
        let Ranking { best, embedder_error } = ranker.rank(query, &candidates, limit).await;
        let best = best.into_iter().map(|(at, score)| self.as_match(places[at], score)).collect();
        Ranking { best, embedder_error }
    }

    /// Takes out of `best`, which was found for `query`, each match that is clearly behind the first and
    /// answers no other part of the query. A small model picks such a look-alike too often.
    pub fn drop_lookalikes(&self, query: &str, best: &mut Vec<Match<'_>>) {
        let Some(first) = best.first().copied() else { return };
        let is_close = |it: &Match<'_>| it.score >= first.score - (1.0 - CLOSE) * first.score.abs();
        let close: Vec<_> = best.iter().filter(|it| is_close(it)).map(|it| it.document).collect();
        let enough = APART * self.words.scores(query).get(first.document).unwrap_or(&0.0);
        let by_other_words = self.words.scores_beyond(query, &close);
        best.retain(|it| {
            is_close(it) || by_other_words.get(it.document).is_some_and(|score| *score > enough)
        });
    }

    fn as_match(&self, document: usize, score: f32) -> Match<'_> {
        let Document { skill, catalogue, .. } = &self.documents[document];
        Match { skill, catalogue: catalogue.as_ref(), document, score }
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
