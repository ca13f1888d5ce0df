//! Turns tables of coefficients, highest power first, into device functions of a `Float`. A loop
//! over an array would give the same bits, but only a short one is unrolled.

/// Horner's rule.
macro_rules! horner {
    ($($(#[$doc:meta])* $name:ident: $highest:literal $(, $lower:literal)*;)*) => {$(
        $(#[$doc])*
        #[device(crate = crate)]
        pub fn $name(x: Float) -> Float {
            let sum: Float = $highest;
            $(let sum = sum.mul_add(x, $lower);)*
            sum
        }
    )*};
}

/// Two chains in `x²`, which halves the latency of a long polynomial. The `last` steps carry nearly
/// all of the rounding error, so they stay in one chain.
macro_rules! interleaved_horner {
    ($($(#[$doc:meta])* $name:ident {
        even: $highest_even:literal $(, $even:literal)*;
        odd: $highest_odd:literal $(, $odd:literal)*;
        last: $($last:literal),*;
    })*) => {$(
        $(#[$doc])*
        #[device(crate = crate)]
        pub fn $name(x: Float) -> Float {
            let square = x * x;
            let even: Float = $highest_even;
            $(let even = even.mul_add(square, $even);)*
            let odd: Float = $highest_odd;
            $(let odd = odd.mul_add(square, $odd);)*
            let sum = odd.mul_add(x, even);
            $(let sum = sum.mul_add(x, $last);)*
            sum
        }
    )*};
}

pub(super) use {horner, interleaved_horner};
