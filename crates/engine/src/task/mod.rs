//! Tasks as nodes of a graph, and the pool that they are reused from.

mod body;
mod node;
mod pool;
mod successors;

pub(crate) use body::Body;
pub(crate) use node::{Activity, Draft, Edge, Need, Ready, TaskRef};
pub(crate) use pool::{NodePool, SharedNodes};

/// A task's position in its flow's order of submission, from 1.
pub(crate) type Seq = u64;

/// What a node carries for the scheduler, and the graph never looks at. It is a marker without data.
pub(crate) trait Payload: Copy + Default + 'static {
    /// What a task's body is given.
    type Argument<'a>;
    /// What few tasks need.
    type Extras: Send;
}
