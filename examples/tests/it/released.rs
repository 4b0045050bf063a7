//! A golden transcript that a release wrote still replays.

#[path = "../../quickstart/skills.rs"]
mod skills;

use autoclaw_core::prelude::*;
use autoclaw_testkit::golden;

/// It was recorded from SmolLM2-135M, which repeats its calls until it is stopped.
#[tokio::test]
async fn a_recording_in_format_1_replays() {
    let agent = Agent::builder(Model::new("llamacpp/smol").context_window(1280))
        .skill::<skills::GetDaylight>()
        .skill::<skills::GetDistance>();
    golden("tests/released/format_1.jsonl")
        .prompt("Get the daylight in Oslo.")
        .prompt("Get the distance from Paris to Tokyo.")
        .replay(agent)
        .await
        .assert_order(&["get_daylight", "get_distance"]);
}
