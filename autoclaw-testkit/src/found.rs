use std::fmt::Write;

use autoclaw_core::{Skills, message::printable, skill::SkillIndex};

/// As many as an agent loads for a message by default.
const MATCHES: usize = 5;

/// Panics unless the skill `name` is among the five best matches for each of `questions`, from which
/// an agent that defers `skills` loads. It goes by words alone, as an agent with no embedder does.
///
/// ```
/// use autoclaw_core::{Skills, json, skill::{Definition, DynSkill}};
///
/// let tide = Definition::new("tide", "The time of the next high or low water at a port.");
/// let skills = Skills::from(DynSkill::new(tide, json!({}), |_, _| async { Ok("At six.") })?);
/// autoclaw_testkit::assert_found(&skills, "tide", ["When is high water in Brest?"]);
/// # Ok::<(), autoclaw_core::Error>(())
/// ```
#[track_caller]
pub fn assert_found(skills: &Skills, name: &str, questions: impl IntoIterator<Item: AsRef<str>>) {
    let index = SkillIndex::new(skills);
    assert!(index.iter().any(|skill| skill.name() == name), "there is no skill `{name}`");
    let mut misses = String::new();
    let mut asked = 0;
    for question in questions {
        asked += 1;
        let question = question.as_ref();
        let all: Vec<_> = index.search(question, usize::MAX).iter().map(|it| it.name()).collect();
        let ahead = all[..all.len().min(MATCHES)].join(", ");
        let _ = match all.iter().position(|found| *found == name) {
            Some(place) if place < MATCHES => continue,
            Some(place) => {
                write!(misses, "\n  {question:?}: it is number {}, after {ahead}", place + 1)
            }
            None => write!(misses, "\n  {question:?}: it shares no word with it"),
        };
    }
    assert!(asked > 0, "there are no questions to find `{name}` for");
    assert!(
        misses.is_empty(),
        "`{name}` is not among the best {MATCHES} for{}\nPut the words that people use into its \
         description, or keep it on offer with `Deferral::keep`.",
        printable(&misses)
    );
}
