//! `#[kernel]` and `#[device]`: from Rust syntax to code that builds a kernel syntax tree.
//!
//! A macro sees one function and no types. So the expansion keeps the user's body, for `rustc` to
//! check, and leaves the names in the tree for `rustc` to resolve or to confirm.

mod attributes;
mod calls;
mod control;
mod expressions;
mod meanings;
#[cfg(test)]
mod tests;
mod translator;
mod types;
mod views;

use proc_macro::TokenStream;

/// Makes a kernel of a function that does the work of one item.
///
/// The function takes numbers, `&[T]`, `&mut [T]` and references to `ArrayRef1` to `ArrayRef4`, and
/// returns nothing. In its place comes a function of the same name that takes nothing and gives the
/// `Kernel`. `#[kernel(crate = path)]` says where the `anabranch` crate is, if it has another name.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    let expansion = attributes::kernel(options.into(), item.into());
    expansion
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Lets kernels and other device functions call a function, from any module or crate.
///
/// It stays an ordinary function as well. It also takes its name among types, so a module beside it
/// cannot have the same one. `#[device(crate = path)]` says where the `anabranch` crate is, if it
/// has another name.
#[proc_macro_attribute]
pub fn device(options: TokenStream, item: TokenStream) -> TokenStream {
    let expansion = attributes::device(options.into(), item.into());
    expansion
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}
