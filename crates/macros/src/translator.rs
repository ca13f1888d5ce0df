//! A whole function, and its blocks and bindings.
//!
//! The code written here sees the tree's module as `__tree`. It binds each of the user's variables,
//! under the user's own identifier, to that variable's id.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{
    Attribute, Block, Expr, FnArg, GenericParam, Generics, Item, ItemFn, Label, Local, Pat, Path,
    Result, ReturnType, Stmt, TypeParamBound, WherePredicate,
};

/// Which attribute a function has.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Its tree is built for each choice of generics, so `rustc` fills them in.
    Kernel,
    /// It has one tree, whose type parameters the checker infers at each call.
    Device,
}

/// Translates one function.
#[derive(Default)]
pub struct Translator {
    /// The name of a device function, which it must not call.
    pub own_name: Option<Ident>,
    /// The type parameters that stay variables in the tree.
    pub generics: Vec<Ident>,
}

/// An error that underlines `tokens`.
pub fn refuse<T>(tokens: impl ToTokens, message: impl std::fmt::Display) -> Result<T> {
    Err(syn::Error::new_spanned(tokens, message))
}

/// The number of the line where `span` starts.
pub fn line(span: Span) -> TokenStream {
    quote_spanned!(span=> ::core::line!())
}

/// An expression of the tree.
pub fn node(span: Span, kind: TokenStream) -> TokenStream {
    let line = line(span);
    quote!(__tree::Expr::new(#line, __tree::Kind::#kind))
}

/// An `Option` of the tree.
pub fn optional(value: Option<impl ToTokens>) -> TokenStream {
    match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}

/// A `String` of the tree.
pub fn text(text: &str) -> TokenStream {
    quote!(::std::string::String::from(#text))
}

/// The name of a label, if there is one.
pub fn label(label: Option<&syn::Lifetime>) -> TokenStream {
    optional(label.map(|label| text(&label.ident.to_string())))
}

/// A variable of the expansion that the user's cannot shadow.
pub fn hidden(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

impl Translator {
    pub fn new(function: &ItemFn, role: Role) -> Result<Self> {
        let signature = &function.sig;
        refuse_conditions(&function.block)?;
        refuse_foreign_bounds(&signature.generics)?;
        let mut translator = Self::default();
        if role == Role::Device {
            translator.own_name = Some(signature.ident.clone());
            translator.generics = type_parameters(&signature.generics)?;
        }
        Ok(translator)
    }

    /// Statements that build the function's tree.
    pub fn translate(&self, function: &ItemFn, identity: TokenStream) -> Result<TokenStream> {
        let signature = &function.sig;
        let mut bindings = TokenStream::new();
        let mut parameters = Vec::new();
        for parameter in &signature.inputs {
            if let FnArg::Typed(parameter) = parameter {
                let pattern = pattern(&parameter.pat, &mut bindings)?;
                let ty = self.ty(&parameter.ty)?;
                parameters.push(quote!((#pattern, #ty)));
            }
        }
        let result = match &signature.output {
            ReturnType::Default => quote!(__tree::Type::UNIT),
            ReturnType::Type(_, ty) => self.ty(ty)?,
        };
        let body = self.block(&function.block, None)?;
        let name = text(&signature.ident.unraw().to_string());
        let (span, generics) = (signature.ident.span(), self.generics.len());
        let (file, line) = (quote_spanned!(span=> ::core::file!()), line(span));
        let locals = hidden("__locals");
        let (parameter_names, positions) = (&self.generics, 0..generics);
        Ok(quote! {
            #(type #parameter_names = __tree::Open<#positions>;)*
            let mut #locals = ::std::vec::Vec::new();
            #bindings
            __tree::Function {
                name: #name,
                identity: ::std::string::String::from(#identity),
                file: ::std::sync::Arc::from(#file),
                line: #line,
                generics: #generics,
                parameters: ::std::vec![#(#parameters),*],
                result: #result,
                body: #body,
                locals: #locals,
                barriers_anywhere: false,
            }
        })
    }

    pub fn block(&self, block: &Block, name: Option<&Label>) -> Result<TokenStream> {
        let list = hidden("__statements");
        let mut steps = TokenStream::new();
        let mut value = None;
        for (position, statement) in block.stmts.iter().enumerate() {
            let statement = match statement {
                Stmt::Local(local) => {
                    steps.extend(self.local(local, &list)?);
                    continue;
                }
                Stmt::Item(item @ (Item::Const(_) | Item::Type(_) | Item::Use(_))) => {
                    item.to_tokens(&mut steps);
                    continue;
                }
                Stmt::Item(item) => return refuse(item, "move this item out of the function"),
                Stmt::Expr(expr, None) if position + 1 == block.stmts.len() => {
                    value = Some(self.operand(expr)?);
                    continue;
                }
                Stmt::Expr(expr, _) => self.expr(expr)?,
                Stmt::Macro(statement) => self.assertion(&statement.mac)?,
            };
            steps.extend(quote!(#list.push(#statement);));
        }
        let (label, value) = (label(name.map(|label| &label.name)), optional(value));
        let block = node(
            block.brace_token.span.open(),
            quote!(Block { label: #label, statements: #list, value: #value }),
        );
        Ok(quote!({
            let mut #list = ::std::vec::Vec::new();
            #steps
            #block
        }))
    }

    /// Statements that add a `let` to `list`, and bind its variables for what follows.
    fn local(&self, local: &Local, list: &Ident) -> Result<TokenStream> {
        let (names, ty) = match &local.pat {
            Pat::Type(typed) => (&*typed.pat, self.ty(&typed.ty)?),
            other => (other, quote!(__tree::Type::Unknown)),
        };
        if let Some((keyword, _)) = local.init.as_ref().and_then(|init| init.diverge.as_ref()) {
            return refuse(keyword, "kernels have no `let ... else`: use `if`");
        }
        let value = self.optional_operand(local.init.as_ref().map(|init| &*init.expr))?;
        let mut bindings = TokenStream::new();
        let pattern = pattern(names, &mut bindings)?;
        let held = hidden("__value");
        let statement = node(local.let_token.span, quote!(Let(#pattern, #ty, #held)));
        Ok(quote! {
            let #held = #value;
            #bindings
            #list.push(#statement);
        })
    }

    /// An expression inside another.
    pub fn operand(&self, expr: &Expr) -> Result<TokenStream> {
        let expr = self.expr(expr)?;
        Ok(quote!(__tree::Expr::boxed(#expr)))
    }

    pub fn optional_operand(&self, expr: Option<&Expr>) -> Result<TokenStream> {
        Ok(optional(expr.map(|expr| self.operand(expr)).transpose()?))
    }

    /// A `Vec` of expressions.
    pub fn list<'a>(&self, list: impl IntoIterator<Item = &'a Expr>) -> Result<TokenStream> {
        let list = (list.into_iter().map(|expr| self.expr(expr))).collect::<Result<Vec<_>>>()?;
        Ok(quote!(::std::vec![#(#list),*]))
    }
}

/// A pattern of the tree, which must come after the statements that this adds to `bindings`.
pub fn pattern(pat: &Pat, bindings: &mut TokenStream) -> Result<TokenStream> {
    let (kind, parts) = match pat {
        Pat::Wild(_) => return Ok(quote!(__tree::Pattern::Ignore)),
        Pat::Paren(inner) => return pattern(&inner.pat, bindings),
        Pat::Ident(binding) if binding.by_ref.is_none() && binding.subpat.is_none() => {
            let (ident, locals) = (&binding.ident, hidden("__locals"));
            let (name, mutable) = (ident.unraw().to_string(), binding.mutability.is_some());
            bindings.extend(quote! {
                let #ident = __tree::LocalId::new(&mut #locals, #name, #mutable);
            });
            return Ok(quote!(__tree::Pattern::Bind(#ident)));
        }
        Pat::Tuple(tuple) => (quote!(Tuple), &tuple.elems),
        Pat::Slice(array) => (quote!(Array), &array.elems),
        other => {
            return refuse(
                other,
                "kernels do not have this pattern: use a name, `_`, or a tuple or array of them",
            );
        }
    };
    let parts = (parts.iter().map(|part| pattern(part, bindings))).collect::<Result<Vec<_>>>()?;
    Ok(quote_spanned!(pat.span()=> __tree::Pattern::#kind(::std::vec![#(#parts),*])))
}

fn type_parameters(generics: &Generics) -> Result<Vec<Ident>> {
    (generics.params.iter())
        .filter_map(|parameter| match parameter {
            GenericParam::Type(parameter) => Some(Ok(parameter.ident.clone())),
            GenericParam::Lifetime(_) => None,
            GenericParam::Const(_) => Some(refuse(
                parameter,
                "a device function has no `const` parameters: pass a number, or take `&[T]` and \
                 ask its `len()`, which are both folded",
            )),
        })
        .collect()
}

/// Each trait that `generics` ask of a type.
pub fn bounds(generics: &Generics) -> impl Iterator<Item = (TokenStream, &Path)> {
    let clauses = generics.where_clause.iter().flat_map(|w| &w.predicates);
    let stated_later = clauses.filter_map(|clause| match clause {
        WherePredicate::Type(clause) => Some((clause.bounded_ty.to_token_stream(), &clause.bounds)),
        _ => None,
    });
    let stated = (generics.type_params()).map(|ty| (ty.ident.to_token_stream(), &ty.bounds));
    stated.chain(stated_later).flat_map(|(ty, bounds)| {
        bounds.iter().filter_map(move |bound| match bound {
            TypeParamBound::Trait(bound) => Some((ty.clone(), &bound.path)),
            _ => None,
        })
    })
}

pub fn has_bound(generics: &Generics, parameter: &Ident, name: &str) -> bool {
    bounds(generics).any(|(ty, bound)| {
        *parameter == ty.to_string() && bound.segments.last().is_some_and(|last| last.ident == name)
    })
}

/// The methods of another trait could have the names of ours, and mean something else.
fn refuse_foreign_bounds(generics: &Generics) -> Result<()> {
    const KNOWN: [&str; 6] = ["Scalar", "Number", "Ordered", "Integer", "Real", "Copy"];
    for (_, bound) in bounds(generics) {
        if let Some(last) = bound.segments.last()
            && !KNOWN.iter().any(|known| last.ident == known)
        {
            return refuse(
                bound,
                "kernels have no other traits than `Scalar`, `Number`, `Ordered`, `Integer` and \
                 `Real`: use one of those",
            );
        }
    }
    Ok(())
}

/// An attribute sees a body before `cfg` has removed anything from it.
fn refuse_conditions(body: &Block) -> Result<()> {
    struct Search<'a>(Option<&'a Attribute>);

    impl<'a> Visit<'a> for Search<'a> {
        fn visit_attribute(&mut self, attribute: &'a Attribute) {
            if attribute.path().is_ident("cfg") {
                self.0.get_or_insert(attribute);
            }
        }
    }

    let mut search = Search(None);
    search.visit_block(body);
    match search.0 {
        Some(attribute) => refuse(
            attribute,
            "kernels have no `cfg` inside them: test a `const` with `if`, which is folded",
        ),
        None => Ok(()),
    }
}
