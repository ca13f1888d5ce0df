//! Types are those that `rustc` gives, and names mean what they do in Rust.

use num_complex::{Complex, Complex32};

use crate::harness::*;

#[test]
fn a_literal_takes_its_type_from_a_later_use() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [f64], x: &[f32]) {
        let (wide, mut sum, tenth) = (1, 0.0, 0.1);
        y[0] = (wide << 40) as f64;
        y[1] = tenth as f64;
        for k in 0..x.len() {
            sum += x[k] / tenth;
        }
        y[2] = sum as f64;
        let (_typed, unused): (u64, _) = (wide, 0.1);
        y[3] = unused as f32 as f64;
        let all = !0;
        y[4] = all as f64;
        y[5] = f64::from(first(all, 7_u8));
    }

    #[device(crate = anabranch_kernel)]
    fn first<T: Ordered>(a: T, _: T) -> T {
        a
    }

    agree(f::tree(), f, [[0.3, 0.7]]);
}

#[test]
#[allow(clippy::unnecessary_cast, clippy::excessive_precision)]
fn a_literal_in_a_cast_is_typed_as_in_rust() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [f64], x: &[bool]) {
        // This is just above a tie between two `f32`s, and as an `f64` it is the tie.
        y[0] = 1.00000005960464477539062500001 as f32 as f64;
        y[1] = (if x[0] {
            1.00000005960464477539062500001
        } else {
            0.0
        }) as f32 as f64;
        y[2] = 3_000_000_000 as u64 as f64;
        y[3] = (1 << 31) as u64 as f64;
        y[4] = !0 as u8 as f64 + -128_i8 as f64;
        y[5] = 300.7 as u8 as f64 + (7 / 2) as f64;
        y[6] = x[0] as u8 as f64 + b'a' as f64 + 2f32 as f64;
    }

    agree(f::tree(), f, [[true], [false]]);
}

#[test]
#[allow(clippy::useless_conversion)]
fn a_literal_that_only_from_would_type_is_refused() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [u8], _: &[u8]) {
        let all = !0;
        y[0] = u8::from(all) / 2;
    }

    refused(compile(&f::tree(), f), "u8::from(all)", "suffix");
}

mod elsewhere {
    use crate::harness::*;

    pub const WEIGHTS: (f32, [i8; 2]) = (0.25, [-1, 2]);

    /// A polynomial, by Horner's rule.
    #[device(crate = anabranch_kernel)]
    pub fn horner<T: Number>(coefficients: &[T], x: T) -> T {
        let mut sum = T::ZERO;
        for k in (0..coefficients.len()).rev() {
            let product = sum * x;
            sum = product + coefficients[k];
        }
        sum
    }

    #[device(crate = anabranch_kernel)]
    pub fn half<T>() -> T
    where
        T: Real,
    {
        T::of(0.5)
    }
}

#[test]
fn a_generic_function_serves_every_number() {
    use elsewhere::horner as evaluate;

    #[device(crate = anabranch_kernel)]
    fn f<T: Number>(y: &mut [T], x: &[T]) {
        y[0] = evaluate(x, T::of(3)) - T::ONE;
        y[1] = elsewhere::horner::<T>(&[x[1], x[0]], x[2]);
    }

    agree(f::tree(), f, [[1_i16, -2, 3]]);
    agree(f::tree(), f, [[0.1_f32, -2.2, 3.3]]);
    agree(
        f::tree(),
        f,
        [[0.1, 2.7, -3.3].map(|x| Complex::new(x, 1.0 / x))],
    );
}

#[test]
fn constants_aliases_and_results_carry_their_types() {
    type Float = f32;
    const I: Complex32 = Complex::new(0.0, 1.0);

    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [Float], x: &[f32]) {
        use std::f32::consts::PI;
        const TWICE: Float = 2.0 * PI;
        let half: Float = elsewhere::half();
        y[0] = x[0] * TWICE * half;
        y[1] = Float::EPSILON * elsewhere::WEIGHTS.0 / elsewhere::WEIGHTS.1[1] as Float;
        y[2] = (I * Complex32::new(x[0], 2.0)).re;
        y[3] = Float::max(Float::from_bits(x[0].to_bits() + 1), 0.0);
    }

    agree(f::tree(), f, [[0.3]]);
}

#[test]
fn names_follow_shadowing_and_hygiene() {
    macro_rules! define {
        ($outer:ident, $ty:ty, $literal:literal, $sum:expr) => {
            #[device(crate = anabranch_kernel)]
            fn f(y: &mut [$ty], x: &[$ty]) {
                let $outer = x[0];
                let a = $literal;
                {
                    let a = a * $sum;
                    y[0] = a;
                }
                y[1] = $outer - a;
            }
        };
    }

    define!(a, i32, -7, 1 + 2);
    agree(f::tree(), f, [[100]]);
}

#[test]
fn a_function_named_as_a_builtin_is_the_users() {
    mod own {
        use crate::harness::device;

        #[device(crate = anabranch_kernel)]
        fn barrier() -> u8 {
            9
        }

        #[device(crate = anabranch_kernel)]
        pub fn f(y: &mut [u8], _: &[u8]) {
            y[0] = barrier();
        }
    }

    agree(own::f::tree(), own::f, [[0]]);
}

#[test]
fn recursion_names_its_cycle() {
    #[device(crate = anabranch_kernel)]
    fn even(n: u8) -> bool {
        n == 0 || odd(n - 1)
    }

    #[device(crate = anabranch_kernel)]
    fn odd(n: u8) -> bool {
        n != 0 && even(n - 1)
    }

    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [bool], x: &[u8]) {
        y[0] = even(x[0]);
    }

    let cycle = "`even` calls `odd` calls `even`";
    refused(compile(&f::tree(), f), "n != 0 && even", cycle);
}

#[test]
fn calls_that_multiply_end_in_an_error() {
    macro_rules! chain {
        ($last:ident) => {
            #[device(crate = anabranch_kernel)]
            fn $last(n: u8) -> u8 {
                n
            }
        };
        ($first:ident $next:ident $($rest:ident)*) => {
            #[device(crate = anabranch_kernel)]
            fn $first(n: u8) -> u8 {
                $next($next($next($next($next($next($next($next(n))))))))
            }
            chain!($next $($rest)*);
        };
    }
    chain!(a b c d e g h i j k l m);

    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [u8], x: &[u8]) {
        y[0] = a(x[0]);
    }

    refused(compile(&f::tree(), f), "chain!", "too large");
}

#[test]
fn a_type_parameter_can_be_known_from_the_result_alone() {
    #[device(crate = anabranch_kernel)]
    fn f(y: &mut [f32], x: &[i32]) {
        y[0] = parts(x[0]);
    }

    #[device(crate = anabranch_kernel)]
    fn parts<T: Real>(k: i32) -> T {
        (Complex::new(T::of(k), T::ONE) * T::of(2)).re + T::ZERO.sin_cos().1
    }

    agree(f::tree(), f, [[3]]);
}
