//! Has `rustc` confirm that what is named like a built-in is one.
//!
//! The tree takes a method, a type's function or constant, a bound and a macro by its name. So the
//! expansion has a copy of the function that is never run. Beside each such name the copy brings a
//! *rival* of the same name into scope. What belongs to a type or to its bounds beats the rival. What
//! belongs to another trait, or is another macro, ties with it, and that is an error.

use std::collections::BTreeMap;

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ExprMethodCall, ExprPath, ItemFn, Macro, Stmt, parse_quote};

use crate::calls::{
    associated, declaring_trait, is_method, is_on_whole_arrays, is_primitive, is_through_trait,
};
use crate::control::macro_arguments;
use crate::expressions::ungroup;
use crate::translator::{bounds, has_bound, hidden};
use crate::types::is_open;
use crate::views::{Cut, cuts, path_to};

/// The copy of a function whose tree could be built, if it has anything to confirm. `open` has the
/// type parameters that stay variables in the tree.
pub fn confirm(function: &ItemFn, open: &[Ident], private: &TokenStream) -> Option<Stmt> {
    let (mut signature, mut body) = (function.sig.clone(), function.block.clone());
    let mut copy = Confirmer {
        open,
        rivals: BTreeMap::new(),
        is_needed: false,
    };
    copy.visit_block_mut(&mut body);
    let bounds = bounds(&signature.generics).map(|(ty, bound)| {
        match bound
            .segments
            .last()
            .is_some_and(|last| last.ident == "Copy")
        {
            true => quote!({
                #[derive(::core::clone::Clone)]
                struct __Copied;
                impl #bound for __Copied {}
                __names::is_copy::<__Copied>();
            }),
            false => quote_spanned!(bound.span()=> <#ty as #bound>::IS_FROM_ANABRANCH_KERNEL;),
        }
    });
    let bounds = Vec::from_iter(bounds);
    if !copy.is_needed && bounds.is_empty() {
        return None;
    }
    let names = quote!(#private::names);
    for parameter in signature.generics.type_params_mut() {
        let is_ord = has_bound(&function.sig.generics, &parameter.ident, "Integer");
        let marks = ["Parameter", "Receiver", "NotComplexFloat", "NotOrd"];
        for mark in marks.iter().filter(|&&mark| !(is_ord && mark == "NotOrd")) {
            let mark = format_ident!("{mark}");
            parameter.bounds.push(parse_quote!(#names::#mark));
        }
    }
    (signature.ident, signature.constness) = (format_ident!("__anabranch_names"), None);
    let rivals = copy.rivals.values();
    // Nothing after the loop can be reached, so borrows are not checked there.
    Some(parse_quote! {
        #[allow(warnings, unused, path_statements, unstable_name_collisions, nonstandard_style)]
        #[allow(deprecated, unreachable_pub, unused_qualifications, unused_results)]
        #[allow(clippy::all, clippy::nursery, clippy::pedantic, clippy::restriction)]
        #signature {
            use #names as __names;
            #(#rivals)*
            loop {}
            #(#bounds)*
            #body
        }
    })
}

/// What `rustc` tries as a method's `self`, of a `T` that is no reference. It takes the first that
/// has the method, so each needs a rival of its own.
#[derive(Clone, Copy, PartialEq)]
enum Receiver {
    Value,
    Reference,
    MutableReference,
    ReferenceToReference,
    MutableReferenceToReference,
}

impl Receiver {
    const ALL: [Self; 5] = [
        Self::Value,
        Self::Reference,
        Self::MutableReference,
        Self::ReferenceToReference,
        Self::MutableReferenceToReference,
    ];

    fn types(self) -> Vec<TokenStream> {
        match self {
            Self::Value => vec![quote!(T)],
            Self::Reference => vec![quote!(&T)],
            Self::MutableReference => vec![quote!(&mut T)],
            Self::ReferenceToReference => vec![quote!(&&T), quote!(&&mut T)],
            Self::MutableReferenceToReference => vec![quote!(&mut &T), quote!(&mut &mut T)],
        }
    }
}

/// Which types get a rival. Where a trait gives the others the built-in, that trait is their rival.
#[derive(Clone, Copy)]
struct Rivalry {
    mark: &'static str,
    known_trait: Option<&'static str>,
}

impl Rivalry {
    /// `receiver` is `None` for a path.
    fn of(name: &str, receiver: Option<Receiver>) -> Self {
        let (mark, known_trait) = match (declaring_trait(name), name, receiver) {
            (_, "abs" | "conj" | "powi", Some(Receiver::Value)) => {
                ("NotComplexFloat", Some("ComplexFloat"))
            }
            (Some("Ord"), ..) => ("NotOrd", None),
            (Some("Real"), _, None | Some(Receiver::Value)) => ("Parameter", Some("Real")),
            (Some("Number"), _, None | Some(Receiver::Reference)) => ("Parameter", Some("Number")),
            _ => ("Receiver", None),
        };
        Self { mark, known_trait }
    }
}

struct Confirmer<'a> {
    open: &'a [Ident],
    /// The items that define each rival, by the name of its module.
    rivals: BTreeMap<Ident, TokenStream>,
    is_needed: bool,
}

impl Confirmer<'_> {
    /// Statements that bring the rivals of `name` into scope.
    fn rivals(
        &mut self,
        name: &Ident,
        receiver: Option<Receiver>,
        arguments: usize,
    ) -> TokenStream {
        let Rivalry { mark, known_trait } = Rivalry::of(&name.to_string(), receiver);
        let receiver = receiver.unwrap_or(Receiver::Value);
        let module = format_ident!("__{name}_{arguments}_{}_{mark}", receiver as u8);
        self.rivals.entry(module.clone()).or_insert_with(|| {
            let (mark, types) = (format_ident!("{mark}"), receiver.types());
            let maybe_sized =
                (receiver != Receiver::Value).then(|| quote!(+ ?::core::marker::Sized));
            let parameter = match is_on_whole_arrays(name) {
                true => quote!(_: impl ::core::marker::Sized),
                false => quote!(_: ()),
            };
            let parameters = vec![parameter; arguments];
            quote! {
                mod #module {
                    pub trait BuiltIntoKernels: ::core::marker::Sized {
                        fn #name(self, #(#parameters),*) {}
                    }
                }
                #(impl<T: __names::#mark #maybe_sized> #module::BuiltIntoKernels for #types {})*
            }
        });
        let known_trait = known_trait.map(|name| format_ident!("{name}")).into_iter();
        quote!(use #module::BuiltIntoKernels as _; #(use __names::#known_trait as _;)*)
    }

    fn method(&mut self, call: &ExprMethodCall) -> TokenStream {
        let (held, name, arguments) = (hidden("__receiver"), &call.method, &call.args);
        let mut samples = vec![quote!(__names::anything()); arguments.len()];
        let (mut arguments, mut bindings) = (arguments.to_token_stream(), TokenStream::new());
        // These are generic over their arguments, so the trials need the real ones.
        if is_on_whole_arrays(name) {
            for (position, (sample, argument)) in samples.iter_mut().zip(&call.args).enumerate() {
                *sample = hidden(&format!("__argument{position}")).into_token_stream();
                bindings.extend(quote!(let #sample = #argument;));
            }
            arguments = quote!(#(#samples),*);
        }
        let trials = Receiver::ALL.map(|receiver| {
            let rivals = self.rivals(name, Some(receiver), samples.len());
            quote!({ #rivals (*#held).#name(#(#samples),*); })
        });
        if let Some(Expr::Call(axis)) = call.args.first().map(ungroup)
            && let Some(path) = path_to(&axis.func, "Axis")
        {
            bindings.extend(quote!(__names::same(#path, __names::Axis);));
        }
        let (receiver, turbofish) = (&call.receiver, &call.turbofish);
        quote!({
            let #held = &(#receiver);
            #bindings
            #(#trials)*
            (*#held).#name #turbofish(#arguments)
        })
    }

    /// A type's function, or with `is_constant` its constant.
    fn path(&mut self, path: &ExprPath, is_constant: bool) -> Option<TokenStream> {
        let (owner, name) = associated(path)?;
        let stated_trait = path.qself.as_ref().is_some_and(|ty| ty.position > 0);
        if is_constant && stated_trait {
            let mut mark = path.clone();
            mark.path.segments.last_mut()?.ident =
                Ident::new("IS_FROM_ANABRANCH_KERNEL", name.span());
            return Some(quote!({ #mark; #path }));
        } else if stated_trait || is_through_trait(&owner, name) {
            let stated = path.path.segments.iter().nth_back(1)?.ident.to_string();
            let known = match &stated[..] {
                known @ ("Float" | "ComplexFloat") => known,
                _ => declaring_trait(&name.to_string()).unwrap_or("Float"),
            };
            let known = format_ident!("{known}");
            return Some(quote!(__names::same(#path, __names::#known::#name)));
        }
        // `From` is every type's, and is always in scope.
        let rivals = (name != "from").then(|| self.rivals(name, None, 0));
        // A module may have a primitive type's name.
        Some(match is_primitive(&owner) && !is_constant {
            true => quote!({ #rivals __names::same(#path, <#owner>::#name) }),
            false => quote!({ #rivals #path }),
        })
    }

    /// `s!` or `assert!`.
    fn invocation(&mut self, call: &Macro) -> Option<TokenStream> {
        if let Some(cuts) = cuts(call) {
            let (mut cuts, name) = (cuts.ok()?, &call.path);
            let mut checks = vec![quote!({ use __names::macros::*; #name![..]; })];
            for Cut { what, step } in &mut cuts {
                checks.extend(
                    path_to(what, "NewAxis")
                        .map(|path| quote!(__names::same(#path, __names::NewAxis);)),
                );
                step.iter_mut()
                    .chain([what])
                    .for_each(|number| self.visit_expr_mut(number));
            }
            return Some(quote!({ #(#checks)* __names::macros::s![#cuts] }));
        }
        let (mut condition, name) = (macro_arguments(call).ok()?.into_iter().next()?, &call.path);
        self.visit_expr_mut(&mut condition);
        Some(quote!({
            { use __names::macros::*; #name!(true); }
            ::core::assert!(#condition);
        }))
    }

    fn replace(&mut self, expr: &mut Expr, confirmed: Option<TokenStream>) {
        if let Some(confirmed) = confirmed {
            (*expr, self.is_needed) = (Expr::Verbatim(quote!((#confirmed))), true);
        }
    }
}

impl VisitMut for Confirmer<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Call(call) => {
                (call.args.iter_mut()).for_each(|argument| self.visit_expr_mut(argument));
                if let Expr::Path(path) = ungroup(&call.func) {
                    let confirmed = self.path(path, false);
                    self.replace(&mut call.func, confirmed);
                }
            }
            // `rustc` computes the length, as it does every constant.
            Expr::Repeat(repeat) => self.visit_expr_mut(&mut repeat.expr),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
        let confirmed = match &*expr {
            Expr::MethodCall(call) if is_method(&call.method) => Some(self.method(call)),
            Expr::Path(path) if is_open(path, self.open) => self.path(path, true),
            Expr::Macro(call) => self.invocation(&call.mac),
            _ => None,
        };
        self.replace(expr, confirmed);
    }

    fn visit_stmt_mut(&mut self, statement: &mut Stmt) {
        if let Stmt::Macro(call) = statement {
            let (attrs, mac) = (Vec::new(), call.mac.clone());
            *statement = Stmt::Expr(Expr::Macro(syn::ExprMacro { attrs, mac }), parse_quote!(;));
        }
        if !matches!(statement, Stmt::Item(_)) {
            visit_mut::visit_stmt_mut(self, statement);
        }
    }

    fn visit_type_mut(&mut self, _: &mut syn::Type) {}

    fn visit_path_mut(&mut self, _: &mut syn::Path) {}
}
