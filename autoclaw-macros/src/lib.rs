//! `#[derive(Skill)]` and `#[skill]` for AutoClaw. Depend on `autoclaw-core`, which re-exports and documents them.

mod attributes;
mod expand;
mod function;
mod signature;
mod validate;

use proc_macro::TokenStream;
use syn::{DeriveInput, parse_macro_input};

/// Makes a struct the arguments of a skill.
///
/// The struct's name in snake case is the skill's name, and its doc comment is the description.
/// `#[skill(…)]` takes:
///
/// | Attribute | Meaning |
/// |---|---|
/// | `name = "…"` | The name that the model calls. |
/// | `description = "…"` | Replaces the doc comment. |
/// | `read_only` | It changes nothing but session state. |
/// | `idempotent` | Running it twice does the same as running it once. |
/// | `approval` | A person approves each call. |
/// | `timeout = "10s"` | The deadline of a call. The default is 60 seconds. |
/// | `requires = ["git"]` | Programs that must be on `PATH`. |
/// | `env = ["TOKEN"]` | Secrets that it may read. |
/// | `example = r#"{"city": "Paris"}"#` | Sample arguments. It can be repeated. |
#[proc_macro_derive(Skill, attributes(skill))]
pub fn derive_skill(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    match attributes::parse(&input).and_then(|skill| validate::check(&input, skill)) {
        Ok(skill) => expand::implementation(&input, &skill),
        Err(error) => expand::fallback(&input, &error),
    }
    .into()
}

/// Makes a function a skill. It takes the attributes of [`Skill`](derive@Skill).
///
/// The function stays as it is. Beside it comes a struct of its arguments, named in camel case, which
/// is what you register. Its parameters take doc comments, `#[serde(…)]` and `#[schemars(…)]`, as
/// fields do. One of them can be a `&Context`, or a `&Context<D>` for a dependency.
#[proc_macro_attribute]
pub fn skill(arguments: TokenStream, item: TokenStream) -> TokenStream {
    function::expand(arguments.into(), item.into()).into()
}
