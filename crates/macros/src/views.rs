//! Ranges of slices, and the methods of `ndarray` that give views.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, ExprMethodCall, ExprPath, ExprRange, Macro, RangeLimits, Result, Token};

use crate::expressions::ungroup;
use crate::translator::{Translator, line, node, refuse};

/// What `s!` takes for one axis.
pub struct Cut {
    pub what: Expr,
    pub step: Option<Expr>,
}

impl Parse for Cut {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let what = input.parse()?;
        let step = input.parse::<Option<Token![;]>>()?.map(|_| input.parse());
        Ok(Self {
            what,
            step: step.transpose()?,
        })
    }
}

impl ToTokens for Cut {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let (what, step) = (&self.what, self.step.iter());
        tokens.extend(quote!(#what #(; #step)*));
    }
}

/// The arguments of `call`, if that is `s!`.
pub fn cuts(call: &Macro) -> Option<Result<Punctuated<Cut, Token![,]>>> {
    let is_s = call.path.segments.last()?.ident == "s";
    is_s.then(|| call.parse_body_with(Punctuated::parse_terminated))
}

/// The path that `expr` is, if that ends in `name`.
pub fn path_to<'a>(expr: &'a Expr, name: &str) -> Option<&'a ExprPath> {
    match ungroup(expr) {
        Expr::Path(path) if path.path.segments.last()?.ident == name => Some(path),
        _ => None,
    }
}

fn builtin(span: Span, name: &str, arguments: &[TokenStream]) -> TokenStream {
    let line = line(span);
    quote!(__tree::builtin(#line, #name, ::core::option::Option::None, ::std::vec![#(#arguments),*]))
}

fn integer(span: Span, number: u64) -> TokenStream {
    let line = line(span);
    quote!(__tree::integer(#line, #number))
}

impl Translator {
    /// `array[range]`.
    pub fn subslice(&self, array: &Expr, range: &ExprRange, span: Span) -> Result<TokenStream> {
        let start = range.start.as_ref().map(|start| self.expr(start));
        let mut arguments = vec![self.expr(array)?, start.unwrap_or(Ok(integer(span, 0)))?];
        arguments.extend(range.end.as_ref().map(|end| self.expr(end)).transpose()?);
        let name = match range.limits {
            RangeLimits::HalfOpen(_) => "range",
            RangeLimits::Closed(_) => "range_through",
        };
        let view = builtin(span, name, &arguments);
        Ok(node(span, quote!(Dereference(#view.boxed()))))
    }

    /// The view that `call` takes of `array`, if it is such a method.
    pub fn view(&self, call: &ExprMethodCall, array: &TokenStream) -> Result<Option<TokenStream>> {
        let (span, name, array) = (call.method.span(), call.method.to_string(), array.clone());
        let arguments = Vec::from_iter(call.args.iter().map(ungroup));
        Ok(Some(
            match (name.trim_end_matches("_mut"), &arguments[..]) {
                ("view", []) => builtin(span, "as_view", &[array]),
                (name @ ("row" | "column"), [index]) => {
                    let axis = integer(span, (name == "column").into());
                    builtin(span, "index_axis", &[array, axis, self.expr(index)?])
                }
                ("index_axis", [Expr::Call(axis), index])
                    if path_to(&axis.func, "Axis").is_some() && axis.args.len() == 1 =>
                {
                    builtin(
                        span,
                        "index_axis",
                        &[array, self.expr(&axis.args[0])?, self.expr(index)?],
                    )
                }
                ("index_axis", _) => {
                    return refuse(
                        call,
                        "name the axis in the call, as in `a.index_axis(Axis(0), i)`",
                    );
                }
                ("slice", [Expr::Macro(argument)]) if cuts(&argument.mac).is_some() => {
                    self.sliced(array, &argument.mac)?
                }
                ("slice", _) => {
                    return refuse(
                        call,
                        "write the ranges in the call, as in `a.slice(s![1.., ..;2])`",
                    );
                }
                _ => return Ok(None),
            },
        ))
    }

    fn sliced(&self, array: TokenStream, call: &Macro) -> Result<TokenStream> {
        let (span, mut axis) = (call.path.span(), 0);
        let signed = |number: Option<&Expr>, default| -> Result<_> {
            let number = number.map_or(Ok(integer(span, default)), |number| self.expr(number))?;
            Ok(quote!(__tree::signed(#number)))
        };
        let mut view = builtin(span, "as_view", &[array]);
        for Cut { what, step } in cuts(call).transpose()?.unwrap_or_default() {
            let mut arguments = vec![view, integer(span, axis)];
            let name = match ungroup(&what) {
                Expr::Range(range) => {
                    arguments.push(signed(range.start.as_deref(), 0)?);
                    arguments.extend(
                        range
                            .end
                            .as_deref()
                            .map(|end| signed(Some(end), 0))
                            .transpose()?,
                    );
                    arguments.push(signed(step.as_ref(), 1)?);
                    match (&range.end, range.limits) {
                        (None, _) => "s_from",
                        (_, RangeLimits::HalfOpen(_)) => "s_to",
                        (_, RangeLimits::Closed(_)) => "s_through",
                    }
                }
                new if path_to(new, "NewAxis").is_some() => {
                    arguments.push(integer(span, 1));
                    "insert_axis"
                }
                index => {
                    arguments.push(signed(Some(index), 0)?);
                    "s_index"
                }
            };
            axis += u64::from(name != "s_index");
            view = builtin(span, name, &arguments);
        }
        Ok(view)
    }
}
