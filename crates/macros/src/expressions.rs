//! Expressions other than calls and control flow.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Expr, Lit, Member, Result, UnOp};

use crate::translator::{Translator, line, node, refuse, text};

/// Looks through parentheses, and the invisible ones that `macro_rules!` adds.
pub fn ungroup(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(inner) => ungroup(&inner.expr),
        Expr::Paren(inner) => ungroup(&inner.expr),
        other => other,
    }
}

impl Translator {
    /// An expression that builds the tree of `expr`.
    pub fn expr(&self, expr: &Expr) -> Result<TokenStream> {
        let (span, kind) = match ungroup(expr) {
            Expr::Lit(literal) => return self.literal(&literal.lit),
            Expr::Path(path) => return self.name(path),
            Expr::Call(call) => return self.call(call),
            Expr::MethodCall(call) => return self.method(call),
            Expr::Macro(call) => return self.assertion(&call.mac),
            Expr::Block(block) => return self.block(&block.block, block.label.as_ref()),
            Expr::Binary(binary) => {
                let (left, right) = (self.operand(&binary.left)?, self.operand(&binary.right)?);
                let (line, symbol) = (
                    line(binary.op.span()),
                    binary.op.to_token_stream().to_string(),
                );
                return Ok(quote!(__tree::infix(#line, #symbol, #left, #right)));
            }
            Expr::Cast(cast) => {
                let (value, ty) = (self.operand(&cast.expr)?, self.ty(&cast.ty)?);
                let line = line(cast.as_token.span);
                return Ok(quote!(__tree::Expr::typed(#line, __tree::Kind::Cast(#value), #ty)));
            }
            Expr::Unary(unary) => {
                let operand = self.operand(&unary.expr)?;
                let kind = match unary.op {
                    UnOp::Deref(_) => quote!(Dereference(#operand)),
                    UnOp::Not(_) => quote!(Not(#operand)),
                    _ => quote!(Negate(#operand)),
                };
                (unary.op.span(), kind)
            }
            Expr::Reference(reference) => {
                let target = self.operand(&reference.expr)?;
                let kind = match reference.mutability {
                    Some(_) => quote!(MutableReference(#target)),
                    None => quote!(Reference(#target)),
                };
                (reference.and_token.span, kind)
            }
            Expr::Assign(assign) => {
                let (target, value) = (self.operand(&assign.left)?, self.operand(&assign.right)?);
                let kind = quote!(Assign(::core::option::Option::None, #target, #value));
                (assign.eq_token.span, kind)
            }
            Expr::Index(index) => {
                if let Expr::Range(range) = ungroup(&index.index) {
                    return self.subslice(&index.expr, range, index.bracket_token.span.open());
                }
                let (array, at) = (self.operand(&index.expr)?, self.operand(&index.index)?);
                (index.bracket_token.span.open(), quote!(Index(#array, #at)))
            }
            Expr::Field(field) => {
                let (whole, part) = (self.operand(&field.base)?, part(&field.member)?);
                let kind = quote!(Field(#whole, __tree::Field::#part));
                (field.member.span(), kind)
            }
            Expr::Tuple(tuple) => {
                let parts = self.list(&tuple.elems)?;
                (tuple.paren_token.span.open(), quote!(Tuple(#parts)))
            }
            Expr::Array(array) => {
                let elements = self.list(&array.elems)?;
                (array.bracket_token.span.open(), quote!(Array(#elements)))
            }
            Expr::Repeat(repeat) => {
                let (element, length) = (self.operand(&repeat.expr)?, &repeat.len);
                let kind = quote!(Repeat(#element, #length));
                (repeat.bracket_token.span.open(), kind)
            }
            other => return self.control(other),
        };
        Ok(node(span, kind))
    }

    fn literal(&self, literal: &Lit) -> Result<TokenStream> {
        let line = line(literal.span());
        // `macro_rules!` can pass a literal with its sign.
        let (negative, digits) = match literal {
            Lit::Int(number) => sign_and_digits(number.base10_digits()),
            Lit::Float(number) => sign_and_digits(number.base10_digits()),
            Lit::Bool(_) | Lit::Byte(_) => {
                return Ok(quote!(__tree::Data::expression(&#literal, #line)));
            }
            _ => return refuse(literal, "kernels have no text: use numbers"),
        };
        let suffix = literal.suffix();
        let kind = if matches!(literal, Lit::Float(_)) || suffix.starts_with('f') {
            let digits = text(digits);
            quote!(Float(#digits))
        } else if let Ok(value) = digits.parse::<u64>() {
            quote!(Integer(#value))
        } else {
            return refuse(literal, "the integers of a kernel have at most 64 bits");
        };
        let ty = match suffix {
            "" => quote!(__tree::Type::Unknown),
            _ => {
                let suffix = syn::Ident::new(suffix, literal.span());
                self.ty(&syn::parse_quote!(::core::primitive::#suffix))?
            }
        };
        let magnitude = quote!(__tree::Expr::typed(#line, __tree::Kind::#kind, #ty));
        Ok(match negative {
            true => node(literal.span(), quote!(Negate(#magnitude.boxed()))),
            false => magnitude,
        })
    }
}

fn sign_and_digits(number: &str) -> (bool, &str) {
    (number.starts_with('-'), number.trim_start_matches('-'))
}

fn part(member: &Member) -> Result<TokenStream> {
    match member {
        Member::Unnamed(position) => {
            let position = position.index as usize;
            Ok(quote!(Position(#position)))
        }
        Member::Named(name) if name == "re" => Ok(quote!(Real)),
        Member::Named(name) if name == "im" => Ok(quote!(Imaginary)),
        Member::Named(name) => refuse(name, "kernels have no structs: use a tuple"),
    }
}
