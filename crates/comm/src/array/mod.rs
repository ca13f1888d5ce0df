//! Arrays with a run-time element type.

mod dense;
mod element;
mod output;
mod owned;
mod view;

pub(crate) use dense::Dense;
pub(crate) use element::Form;
pub use element::{Datatype, Opaque};
pub(crate) use output::Expectation;
pub use output::Output;
pub use owned::Array;
pub(crate) use view::Span;
pub use view::{View, ViewMut};
