//! A name means in a kernel what it means to `rustc`. `compile_fail.rs` has those that `rustc` refuses.

use anabranch::kernel::*;
use anabranch::ndarray::Ix1;
use anabranch::{Device, ErrorKind, InOut, Kernel, Result};

use crate::{assert_fails, marked_line, runtime};

fn run(kernel: Kernel<(InOut<f64, Ix1>,)>) -> Result<f64> {
    let mut x = [-3.0];
    let launch = kernel.forall(1).on(Device::Interpreter);
    runtime(1).launch(launch, (&mut x,)).map(|()| x[0])
}

mod helpers {
    #[anabranch::kernel::device]
    pub fn twice(x: f64) -> f64 {
        2.0 * x
    }
}

mod hidden {
    use std::cmp::min as max;

    use anabranch::kernel::*;

    use super::helpers::*;

    fn min<T: Ordered>(a: T, _: T) -> T {
        a
    }

    fn twice(x: f64) -> f64 {
        x
    }

    #[allow(non_upper_case_globals)]
    const global_id: fn(usize) -> usize = |dimension| dimension;

    #[kernel]
    pub fn by_a_function(x: &mut [f64]) {
        x[0] = min(x[0], -5.0); // function
    }

    #[kernel]
    pub fn by_an_import(x: &mut [f64]) {
        x[0] = max(1, 2) as f64;
    }

    #[kernel]
    pub fn by_a_constant(x: &mut [f64]) {
        x[global_id(0)] = 1.0;
    }

    #[device]
    fn inner(x: f64) -> f64 {
        twice(x)
    }

    #[kernel]
    pub fn a_device_function(x: &mut [f64]) {
        x[0] = inner(x[0]);
    }
}

#[test]
fn a_function_that_hides_another_is_refused() {
    let line = marked_line!("names.rs", "function");
    for (kernel, words) in [
        (hidden::by_a_function(), ["hides the `min`", &line]),
        (hidden::by_an_import(), ["hides the `max`", "#[device]"]),
        (hidden::by_a_constant(), ["hides the `global_id`", "name"]),
        (hidden::a_device_function(), ["hides the `twice`", "name"]),
    ] {
        assert_fails(run(kernel).map(drop), ErrorKind::Compile, &words);
    }
}

/// Asserts that each body gives the same as a kernel and as Rust, among the items before it.
macro_rules! agree {
    ($($name:ident { $($item:item)* } |$x:ident| $body:expr;)*) => {$(
        #[test]
        #[allow(dead_code, non_camel_case_types, unused_imports, clippy::needless_borrow)]
        #[allow(clippy::unnecessary_min_or_max)]
        fn $name() {
            $($item)*

            #[device]
            fn compute($x: f64) -> f64 {
                $body
            }

            #[kernel]
            fn apply(x: &mut [f64]) {
                x[0] = compute(x[0]);
            }

            assert_eq!(run(apply()).unwrap(), compute(-3.0));
        }
    )*};
}

agree! {
    the_standard_minimum_and_maximum_are_the_built_ins {
        use std::cmp::{max, min};
    } |x| (max(x as i64, -7) * min::<i64>(2, 5)) as f64;

    a_variable_may_have_the_name_of_the_function_that_gives_it {
        use helpers::twice;
    } |x| {
        let (min, twice) = (min(x, 1.0), twice(x));
        let max = max(min, twice);
        let mut count = 0;
        count = count.max(x as i32);
        max + count as f64
    };

    a_renamed_built_in_keeps_its_meaning {
        use anabranch::kernel::min as max;
    } |x| max(x, 1.0);

    a_suffix_means_the_primitive_type {
        type f32 = f64;
    } |x| 0.1f32 as f64 + x as f32;

    an_alias_called_complex_has_its_own_precision {
        type Complex = anabranch::num_complex::Complex<f32>;
    } |x| Complex::new(0.1, 0.2).re as f64 + x;

    an_alias_may_have_the_name_of_a_bound {
        type Real = f32;
        type Integer = u8;
    } |x| Real::sqrt(0.1) as f64 + Real::max(x as Real, -4.0) as f64 + Integer::of(x) as f64;

    an_alias_hides_a_type_parameter {
        #[device]
        fn narrowed<T: Real>(x: T) -> f64 {
            type T = u8;
            f64::of(T::MAX) + f64::of(x)
        }
    } |x| narrowed(x);

    a_trait_that_loses_to_the_built_in_does_no_harm {
        trait Other {
            fn abs(&self) -> f64 { 100.0 }
            fn floor(self) -> f64 where Self: Sized { 100.0 }
            fn sqrt(&mut self) -> f64 { 100.0 }
        }
        impl Other for f64 {}
        impl Other for u8 {}
    } |x| x.abs().floor() + f64::floor(x) + (x * x).sqrt();

    methods_may_come_from_the_traits_that_have_them {
        use anabranch::num_complex::{Complex, ComplexFloat};
        #[device]
        fn larger<'a, T>(a: &'a T, b: &'a T) -> T where T: Integer + Copy {
            *a.max(b) + <T as Number>::ONE
        }
    } |x| {
        let z = Complex::new(x, 4.0);
        let whole = <i32 as Ord>::max(larger(&2, &5), 1) + 3.min(4);
        z.conj().abs() + <f64 as Real>::erf(x) + <f64 as From<i32>>::from(whole) + (&x).abs()
    };

    a_type_parameter_may_appear_only_in_the_body {
        #[device]
        fn width<T: Integer, U: Real>(x: U) -> U {
            assert!(x.is_finite() && [0; 2_usize.pow(2)].len() == 4, "no width");
            x * U::of(T::BITS)
        }
    } |x| width::<u16, _>(x);
}
