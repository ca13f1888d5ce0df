//! Branches, loops and jumps, and the advice for the expressions that kernels do not have.

use proc_macro2::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Block, Expr, ExprForLoop, ExprLit, Label, Lit, Macro, RangeLimits, Result, Token};

use crate::expressions::ungroup;
use crate::translator::{Translator, hidden, label, node, optional, pattern, refuse, text};

impl Translator {
    pub fn control(&self, expr: &Expr) -> Result<TokenStream> {
        let (span, kind) = match expr {
            Expr::If(branch) => {
                let condition = self.operand(&branch.cond)?;
                let then = self.body(&branch.then_branch)?;
                let otherwise = branch.else_branch.as_ref().map(|(_, block)| &**block);
                let otherwise = self.optional_operand(otherwise)?;
                let kind = quote!(If(#condition, #then, #otherwise));
                (branch.if_token.span, kind)
            }
            Expr::While(it) => (
                it.while_token.span,
                self.repetition(it.label.as_ref(), Some(&it.cond), &it.body)?,
            ),
            Expr::Loop(it) => (
                it.loop_token.span,
                self.repetition(it.label.as_ref(), None, &it.body)?,
            ),
            Expr::ForLoop(it) => return self.for_loop(it),
            Expr::Break(jump) => {
                let label = label(jump.label.as_ref());
                let value = self.optional_operand(jump.expr.as_deref())?;
                (jump.break_token.span, quote!(Break(#label, #value)))
            }
            Expr::Continue(jump) => {
                let label = label(jump.label.as_ref());
                (jump.continue_token.span, quote!(Continue(#label)))
            }
            Expr::Return(jump) => {
                let value = self.optional_operand(jump.expr.as_deref())?;
                (jump.return_token.span, quote!(Return(#value)))
            }
            Expr::Match(it) => {
                return refuse(
                    it.match_token,
                    "kernels have no `match`: use `if` and `else`",
                );
            }
            other => return refuse(other, advice(other)),
        };
        Ok(node(span, kind))
    }

    fn body(&self, block: &Block) -> Result<TokenStream> {
        let block = self.block(block, None)?;
        Ok(quote!(__tree::Expr::boxed(#block)))
    }

    fn repetition(
        &self,
        name: Option<&Label>,
        condition: Option<&Expr>,
        body: &Block,
    ) -> Result<TokenStream> {
        let label = label(name.map(|label| &label.name));
        let (condition, body) = (self.optional_operand(condition)?, self.body(body)?);
        Ok(quote!(Loop { label: #label, condition: #condition, body: #body }))
    }

    fn for_loop(&self, it: &ExprForLoop) -> Result<TokenStream> {
        let (held, range) = (hidden("__range"), self.range(&it.expr)?);
        let mut bindings = TokenStream::new();
        let counter = pattern(&it.pat, &mut bindings)?;
        let label = label(it.label.as_ref().map(|label| &label.name));
        let body = self.body(&it.body)?;
        let kind = quote!(For { label: #label, counter: #counter, range: #held, body: #body });
        let node = node(it.for_token.span, kind);
        Ok(quote!({
            let #held = ::std::boxed::Box::new(#range);
            #bindings
            #node
        }))
    }

    fn range(&self, whole: &Expr) -> Result<TokenStream> {
        let (rest, step) = adapter(whole, "step_by").unwrap_or((whole, None));
        let (rest, reversed) = adapter(rest, "rev").map_or((rest, false), |(rest, _)| (rest, true));
        if adapter(rest, "step_by").is_some() {
            return refuse(
                whole,
                "kernels take one `step_by`, after any `rev`: write `(a..b).rev().step_by(s)`, \
                 which starts from `b - 1`",
            );
        }
        let Expr::Range(range) = ungroup(rest) else {
            return refuse(
                whole,
                "kernels have no iterators: loop over a range, as in `for i in 0..x.len()`",
            );
        };
        let (Some(start), Some(end)) = (&range.start, &range.end) else {
            return refuse(range, "give this range both of its ends, or use `loop`");
        };
        let (start, end) = (self.expr(start)?, self.expr(end)?);
        let inclusive = matches!(range.limits, RangeLimits::Closed(_));
        let step = optional(step.map(|step| self.expr(step)).transpose()?);
        Ok(quote!(__tree::Range {
            start: #start,
            end: #end,
            inclusive: #inclusive,
            reversed: #reversed,
            step: #step,
        }))
    }

    /// `assert!`, which is the only macro.
    pub fn assertion(&self, call: &Macro) -> Result<TokenStream> {
        if !call.path.is_ident("assert") {
            return refuse(
                &call.path,
                "the only macro of a kernel is `assert!`: use that, or a `#[device]` function",
            );
        }
        let arguments = macro_arguments(call)?;
        let (condition, failure) = match arguments.iter().map(ungroup).collect::<Vec<_>>()[..] {
            [condition] => (condition, "assertion failed".to_owned()),
            [
                condition,
                Expr::Lit(ExprLit {
                    lit: Lit::Str(message),
                    ..
                }),
            ] if !message.value().contains(['{', '}']) => (condition, message.value()),
            _ => {
                return refuse(
                    call,
                    "kernels cannot format: write `assert!(condition, \"plain text\")`",
                );
            }
        };
        let (condition, failure) = (self.operand(condition)?, text(&failure));
        Ok(node(call.path.span(), quote!(Assert(#condition, #failure))))
    }
}

pub fn macro_arguments(call: &Macro) -> Result<Punctuated<Expr, Token![,]>> {
    call.parse_body_with(Punctuated::parse_terminated)
}

/// The receiver and the argument of a call of the method `name`.
fn adapter<'a>(expr: &'a Expr, name: &str) -> Option<(&'a Expr, Option<&'a Expr>)> {
    match ungroup(expr) {
        Expr::MethodCall(call) if call.method == name => Some((&call.receiver, call.args.first())),
        _ => None,
    }
}

fn advice(expr: &Expr) -> &'static str {
    match expr {
        Expr::Closure(_) => "kernels have no closures: write a `#[device]` function",
        Expr::Struct(_) => "kernels have no structs: use a tuple, or `Complex::new(re, im)`",
        Expr::Let(_) => "kernels have no `if let` or `while let`: test a condition",
        Expr::Range(_) => {
            "a range belongs in `for`, in `x[..]` or in `s![..]`: keep its two ends instead"
        }
        Expr::Try(_) => "kernels have no `?`: use `assert!`, or `return`",
        Expr::Unsafe(_) => "kernels have no `unsafe`: remove it",
        Expr::Const(_) => "kernels have no `const` blocks: name the value with a `const` item",
        Expr::Infer(_) => "kernels cannot assign to `_`: use `let`",
        _ => "kernels do not have this kind of expression",
    }
}
