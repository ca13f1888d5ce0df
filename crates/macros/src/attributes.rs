//! The items that each attribute expands to.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Expr, FnArg, GenericParam, ItemFn, Path, Result, ReturnType, Signature, Type, parse_quote,
};

use crate::meanings::confirm;
use crate::translator::{Role, Translator, has_bound, hidden, refuse};
use crate::types::{Borrowed, ungroup, view_name};

pub fn kernel(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let root = root(options)?;
    let private = quote!(#root::kernel::__private);
    let function = function(item)?;
    let ItemFn {
        attrs, vis, sig, ..
    } = &function;
    if let ReturnType::Type(_, ty) = &sig.output {
        return refuse(
            ty,
            "a kernel returns nothing: store the result in a `&mut` array",
        );
    }
    let parameters = (sig.inputs.iter())
        .map(|parameter| launch_parameter(parameter, &private))
        .collect::<Result<Vec<_>>>()?;
    let arguments = (sig.generics.params.iter())
        .map(|parameter| match parameter {
            GenericParam::Type(parameter) => Ok(&parameter.ident),
            GenericParam::Const(parameter) => Ok(&parameter.ident),
            GenericParam::Lifetime(_) => refuse(parameter, "a kernel needs no lifetime: remove it"),
        })
        .collect::<Result<Vec<_>>>()?;
    let Translation { function, tree, .. } =
        Translation::of(&function, Role::Kernel, &private, quote!(""));
    let block = &function.block;
    let (name, inputs) = (&sig.ident, &sig.inputs);
    let (generics, bounds) = (&sig.generics, &sig.generics.where_clause);
    let (body_lints, tree_lints) = (body_lints(), tree_lints());
    // The type of a function item is its own for each choice of generics, so it names the kernel.
    Ok(quote! {
        #(#attrs)*
        #[must_use = "a kernel does nothing until it is launched"]
        #[allow(clippy::type_complexity)]
        #vis fn #name #generics() -> #root::Kernel<(#(#parameters,)*)> #bounds {
            #[allow(dead_code)]
            #body_lints
            fn __anabranch_body #generics(#inputs) #bounds #block

            #tree_lints
            fn __anabranch_tree #generics() -> #private::Function #bounds {
                #tree
            }

            #root::Kernel::new(
                ::core::any::Any::type_id(&__anabranch_tree::<#(#arguments),*>),
                __anabranch_tree::<#(#arguments),*>,
            )
        }
    })
}

pub fn device(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let root = root(options)?;
    let private = quote!(#root::kernel::__private);
    let function = function(item)?;
    let identity = quote!(::core::any::type_name::<Self>());
    let Translation {
        function,
        tree,
        is_refused,
    } = Translation::of(&function, Role::Device, &private, identity);
    let (vis, name) = (&function.vis, &function.sig.ident);
    let (body_lints, tree_lints) = (body_lints(), tree_lints());
    let callable = match is_refused {
        false => callable(&function.sig, &private),
        true => quote! {
            impl<__F> #private::Callable<__F> for #name {
                fn callee(_: __F) -> #private::Callee {
                    #private::device::<Self>()
                }
            }
        },
    };
    Ok(quote! {
        #body_lints
        #function

        #[doc(hidden)]
        #[derive(Clone, Copy, Debug)]
        #tree_lints
        #vis enum #name {}

        #tree_lints
        impl #private::Device for #name {
            fn tree() -> #private::Function {
                #tree
            }
        }

        #tree_lints
        const _: () = { #callable };
    })
}

/// What both attributes make of a function.
struct Translation {
    /// The function, with the check of its names inside it.
    function: ItemFn,
    /// Statements that build its tree.
    tree: TokenStream,
    is_refused: bool,
}

impl Translation {
    /// A refusal takes the place of the tree alone, so that uses of the function raise no more errors.
    fn of(function: &ItemFn, role: Role, private: &TokenStream, identity: TokenStream) -> Self {
        let mut checked = function.clone();
        let tree = Translator::new(function, role).and_then(|translator| {
            let tree = translator.translate(function, identity)?;
            let check = confirm(function, &translator.generics, private);
            checked.block.stmts.splice(0..0, check);
            Ok(tree)
        });
        let is_refused = tree.is_err();
        let tree = tree.unwrap_or_else(syn::Error::into_compile_error);
        Self {
            function: checked,
            tree: quote!(use #private as __tree; #tree),
            is_refused,
        }
    }
}

/// Lets kernels call a device function, wherever its name means it and no other function.
fn callable(signature: &Signature, private: &TokenStream) -> TokenStream {
    let (name, output, generics) = (&signature.ident, &signature.output, &signature.generics);
    let parameters = Vec::from_iter(generics.type_params().map(|parameter| &parameter.ident));
    let samples = (parameters.iter()).map(|name| match has_bound(generics, name, "Integer") {
        true => quote!(::core::primitive::i32),
        false => quote!(::core::primitive::f64),
    });
    let positions = 0..parameters.len();
    let lifetimes = generics.lifetimes().map(|parameter| &parameter.lifetime);
    let inputs = signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(input) => Some(&input.ty),
        FnArg::Receiver(_) => None,
    });
    let (written, text) = (hidden("__written"), name.unraw().to_string());
    quote! {
        #(
            type #parameters = #samples;
            impl #private::Sample<#positions> for #name {
                type Type = #parameters;
            }
        )*

        #[diagnostic::do_not_recommend]
        impl<#(#lifetimes,)* __F> #private::Callable<__F> for #name
        where
            __F: 'static + ::core::ops::Fn(#(#inputs),*) #output,
        {
            fn callee(#written: __F) -> #private::Callee {
                #private::if_same(&#written, &[&#name::<#(#parameters),*>], #text, #private::device::<Self>())
            }
        }
    }
}

/// Lints whose advice leads out of the kernel language.
fn body_lints() -> TokenStream {
    quote! {
        #[allow(
            unknown_lints,
            unstable_name_collisions,
            clippy::comparison_chain,
            clippy::explicit_counter_loop,
            clippy::manual_checked_ops,
            clippy::manual_find,
            clippy::manual_memcpy,
            clippy::manual_midpoint,
            clippy::manual_range_contains,
            clippy::manual_slice_fill,
            clippy::manual_swap,
            clippy::needless_range_loop,
            clippy::too_many_arguments,
        )]
    }
}

/// The tree repeats the user's tokens, which have had their lints once.
fn tree_lints() -> TokenStream {
    quote! {
        #[allow(
            deprecated,
            nonstandard_style,
            unreachable_pub,
            unused,
            unused_qualifications,
            clippy::all,
            clippy::nursery,
            clippy::pedantic,
        )]
    }
}

/// The path of the `anabranch` crate.
fn root(options: TokenStream) -> Result<Path> {
    let mut root = parse_quote!(::anabranch);
    let parser = syn::meta::parser(|option| {
        if !option.path.is_ident("crate") {
            return Err(option.error("the only option is `crate = path`"));
        }
        root = option.value()?.parse()?;
        Ok(())
    });
    parser.parse2(options)?;
    Ok(root)
}

fn function(item: TokenStream) -> Result<ItemFn> {
    let mut function = match syn::parse2(item)? {
        syn::Item::Fn(function) => function,
        other => return refuse(other, "put this attribute on a free function"),
    };
    let signature = &function.sig;
    if let Some(receiver) = signature.receiver() {
        return refuse(receiver, "kernels have no methods: write a free function");
    }
    if signature.asyncness.is_some() || signature.unsafety.is_some() || signature.abi.is_some() {
        return refuse(signature, "remove `async`, `unsafe` or `extern`");
    }
    Ungroup.visit_block_mut(&mut function.block);
    Ok(function)
}

/// `rustc` ignores the invisible parentheses around a `$x:expr` once they have been through an
/// attribute. Without them, `syn` prints real ones wherever precedence needs them.
struct Ungroup;

impl VisitMut for Ungroup {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        while let Expr::Group(group) = expr {
            *expr = (*group.expr).clone();
        }
        visit_mut::visit_expr_mut(self, expr);
    }
}

/// What a launch passes for a parameter.
fn launch_parameter(parameter: &FnArg, private: &TokenStream) -> Result<TokenStream> {
    const ADVICE: &str = "a kernel takes numbers by value, and arrays as `&[T]`, `&mut [T]` or \
        references to `ArrayRef1<T>` to `ArrayRef4<T>`";
    let FnArg::Typed(parameter) = parameter else {
        return refuse(parameter, ADVICE);
    };
    match ungroup(&parameter.ty) {
        ty @ Type::Path(_) if Borrowed::of(ty).is_none() && view_name(ty).is_none() => {
            Ok(quote!(#ty))
        }
        Type::Reference(reference) => {
            let Some(Borrowed { element, axes }) = Borrowed::of(&reference.elem) else {
                return refuse(reference, ADVICE);
            };
            let axes = quote::format_ident!("Ix{axes}");
            Ok(match reference.mutability {
                Some(_) => quote!(#private::InOut<#element, #private::#axes>),
                None => quote!(#private::In<#element, #private::#axes>),
            })
        }
        other => refuse(other, ADVICE),
    }
}
