//! Reads what a skill's function takes and returns.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{
    Attribute, Error, FnArg, GenericArgument, Ident, Pat, PatType, PathArguments, PathSegment,
    Result, ReturnType, Signature, Type, parse_quote,
};

/// One parameter of the function.
pub(crate) enum Parameter {
    /// `&Context<D>`, with its `D`.
    Context(Type),
    /// One that the model gives.
    Argument(Argument),
}

pub(crate) struct Argument {
    pub(crate) name: Ident,
    pub(crate) attributes: Vec<Attribute>,
    /// The type of its field, which owns whatever the function borrows.
    pub(crate) owned: Type,
    /// What the function is given.
    pub(crate) passed: TokenStream,
}

pub(crate) fn parameters(signature: &Signature) -> Result<Vec<Parameter>> {
    let mut parameters = Vec::new();
    for input in &signature.inputs {
        let FnArg::Typed(input) = input else {
            let message = "a skill is a free function; take what it depends on as \
                           `cx: &Context<YourType>`, and read it with `cx.deps()`";
            return Err(Error::new_spanned(input, message));
        };
        let parameter = match dependency(&input.ty)? {
            Some(_) if parameters.iter().any(|it| matches!(it, Parameter::Context(_))) => {
                return Err(Error::new_spanned(
                    input,
                    "a skill has one `&Context`; remove this one",
                ));
            }
            Some(dependency) => Parameter::Context(dependency),
            None => Parameter::Argument(argument(input)?),
        };
        parameters.push(parameter);
    }
    Ok(parameters)
}

/// The `D`, if `ty` is `&Context<D>`.
fn dependency(ty: &Type) -> Result<Option<Type>> {
    let is_context = |segment: &&PathSegment| segment.ident == "Context";
    let is_misspelt = match bare(ty) {
        Type::Reference(reference) => match last_segment(&reference.elem).filter(is_context) {
            Some(context) if reference.mutability.is_none() => {
                return Ok(Some(first_argument(context).cloned().unwrap_or(parse_quote!(()))));
            }
            context => context.is_some(),
        },
        other => last_segment(other).filter(is_context).is_some(),
    };
    if is_misspelt {
        return Err(Error::new_spanned(ty, "a skill borrows its context; write `&Context`"));
    }
    Ok(None)
}

fn argument(input: &PatType) -> Result<Argument> {
    let Pat::Ident(pattern) = &*input.pat else {
        let message = "a model passes arguments by name; write `name: Type`";
        return Err(Error::new_spanned(&input.pat, message));
    };
    let name = pattern.ident.clone();
    let ty = bare(&input.ty);
    let optional = last_segment(ty).filter(|it| it.ident == "Option").and_then(first_argument);
    let (owned, passed) = match (ty, optional.map(bare)) {
        (Type::ImplTrait(_), _) => {
            let message = "a model needs a schema for this; name the type, such as `String`";
            return Err(Error::new_spanned(ty, message));
        }
        (Type::Reference(reference), _) if reference.mutability.is_some() => {
            let message = "a skill owns its arguments; remove `&mut`";
            return Err(Error::new_spanned(ty, message));
        }
        (Type::Reference(reference), _) => (owner_of(&reference.elem), quote!(&self.#name)),
        (_, Some(Type::Reference(reference))) => {
            let owner = owner_of(&reference.elem);
            let passed = quote!(self.#name.as_ref().map(::core::borrow::Borrow::borrow));
            (parse_quote!(Option<#owner>), passed)
        }
        _ => (ty.clone(), quote!(self.#name)),
    };
    if borrows(owned.to_token_stream()) {
        let message = "only the whole of an argument can be borrowed; write a type that owns its parts, \
                       such as `String` or `&[String]`";
        return Err(Error::new_spanned(ty, message));
    }
    let conditions = input.attrs.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    let passed = quote!(#(#conditions)* #passed);
    Ok(Argument { name, attributes: input.attrs.clone(), owned, passed })
}

/// Whether a type has a reference or `'_` anywhere in it.
fn borrows(ty: TokenStream) -> bool {
    ty.into_iter().any(|token| match token {
        TokenTree::Punct(sign) => sign.as_char() == '&',
        TokenTree::Ident(word) => word == "_",
        TokenTree::Group(group) => borrows(group.stream()),
        TokenTree::Literal(_) => false,
    })
}

fn owner_of(borrowed: &Type) -> Type {
    match (bare(borrowed), last_segment(borrowed)) {
        (Type::Slice(slice), _) => {
            let item = &slice.elem;
            parse_quote!(::std::vec::Vec<#item>)
        }
        (_, Some(last)) if last.ident == "str" => parse_quote!(::std::string::String),
        (_, Some(last)) if last.ident == "Path" => parse_quote!(::std::path::PathBuf),
        (other, _) => other.clone(),
    }
}

/// The type that the function returns, and whether it is named like a `Result`.
pub(crate) fn returned(signature: &Signature) -> Result<(Type, bool)> {
    let ReturnType::Type(_, ty) = &signature.output else { return Ok((parse_quote!(()), false)) };
    let last = last_segment(ty);
    let is_result = last.is_some_and(|last| last.ident.to_string().ends_with("Result"))
        && last.and_then(first_argument).is_some();
    let value = last.and_then(first_argument).filter(|_| is_result).unwrap_or(ty);
    let is_borrowed = match bare(value) {
        Type::Reference(it) => it.lifetime.as_ref().is_none_or(|time| time.ident != "static"),
        _ => false,
    };
    if is_borrowed || matches!(bare(value), Type::ImplTrait(_)) {
        let message = "a skill's result is an owned type with a name; write one such as `String`";
        return Err(Error::new_spanned(value.to_token_stream(), message));
    }
    Ok(((**ty).clone(), is_result))
}

/// `ty` without the invisible brackets that `macro_rules` puts around it.
fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        other => other,
    }
}

fn last_segment(ty: &Type) -> Option<&PathSegment> {
    match bare(ty) {
        Type::Path(ty) => ty.path.segments.last(),
        _ => None,
    }
}

fn first_argument(segment: &PathSegment) -> Option<&Type> {
    let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return None };
    match arguments.args.first()? {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    }
}
