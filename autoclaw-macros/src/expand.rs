//! Writes the `Skill` impl.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{DeriveInput, Error, GenericParam, Ident, parse_quote};

use crate::validate::Skill;

pub(crate) fn implementation(input: &DeriveInput, skill: &Skill) -> TokenStream {
    let Skill { name, description, timeout, attributes } = skill;
    let sdk = sdk();
    let flags = [
        attributes.read_only.map(|_| quote!(.read_only())),
        attributes.idempotent.map(|_| quote!(.idempotent())),
        attributes.approval.map(|_| quote!(.approval())),
        attributes.stock.map(|_| quote!(.stock())),
        timeout.map(|time| {
            let seconds = time.as_secs();
            let nanos = time.subsec_nanos();
            quote!(.timeout(::core::time::Duration::new(#seconds, #nanos)))
        }),
    ];
    let requires = &attributes.requires;
    let env = &attributes.env;
    let examples = &attributes.examples;
    let instance = attributes.name.is_none().then(|| instance(input));
    let definition = quote! {
        #sdk::skill::Definition::new(#name, #sdk::skill::derive::join_doc_lines(&[#(#description),*]))
            #(#flags)* #(.requires(#requires))* #(.env(#env))* #(.example(#examples))* #instance
    };
    let generic = !input.generics.params.is_empty();
    skill_impl(input, &definition, generic)
}

/// What adds the arguments of a generic type to its skill's name.
fn instance(input: &DeriveInput) -> TokenStream {
    let parts = input.generics.params.iter().filter_map(|parameter| match parameter {
        GenericParam::Type(parameter) => {
            let name = &parameter.ident;
            Some(quote!(.instance(::core::any::type_name::<#name>())))
        }
        GenericParam::Const(parameter) => {
            let name = &parameter.ident;
            Some(quote!(.instance(&::std::string::ToString::to_string(&#name))))
        }
        GenericParam::Lifetime(_) => None,
    });
    parts.collect()
}

/// The error, and an impl as well, so that one mistake does not fail every use of the type.
pub(crate) fn fallback(input: &DeriveInput, error: &Error) -> TokenStream {
    let sdk = sdk();
    let error = error.to_compile_error();
    let stand_in = skill_impl(input, &quote!(#sdk::skill::Definition::new("", "")), true);
    quote!(#error #stand_in)
}

/// With `conditional`, the impl applies only where the type meets the trait's bounds.
fn skill_impl(input: &DeriveInput, definition: &TokenStream, conditional: bool) -> TokenStream {
    let sdk = sdk();
    let name = &input.ident;
    let mut generics = input.generics.clone();
    if conditional {
        // The unused `for<'a>` defers the check, which a bound without parameters would get at
        // once.
        let bound = parse_quote!(for<'__skill> Self: #sdk::skill::derive::Arguments);
        generics.make_where_clause().predicates.push(bound);
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let subject = quote_spanned!(name.span()=> #name #arguments);
    quote! {
        #[automatically_derived]
        // Otherwise the error for a missing derive lists every skill there is.
        #[diagnostic::do_not_recommend]
        impl #parameters #sdk::skill::Skill for #subject #bounds {
            fn definition() -> #sdk::skill::Definition {
                #definition
            }
        }
    }
}

/// The SDK's path, under whatever name the user's manifest gives it.
pub(crate) fn sdk() -> TokenStream {
    let name = match crate_name("autoclaw-core") {
        Ok(FoundCrate::Name(name)) => name,
        // The SDK's own code, tests and examples all know it by its real name.
        Ok(FoundCrate::Itself) | Err(_) => "autoclaw_core".into(),
    };
    let name = Ident::new(&name, Span::call_site());
    quote!(::#name)
}
