//! Writes the struct and the `Execute` impl for a function with `#[skill]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{
    Attribute, DeriveInput, Error, FnArg, Ident, ItemFn, Result, Type, ext::IdentExt, parse_quote,
    spanned::Spanned,
};

use crate::{
    attributes,
    expand::{self, sdk},
    signature::{self, Argument, Parameter},
    validate,
};

pub(crate) fn expand(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(function) = syn::parse2::<ItemFn>(item.clone()) else {
        let message = "this attribute is for a function; on a struct, put `#[skill(…)]` below \
                       `#[derive(Deserialize, JsonSchema, Skill)]`";
        let error = Error::new(proc_macro2::Span::call_site(), message).to_compile_error();
        return quote!(#error #item);
    };
    let skill = skill(&arguments, &function).unwrap_or_else(|error| fallback(&function, &error));
    let function = without_field_attributes(function);
    quote!(#function #skill)
}

fn skill(arguments: &TokenStream, function: &ItemFn) -> Result<TokenStream> {
    if let Some(lifetime) = function.sig.generics.lifetimes().next() {
        return Err(Error::new_spanned(lifetime, "a skill needs no named lifetime; remove it"));
    }
    let parameters = signature::parameters(&function.sig)?;
    let fields = parameters.iter().filter_map(|parameter| match parameter {
        Parameter::Argument(argument) => Some(argument),
        Parameter::Context(_) => None,
    });
    let mut input = arguments_struct(function, fields);
    let execute = execute_impl(function, &input, &parameters)?;

    // The derive's own code checks it, and names the skill after the function.
    let mut described = DeriveInput { ident: function.sig.ident.clone(), ..input.clone() };
    described.attrs.push(parse_quote!(#[skill(#arguments)]));
    let checked = validate::check(&described, attributes::parse(&described)?)?;
    let definition = expand::implementation(&input, &checked);
    input.attrs.push(parse_quote!(#[allow(missing_docs)]));
    Ok(quote!(#input #definition #execute))
}

fn arguments_struct<'a>(
    function: &ItemFn,
    arguments: impl Iterator<Item = &'a Argument>,
) -> DeriveInput {
    let sdk = sdk();
    let serde = quote!(#sdk::skill::derive::serde).to_string();
    let schemars = quote!(#sdk::skill::derive::schemars).to_string();
    let visibility = &function.vis;
    let name = struct_name(&function.sig.ident);
    let generics = &function.sig.generics;
    let bounds = &generics.where_clause;
    let docs = function.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let fields = arguments.map(|Argument { name, attributes, owned, .. }| {
        let bound = (!generics.params.is_empty()).then(|| serde_bound(owned, attributes));
        quote!(#(#attributes)* #bound #visibility #name: #owned,)
    });
    // A type parameter may serve only the dependency or the result.
    let types: Vec<_> = generics.type_params().map(|parameter| &parameter.ident).collect();
    let marker = (!types.is_empty()).then(
        || quote!(#[serde(skip)] __types: ::core::marker::PhantomData<fn() -> (#(#types,)*)>),
    );
    parse_quote! {
        #(#docs)*
        #[derive(#sdk::skill::derive::serde::Deserialize, #sdk::skill::derive::schemars::JsonSchema)]
        #[serde(crate = #serde)]
        #[schemars(crate = #schemars)]
        #visibility struct #name #generics #bounds { #(#fields)* #marker }
    }
}

/// The bound that serde would infer is ambiguous beside a function's own `T: DeserializeOwned`.
fn serde_bound(field: &Type, attributes: &[Attribute]) -> Option<TokenStream> {
    let sdk = sdk();
    let bound = quote!(#field: #sdk::skill::derive::serde::de::DeserializeOwned).to_string();
    let is_read_another_way = |attribute: &Attribute| {
        let Ok(list) = attribute.meta.require_list() else { return false };
        let mut words = list.tokens.clone().into_iter().map(|token| token.to_string());
        list.path.is_ident("serde")
            && words.any(|word| {
                ["bound", "with", "deserialize_with", "skip", "skip_deserializing"]
                    .contains(&&*word)
            })
    };
    (!attributes.iter().any(is_read_another_way))
        .then(|| quote!(#[serde(bound(deserialize = #bound))]))
}

fn execute_impl(
    function: &ItemFn,
    input: &DeriveInput,
    parameters: &[Parameter],
) -> Result<TokenStream> {
    let sdk = sdk();
    let (returned, is_result) = signature::returned(&function.sig)?;
    let dependency = parameters.iter().find_map(|parameter| match parameter {
        Parameter::Context(dependency) => Some(dependency.to_token_stream()),
        Parameter::Argument(_) => None,
    });
    let dependency = dependency.unwrap_or(quote!(()));
    let passed = parameters.iter().map(|parameter| match parameter {
        Parameter::Context(_) => quote!(__cx),
        Parameter::Argument(argument) => argument.passed.clone(),
    });
    let output = if is_result {
        quote_spanned!(returned.span()=> <#returned as #sdk::skill::derive::Fallible>::Value)
    } else {
        returned.to_token_stream()
    };

    let mut generics = input.generics.clone();
    if !generics.params.is_empty() {
        generics.make_where_clause().predicates.extend::<[syn::WherePredicate; 3]>([
            parse_quote!(Self: #sdk::Skill),
            parse_quote!(#dependency: ::core::marker::Send + ::core::marker::Sync),
            parse_quote!(#output: #sdk::skill::derive::serde::Serialize + 'static),
        ]);
    }
    let (declared, applied, bounds) = generics.split_for_impl();
    let turbofish = applied.as_turbofish();
    let name = &input.ident;
    let callee = &function.sig.ident;
    let wait = function.sig.asyncness.map(|_| quote!(.await));
    let finish = if is_result {
        quote_spanned!(returned.span()=> __returned.map_err(|error| (&&&#sdk::skill::derive::probe(&error)).__conversion().convert(error)))
    } else {
        quote_spanned!(returned.span()=> #sdk::skill::derive::plain_value((&__returned).__shape(), __returned))
    };
    let result = Ident::new("__returned", returned.span());
    let execute = quote_spanned! {callee.span()=>
        async fn execute
    };
    Ok(quote! {
        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        impl #declared #sdk::Execute<#dependency> for #name #applied #bounds {
            type Output = #output;

            #execute(self, __cx: &#sdk::Context<#dependency>) -> #sdk::Result<Self::Output> {
                use #sdk::skill::derive::methods::*;
                let #result = #callee #turbofish(#(#passed),*) #wait;
                #finish
            }
        }
    })
}

/// The error, and a skill as well, so that one mistake does not fail every use of it.
fn fallback(function: &ItemFn, error: &Error) -> TokenStream {
    // A struct cannot stand inside an `impl`.
    if function.sig.receiver().is_some() {
        return error.to_compile_error();
    }
    let sdk = sdk();
    let mut stripped = function.clone();
    let kept = function.sig.generics.params.iter().cloned();
    stripped.sig.generics.params =
        kept.filter(|parameter| !matches!(parameter, syn::GenericParam::Lifetime(_))).collect();
    let input = arguments_struct(&stripped, std::iter::empty());
    let definition = expand::fallback(&input, error);
    let name = &input.ident;
    let mut generics = input.generics.clone();
    generics.make_where_clause().predicates.push(parse_quote!(Self: #sdk::Skill));
    let (_, applied, _) = input.generics.split_for_impl();
    generics.params.push(parse_quote!(__D: ::core::marker::Send + ::core::marker::Sync));
    let (declared, _, bounds) = generics.split_for_impl();
    quote! {
        #input #definition
        impl #declared #sdk::Execute<__D> for #name #applied #bounds {
            type Output = ();

            async fn execute(self, _: &#sdk::Context<__D>) -> #sdk::Result<()> {
                ::core::unreachable!()
            }
        }
    }
}

/// `my_leave` becomes `MyLeave`.
fn struct_name(function: &Ident) -> Ident {
    let mut name = String::new();
    for word in function.unraw().to_string().split('_') {
        let mut letters = word.chars();
        name.extend(letters.next().into_iter().flat_map(char::to_uppercase));
        name.extend(letters);
    }
    if !name.starts_with(char::is_alphabetic) || name == "Self" {
        name.insert_str(0, "Skill");
    }
    format_ident!("{name}", span = function.span())
}

/// The compiler allows no doc comment or helper attribute on a parameter.
fn without_field_attributes(mut function: ItemFn) -> ItemFn {
    let is_for_a_field = |attribute: &Attribute| {
        ["doc", "serde", "schemars", "validate", "garde", "skill"]
            .iter()
            .any(|name| attribute.path().is_ident(name))
    };
    for input in &mut function.sig.inputs {
        if let FnArg::Typed(input) = input {
            input.attrs.retain(|attribute| !is_for_a_field(attribute));
        }
    }
    function
}
