//! Finds authoring mistakes, and points at the author's own token.

use std::time::Duration;

use proc_macro2::{Span, TokenTree};
use syn::{
    Attribute, Data, DeriveInput, Error, Expr, Fields, Lit, LitStr, Meta, Result, Type,
    ext::IdentExt,
};

use crate::attributes::Attributes;

/// A skill with nothing wrong with it.
pub(crate) struct Skill {
    pub(crate) name: String,
    /// The lines of the description. One can be a macro call, such as `include_str!`.
    pub(crate) description: Vec<Expr>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) attributes: Attributes,
}

pub(crate) fn check(input: &DeriveInput, attributes: Attributes) -> Result<Skill> {
    shape(input)?;
    optional_groups(input)?;
    if let (Some(_), Some(span)) = (attributes.read_only, attributes.idempotent) {
        return Err(Error::new(
            span,
            "a `read_only` skill is already idempotent; remove `idempotent`",
        ));
    }
    attributes.examples.iter().try_for_each(example)?;
    attributes.env.iter().try_for_each(variable)?;
    attributes.requires.iter().try_for_each(program)?;
    Ok(Skill {
        name: name(input, attributes.name.as_ref())?,
        description: description(input, attributes.description.as_ref())?,
        timeout: attributes.timeout.as_ref().map(timeout).transpose()?,
        attributes,
    })
}

fn shape(input: &DeriveInput) -> Result<()> {
    if let Some(lifetime) = input.generics.lifetimes().next() {
        let message =
            "a skill owns its arguments; remove the lifetime, and use `String` for `&str`";
        return Err(Error::new_spanned(lifetime, message));
    }
    let inner: Vec<&Attribute> = match &input.data {
        Data::Struct(data) if matches!(data.fields, Fields::Unnamed(_)) => {
            let message = "a model passes arguments by name; write `struct Name { field: Type }`";
            return Err(Error::new_spanned(&data.fields, message));
        }
        Data::Struct(data) => data.fields.iter().flat_map(|field| &field.attrs).collect(),
        Data::Enum(data) if serde_says(&input.attrs, "tag") => {
            data.variants.iter().flat_map(|v| &v.attrs).collect()
        }
        Data::Enum(data) => {
            let message = "a skill's arguments are one JSON object; add `#[serde(tag = \
                           \"action\")]`, or make this enum a field of a struct";
            return Err(Error::new_spanned(data.enum_token, message));
        }
        Data::Union(data) => {
            return Err(Error::new_spanned(
                data.union_token,
                "a union cannot be a skill; use a struct",
            ));
        }
    };
    match inner.into_iter().find(|attribute| attribute.path().is_ident("skill")) {
        Some(misplaced) => Err(Error::new_spanned(
            misplaced,
            "`#[skill]` belongs on the type or function; describe an argument with a doc comment, \
             and constrain it with `#[schemars(…)]`",
        )),
        None => Ok(()),
    }
}

fn optional_groups(input: &DeriveInput) -> Result<()> {
    let Data::Struct(data) = &input.data else { return Ok(()) };
    let is_option = |ty: &Type| match ty {
        Type::Path(ty) => ty.path.segments.last().is_some_and(|last| last.ident == "Option"),
        _ => false,
    };
    match data
        .fields
        .iter()
        .find(|field| is_option(&field.ty) && serde_says(&field.attrs, "flatten"))
    {
        Some(field) => Err(Error::new_spanned(
            &field.ty,
            "serde reads a flattened `Option` that is only partly given as `None`, and drops the \
             rest; remove `flatten`",
        )),
        None => Ok(()),
    }
}

fn serde_says(attributes: &[Attribute], key: &str) -> bool {
    let serde = attributes.iter().filter(|attribute| attribute.path().is_ident("serde"));
    serde
        .filter_map(|attribute| attribute.meta.require_list().ok())
        .flat_map(|list| list.tokens.clone())
        .any(|token| matches!(token, TokenTree::Ident(word) if word == key))
}

fn name(input: &DeriveInput, given: Option<&LitStr>) -> Result<String> {
    let name = given.map_or_else(|| snake_case(&input.ident.unraw().to_string()), LitStr::value);
    let legal = name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    let fault = if !legal {
        "providers accept up to 64 ASCII letters, digits, `_` or `-`, starting with a letter"
    } else if name == "final_answer" {
        "`final_answer` is reserved for ending a turn in action mode"
    } else {
        return Ok(name);
    };
    let span = given.map_or_else(|| input.ident.span(), LitStr::span);
    Err(Error::new(span, format!("{fault}; choose another name with `#[skill(name = \"…\")]`")))
}

/// `HTTPGetV2` becomes `http_get_v2`.
fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut snake = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let before =
            index.checked_sub(1).map(|index| letters[index]).filter(|before| *before != '_');
        let lower_next = letters.get(index + 1).is_some_and(|next| next.is_lowercase());
        if letter.is_uppercase()
            && before.is_some_and(|before| !before.is_uppercase() || lower_next)
        {
            snake.push('_');
        }
        snake.extend(letter.to_lowercase());
    }
    snake
}

fn description(input: &DeriveInput, given: Option<&LitStr>) -> Result<Vec<Expr>> {
    let docs = input.attrs.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => Some(doc.value.clone()),
        _ => None,
    });
    let lines = given.map_or_else(|| docs.collect(), |text| vec![syn::parse_quote!(#text)]);
    let blank = |line: &Expr| match line {
        Expr::Lit(line) => matches!(&line.lit, Lit::Str(s) if s.value().trim().is_empty()),
        _ => false,
    };
    if lines.iter().all(blank) {
        let span: Span = given.map_or_else(|| input.ident.span(), LitStr::span);
        let message = "a model chooses a skill by its description; add a doc comment, or \
                       `#[skill(description = \"…\")]`";
        return Err(Error::new(span, message));
    }
    Ok(lines)
}

fn timeout(text: &LitStr) -> Result<Duration> {
    humantime::parse_duration(&text.value()).ok().filter(|time| !time.is_zero()).ok_or_else(|| {
        Error::new(
            text.span(),
            "expected a time above zero with its unit, such as \"500ms\", \"10s\" or \"2m\"",
        )
    })
}

fn example(text: &LitStr) -> Result<()> {
    match serde_json::from_str::<serde_json::Map<_, _>>(&text.value()) {
        Ok(_) => Ok(()),
        Err(why) => {
            let fix = r##"write a JSON object of arguments, such as `r#"{"city": "Paris"}"#`"##;
            Err(Error::new(text.span(), format!("{why}; {fix}")))
        }
    }
}

fn variable(name: &LitStr) -> Result<()> {
    let text = name.value();
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Ok(());
    }
    Err(Error::new(
        name.span(),
        "expected only a variable's name; write `env = [\"API_TOKEN\", \"OTHER\"]`",
    ))
}

fn program(name: &LitStr) -> Result<()> {
    let text = name.value();
    if !text.is_empty() && (text.contains('/') || !text.contains([' ', ','])) {
        return Ok(());
    }
    Err(Error::new(
        name.span(),
        "expected only a program's name; write `requires = [\"git\", \"jq\"]`",
    ))
}
