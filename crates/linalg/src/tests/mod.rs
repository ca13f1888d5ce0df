//! These tests are inside the crate so that they can choose the instruction set.

/// Declares a test of each generic function for each scalar type.
macro_rules! for_each_scalar {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn real32() {
                super::$test::<f32>();
            }

            #[test]
            fn real64() {
                super::$test::<f64>();
            }

            #[test]
            fn complex32() {
                super::$test::<num_complex::Complex32>();
            }

            #[test]
            fn complex64() {
                super::$test::<num_complex::Complex64>();
            }
        }
    )+};
}

mod bad_input;
mod blas;
mod codelets;
mod devices;
mod growth;
mod layouts;
mod nesting;
mod paths;
mod properties;
mod ranks;
mod reference;
mod solver;

use std::sync::LazyLock;

use anabranch::Runtime;

fn runtime_with(threads: usize) -> Runtime {
    Runtime::builder().threads(threads).build().unwrap()
}

fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| runtime_with(3));
    &RUNTIME
}
