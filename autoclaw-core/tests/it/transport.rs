//! Each way in which a request can fail has its own code. The error texts here are scripted after
//! the vendors' documented wording.

use std::{sync::Arc, time::Duration};

use autoclaw_core::{error::Overflow, json, prelude::*, provider::Request};
use autoclaw_testkit::server::{HttpReply, MockServer};
use tokio_rustls::{TlsAcceptor, rustls};

const KEY: &str = "sk-very-secret-key";

async fn failure(model: Model) -> Error {
    let model = model.api_key(KEY).reply_timeout(Duration::from_secs(20));
    let error = model.complete(Request::new("hi"), &mut |_| {}).await.unwrap_err();
    assert!(!format!("{error} {error:#?} {} {model:?}", error.to_json()).contains(KEY), "{error}");
    error
}

async fn answered(provider: &str, reply: HttpReply) -> Error {
    let server = MockServer::script([reply]).await.unwrap();
    failure(server.model(&format!("{provider}/m"))).await
}

fn said(status: u16, message: &str) -> HttpReply {
    HttpReply::json(status, &json!({"error": {"message": message}}))
}

#[tokio::test]
async fn every_protocol_tells_failures_apart() {
    for provider in ["openai", "openai-responses", "anthropic", "gemini", "ollama"] {
        let page =
            "<html><head><title>502 Bad Gateway</title></head><body><h1>…</h1></body></html>";
        let cases = [
            (said(401, &format!("Incorrect API key provided: {KEY}")), Code::Auth, false),
            (said(429, "Slow down").header("retry-after", "7"), Code::RateLimit, true),
            (
                HttpReply::json(
                    429,
                    &json!({"error": {"code": "insufficient_quota", "message": "Pay up"}}),
                ),
                Code::Quota,
                false,
            ),
            (said(500, "Oops"), Code::Server, true),
            (said(529, ""), Code::Overloaded, true),
            (HttpReply::text(502, page), Code::Server, true),
            (HttpReply::text(200, page), Code::BadResponse, false),
            (
                HttpReply::text(
                    200,
                    format!("data: {{\"echo\": \"{}{KEY}\" oops", "x".repeat(180)),
                ),
                Code::BadResponse,
                true,
            ),
            (
                HttpReply::text(200, "data: ").then_repeat(vec![b'x'; 1 << 20]),
                Code::BadResponse,
                false,
            ),
            (HttpReply::text(404, "404 page not found"), Code::InvalidRequest, false),
        ];
        for (reply, code, retryable) in cases {
            let error = answered(provider, reply).await;
            assert_eq!(
                (error.code(), error.is_retryable()),
                (&code, retryable),
                "{provider}: {error}"
            );
            assert_eq!(
                error.retry_after(),
                (code == Code::RateLimit).then_some(Duration::from_secs(7))
            );
            assert!(
                !error.message().contains("<h1>") && !error.message().contains(&KEY[..9]),
                "{error}"
            );
        }
    }
}

#[tokio::test]
async fn silence_and_endless_keep_alives_time_out() {
    let pings = HttpReply::events([json!({"choices": []})]).then_repeat(": ping\n\n");
    let empty =
        HttpReply::events([json!({"choices": []})]).then_repeat("data: {\"choices\":[]}\n\n");
    for reply in [HttpReply::silence(), pings, empty] {
        let server = MockServer::script([reply]).await.unwrap();
        let model = server.model("openai/m").reply_timeout(Duration::from_millis(50));
        assert_eq!(
            model.complete(Request::new("hi"), &mut |_| {}).await.unwrap_err().code(),
            Code::NetworkTimeout
        );
    }
}

#[tokio::test]
async fn a_certificate_that_nobody_vouches_for_is_refused() {
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
    let config = rustls::ServerConfig::builder_with_provider(Arc::new(
        rustls::crypto::aws_lc_rs::default_provider(),
    ))
    .with_safe_default_protocol_versions()
    .unwrap()
    .with_no_client_auth()
    .with_single_cert(vec![own.cert.der().clone()], key);
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://user:{KEY}@{}/v1?key={KEY}", listener.local_addr().unwrap());
    tokio::spawn(async move { acceptor.accept(listener.accept().await.unwrap().0).await });
    let error = failure(Model::new("openai/m").base_url(url)).await;
    assert_eq!((error.code(), error.is_retryable()), (&Code::SslCertificate, false));
}

#[tokio::test]
async fn an_event_of_many_lines_is_read_whole() {
    let padding = "data: \r\n: a comment\r\n".repeat(500);
    let choice = json!({"delta": {"content": "Whole."}, "finish_reason": "stop"});
    let body = format!("\r\ndata: {{\"choices\":\r\n{padding}data: [{choice}]}}");
    let server = MockServer::script([HttpReply::text(200, body)]).await.unwrap();
    let reply = server.model("openai/m").complete(Request::new("hi"), &mut |_| {}).await;
    assert_eq!(reply.unwrap().text(), "Whole.");
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = MockServer::script([]).await.unwrap();
    let error =
        answered("anthropic", HttpReply::text(307, "").header("location", &elsewhere.url())).await;
    assert!(error.message().contains(&elsewhere.url()) && elsewhere.received().is_empty());
}

#[tokio::test]
async fn each_vendors_overflow_is_recognized_with_its_figures() {
    let cases = [
        (
            "request (2009 tokens) exceeds the available context size (512 tokens), try \
             increasing it",
            512,
            2009,
        ),
        (
            "This model's maximum context length is 8192 tokens. However, your messages resulted \
             in 9000 tokens.",
            8192,
            9000,
        ),
        (
            "This model's maximum context length is 65536 tokens. However, you requested 70000 \
             tokens (69000 in the messages, 1000 in the completion).",
            65_536,
            69_000,
        ),
        (
            "This endpoint's maximum context length is 32768 tokens. However, you requested about \
             40000 tokens.",
            32_768,
            0,
        ),
        (
            "Input tokens exceed the configured limit of 272000 tokens. Your messages resulted in \
             300000 tokens.",
            272_000,
            300_000,
        ),
        ("Your input exceeds the context window of this model.", 0, 0),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200_000, 210_000),
        (
            "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000",
            200_000,
            198_000,
        ),
        (
            "The input token count (1200000) exceeds the maximum number of tokens allowed \
             (1048576).",
            1_048_576,
            1_200_000,
        ),
        ("the input length exceeds the context length", 0, 0),
        (
            "Prompt contains 40000 tokens and 0 draft tokens, too large for model with 32768 \
             maximum context length",
            32_768,
            40_000,
        ),
        ("Please reduce the length of the messages or completion.", 0, 0),
        (
            "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
            4096,
            5000,
        ),
        ("Prompt exceeds max length", 0, 0),
    ];
    for (message, window, prompt) in cases {
        let error = answered("openai", said(400, message)).await;
        let [window, prompt] =
            [window, prompt].map(|figure| Some(figure).filter(|figure| *figure > 0));
        assert_eq!(
            (error.code(), error.overflow()),
            (&Code::ContextOverflow, Overflow { window, prompt }),
            "{message}"
        );
    }
}

#[tokio::test]
async fn errors_are_read_for_what_they_say() {
    let failed = json!({
        "type": "response.failed",
        "response": {
            "status": "failed",
            "error": {"code": "context_length_exceeded", "message": "No."},
        },
    });
    let gemini = |quota: &str| {
        let details = json!([{"violations": [{"quotaId": quota}]}, {"retryDelay": "9s"}]);
        HttpReply::json(
            429,
            &json!({
                "error": {
                    "status": "RESOURCE_EXHAUSTED",
                    "message": "You exceeded your current quota",
                    "details": details,
                },
            }),
        )
    };
    let cases = [
        ("openai-responses", HttpReply::events([failed]), Code::ContextOverflow),
        (
            "anthropic",
            HttpReply::events([json!({
                "type": "error",
                "error": {"type": "overloaded_error", "message": "Overloaded"},
            })]),
            Code::Overloaded,
        ),
        ("anthropic", said(400, "Your credit balance is too low to access the API."), Code::Quota),
        (
            "ollama",
            HttpReply::text(
                200,
                "{\"message\":{\"content\":\"a\"}}\n{\"error\":\"the runner crashed\"}\n",
            ),
            Code::Server,
        ),
        ("gemini", said(400, "API key not valid. Please pass a valid API key."), Code::Auth),
        ("gemini", gemini("GenerateRequestsPerMinutePerProject"), Code::RateLimit),
        ("gemini", gemini("GenerateRequestsPerDayPerProject"), Code::Quota),
        (
            "groq",
            said(
                413,
                "Request too large on tokens per minute (TPM): please reduce the length of the \
                 messages",
            ),
            Code::RateLimit,
        ),
        ("deepseek", said(402, "Insufficient Balance"), Code::Quota),
        (
            "mistral",
            HttpReply::json(400, &json!({"message": "Invalid model: x", "type": "invalid_model"})),
            Code::ModelNotFound,
        ),
        (
            "vllm",
            HttpReply::json(422, &json!({"detail": [{"msg": "Field required"}]})),
            Code::InvalidRequest,
        ),
    ];
    for (provider, reply, code) in cases {
        let error = answered(provider, reply).await;
        assert_eq!(error.code(), code, "{error}");
    }
    assert_eq!(
        answered("gemini", gemini("PerMinute")).await.retry_after(),
        Some(Duration::from_secs(9))
    );
}

#[tokio::test]
async fn a_kept_connection_that_the_server_closes_is_no_failure() {
    use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let body =
        json!({"choices": [{"message": {"content": "Hi."}, "finish_reason": "stop"}]}).to_string();
    let reply = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    // It answers one request on each connection, and hangs up as the next one arrives.
    tokio::spawn(async move {
        loop {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let reply = reply.clone();
            tokio::spawn(async move {
                let mut line = String::new();
                let mut length = 0;
                while line != "\r\n" {
                    line.clear();
                    assert!(stream.read_line(&mut line).await? > 0);
                    let stated = line.strip_prefix("content-length: ");
                    length = stated.map_or(length, |bytes| bytes.trim().parse().unwrap());
                }
                stream.read_exact(&mut vec![0; length]).await?;
                stream.write_all(reply.as_bytes()).await?;
                stream.read_u8().await
            });
        }
    });
    let model = Model::new("openai/m").base_url(url).context_window(9000);
    for _ in 0..4 {
        assert_eq!(model.complete(Request::new("hi"), &mut |_| {}).await.unwrap().text(), "Hi.");
    }
}
