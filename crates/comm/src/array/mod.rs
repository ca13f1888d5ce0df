//! Arrays with a run-time element type.

mod copy;
mod element;
mod output;
mod owned;
mod view;

pub use element::ElementType;
pub(crate) use element::Form;
pub(crate) use output::Expectation;
pub use output::Output;
pub use owned::Array;
pub(crate) use view::Span;
pub use view::{View, ViewMut};

use crate::Result;

/// A view's elements as bytes in a row: its own if they lie so, and otherwise a staging copy.
pub(crate) struct Dense<'a> {
    view: View<'a>,
    staging: Option<Array>,
}

impl<'a> Dense<'a> {
    /// Copies nothing yet.
    pub fn new(view: View<'a>) -> Result<Self> {
        let staging = match view.span() {
            Some(_) => None,
            None => Some(Array::uninitialised(view.element(), view.shape())?),
        };
        Ok(Self { view, staging })
    }

    pub fn packed(view: View<'a>) -> Result<Self> {
        Self::new(view).inspect(Self::pack)
    }

    pub fn span(&self) -> Span<'_> {
        match &self.staging {
            Some(staging) => staging.span(),
            None => self.view.span().expect("only dense views have no staging"),
        }
    }

    /// Makes the span hold what the view does.
    pub fn pack(&self) {
        if let Some(staging) = &self.staging {
            staging.view().copy_from(&self.view);
        }
    }

    /// Makes the view hold what the span does.
    pub fn unpack(&self) {
        if let Some(staging) = &self.staging {
            self.view.copy_from(&staging.view());
        }
    }
}
