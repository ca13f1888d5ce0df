//! Types.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{
    ExprPath, GenericArgument, PathArguments, PathSegment, Result, Type, TypePath, parse_quote,
};

use crate::calls::associated;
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
            let tree = self.inner_type(element)?;
            let tree = quote!(__tree::Type::Array(#tree, #axes));
            let axes = quote!(__tree::names::Dim<[::core::primitive::usize; #axes]>);
            return Ok(match ungroup(ty) {
                Type::Slice(_) => tree,
                _ => confirmed(
                    ty,
                    parse_quote!(__tree::names::ArrayRef<#element, #axes>),
                    tree,
                ),
            });
        }
        if let Some(view) = self.view_type(ty)? {
            return Ok(view);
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
            Type::Path(path) if path.qself.is_none() => self.named_type(ungroup(ty))?,
            other => {
                return refuse(
                    other,
                    "kernels do not have this type: use numbers, `bool`, `Complex`, tuples, arrays \
                     or a type parameter",
                );
            }
        })
    }

    /// To the checker, an `ArrayView` or an `ArrayViewMut` is a reference.
    pub fn view_type(&self, ty: &Type) -> Result<Option<TokenStream>> {
        let Some((kind, axes, last)) = view_name(ty) else {
            return Ok(None);
        };
        let mut written = ungroup(ty).clone();
        let element = type_arguments(last)
            .next()
            .cloned()
            .unwrap_or(parse_quote!(_));
        if let Type::Path(path) = &mut written
            && let Some(last) = path.path.segments.last_mut()
        {
            last.arguments = PathArguments::AngleBracketed(parse_quote!(<'static, #element>));
        }
        let (kind, tree) = (format_ident!("{kind}"), self.inner_type(&element)?);
        let meant = parse_quote! {
            __tree::names::#kind<'static, #element, __tree::names::Dim<[::core::primitive::usize; #axes]>>
        };
        let tree = quote!(__tree::Type::Reference(__tree::Type::Array(#tree, #axes).into()));
        Ok(Some(confirmed(&written, meant, tree)))
    }

    fn inner_type(&self, ty: &Type) -> Result<TokenStream> {
        let ty = self.ty(ty)?;
        Ok(quote!(::std::boxed::Box::new(#ty)))
    }

    fn named_type(&self, ty: &Type) -> Result<TokenStream> {
        Ok(match complex_part(ty) {
            Some(Some(part)) => {
                let tree = self.inner_type(part)?;
                let meant = parse_quote!(__tree::names::Complex<#part>);
                confirmed(ty, meant, quote!(__tree::Type::Complex(#tree)))
            }
            _ => quote_spanned!(ty.span()=> <#ty as __tree::Data>::ty()),
        })
    }

    /// The type before `::`, where a `Complex` may leave its part unsaid.
    pub fn owner(&self, ty: &Type) -> Result<TokenStream> {
        match complex_part(ty) {
            Some(None) => Ok(quote_spanned!(ty.span()=> __tree::complex(|| #ty::new(0.0, 0.0)))),
            _ => self.ty(ty),
        }
    }
}

pub fn last_segment(ty: &Type) -> Option<&PathSegment> {
    match ungroup(ty) {
        Type::Path(path) => path.path.segments.last(),
        _ => None,
    }
}

/// For a type that is called like `ArrayViewMut2`: the two parts of that name, and its segment.
pub fn view_name(ty: &Type) -> Option<(&'static str, usize, &PathSegment)> {
    let last = last_segment(ty)?;
    ["ArrayView", "ArrayViewMut"].into_iter().find_map(|kind| {
        let axes = last.ident.to_string().strip_prefix(kind)?.parse().ok()?;
        Some((kind, axes, last))
    })
}

/// For a type that is called `Complex`, its argument if it has one.
fn complex_part(ty: &Type) -> Option<Option<&Type>> {
    let last = last_segment(ty).filter(|last| last.ident == "Complex")?;
    Some(type_arguments(last).next())
}

/// `tree`, which compiles only if the type that is `written` is the one that is `meant`.
fn confirmed(written: &Type, mut meant: Type, tree: TokenStream) -> TokenStream {
    struct FillBlanks;

    impl VisitMut for FillBlanks {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            match ty {
                Type::Infer(_) => *ty = parse_quote!(::core::primitive::f64),
                _ => visit_mut::visit_type_mut(self, ty),
            }
        }
    }

    let mut written = written.clone();
    FillBlanks.visit_type_mut(&mut written);
    FillBlanks.visit_type_mut(&mut meant);
    quote!({
        __tree::names::same_type::<#written, #meant>();
        #tree
    })
}

/// Whether a constant's type is left to the checker: it depends on one of a device function's
/// `generics`, or is a `Complex` of some type.
pub fn is_open(constant: &ExprPath, generics: &[Ident]) -> bool {
    struct Search<'a>(&'a [Ident], bool);

    impl Visit<'_> for Search<'_> {
        fn visit_type_path(&mut self, ty: &TypePath) {
            self.1 |= self.0.iter().any(|name| ty.path.is_ident(name));
            visit::visit_type_path(self, ty);
        }
    }

    let mut search = Search(generics, false);
    search.visit_expr_path(constant);
    if let Some((owner, _)) = associated(constant) {
        search.visit_type(&owner);
        search.1 |= complex_part(&owner).is_some();
    }
    search.1
}
