//! Requests that a server would turn down for ever, unless the history changed.

use autoclaw_core::{
    json,
    message::{Image, Input, Message, Output, Part, Reasoning},
    prelude::*,
    provider::Request,
};
use autoclaw_testkit::{
    Scripted,
    server::{HttpReply, MockServer, Received},
};

use crate::fixtures::*;

fn picture(bytes: usize) -> Image {
    Image::new("image/png", vec![7; bytes]).unwrap()
}

/// A session whose model calls `chart` whenever it is told to draw, unless `refusal` answers first.
async fn drawing(
    bytes: usize,
    refusal: impl Fn(&Received) -> Option<HttpReply> + Send + 'static,
) -> (MockServer, Session) {
    let server = MockServer::start(move |request| {
        let last = request.json()["messages"].as_array().unwrap().last().cloned().unwrap();
        refusal(request).unwrap_or_else(|| {
            if last["content"] == "Draw." {
                HttpReply::chat_call("chart", json!({}))
            } else {
                HttpReply::chat_text("Seen.")
            }
        })
    });
    let server = server.await.unwrap();
    let output = Output::text("a chart").image(picture(bytes));
    let chart = skill(reads("chart"), move |_, _| std::future::ready(Ok(output.clone())));
    let session = Agent::builder(server.model("openai/m")).skills(chart).build().unwrap().session();
    (server, session)
}

fn over_100_kb(request: &Received) -> Option<HttpReply> {
    let page = "<html><title>413 Request Entity Too Large</title></html>";
    (request.body.len() > 100_000).then(|| HttpReply::text(413, page))
}

fn images_sent(server: &MockServer) -> usize {
    server.received().last().unwrap().json().to_string().matches("data:image/png").count()
}

#[tokio::test]
async fn a_limit_on_bytes_costs_the_older_images_first() {
    for (bytes, left) in [(50_000, 1), (90_000, 0)] {
        let (server, session) = drawing(bytes, over_100_kb).await;
        for _ in 0..3 {
            assert_eq!(session.send("Draw.").await.unwrap().text, "Seen.");
            assert_eq!(images_sent(&server), left);
        }
    }
}

#[tokio::test]
async fn the_users_own_image_over_a_limit_on_bytes_fails_that_turn_alone() {
    let (_server, session) = drawing(1, over_100_kb).await;
    let error = session.send(Input::new("What is it?").image(picture(90_000))).await.unwrap_err();
    assert_eq!((error.code(), error.status()), (&Code::ContextOverflow, Some(413)));
    assert_eq!(session.send("Hello.").await.unwrap().text, "Seen.");
}

#[tokio::test]
async fn a_limit_on_bytes_shrinks_a_history_of_text() {
    let (_server, session) = drawing(1, over_100_kb).await;
    for seed in 0..6 {
        assert_eq!(session.send(prose(seed, 6000)).await.unwrap().text, "Seen.");
    }
}

#[tokio::test]
async fn images_in_results_keep_to_a_template_whose_roles_alternate() {
    let strict = |request: &Received| {
        let body = request.json();
        let messages = body["messages"].as_array().unwrap().iter();
        let spoken = messages.filter(|one| one["role"] != "tool" && one["tool_calls"].is_null());
        let roles: Vec<_> = spoken.map(|one| &one["role"]).collect();
        let repeats = roles.windows(2).any(|pair| pair[0] == pair[1]);
        repeats.then(|| HttpReply::text(500, "Conversation roles must alternate"))
    };
    let (server, session) = drawing(3, strict).await;
    assert_eq!(session.send("Draw.").await.unwrap().text, "Seen.");
    assert_eq!(images_sent(&server), 1);
}

/// The first byte of each image in a request, which the tests use as its name.
fn names_of_images(request: &Request) -> Vec<u8> {
    let mut names = Vec::new();
    for entry in request.history.iter() {
        let images: Vec<_> = match entry.message() {
            Message::User(input) => input.content.images().collect(),
            Message::Results(results) => {
                results.iter().flat_map(|one| one.content.images()).collect()
            }
            _ => Vec::new(),
        };
        let name = |image| (0..9).find(|name| named(*name) == image).unwrap();
        names.extend(images.into_iter().cloned().map(name));
    }
    names
}

fn named(name: u8) -> Image {
    Image::new("image/png", [name]).unwrap()
}

#[tokio::test]
async fn only_the_image_at_fault_is_left_out_even_without_compaction() {
    let model = Scripted::new().say("Seen.").call("generate_image", "{}").otherwise(|request| {
        if names_of_images(request).contains(&3) {
            Err(Error::new(Code::InvalidRequest, "m: Could not process image"))
        } else {
            Ok(Scripted::text_reply("Seen."))
        }
    });
    let output = Output::text("three").image(named(2)).image(named(3)).image(named(4));
    let generate =
        skill(reads("generate_image"), move |_, _| std::future::ready(Ok(output.clone())));
    let session =
        Agent::builder(&model).skills(generate).compaction(None).build().unwrap().session();
    session.send(Input::new("Like this.").image(named(1))).await.unwrap();
    for message in ["Draw.", "Thanks."] {
        assert_eq!(session.send(message).await.unwrap().text, "Seen.");
        assert_eq!(names_of_images(model.requests().last().unwrap()), [1, 2, 4]);
    }
}

#[tokio::test]
async fn an_error_that_only_mentions_an_image_costs_none() {
    let complaints = [
        "m: Invalid schema for function 'generate_image': 'size' is not allowed",
        "m: generate_image is not permitted on this plan",
        "m: the content policy forbids this image of yours and all else in this conversation",
    ];
    for complaint in complaints {
        let is_fixed = Runs::default();
        let model = Scripted::new().say("Seen.").otherwise({
            let is_fixed = is_fixed.clone();
            move |_| match is_fixed.count() {
                0 => Err(Error::new(Code::InvalidRequest, complaint)),
                _ => Ok(Scripted::text_reply("Seen.")),
            }
        });
        let generate = skill(reads("generate_image"), |_, _| async { Ok(()) });
        let session = Agent::builder(&model).skills(generate).build().unwrap().session();
        session.send(Input::new("Like this.").image(named(1))).await.unwrap();
        assert_eq!(session.send("Draw.").await.unwrap_err().message(), complaint);
        is_fixed.add();
        session.send("Again.").await.unwrap();
        assert_eq!(names_of_images(model.requests().last().unwrap()), [1], "{complaint}");
    }
}

#[tokio::test]
async fn a_rejected_signature_is_dropped_even_without_compaction() {
    let mut thought = Scripted::text_reply("Six.");
    let reasoning = Reasoning { text: "Two threes.".into(), ..Reasoning::default() };
    thought.parts.insert(0, Part::Reasoning(reasoning));
    let model = Scripted::new().reply(thought).otherwise(|request| {
        if text_of(request).contains("Two threes.") {
            Err(Error::new(Code::InvalidRequest, "m: Invalid `signature` in `thinking` block"))
        } else {
            Ok(Scripted::text_reply("Eight."))
        }
    });
    let session = Agent::builder(&model).compaction(None).build().unwrap().session();
    session.send("Twice three?").await.unwrap();
    assert_eq!(session.send("Twice four?").await.unwrap().text, "Eight.");
    assert_eq!(model.requests().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn an_image_that_is_rejected_in_other_words_fails_its_own_turn_alone() {
    for code in [Code::InvalidRequest, Code::Server] {
        let model = Scripted::new().otherwise(move |request| match names_of_images(request)[..] {
            [] => Ok(Scripted::text_reply("Hello.")),
            _ => Err(Error::new(code.clone(), "m: Provider returned error")),
        });
        let session = Agent::builder(model).build().unwrap().session();
        session.send(Input::new("What is it?").image(named(1))).await.unwrap_err();
        assert_eq!(session.send("Hello.").await.unwrap().text, "Hello.");
    }
}
