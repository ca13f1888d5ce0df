//! Where a task comes from: its name, and the line that submitted it.

mod line;

use std::borrow::Cow;
use std::sync::Arc;

pub use line::Line;

/// A name that is cheap to copy into each task.
#[derive(Clone, Debug)]
pub enum Name {
    /// A literal.
    Static(&'static str),
    /// Text made at run time.
    Shared(Arc<str>),
}

impl Name {
    /// The text. It is empty for a task with no name.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Static(name) => name,
            Self::Shared(name) => name,
        }
    }
}

impl From<Cow<'static, str>> for Name {
    #[inline]
    fn from(name: Cow<'static, str>) -> Self {
        match name {
            Cow::Borrowed(name) => Self::Static(name),
            Cow::Owned(name) => Self::Shared(name.into()),
        }
    }
}

/// How errors and traces refer to a task.
#[derive(Clone, Debug)]
pub struct Origin {
    /// What the program calls it.
    pub name: Name,
    /// The call that submitted it.
    pub location: Line,
}

impl Origin {
    /// A task submitted by the caller.
    #[inline]
    #[track_caller]
    pub fn here(name: &'static str) -> Self {
        Self::at(name, Line::caller())
    }

    #[inline]
    pub(crate) fn at(name: &'static str, location: Line) -> Self {
        let name = Name::Static(name);
        Self { name, location }
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.name.as_str() {
            "" => write!(f, "the task at {}", self.location),
            name => write!(f, "task {name:?} at {}", self.location),
        }
    }
}
