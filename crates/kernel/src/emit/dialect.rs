//! What differs between the dialects of C, as data.

/// How one target spells scalar code.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    /// Starts the source. It makes `bool`, `i8` to `u64`, `f32` and `f64` name those types, so a
    /// [`Type`](crate::Type) prints as its own C name.
    pub preamble: &'static str,
    /// Goes before a condition in parentheses that nearly always holds, where a branch beats a select.
    pub likely: &'static str,
    /// Goes before `sqrt`, `fabs`, `floor`, `ceil`, `trunc`, `rint` and `fma`.
    pub maths_prefix: &'static str,
    /// Goes after those names for `f32`.
    pub f32_suffix: &'static str,
    /// The functions from `u32` to `f32` and from `u64` to `f64` that keep the bits.
    pub from_bits: [&'static str; 2],
    /// Their inverses. They may return a signed integer.
    pub to_bits: [&'static str; 2],
}
