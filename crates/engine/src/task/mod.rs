//! Tasks as nodes of a graph, and the pool that they are reused from.

mod body;
mod line;
mod node;
mod pool;
mod successors;

use std::borrow::Cow;
use std::sync::Arc;

pub(crate) use body::Body;
pub use line::Line;
pub(crate) use node::{Draft, Edge, Need, Ready, TaskRef};
pub(crate) use pool::Pool;

/// A task's position in its flow's order of submission, from 1.
pub(crate) type Seq = u64;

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
        Self {
            name: Name::Static(name),
            location: Line::caller(),
        }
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
