//! Names, calls and methods.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprMethodCall, ExprPath, Result, Type, TypePath};

use crate::expressions::ungroup;
use crate::translator::{Translator, line, node, optional, refuse};
use crate::types::{is_open, last_segment, type_arguments};
use crate::views::path_to;

/// The checker's methods and associated functions, by what they are for.
const METHODS: [&str; 8] = [
    ON_WHOLE_ARRAYS,
    "len is_empty ndim nrows ncols dim shape",
    "of from new from_bits to_bits from_polar cis",
    "abs signum min max clamp rem_euclid div_euclid",
    "wrapping_add wrapping_sub wrapping_mul wrapping_neg wrapping_shl wrapping_shr wrapping_abs \
     saturating_add saturating_sub pow div_ceil abs_diff unsigned_abs is_multiple_of \
     is_power_of_two count_ones leading_zeros trailing_zeros rotate_left rotate_right",
    "sqrt floor ceil trunc round round_ties_even fract recip copysign mul_add powi to_degrees \
     to_radians is_nan is_infinite is_finite is_sign_negative is_sign_positive",
    "exp exp2 exp_m1 ln ln_1p log2 log10 powf cbrt hypot sin cos sin_cos tan asin acos atan atan2 \
     sinh cosh tanh asinh acosh atanh erf erfc gamma ln_gamma",
    "conj norm norm_sqr arg inv",
];

const ON_WHOLE_ARRAYS: &str = "view view_mut t row row_mut column column_mut index_axis index_axis_mut \
    slice slice_mut fill assign copy_from_slice sum dot";

const PRIMITIVES: &str = "bool i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64";

impl Translator {
    /// A variable or a constant.
    pub fn name(&self, path: &ExprPath) -> Result<TokenStream> {
        let line = line(path.span());
        if is_open(path, &self.generics) {
            let Some((owner, name)) = associated(path) else {
                return refuse(
                    path,
                    "a constant cannot depend on a type parameter: pass it in",
                );
            };
            let (owner, name) = (optional(Some(self.owner(&owner)?)), name.to_string());
            return Ok(quote!(__tree::builtin(#line, #name, #owner, ::std::vec![])));
        }
        Ok(quote_spanned!(path.span()=> __tree::Data::expression(&#path, #line)))
    }

    pub fn method(&self, call: &ExprMethodCall) -> Result<TokenStream> {
        // In a chain, the first method that is missing is the one to explain.
        let receiver = match ungroup(&call.receiver) {
            Expr::Range(_) => {
                return refuse(call, "a range belongs in `for`: compare with its ends");
            }
            receiver => self.expr(receiver)?,
        };
        match self.view(call, &receiver)? {
            Some(view) => Ok(view),
            None => self.builtin(&call.method, None, Some(receiver), &call.args),
        }
    }

    pub fn call(&self, call: &ExprCall) -> Result<TokenStream> {
        let Expr::Path(function) = ungroup(&call.func) else {
            return refuse(&call.func, "call a `#[device]` function by its name");
        };
        if let Some((owner, name)) = associated(function) {
            if let Some(view) = self.view_type(&owner)?.filter(|_| name == "from") {
                let (line, arguments) = (line(name.span()), self.list(&call.args)?);
                let call = quote!(__tree::builtin(#line, "as_view", ::core::option::Option::None, #arguments));
                return Ok(quote!(__tree::Expr::typed(#line, #call.kind, #view)));
            }
            if is_on_whole_arrays(name) {
                return refuse(
                    function,
                    format!("call it as a method, as in `a.{name}(..)`"),
                );
            }
            let owner = (!is_through_trait(&owner, name)).then(|| self.owner(&owner));
            return self.builtin(name, owner.transpose()?, None, &call.args);
        }
        let mut path = function.path.clone();
        let mut types = Vec::new();
        if let Some(last) = path.segments.last_mut() {
            types = (type_arguments(last).map(|ty| self.ty(ty))).collect::<Result<_>>()?;
            last.arguments = syn::PathArguments::None;
        }
        if (self.own_name.as_ref()).is_some_and(|name| path.is_ident(name)) {
            return refuse(path, "a device function cannot call itself: use a loop");
        }
        let samples = (0..types.len()).map(|n| quote!(<__Function as __tree::Sample<#n>>::Type));
        // An ordinary function brings no type with it, which leaves the outer one. That is not
        // `Callable`, so the error says to mark the function.
        let outer = match path_to(&call.func, "swap") {
            Some(_) => quote!(
                use __tree::Swap as __Function;
            ),
            None => quote_spanned!(path.span()=> enum __Function {}),
        };
        let callee = quote_spanned!(path.span()=> {
            #outer
            {
                use #path as __Function;
                <__Function as __tree::Callable<_>>::callee(#path::<#(#samples),*>)
            }
        });
        let arguments = self.list(&call.args)?;
        let kind = quote!(Call {
            callee: #callee,
            types: ::std::vec![#(#types),*],
            arguments: #arguments,
        });
        Ok(node(path.span(), kind))
    }

    fn builtin<'a>(
        &self,
        method: &Ident,
        owner: Option<TokenStream>,
        receiver: Option<TokenStream>,
        arguments: impl IntoIterator<Item = &'a Expr>,
    ) -> Result<TokenStream> {
        let name = method.to_string();
        if !is_method(method) {
            let advice = advice(&name);
            return refuse(method, format!("kernels have no `{name}`: {advice}"));
        }
        let arguments = arguments.into_iter().map(|argument| self.expr(argument));
        let arguments =
            (receiver.map(Ok).into_iter().chain(arguments)).collect::<Result<Vec<_>>>()?;
        let (line, owner) = (line(method.span()), optional(owner));
        Ok(quote!(__tree::builtin(#line, #name, #owner, ::std::vec![#(#arguments),*])))
    }
}

fn advice(method: &str) -> &'static str {
    match method {
        "iter" | "iter_mut" | "into_iter" => "loop over the indices, as in `for i in 0..x.len()`",
        "into" | "try_into" | "try_from" => "convert with `as`, or with `T::of(x)`",
        "get" | "get_mut" | "first" | "last" | "swap" => "index the array, as in `x[i]`",
        "len_of" => "write `a.shape()[axis]`",
        "to_owned" | "to_vec" => "copy it into a local array, with `assign` or `copy_from_slice`",
        "clone" => "assign the value, which copies it",
        "zero" | "one" | "default" => "write `T::ZERO` or `T::ONE`",
        "log" => "write `x.ln() / base.ln()`",
        _ => "write it as a `#[device]` function",
    }
}

fn contains(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|known| known == name)
}

pub fn is_method(name: &Ident) -> bool {
    let name = name.to_string();
    METHODS.iter().any(|list| contains(list, &name))
}

pub fn is_on_whole_arrays(name: &Ident) -> bool {
    contains(ON_WHOLE_ARRAYS, &name.to_string())
}

/// The trait from which some of the language's types have this function or constant.
pub fn declaring_trait(name: &str) -> Option<&'static str> {
    match name {
        "erf" | "erfc" | "gamma" | "ln_gamma" | "round_ties_even" => Some("Real"),
        "of" | "conj" | "ZERO" | "ONE" => Some("Number"),
        "min" | "max" | "clamp" => Some("Ord"),
        "from" => Some("From"),
        _ => None,
    }
}

/// Whether `owner::name` is like `Real::erf`, where the arguments tell the type.
pub fn is_through_trait(owner: &Type, name: &Ident) -> bool {
    let named = last_segment(owner).zip(declaring_trait(&name.to_string()));
    named.is_some_and(|(last, declaring)| last.ident == declaring)
}

pub fn is_primitive(ty: &Type) -> bool {
    last_segment(ty).is_some_and(|last| contains(PRIMITIVES, &last.ident.to_string()))
}

/// Splits `Type::name`. A type differs from a module by being primitive or having a capital.
pub fn associated(path: &ExprPath) -> Option<(Type, &Ident)> {
    let name = &path.path.segments.last()?.ident;
    if let Some(owner) = &path.qself {
        return Some(((*owner.ty).clone(), name));
    }
    let mut owner = path.path.clone();
    owner.segments.pop();
    owner.segments.pop_punct();
    let last = owner.segments.last()?.ident.to_string();
    let owner = TypePath {
        qself: None,
        path: owner,
    };
    (last.starts_with(char::is_uppercase) || contains(PRIMITIVES, &last))
        .then_some((Type::Path(owner), name))
}

/// The tests that compare kernels with Rust take their list of names from the manual.
#[test]
fn the_manual_lists_every_method() {
    let manual = include_str!("../../../docs/kernel-language.md");
    for name in METHODS.iter().flat_map(|list| list.split_whitespace()) {
        let forms = [
            format!("`{name}`"),
            format!("`{name}()`"),
            format!("::{name}("),
            format!(".{name}("),
        ];
        assert!(forms.iter().any(|form| manual.contains(form)), "{name}");
    }
}
