//! Reads `#[skill(…)]`.

use proc_macro2::Span;
use syn::{
    DeriveInput, Error, LitStr, Result, Token, bracketed, meta::ParseNestedMeta, parenthesized,
    punctuated::Punctuated, spanned::Spanned, token,
};

const KEYS: [&str; 9] = [
    "name",
    "description",
    "read_only",
    "idempotent",
    "approval",
    "timeout",
    "requires",
    "env",
    "example",
];

/// The attributes as the author wrote them.
#[derive(Default)]
pub(crate) struct Attributes {
    pub(crate) name: Option<LitStr>,
    pub(crate) description: Option<LitStr>,
    pub(crate) read_only: Option<Span>,
    pub(crate) idempotent: Option<Span>,
    pub(crate) approval: Option<Span>,
    /// Marks the SDK's own skills, and is no part of the API.
    pub(crate) stock: Option<Span>,
    pub(crate) timeout: Option<LitStr>,
    pub(crate) requires: Vec<LitStr>,
    pub(crate) env: Vec<LitStr>,
    pub(crate) examples: Vec<LitStr>,
}

pub(crate) fn parse(input: &DeriveInput) -> Result<Attributes> {
    let mut found = Attributes::default();
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("skill")) {
        attribute.parse_nested_meta(|meta| found.take(&meta))?;
    }
    Ok(found)
}

impl Attributes {
    fn take(&mut self, meta: &ParseNestedMeta<'_>) -> Result<()> {
        let key = meta.path.get_ident().map(ToString::to_string).unwrap_or_default();
        let text = |sample: &str| string(meta, &format!("{key} = {sample}"));
        let repeated = match key.as_str() {
            "name" => self.name.replace(text("\"get_weather\"")?).is_some(),
            "description" => self.description.replace(text("\"What it does.\"")?).is_some(),
            "timeout" => self.timeout.replace(text("\"10s\"")?).is_some(),
            "read_only" => self.read_only.replace(flag(meta, &key)?).is_some(),
            "idempotent" => self.idempotent.replace(flag(meta, &key)?).is_some(),
            "approval" => self.approval.replace(flag(meta, &key)?).is_some(),
            "__stock" => self.stock.replace(flag(meta, &key)?).is_some(),
            "example" => return text(r##"r#"{"city": "Paris"}"#"##).map(|e| self.examples.push(e)),
            "requires" => {
                return strings(meta, "requires = [\"git\"]").map(|p| self.requires.extend(p));
            }
            "env" => {
                return strings(meta, "env = [\"API_TOKEN\"]").map(|names| self.env.extend(names));
            }
            _ => return Err(unknown(meta, &key)),
        };
        if repeated {
            return Err(Error::new_spanned(
                &meta.path,
                format!("`{key}` is given twice; remove one"),
            ));
        }
        Ok(())
    }
}

fn flag(meta: &ParseNestedMeta<'_>, key: &str) -> Result<Span> {
    if meta.input.is_empty() || meta.input.peek(Token![,]) {
        return Ok(meta.path.span());
    }
    let message = format!("`{key}` takes no value; write `#[skill({key})]`, or leave it out");
    Err(Error::new_spanned(&meta.path, message))
}

fn string(meta: &ParseNestedMeta<'_>, sample: &str) -> Result<LitStr> {
    let fix = |span| Error::new(span, format!("expected a string; write `{sample}`"));
    let value = meta.value().map_err(|_| fix(meta.path.span()))?;
    value.parse().map_err(|error| fix(error.span()))
}

/// `key = "a"`, `key = ["a", "b"]` or `key("a", "b")`.
fn strings(meta: &ParseNestedMeta<'_>, sample: &str) -> Result<Vec<LitStr>> {
    let read = || {
        let list;
        if meta.input.peek(token::Paren) {
            parenthesized!(list in meta.input);
        } else {
            let value = meta.value().map_err(|_| Error::new(meta.path.span(), ""))?;
            if !value.peek(token::Bracket) {
                return Ok(vec![value.parse()?]);
            }
            bracketed!(list in value);
        }
        Ok(Punctuated::<LitStr, Token![,]>::parse_terminated(&list)?.into_iter().collect())
    };
    read().map_err(|error: Error| {
        Error::new(error.span(), format!("expected strings; write `{sample}`"))
    })
}

fn unknown(meta: &ParseNestedMeta<'_>, key: &str) -> Error {
    let nearest = KEYS.into_iter().min_by_key(|known| strsim::levenshtein(known, key));
    let help = match nearest.filter(|known| strsim::levenshtein(known, key) <= 2) {
        Some(known) => format!("did you mean `{known}`?"),
        None => format!("use one of {}", KEYS.join(", ")),
    };
    Error::new_spanned(&meta.path, format!("unknown skill attribute; {help}"))
}
