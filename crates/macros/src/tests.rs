//! What the attributes refuse, and what they say.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Item, parse_quote};

use crate::attributes::{device, kernel};

/// Asserts that an expansion fails, or holds a `compile_error!`, with these words.
#[track_caller]
fn refused(expansion: syn::Result<TokenStream>, words: &str) {
    let text = (expansion.unwrap_or_else(syn::Error::into_compile_error)).to_string();
    assert!(
        text.contains("compile_error") && text.contains(words),
        "{text}"
    );
}

#[test]
fn syntax_that_kernels_lack_comes_with_advice() {
    for (body, words) in [
        (
            quote!(match n {
                _ => {}
            }),
            "use `if` and `else`",
        ),
        (quote!(let g = |a| a;), "write a `#[device]` function"),
        (quote!(let p = Point { a: 1 };), "use a tuple"),
        (quote!(p.a), "use a tuple"),
        (quote!(if let a = n {}), "test a condition"),
        (quote!(let a = n else { return };), "use `if`"),
        (quote!(let &a = n;), "use a name"),
        (quote!(for a in x {}), "for i in 0..x.len()"),
        (
            quote!(x.iter().map(|a| a).sum()),
            "no `iter`: loop over the indices",
        ),
        (quote!(for i in 0.. {}), "both of its ends"),
        (
            quote!(for i in (0..n).step_by(2).rev() {}),
            "rev().step_by(s)",
        ),
        (quote!(g(1..n)), "keep its two ends"),
        (quote!(x.slice(n)), "as in `a.slice(s!["),
        (quote!(x.index_axis(n, 0)), "Axis(0)"),
        (quote!((0..n).contains(&1)), "compare with its ends"),
        (quote!(n.into()), "convert with `as`"),
        (quote!(T::zero()), "T::ZERO"),
        (quote!(println!("{n}");), "the only macro"),
        (quote!(assert!(n > 0, "{n}");), "plain text"),
        (quote!(let a = "text";), "use numbers"),
        (quote!(18446744073709551616), "at most 64 bits"),
        (quote!(n as *const u8), "do not have this type"),
        (quote!(unsafe {}), "remove it"),
        (quote!(g()?), "assert!"),
        (quote!(x[0](n)), "by its name"),
        (
            quote!(
                fn g() {}
            ),
            "out of the function",
        ),
        (quote!(#[cfg(unix)] let a = 1;), "test a `const`"),
    ] {
        let item = quote!(fn f(x: &[u8], n: u8) { #body });
        refused(kernel(quote!(), item.clone()), words);
        refused(device(quote!(), item), words);
    }
}

#[test]
fn a_kernel_takes_numbers_and_arrays_and_returns_nothing() {
    for (item, words) in [
        (
            quote!(
                fn f() -> u8 {
                    1
                }
            ),
            "store the result",
        ),
        (
            quote!(
                fn f(a: &mut f32) {}
            ),
            "numbers by value",
        ),
        (
            quote!(
                fn f(a: (u8, u8)) {}
            ),
            "numbers by value",
        ),
        (
            quote!(
                fn f(a: &ArrayRef5<u8>) {}
            ),
            "to `ArrayRef4<T>`",
        ),
        (
            quote!(
                fn f<'a>(a: &'a [u8]) {}
            ),
            "no lifetime",
        ),
        (
            quote!(
                fn f<T>()
                where
                    T: Mine,
                {
                }
            ),
            "no other traits",
        ),
        (
            quote!(
                fn f(&self) {}
            ),
            "free function",
        ),
        (
            quote!(
                async fn f() {}
            ),
            "remove `async`",
        ),
        (
            quote!(
                struct F;
            ),
            "free function",
        ),
    ] {
        refused(kernel(quote!(), item), words);
    }
    refused(
        kernel(
            quote!(fast),
            quote!(
                fn f() {}
            ),
        ),
        "the only option",
    );
}

#[test]
fn a_device_function_is_not_recursive_and_has_no_const_parameters() {
    refused(
        device(
            quote!(),
            quote!(
                fn f() {
                    f()
                }
            ),
        ),
        "use a loop",
    );
    refused(
        device(
            quote!(),
            quote!(
                fn f<const N: usize>() {}
            ),
        ),
        "pass a number",
    );
}

#[test]
fn documentation_and_visibility_are_kept() {
    let item: syn::ItemFn = parse_quote! {
        /// Does nothing.
        pub(super) fn f() {}
    };
    for attribute in [kernel, device] {
        let file: syn::File = syn::parse2(attribute(quote!(), quote!(#item)).unwrap()).unwrap();
        let Item::Fn(function) = &file.items[0] else {
            panic!("the function is not first");
        };
        let syn::ItemFn { attrs, vis, .. } = function;
        assert!(quote!(#(#attrs)*).to_string().contains("Does nothing."));
        assert_eq!(quote!(#vis).to_string(), "pub (super)");
    }
}
