//! Reverse-mode gradients through array operations and collectives.
//!
//! ```
//! use anabranch::ranks::InProcess;
//! use anabranch_grad::{Loss, Tape};
//! use ndarray::array;
//!
//! let runtime = anabranch::Runtime::new()?;
//! let gradients = InProcess::new(2).run(|world| {
//!     let tape = Tape::new(&runtime, Loss::Summed);
//!     let weight = tape.watch(array![1.0]);
//!     let inputs = tape.constant([array![1.0, 2.0], array![10.0, 20.0]][world.rank()].clone());
//!     let loss = weight.all_gather(world, 0)?.mul(&inputs)?.sum();
//!     Ok(tape.gradient(&loss, &[&weight])?[0][0])
//! })?;
//! assert_eq!(gradients, [11.0, 22.0]);
//! # Ok::<(), anabranch::Error>(())
//! ```
//!
//! | to | see |
//! |---|---|
//! | say what the ranks' losses mean | [`Loss`] |
//! | choose the variables, and get their gradients | [`Tape`] |
//! | compute | the methods of [`Variable`] |
//! | add an operation | [`Variable::map`], [`Tape::record`] |
//!
//! Memory that cannot be had is an error. A method that returns no `Result` panics with that error.

mod arithmetic;
mod collectives;
mod shapes;
mod tape;
mod variable;

pub use tape::{Loss, Tape};
pub use variable::Variable;

/// `f32` or `f64`.
pub trait Real: anabranch_linalg::Scalar + ndarray::NdFloat {}

impl Real for f32 {}
impl Real for f64 {}

fn of_count<E: Real>(count: usize) -> E {
    E::from(count).expect("any count has a nearest float")
}

/// An error that names the caller's line.
#[track_caller]
fn mistake(message: impl std::fmt::Display) -> anabranch::Error {
    anabranch::Error::invalid_argument(message.to_string())
}

/// Fails unless this many elements can be allocated. `ndarray` would abort.
#[doc(hidden)]
#[track_caller]
pub fn require_room<E: Real>(elements: usize) -> anabranch::Result {
    const FEW: usize = 1 << 16;
    if elements > FEW {
        anabranch::Buffer::<E, ndarray::Ix1>::zeros(elements)?;
    }
    Ok(())
}

/// The same, for an operation that cannot return an error.
#[track_caller]
fn expect_room<E: Real>(elements: usize) {
    if let Err(error) = require_room::<E>(elements) {
        panic!("{error}");
    }
}

/// The programs in the manual are tests too.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/gradients.md")]
mod manual {}
