//! Where a result goes.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Array, Datatype, View, ViewMut};
use crate::Result;

/// Where a result goes, and what the caller expects it to be. An operation gives `Some(array)` when
/// it has allocated one, and `None` when it wrote in place or this rank gets no result.
#[derive(Debug)]
pub enum Output<'a> {
    /// A new array of whatever type and shape arrive.
    Any,
    /// A new array, which must have this type and, if given, this many axes.
    Typed(Datatype, Option<usize>),
    /// These elements, which must have the result's type and shape.
    Into(ViewMut<'a>),
}

/// What other ranks are told about an [`Output`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Expectation {
    Any,
    Typed(Datatype, Option<usize>),
    Exactly(super::Form),
}

/// An [`Output`] that has memory.
pub(crate) enum Destination<'a> {
    New(Array),
    Given(View<'a>),
}

impl<'a> Output<'a> {
    pub(crate) fn expectation(&self) -> Expectation {
        match self {
            Self::Any => Expectation::Any,
            Self::Typed(element, axes) => Expectation::Typed(*element, *axes),
            Self::Into(view) => Expectation::Exactly(view.0.form()),
        }
    }

    /// As its expectation does, without making one.
    #[inline]
    pub(crate) fn admits(&self, element: Datatype, shape: &[usize]) -> bool {
        match self {
            Self::Into(view) => view.0.element() == element && view.0.shape() == shape,
            _ => self.expectation().admits(element, shape),
        }
    }

    /// The caller has checked that the expectation admits this type and shape.
    pub(crate) fn provide(self, element: Datatype, shape: &[usize]) -> Result<Destination<'a>> {
        match self {
            Self::Into(view) => Ok(Destination::Given(view.0)),
            _ => Array::uninitialised(element, shape).map(Destination::New),
        }
    }
}

impl Expectation {
    #[inline]
    pub fn admits(&self, element: Datatype, shape: &[usize]) -> bool {
        match self {
            Self::Any => true,
            Self::Typed(expected, axes) => {
                *expected == element && axes.is_none_or(|axes| axes == shape.len())
            }
            Self::Exactly(form) => form.element == element && form.shape == shape,
        }
    }
}

impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => write!(f, "anything"),
            Self::Typed(element, None) => write!(f, "{element}"),
            Self::Typed(element, Some(0)) => write!(f, "one {element}"),
            Self::Typed(element, Some(axes)) => write!(f, "a {axes}-D array of {element}"),
            Self::Exactly(form) => write!(f, "{form}"),
        }
    }
}

impl Destination<'_> {
    pub fn view(&self) -> View<'_> {
        match self {
            Self::New(array) => array.view(),
            Self::Given(view) => view.clone(),
        }
    }

    /// Every element has been written.
    pub fn finish(self) -> Option<Array> {
        match self {
            Self::New(array) => Some(array),
            Self::Given(_) => None,
        }
    }
}
