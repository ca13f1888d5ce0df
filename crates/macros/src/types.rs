//! Types.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{GenericArgument, Path, PathArguments, PathSegment, Result, Type};

use crate::translator::{Translator, refuse};

/// A slice or an `ArrayRef`.
pub struct Borrowed<'a> {
    pub element: &'a Type,
    pub axes: usize,
}

impl<'a> Borrowed<'a> {
    pub fn of(ty: &'a Type) -> Option<Self> {
        let (element, axes) = match ungroup(ty) {
            Type::Slice(slice) => (&*slice.elem, 1),
            Type::Path(path) => {
                let last = path.path.segments.last()?;
                let axes = last.ident.to_string();
                let axes = axes.strip_prefix("ArrayRef")?.parse().ok()?;
                (type_arguments(last).next()?, axes)
            }
            _ => return None,
        };
        (1..=4).contains(&axes).then_some(Self { element, axes })
    }
}

/// Looks through parentheses, and the invisible ones that `macro_rules!` adds.
pub fn ungroup(ty: &Type) -> &Type {
    match ty {
        Type::Group(inner) => ungroup(&inner.elem),
        Type::Paren(inner) => ungroup(&inner.elem),
        other => other,
    }
}

/// The types in angle brackets after a name.
pub fn type_arguments(segment: &PathSegment) -> impl Iterator<Item = &Type> {
    let arguments = match &segment.arguments {
        PathArguments::AngleBracketed(arguments) => Some(&arguments.args),
        _ => None,
    };
    (arguments.into_iter().flatten()).filter_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    })
}

impl Translator {
    pub fn ty(&self, ty: &Type) -> Result<TokenStream> {
        if let Some(Borrowed { element, axes }) = Borrowed::of(ty) {
            let element = self.inner_type(element)?;
            return Ok(quote!(__tree::Type::Array(#element, #axes)));
        }
        Ok(match ungroup(ty) {
            Type::Infer(_) => quote!(__tree::Type::Unknown),
            Type::Array(array) => {
                let (element, length) = (self.inner_type(&array.elem)?, &array.len);
                quote!(__tree::Type::Fixed(#element, #length))
            }
            Type::Reference(reference) => {
                let target = self.inner_type(&reference.elem)?;
                quote!(__tree::Type::Reference(#target))
            }
            Type::Tuple(tuple) => {
                let parts = tuple.elems.iter().map(|part| self.ty(part));
                let parts = parts.collect::<Result<Vec<_>>>()?;
                quote!(__tree::Type::Tuple(::std::vec![#(#parts),*]))
            }
            Type::Path(path) if path.qself.is_none() => self.named_type(&path.path)?,
            other => {
                return refuse(
                    other,
                    "kernels do not have this type: use numbers, `bool`, `Complex`, tuples, arrays \
                     or a type parameter",
                );
            }
        })
    }

    fn inner_type(&self, ty: &Type) -> Result<TokenStream> {
        let ty = self.ty(ty)?;
        Ok(quote!(::std::boxed::Box::new(#ty)))
    }

    fn named_type(&self, path: &Path) -> Result<TokenStream> {
        if let Some(position) = self.generics.iter().position(|name| path.is_ident(name)) {
            return Ok(quote!(__tree::Type::Variable(#position)));
        }
        match path.segments.last() {
            Some(last) if last.ident == "Complex" => {
                let unknown = syn::parse_quote!(_);
                let part = self.inner_type(type_arguments(last).next().unwrap_or(&unknown))?;
                Ok(quote!(__tree::Type::Complex(#part)))
            }
            _ => Ok(quote_spanned!(path.span()=> <#path as __tree::Data>::ty())),
        }
    }

    /// Whether `ty` names one of a device function's type parameters, or a `Complex` of some type.
    pub fn is_open(&self, ty: &Type) -> bool {
        let Type::Path(ty) = ungroup(ty) else {
            return false;
        };
        self.generics.iter().any(|name| ty.path.is_ident(name))
            || (ty.path.segments.last()).is_some_and(|last| last.ident == "Complex")
    }
}
