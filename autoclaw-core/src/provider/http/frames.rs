//! Cuts a reply's body into frames, within limits of time and size.

use std::{
    future::ready,
    io,
    mem::{replace, take},
    pin::pin,
    time::Duration,
};

use bytes::Bytes;
use eventsource_stream::{EventStream, EventStreamError};
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tokio_util::{
    codec::{FramedRead, LinesCodec, LinesCodecError},
    io::StreamReader,
};

use super::surrogates::Surrogates;
use crate::{
    error::{Code, Error, Result},
    message::Response,
    provider::{
        Delta, Sink,
        classify::classify,
        options::Options,
        wire::{Decoder, Progress},
    },
};

const MAX_FRAME_BYTES: usize = 32 << 20;
const MAX_REPLY_BYTES: usize = 256 << 20;
/// The lines of a longer event go to its parser in several batches.
const BATCH_BYTES: usize = 1024;
const TICKS: u32 = 16;
/// For how many reply timeouts a server may send frames that say nothing, as some do while a model
/// reasons in private.
const PATIENCE: u32 = 4;
const MAX_ERROR_BYTES: usize = 64 << 10;

/// The body, read by a task of its own.
///
/// The connection hands over one chunk at a time. Taken directly, each would wake the whole turn.
pub(super) fn read_ahead(
    mut response: reqwest::Response,
) -> impl Stream<Item = reqwest::Result<Bytes>> {
    let (sender, mut chunks) = mpsc::channel(64);
    let mut task = JoinSet::new();
    task.spawn(async move {
        while let Some(chunk) = response.chunk().await.transpose() {
            let is_last = chunk.is_err();
            if sender.send(chunk).await.is_err() || is_last {
                break;
            }
        }
    });
    stream::poll_fn(move |cx| {
        let _ends_with_the_stream = &task;
        chunks.poll_recv(cx)
    })
}

pub(in crate::provider) async fn read(
    body: impl Stream<Item = reqwest::Result<Bytes>>,
    mut decoder: Box<dyn Decoder>,
    options: &Options,
    sink: &mut Sink<'_>,
) -> Result<Response> {
    let first_wait = options.reply_timeout();
    let mut lines = pin!(lines(body));
    let mut not_blank = lines.as_mut().try_filter(|line| ready(!line.trim().is_empty()));
    let first = timeout(first_wait, not_blank.try_next()).await;
    let first =
        first.map_err(|_| timed_out("no reply began within", first_wait))??.unwrap_or_default();
    // eventsource-stream panics on a byte order mark.
    let first = first.trim_start_matches(['\u{feff}', ' ']).to_owned();

    // Servers label bodies loosely, and answer a streamed request with one document when it fails.
    let field = first.split(':').next().unwrap_or_default();
    let is_events = ["data", "event", "id", "retry"].iter().any(|name| name.starts_with(field));
    let is_json_lines =
        decoder.reads_json_lines() && first.starts_with('{') && first.trim_end().ends_with('}');
    let lines = stream::once(ready(Ok(first))).chain(lines);
    if is_events {
        pump(pin!(events(lines)), &mut *decoder, options, sink).await?;
    } else if is_json_lines {
        pump(pin!(lines), &mut *decoder, options, sink).await?;
    } else {
        let body = timeout(first_wait, document(lines)).await;
        let body = body.map_err(|_| timed_out("the reply did not end within", first_wait))??;
        if !body.starts_with(['{', '[']) {
            let page = classify(None, &body);
            return Err(Error::new(Code::BadResponse, page.message())
                .context("the reply is not JSON")
                .with_hint(
                    "Check that the base URL points to the API, and that no proxy answers for it.",
                ));
        }
        decoder.document(&Surrogates::default().mend(&body), sink)?;
    }
    decoder.finish()
}

async fn pump(
    mut frames: impl Stream<Item = Result<String>> + Unpin,
    decoder: &mut dyn Decoder,
    options: &Options,
    sink: &mut Sink<'_>,
) -> Result<()> {
    // Silence is counted in ticks of one timer, which spares each frame a timer of its own.
    let mut begun = false;
    let mut limit = Duration::ZERO;
    let mut silent_ticks = 0;
    let mut tick = pin!(sleep(Duration::ZERO));
    let mut empty_since = None;
    let mut surrogates = Surrogates::default();
    let patience = options.reply_timeout().saturating_mul(PATIENCE);
    loop {
        let (allowed, what) = match decoder.progress() {
            Progress::Open if begun => {
                (options.idle_timeout.unwrap_or(decoder.usual_silence()), "the stream stalled for")
            }
            Progress::Open => (options.reply_timeout(), "no reply began within"),
            // Only the token counts can follow.
            Progress::Finished => (Duration::from_secs(5), ""),
            // Reading to the end lets the connection be used again.
            Progress::Closed => (Duration::from_millis(100), ""),
        };
        let frame = match frames.try_next().now_or_never() {
            Some(frame) => frame,
            None => loop {
                if replace(&mut limit, allowed) != allowed || silent_ticks == 0 && tick.is_elapsed()
                {
                    tick.set(sleep(limit / TICKS));
                }
                tokio::select! {
                    biased;
                    frame = frames.try_next() => break frame,
                    () = &mut tick => silent_ticks += 1,
                }
                let next = tick.deadline() + limit / TICKS;
                tick.as_mut().reset(next);
                if silent_ticks > TICKS {
                    break Err(timed_out(what, limit));
                }
            },
        };
        silent_ticks = 0;
        let mut has_news = false;
        match frame {
            Ok(Some(frame)) if frame.trim().is_empty() => {}
            Ok(Some(frame)) => {
                decoder.frame(&surrogates.mend(frame.trim()), &mut |delta: Delta<'_>| {
                    has_news |= !matches!(delta, Delta::Usage(_));
                    begun |= has_news;
                    sink(delta);
                })?
            }
            Err(error) if decoder.progress() == Progress::Open => return Err(error),
            Ok(None) | Err(_) => return Ok(()),
        }
        if has_news {
            empty_since = None;
        } else if empty_since.get_or_insert_with(Instant::now).elapsed() > patience.max(allowed) {
            return match decoder.progress() {
                Progress::Open => Err(timed_out("nothing but keep-alives came for", patience)),
                _ => Ok(()),
            };
        }
    }
}

fn chunks(
    body: impl Stream<Item = reqwest::Result<Bytes>>,
    limit: usize,
) -> impl Stream<Item = Result<Bytes>> {
    let mut total = 0;
    body.map(move |chunk| {
        let chunk = chunk
            .map_err(|error| Error::from(error.without_url()).context("the reply broke off"))?;
        total += chunk.len();
        if total > limit { Err(too_large("the reply", limit)) } else { Ok(chunk) }
    })
}

fn lines(body: impl Stream<Item = reqwest::Result<Bytes>>) -> impl Stream<Item = Result<String>> {
    let reader = StreamReader::new(chunks(body, MAX_REPLY_BYTES).map_err(io::Error::other));
    FramedRead::new(reader, LinesCodec::new_with_max_length(MAX_FRAME_BYTES)).map_err(|error| {
        match error {
            LinesCodecError::MaxLineLengthExceeded => too_large("a frame", MAX_FRAME_BYTES),
            LinesCodecError::Io(error) => error.downcast().unwrap_or_else(|_| {
                Error::new(
                    Code::BadResponse,
                    "the reply is not valid UTF-8, or ends inside a character",
                )
                .with_retryable(true)
            }),
        }
    })
}

/// The data of each server-sent event.
///
/// eventsource-stream takes quadratic time over large or partial chunks, so it gets whole lines, one
/// event's at most, and a last blank line so that it does not drop an unterminated event.
fn events(lines: impl Stream<Item = Result<String>>) -> impl Stream<Item = Result<String>> {
    let mut size = 0;
    let mut batch = String::new();
    let lines = lines.chain(stream::once(ready(Ok(String::new())))).try_filter_map(move |line| {
        size = if line.is_empty() { 0 } else { size + line.len() };
        if size > MAX_FRAME_BYTES {
            return ready(Err(too_large("a frame", MAX_FRAME_BYTES)));
        }
        batch.reserve(line.len() + "\n\n".len());
        batch.push_str(&line);
        batch.push('\n');
        let is_due = line.is_empty() || batch.len() > BATCH_BYTES;
        ready(Ok(is_due.then(|| take(&mut batch))))
    });
    EventStream::new(lines).map(|event| match event {
        Ok(event) => Ok(event.data),
        Err(EventStreamError::Transport(error)) => Err(error),
        Err(other) => {
            Err(Error::new(Code::BadResponse, format!("the event stream is malformed: {other}")))
        }
    })
}

async fn document(lines: impl Stream<Item = Result<String>>) -> Result<String> {
    let append = |body: String, line: String| {
        let fits = body.len() + line.len() <= MAX_FRAME_BYTES;
        ready(if fits {
            Ok(body + &line + "\n")
        } else {
            Err(too_large("the reply", MAX_FRAME_BYTES))
        })
    };
    lines.try_fold(String::new(), append).await
}

pub(super) async fn whole(response: reqwest::Response) -> Result<Vec<u8>> {
    chunks(response.bytes_stream(), MAX_FRAME_BYTES).map_ok(Vec::from).try_concat().await
}

/// As much of a failed request's body as comes soon. The status alone is enough for a code.
pub(super) async fn error_body(mut response: reqwest::Response) -> String {
    let mut body = Vec::new();
    let reading = async {
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    let _ = timeout(Duration::from_secs(5), reading).await;
    String::from_utf8_lossy_owned(body)
}

pub(super) fn timed_out(what: &str, limit: Duration) -> Error {
    Error::new(Code::NetworkTimeout, format!("{what} {limit:?}")).with_hint(
        "If the model is only slow, raise `Model::reply_timeout` or `Model::idle_timeout`.",
    )
}

fn too_large(what: &str, limit: usize) -> Error {
    Error::new(Code::BadResponse, format!("{what} is over the limit of {} MiB", limit >> 20))
}
