//! PDFs and other attachments, from a message or a result to the wire.

use autoclaw_core::{
    Value, hook, json,
    message::{Block, Document, Image, Input, Output},
    policy::{ATTACHMENT_BYTES, Retry},
    prelude::*,
    provider::Request,
    session::{Event, Method},
};
use autoclaw_testkit::{
    Scripted,
    server::{HttpReply, MockServer},
};

use crate::fixtures::*;

/// The body that `provider` is sent for a session with one PDF in a message and one in a result.
async fn body(provider: &str) -> Value {
    let scan = skill(reads("scan"), |_, _| async { Ok(pdf("scan.pdf", 1, 0)) });
    let agent = Agent::builder(Scripted::new().call("scan", "{}").say("Seen.")).skills(scan);
    let session = agent.clone().build().unwrap().open("s");
    session.send(Input::new("Compare.").document(pdf("lease.pdf", 1, 0))).await.unwrap();

    let server = MockServer::start(|_| HttpReply::text(401, "no")).await.unwrap();
    let agent = agent.model(server.model(&format!("{provider}/model"))).build().unwrap();
    agent.open("s").send("Again.").await.unwrap_err();
    server.received().pop().unwrap().json()
}

/// The innermost objects of `value` that hold a PDF, with their types. A file's data and name are
/// blanked.
fn forms(value: &Value) -> Vec<Value> {
    let is_pdf = |value: &Value| value.to_string().contains("application/pdf");
    match value {
        Value::Array(items) => items.iter().flat_map(forms).collect(),
        Value::Object(fields) if is_pdf(value) => {
            let lists = ["messages", "input", "contents", "content", "parts", "output"];
            match lists.iter().find_map(|list| fields.get(*list)) {
                Some(inside) => forms(inside),
                None => vec![blanked(value)],
            }
        }
        _ => Vec::new(),
    }
}

fn blanked(value: &Value) -> Value {
    let field = |(name, value): (&String, &Value)| match (name.as_str(), value.as_str()) {
        ("title", _) => None,
        ("data" | "filename", _) => Some((name.clone(), json!("…"))),
        (_, Some(url)) if url.starts_with("data:") => {
            Some((name.clone(), json!(url.split(',').next())))
        }
        _ => Some((name.clone(), blanked(value))),
    };
    value.as_object().map_or(value.clone(), |fields| fields.iter().filter_map(field).collect())
}

#[tokio::test]
async fn a_pdf_goes_to_each_protocol_in_the_form_that_its_service_has_accepted() {
    let url = "data:application/pdf;base64";
    let source = json!({"type": "base64", "media_type": "application/pdf", "data": "…"});
    let accepted = std::env::var("AUTOCLAW_TEST_WIRE").ok().map(|folder| {
        let text = std::fs::read_to_string(format!("{folder}/features/documents.jsonl")).unwrap();
        let requests = text.lines().flat_map(|line| {
            line.parse::<Value>().unwrap()["exchanges"].as_array().unwrap().clone()
        });
        let forms =
            requests.flat_map(|one| forms(&one["request"].as_str().unwrap().parse().unwrap()));
        forms.collect::<Vec<_>>()
    });
    for (provider, form) in [
        ("anthropic", json!({"type": "document", "source": source})),
        ("openai", json!({"type": "file", "file": {"filename": "…", "file_data": url}})),
        ("openai-responses", json!({"type": "input_file", "filename": "…", "file_data": url})),
        ("gemini", json!({"inlineData": {"mimeType": "application/pdf", "data": "…"}})),
        ("mistral", json!({"type": "document_url", "document_url": url})),
    ] {
        let body = body(provider).await;
        assert_eq!(forms(&body), [form.clone(), form.clone()], "{provider}");
        for name in ["lease.pdf", "scan.pdf"] {
            assert!(body.to_string().contains(&pdf(name, 1, 0).blob().base64().unwrap()));
        }
        assert!(accepted.as_ref().is_none_or(|accepted| accepted.contains(&form)), "{provider}");
    }
}

#[tokio::test]
async fn a_model_that_takes_no_pdf_is_told_of_an_earlier_one() {
    for provider in ["deepseek", "groq"] {
        let body = body(provider).await.to_string();
        assert_eq!(
            body.matches("cannot read a PDF. Another model can use recall").count(),
            2,
            "{body}"
        );
        assert!(!body.contains("base64"));
    }
}

#[tokio::test]
async fn a_pdf_that_cannot_be_sent_fails_its_turn_and_no_other() {
    let server = MockServer::start(|_| HttpReply::chat_text("Hello.")).await.unwrap();
    let question = Input::new("Sum it up.").document(pdf("lease.pdf", 1, 0));
    let agent = Agent::builder(server.model("groq/model")).build().unwrap();
    for id in ["resumed", "left"] {
        let error = agent.open(id).send(question.clone()).await.unwrap_err();
        assert!(error.code() == Code::InvalidRequest && error.message().contains("lease.pdf"));
    }
    let direct = agent.model().complete(Request::new(question), &mut |_| {}).await.unwrap_err();
    assert!(direct.message().contains("does not take a PDF"), "{direct}");
    assert!(server.received().is_empty());

    assert_eq!(agent.open("left").send("Never mind.").await.unwrap().text, "Hello.");
    let able = Scripted::new().say("It is a lease.");
    agent.to_builder().model(&able).build().unwrap().open("resumed").resume().await.unwrap();
    assert_eq!(attachments(&able.requests()[0]).len(), 1);
}

#[tokio::test]
async fn a_pdf_that_a_provider_rejects_does_not_wedge_the_session() {
    let model = Scripted::new().call("scan", "{}").otherwise(|request| {
        if attachments(request).is_empty() {
            return Ok(Scripted::text_reply("I could not read it."));
        }
        Err(Error::new(Code::InvalidRequest, "at server: The PDF specified was not valid."))
    });
    let scan = skill(reads("scan"), |_, _| async { Ok(pdf("scan.pdf", 1, 0)) });
    let agent = Agent::builder(&model).skills(scan).retry(Retry::times(0)).build().unwrap();
    agent.session().send("Scan it.").await.unwrap();
    assert!(text_of(model.requests().last().unwrap()).contains("attachments are left out"));
}

#[test]
fn only_a_pdf_is_a_document_and_its_pages_are_counted() {
    assert_eq!(pdf("long.pdf", 37, 0).pages(), 37);
    for bytes in [&b""[..], b"\x89PNG\r\n", b"A PDF starts with %PDF-1.7", &vec![b'%'; 21 << 20]] {
        let error = Document::new("odd.pdf", bytes).unwrap_err();
        assert!(error.code() == Code::InvalidInput && error.message().contains("odd.pdf"));
    }
}

#[tokio::test]
async fn a_document_is_counted_pruned_and_recalled() {
    let model = Scripted::new().say("Read.").say("Read too.").call("recall", r#"{"handle": 1}"#);
    let model = model.say("Here it is.");
    let session = Agent::builder(model.model().context_window(40_000)).build().unwrap().session();
    let lease = pdf("lease.pdf", 20, 0);
    session.send(Input::new("Read this.").document(lease.clone())).await.unwrap();
    assert!((20_000..21_000).contains(&session.view().await.unwrap().tokens()));

    session.send(Input::new("And this.").document(pdf("annex.pdf", 8, 0))).await.unwrap();
    let pruned = &model.requests()[1];
    assert!(attachments(pruned).len() == 1 && text_of(pruned).contains("recall(handle=1)"));
    let too_long = Input::new("And this.").document(pdf("book.pdf", 400, 0));
    let fork = session.fork(None).await.unwrap();
    assert_eq!(fork.send(too_long).await.unwrap_err().code(), Code::ContextOverflow);

    let agent = session.agent().to_builder().model(model.model().context_window(200_000));
    agent.build().unwrap().open(session.id()).send("Show me the lease.").await.unwrap();
    let requests = model.requests();
    let recalled = attachments(requests.last().unwrap()).pop().unwrap().as_document().unwrap();
    assert_eq!(recalled.blob().bytes(), lease.blob().bytes());
}

fn photo(number: u8) -> Image {
    Image::new("image/png", vec![number; 5_000_000]).unwrap()
}

fn bytes_in(request: &Request) -> u64 {
    attachments(request).into_iter().filter_map(Block::blob).map(|blob| blob.size()).sum()
}

#[tokio::test]
async fn a_request_carries_a_bounded_share_of_the_attachments_whatever_is_switched_off() {
    let look = skill(reads("look"), |arguments, _| async move {
        Ok(photo(arguments["n"].as_u64().unwrap() as u8))
    });
    let model = Scripted::new().calls((0..8).map(|n| ("look", json!({"n": n}))));
    let model = (8..14).fold(model, |model, n| model.call("look", json!({"n": n}))).say("Seen.");
    let session = Agent::builder(&model).skills(look).compaction(None).build().unwrap().session();
    session.send("Look at them all.").await.unwrap();

    let requests = model.requests();
    assert!(requests.iter().all(|request| bytes_in(request) <= ATTACHMENT_BYTES));
    assert_eq!(text_of(&requests[1]).matches("left out").count(), 5);
    assert_eq!(attachments(requests.last().unwrap()).pop(), Some(&photo(13).into()));
    let is_break =
        |event: &&Event| matches!(event, Event::Compacted(it) if it.method == Method::LeaveOut);
    assert!(events(&session).await.iter().filter(is_break).count() < 6, "not at every step");
}

#[tokio::test]
async fn recall_pages_through_more_attachments_than_a_request_can_carry() {
    let album = skill(reads("album"), |_, _| async {
        Ok((0..5).map(photo).fold(Output::text("Five."), Output::image))
    });
    let model = Scripted::new()
        .call("album", "{}")
        .call("recall", json!({"handle": 3}))
        .call("recall", json!({"handle": 3, "offset": 9}))
        .say("Seen.");
    let session = Agent::builder(&model).skills(album).build().unwrap().session();
    session.send("Look.").await.unwrap();
    let requests = model.requests();
    assert!(text_of(&requests[2]).contains("more attachments at recall(handle=3, offset=9)"));
    assert!(attachments(&requests[3]).ends_with(&[&photo(3).into(), &photo(4).into()]));
}

#[tokio::test]
async fn a_transcript_holds_each_attachment_once_and_a_log_only_refers_to_it() {
    let model = Scripted::new().say("One.").say("Two.");
    let session = Agent::builder(model).build().unwrap().session();
    let lease = pdf("lease.pdf", 1, 5000);
    for _ in 0..2 {
        session.send(Input::new("Read.").document(lease.clone())).await.unwrap();
    }
    assert!(json!(session.records().await.unwrap()).to_string().len() < 5000);
    let text = session.transcript().await.unwrap().to_string();
    assert_eq!(text.matches(&lease.blob().base64().unwrap()).count(), 1);

    let without_bytes: Vec<_> = text.lines().filter(|line| !line.contains("base64")).collect();
    let error = without_bytes.join("\n").parse::<autoclaw_core::session::Transcript>().unwrap_err();
    assert!(error.message().contains("no earlier line has the bytes"), "{error}");
}

#[tokio::test]
async fn a_users_attachment_that_one_provider_rejects_is_there_for_the_next() {
    for complaint in ["The PDF specified was not valid.", "this model does not support image input"]
    {
        let picky = Scripted::new().say("One.").say("Two.");
        let picky = picky.otherwise(move |_| Err(Error::new(Code::InvalidRequest, complaint)));
        let agent = Agent::builder(&picky).retry(Retry::times(0));
        let session = agent.clone().build().unwrap().open("s");
        for number in 0..2 {
            session
                .send(Input::new("Look.").document(pdf("old.pdf", number + 1, 0)))
                .await
                .unwrap();
        }
        let new = Input::new("And?").image(Image::new("image/png", b"a picture").unwrap());
        session.send(new).await.unwrap_err();
        assert!(picky.requests().len() <= 4, "the old ones are not tried one by one");

        let able = Scripted::new().say("Seen.");
        agent.model(&able).build().unwrap().open("s").resume().await.unwrap();
        assert_eq!(attachments(&able.requests()[0]).len(), 3);
    }
}

#[tokio::test]
async fn small_results_fit_beside_a_large_attachment_of_the_users() {
    let look = skill(reads("look"), |arguments, _| async move {
        Image::new("image/png", arguments.to_string())
    });
    let model = Scripted::new().calls((0..2).map(|n| ("look", json!({"n": n})))).say("Seen.");
    let session = Agent::builder(&model).skills(look).build().unwrap().session();
    session.send(Input::new("Compare.").document(pdf("large.pdf", 1, 17 << 20))).await.unwrap();
    assert_eq!(attachments(&model.requests()[1]).len(), 3);
}

#[cfg(all(feature = "workflow", feature = "local"))]
#[tokio::test]
async fn a_workflow_does_not_take_the_name_of_a_pdf_for_the_file() {
    let (outer, workspace) = crate::workspace::workspace();
    let lease = pdf("lease.pdf", 1, 0);
    std::fs::write(outer.path().join("work/lease.pdf"), lease.blob().bytes().unwrap()).unwrap();
    let file = outer.path().join("copy.yaml");
    let steps = "[{name: read, skill: file_read, parameters: {path: lease.pdf}}]";
    std::fs::write(&file, format!("name: copy\nsteps: {steps}")).unwrap();
    let agent = Agent::builder(Scripted::new());
    let agent = agent.skills(autoclaw_core::builtin::file_skills(&workspace)).build().unwrap();
    let workflow = autoclaw_core::workflow::Workflow::load(file).await.unwrap();
    let error = workflow.run(&agent, "run").unwrap().finish().await.unwrap_err();
    assert!(error.message().contains("lease.pdf is not text"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn few_calls_hold_attachments_at_once_and_many_can_wait_side_by_side() {
    let crowd = std::sync::Arc::new(tokio::sync::Barrier::new(40));
    let wait = skill(reads("wait"), move |_, _| {
        let crowd = crowd.clone();
        async move { Ok(crowd.wait().await.is_leader()) }
    });
    let model = Scripted::new().calls((0..40).map(|n| ("wait", json!({"n": n})))).say("Done.");
    let session = Agent::builder(model).skills(wait).build().unwrap().session();
    session.send("Go.").await.unwrap();
    assert_eq!(codes(&session).await, ["ok"; 40]);

    // The first call returns an image, and no other ever does.
    let started = Runs::default();
    let counter = started.clone();
    let look = hook::around_call(move |_, call, _| {
        counter.add();
        async move {
            if call.arguments()["n"] != 0 {
                std::future::pending::<()>().await;
            }
            Ok(Output::text("Seen.").image(Image::new("image/png", b"a picture")?))
        }
    });
    let model = Scripted::new().calls((0..40).map(|n| ("look", json!({"n": n}))));
    let agent = Agent::builder(model).skills(hanging(reads("look"), &started)).middleware(look);
    let turn = agent.build().unwrap().session().send("Go.").into_future();
    tokio::time::timeout(std::time::Duration::from_millis(600), turn).await.unwrap_err();
    assert!(started.count() <= 9, "{}", started.count());
}
