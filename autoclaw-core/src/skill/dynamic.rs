use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use futures_util::{FutureExt, future::BoxFuture};
use serde::Serialize;
use serde_json::Value;
use tracing::{Instrument, instrument::WithSubscriber};

use super::{
    Checked, Context, Definition, Effect, Execute, Schema, Trust,
    isolate::{self, Deadline, Interrupted},
};
use crate::{
    error::{Code, Error, Result},
    message::{Blob, Block, ContentSize, Output, TokenRates, ToolKind, ToolSpec, json},
    state::Secrets,
};

const MAX_OUTPUT_BYTES: u64 = 64 << 20;

/// A skill's code, which takes arguments that have been validated.
pub type Handler = Arc<dyn Fn(Value, Context) -> BoxFuture<'static, Result<Output>> + Send + Sync>;

type Concern =
    Arc<dyn Fn(&Value, &Context) -> BoxFuture<'static, Result<Option<String>>> + Send + Sync>;

/// A skill with its type erased: a [`Definition`], a [`Schema`] and something to run.
///
/// ```
/// use autoclaw_core::skill::{Definition, DynSkill};
/// use serde_json::json;
///
/// let schema = json!({
///     "type": "object",
///     "properties": {"text": {"type": "string", "description": "What to shout."}},
///     "required": ["text"],
///     "additionalProperties": false,
/// });
/// let shout = DynSkill::new(
///     Definition::new("shout", "Repeat a text in capitals.").read_only(),
///     schema,
///     |arguments, _cx| async move { Ok(arguments["text"].as_str().map(str::to_uppercase)) },
/// )?;
/// # Ok::<(), autoclaw_core::Error>(())
/// ```
#[derive(Clone)]
pub struct DynSkill {
    definition: Arc<Definition>,
    schema: Schema,
    handler: Handler,
    concern: Option<Concern>,
    /// Secrets that it holds itself, such as the token of its MCP server.
    secrets: Option<Arc<Secrets>>,
    pub(super) entries: Arc<[DynSkill]>,
    tokens: Arc<OnceLock<u64>>,
}

impl DynSkill {
    /// A skill from a JSON Schema and a closure. The closure gets only arguments that fit the
    /// schema.
    ///
    /// The schema is taken as written, so it allows unknown fields unless it says otherwise.
    pub fn new<F, T>(
        definition: Definition,
        schema: Value,
        run: impl Fn(Value, Context) -> F + Send + Sync + 'static,
    ) -> Result<Self>
    where
        F: Future<Output = Result<T>> + Send + 'static,
        T: Serialize + 'static,
    {
        Self::assemble(definition, Schema::new(schema), erase(run))
    }

    /// The derived skill `S`.
    pub fn of<S: Execute>() -> Result<Self> {
        Self::of_with::<S, ()>(())
    }

    /// The derived skill `S`, with its dependency.
    pub fn of_with<S: Execute<D>, D: Send + Sync + 'static>(deps: D) -> Result<Self> {
        let schema = Schema::of::<S>();
        let deps = Arc::new(deps);
        let parser = schema.clone();
        let run = move |arguments: Value, cx: Context| {
            let skill = parser.clone().and_then(|schema| schema.parse::<S>(&arguments));
            let cx = cx.with_deps::<D>(deps.clone());
            async move { skill?.execute(&cx).await }
        };
        Self::assemble(S::definition(), schema, erase(run))
    }

    fn assemble(definition: Definition, schema: Result<Schema>, handler: Handler) -> Result<Self> {
        let schema = schema
            .and_then(Schema::for_arguments)
            .map_err(|error| error.context(format_args!("skill `{}`", definition.name)))?;
        Ok(Self {
            definition: Arc::new(definition),
            schema,
            handler,
            concern: None,
            secrets: None,
            entries: Arc::default(),
            tokens: Arc::default(),
        })
    }

    /// The same skill, with `run` in place of its code. Arguments are still validated and parsed.
    #[must_use]
    pub fn with_handler<F, T>(
        &self,
        run: impl Fn(Value, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T>> + Send + 'static,
        T: Serialize + 'static,
    {
        let schema = self.schema.clone();
        let run = erase(run);
        let handler = move |arguments: Value, cx| match schema.parses(&arguments) {
            Ok(()) => run(arguments, cx),
            Err(error) => std::future::ready(Err(error)).boxed(),
        };
        Self { handler: Arc::new(handler), ..self.clone() }
    }

    /// The same skill, with `around` run in place of its code and given that code to call.
    #[must_use]
    pub fn wrap<F, T>(
        &self,
        around: impl Fn(Value, Context, Handler) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T>> + Send + 'static,
        T: Serialize + 'static,
    {
        let inner = self.handler.clone();
        Self {
            handler: erase(move |arguments, cx| around(arguments, cx, inner.clone())),
            ..self.clone()
        }
    }

    /// The same skill under a changed definition, such as another name or a longer timeout.
    #[must_use]
    pub fn with_definition(mut self, change: impl FnOnce(&mut Definition)) -> Self {
        let before = self.definition.clone();
        let definition = Arc::make_mut(&mut self.definition);
        change(definition);
        definition.stock &=
            definition.name == before.name && definition.description == before.description;
        self.tokens = Arc::default();
        self
    }

    /// The same skill, left out of requests until it is loaded.
    #[must_use]
    pub fn deferred(self) -> Self {
        self.with_definition(|definition| definition.deferred = true)
    }

    /// About how many tokens it takes in a request.
    pub fn tokens(&self) -> u64 {
        *self
            .tokens
            .get_or_init(|| TokenRates::default().tokens(ContentSize::of_tool(&self.spec())))
    }

    /// Whether both have the very same definition and schema, as clones do.
    pub(super) fn reads_as(&self, other: &Self) -> bool {
        (Arc::ptr_eq(&self.definition, &other.definition) || self.definition == other.definition)
            && std::ptr::eq(self.schema.source(), other.schema.source())
    }

    /// Whether the logged prompt has it. The SDK's own skills that wait until they can help are not.
    pub(crate) fn is_listed(&self) -> bool {
        !(self.definition.stock && self.definition.deferred)
    }

    /// The same skill, for which a person is asked whenever `concern` gives a reason. The reason
    /// completes "You are asked because …". Under full permissions nobody is asked.
    #[must_use]
    pub fn approval_when<F>(
        self,
        concern: impl Fn(&Value, &Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Option<String>>> + Send + 'static,
    {
        let concern: Concern = Arc::new(move |arguments, cx| concern(arguments, cx).boxed());
        Self { concern: Some(concern), ..self }
    }

    /// Whether [`approval_when`](Self::approval_when) makes some of its calls ask.
    pub fn sometimes_asks(&self) -> bool {
        self.concern.is_some()
    }

    /// The skill's own reason to have this call approved, if it has one.
    pub(crate) async fn concern(&self, arguments: &Value, cx: &Context) -> Result<Option<String>> {
        match &self.concern {
            Some(concern) => concern(arguments, cx).await,
            None => Ok(None),
        }
    }

    #[cfg(any(feature = "mcp", feature = "workflow"))]
    pub(crate) fn holding(self, secrets: Arc<Secrets>) -> Self {
        Self { secrets: Some(secrets), ..self }
    }

    /// Adds the secrets that the skill declares or holds.
    pub(crate) fn add_secrets(&self, known: &mut Secrets) {
        for name in &self.definition.env {
            known.adopt_variable(name);
        }
        if let Some(own) = &self.secrets {
            known.also_scrub(own);
        }
    }

    /// The name that the model calls.
    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// The skill's rules.
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// The schema of its arguments.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// What the model is told about it.
    pub fn spec(&self) -> ToolSpec {
        let mut description = self.definition.description.clone();
        for example in &self.definition.examples {
            description = format!("{description}\nExample: {example}");
        }
        ToolSpec {
            name: self.name().into(),
            description,
            parameters: self.schema.advertised().clone(),
            kind: if self.definition.deferred { ToolKind::Deferred } else { ToolKind::Function },
            stock: self.definition.stock,
        }
    }

    /// Mends and validates `arguments`, then runs the skill under its deadline.
    ///
    /// This is the call pipeline without an agent around it: no middleware runs, and no one is
    /// asked for approval.
    pub async fn call(&self, arguments: Value, cx: &Context) -> Result<Output> {
        let checked = self.schema.check(arguments)?;
        self.run(checked.value, cx.clone()).await
    }

    #[cfg(feature = "__internals")]
    #[doc(hidden)]
    pub fn read_arguments(&self, text: &str, cut_off: bool) -> Result<Checked> {
        self.read(text, cut_off)
    }

    /// Reads the arguments as a model wrote them.
    pub(crate) fn read(&self, text: &str, cut_off: bool) -> Result<Checked> {
        let trust = match (cut_off, self.definition.effect) {
            (true, _) => Trust::CutOff,
            (false, Effect::ReadOnly) => Trust::MayGuess,
            (false, _) => Trust::Exact,
        };
        self.schema.read(text, Some(self.name()), trust)
    }

    /// Runs the skill on validated arguments.
    pub(crate) async fn run(&self, arguments: Value, mut cx: Context) -> Result<Output> {
        if !self.definition.env.is_empty() || self.secrets.is_some() {
            self.add_secrets(Arc::make_mut(&mut cx.call.secrets));
        }
        let is_verbatim = cx.call.is_verbatim;
        let deadline = Deadline::new(self.definition.timeout);
        let cancel = cx.call.cancel.child_token();
        cx.call.running = Some((self.definition.clone(), deadline.clone()));
        cx.call.cancel = cancel.clone();
        let _ends_with_the_call = cancel.clone().drop_guard();
        let secrets = cx.call.secrets.clone();
        let state = cx.call.state.clone();
        let before = state.checkpoint();

        let handler = self.handler.clone();
        // The skill runs on another thread, and its own spans still belong under the call's.
        let work = async move { handler(arguments, cx).await.and_then(bounded) };
        let work = work.in_current_span().with_current_subscriber().boxed();
        let mut result = match isolate::run(work, &deadline, &cancel).await {
            Ok(result) => result,
            Err(interruption) => Err(self.interrupted(interruption)),
        };
        if result.is_err() {
            state.roll_back(before);
        }
        if result.is_err() || !is_verbatim {
            scrub(&mut result, &secrets);
        }
        result
    }

    fn interrupted(&self, interruption: Interrupted) -> Error {
        let Definition { name, timeout, effect, .. } = &*self.definition;
        let (code, what) = match interruption {
            Interrupted::Panicked(why) => {
                return Error::new(Code::SkillFailed, format!("`{name}` panicked: {why}"));
            }
            Interrupted::TimedOut => {
                (Code::SkillTimeout, format!("did not finish within {timeout:?}"))
            }
            Interrupted::Cancelled => (Code::Cancelled, "was cancelled".into()),
        };
        match effect {
            Effect::ReadOnly => Error::new(code, format!("`{name}` {what}")),
            Effect::Idempotent => Error::new(code, format!("`{name}` {what}"))
                .with_hint("It may have taken effect, and it is safe to call again."),
            Effect::SideEffects => outcome_unknown(name, &what),
        }
    }
}

pub(crate) fn outcome_unknown(skill: &str, what: &str) -> Error {
    Error::new(
        Code::OutcomeUnknown,
        format!("`{skill}` {what}, and may or may not have taken effect"),
    )
    .with_hint("Check whether it happened before calling it again.")
}

fn scrub(result: &mut Result<Output>, secrets: &Secrets) {
    match result {
        _ if secrets.is_empty() => {}
        Ok(output) => json::rewrite_strings(&mut output.value, &|text| secrets.scrub(text)),
        Err(error) => error.rewrite(|text| secrets.scrub(text)),
    }
}

fn bounded(output: Output) -> Result<Output> {
    let attached: u64 = output.attachments.iter().filter_map(Block::blob).map(Blob::size).sum();
    match attached.saturating_add(output.to_text().len() as u64) {
        0..=MAX_OUTPUT_BYTES => Ok(output),
        size => Err(Error::ran_but(format_args!(
            "its output of {size} bytes is over the limit of 64 MiB"
        ))),
    }
}

fn erase<F, T>(run: impl Fn(Value, Context) -> F + Send + Sync + 'static) -> Handler
where
    F: Future<Output = Result<T>> + Send + 'static,
    T: Serialize + 'static,
{
    Arc::new(move |arguments, cx| run(arguments, cx).map(|result| Output::of(result?)).boxed())
}

impl fmt::Debug for DynSkill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DynSkill").field(&self.name()).finish()
    }
}
