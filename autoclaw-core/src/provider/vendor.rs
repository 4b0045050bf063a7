//! Vendors are rows of data on a protocol.

use std::sync::LazyLock;

use crate::{
    error::{Error, Result},
    message::text,
};

/// A wire format for talking to models.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Protocol {
    /// OpenAI Chat Completions, which most other servers speak too.
    Chat,
    /// OpenAI Responses.
    Responses,
    /// Anthropic Messages.
    Anthropic,
    /// Gemini generateContent.
    Gemini,
    /// Ollama's `/api/chat`.
    Ollama,
}

/// The `PROVIDER` of `PROVIDER/NAME`: a protocol, an address, and where the key is found.
///
/// ```
/// use autoclaw_core::provider::{Model, Protocol, Vendor};
///
/// let together = Vendor::new("together", Protocol::Chat, "https://api.together.xyz/v1")
///     .key_variable("TOGETHER_API_KEY");
/// let model = Model::from_vendor(together, "Qwen/Qwen3-32B");
/// assert_eq!(model.id(), "together/Qwen/Qwen3-32B");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Vendor {
    pub(super) name: String,
    pub(super) protocol: Protocol,
    pub(super) base_url: String,
    pub(super) key_variables: Vec<String>,
    pub(super) url_variable: Option<String>,
    pub(super) quirks: Quirks,
}

/// Where a vendor departs from its protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Quirks {
    /// The inference server that users run themselves, which can be asked about its model.
    pub(super) server: Option<Server>,
    pub(super) no_images: bool,
    pub(super) no_documents: bool,
    /// It has `json_object` but not `json_schema`.
    pub(super) no_json_schema: bool,
    /// It rejects `stream_options`, and reports usage unasked.
    pub(super) no_stream_options: bool,
    /// Thinking is switched with `thinking.type`.
    pub(super) thinking_switch: bool,
    /// It accepts only `auto`.
    pub(super) no_tool_choice: bool,
    /// It rejects a reply that comes back without `reasoning_content`.
    pub(super) demands_reasoning: bool,
    /// Call ids are nine letters or digits, the seed is `random_seed`, and a user message cannot
    /// come straight after a result.
    pub(super) mistral: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Server {
    LlamaCpp,
    Vllm,
    Ollama,
}

static BUILT_IN: LazyLock<Vec<Vendor>> = LazyLock::new(|| {
    let row = |name, protocol, url, variables: &str, quirks| Vendor {
        quirks,
        ..Vendor::new(name, protocol, url)
            .key_variable(format!("{variables}_API_KEY"))
            .url_variable(format!("{variables}_BASE_URL"))
    };
    let plain = Quirks::default();
    let no_documents = Quirks { no_documents: true, ..plain };
    let served = |server| Quirks { server: Some(server), ..no_documents };
    let deepseek = Quirks {
        no_images: true,
        no_json_schema: true,
        demands_reasoning: true,
        thinking_switch: true,
        ..no_documents
    };
    let zhipu = Quirks {
        no_json_schema: true,
        no_tool_choice: true,
        thinking_switch: true,
        ..no_documents
    };
    let mistral = Quirks { mistral: true, no_stream_options: true, ..plain };
    vec![
        row("openai", Protocol::Chat, "https://api.openai.com/v1", "OPENAI", plain),
        row("openai-responses", Protocol::Responses, "https://api.openai.com/v1", "OPENAI", plain),
        row("anthropic", Protocol::Anthropic, "https://api.anthropic.com", "ANTHROPIC", plain),
        row(
            "gemini",
            Protocol::Gemini,
            "https://generativelanguage.googleapis.com",
            "GEMINI",
            plain,
        )
        .key_variable("GOOGLE_API_KEY")
        .url_variable("GOOGLE_GEMINI_BASE_URL"),
        row("ollama", Protocol::Ollama, "http://127.0.0.1:11434", "OLLAMA", served(Server::Ollama))
            .url_variable("OLLAMA_HOST"),
        row("deepseek", Protocol::Chat, "https://api.deepseek.com", "DEEPSEEK", deepseek),
        row("zhipu", Protocol::Chat, "https://open.bigmodel.cn/api/paas/v4", "ZHIPUAI", zhipu),
        row("openrouter", Protocol::Chat, "https://openrouter.ai/api/v1", "OPENROUTER", plain),
        row("groq", Protocol::Chat, "https://api.groq.com/openai/v1", "GROQ", no_documents),
        row("mistral", Protocol::Chat, "https://api.mistral.ai/v1", "MISTRAL", mistral),
        row("vllm", Protocol::Chat, "http://127.0.0.1:8000/v1", "VLLM", served(Server::Vllm)),
        row(
            "llamacpp",
            Protocol::Chat,
            "http://127.0.0.1:8080/v1",
            "LLAMACPP",
            served(Server::LlamaCpp),
        ),
    ]
});

/// Prompt limits by the start of a model's name. A figure that is too high is corrected by the
/// first overflow error.
const WINDOWS: &[(&str, u64)] = &[
    ("claude-haiku-4", 200_000),
    ("claude-opus-4-5", 200_000),
    ("claude-sonnet-4-5", 200_000),
    ("claude-", 1_000_000),
    ("deepseek-flash", 1_000_000),
    ("deepseek-v4", 1_000_000),
    ("gemini-2", 1_048_576),
    ("gemini-3", 1_048_576),
    ("gpt-4.1", 1_047_576),
    ("gpt-4o", 128_000),
    ("gpt-5", 272_000),
    ("gpt-6", 922_000),
    ("o3", 200_000),
    ("o4-mini", 200_000),
];

impl Vendor {
    /// A vendor that needs no key. `base_url` is what the vendor's own SDK takes.
    pub fn new(name: impl Into<String>, protocol: Protocol, base_url: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            protocol,
            base_url: base_url.into(),
            key_variables: Vec::new(),
            url_variable: None,
            quirks: Quirks {
                server: (protocol == Protocol::Ollama).then_some(Server::Ollama),
                no_documents: protocol == Protocol::Ollama,
                ..Quirks::default()
            },
        }
    }

    /// Adds an environment variable that holds the key. That key goes to this vendor alone.
    #[must_use]
    pub fn key_variable(mut self, name: impl Into<String>) -> Self {
        self.key_variables.push(name.into());
        self
    }

    /// Names the environment variable that overrides the base URL.
    #[must_use]
    pub fn url_variable(mut self, name: impl Into<String>) -> Self {
        self.url_variable = Some(name.into());
        self
    }

    /// The vendors that `PROVIDER/NAME` can name.
    pub fn built_in() -> &'static [Self] {
        &BUILT_IN
    }

    /// The `PROVIDER` of `PROVIDER/NAME`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is an inference server that users run themselves.
    pub fn is_self_hosted(&self) -> bool {
        self.quirks.server.is_some()
    }

    /// The environment variables that hold its key.
    pub fn key_variables(&self) -> &[String] {
        &self.key_variables
    }

    /// The protocol that it speaks.
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub(super) fn named(name: &str) -> Result<Self> {
        let found = BUILT_IN.iter().find(|vendor| vendor.name.eq_ignore_ascii_case(name));
        found.cloned().ok_or_else(|| {
            let hint = match text::nearest(name, BUILT_IN.iter().map(Self::name)) {
                Some(near) => format!("Did you mean `{near}`?"),
                None => Self::choices(),
            };
            Error::config(format!("there is no provider called `{name}`")).with_hint(hint)
        })
    }

    pub(super) fn choices() -> String {
        let names: Vec<_> = BUILT_IN.iter().map(Self::name).collect();
        format!("A model is PROVIDER/NAME, where PROVIDER is one of {}.", names.join(", "))
    }

    /// This vendor, as it treats one of its models at its own address.
    pub(super) fn for_model(mut self, model: &str) -> Self {
        // These reject tools on Chat Completions unless their reasoning is off.
        if self.name == "openai"
            && ["gpt-5.6", "gpt-6"].iter().any(|family| model.starts_with(family))
        {
            self.protocol = Protocol::Responses;
        }
        self.quirks.no_images &= !model.contains("flash");
        self
    }

    /// The window of a well-known hosted model. A local server may serve any model in any window.
    pub(super) fn known_window(&self, model: &str) -> Option<u64> {
        let model = model.rsplit('/').next().filter(|_| self.quirks.server.is_none())?;
        WINDOWS.iter().find(|(start, _)| model.starts_with(start)).map(|(_, window)| *window)
    }
}
