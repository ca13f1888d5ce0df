//! 2-D convolution of `f32` arrays in NCHW order: forward, backward-data and backward-filter.
//!
//! Each direction is a codelet with several [algorithms](Algorithm). A learned model predicts the
//! fastest for a shape, so a new shape is not benchmarked first.
//!
//! ```
//! use anabranch_conv::{Conv2d, Convolution};
//! use ndarray::Array4;
//!
//! let runtime = anabranch::Runtime::new()?;
//! let layer = Conv2d::new(&Array4::ones((8, 3, 3, 3)), Convolution::new().stride(2).padding(1))?;
//! let y = layer.apply(&runtime, &Array4::ones((1, 3, 32, 32)))?;
//! assert_eq!((y.dim(), y[[0, 0, 5, 5]]), ((1, 8, 16, 16), 27.0));
//! # Ok::<(), anabranch::Error>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | apply fixed weights many times | [`Conv2d`] |
//! | add any direction to a flow | [`Convolution::forward`], [`Convolution::backward_data`], [`Convolution::backward_filter`] |
//! | get gradients | [`Convolution::record`] |
//! | fit the model to this machine | [`Tuning`] |

mod algorithm;
mod blas;
mod codelets;
mod convolution;
mod cpu;
mod default_model;
mod features;
mod layer;
mod portable;
mod problem;
mod simd;
mod tape;
mod tune;

pub use algorithm::Algorithm;
pub use convolution::{Convolution, Pair};
pub use layer::Conv2d;
pub use tune::{Tuned, Tuning};

/// An error that names the caller's line.
#[track_caller]
fn mistake(message: impl std::fmt::Display) -> anabranch::Error {
    anabranch::Error::invalid_argument(message.to_string())
}

/// An array that a result can be returned in. Unlike `Array4::zeros`, it does not abort.
#[track_caller]
fn zeros(shape: [usize; 4]) -> anabranch::Result<ndarray::Array4<f32>> {
    let values = bytemuck::allocation::try_zeroed_vec(shape.iter().product());
    let Ok(values) = values else {
        return Err(mistake(format_args!(
            "cannot allocate an array of shape {shape:?}"
        )));
    };
    Ok(ndarray::Array4::from_shape_vec(shape, values).expect("the length fits the shape"))
}

/// The programs in the manual are tests too.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/convolution.md")]
mod manual {}
