//! Ranks for Anabranch: checked collectives and messages over MPI or threads, on arrays whose type is
//! known only at run time. Programs use the typed `anabranch::ranks`; this is not a stable interface.
//!
//! # Three steps
//!
//! 1. **Reserve** a place in an order: [`Communicator::turn`] for a collective, and
//!    [`outgoing`](Communicator::outgoing) or [`incoming`](Communicator::incoming) for a message. This
//!    counts one up, sends nothing and needs no data. All ranks reserve in the same order.
//! 2. **Make** the [`Operation`] when its data is ready, on any thread.
//! 3. **Poll** it, and call [`Communicator::progress`], until it gives its result.
//!    [`Operation::wait`] does both.
//!
//! Operations are matched by their places alone, which are 64-bit numbers. Any number may be in flight,
//! started and finished in any order, and none holds anything that another needs. So there is no
//! deadlock as long as each rank keeps polling all that it has started, and starts the oldest at last.
//!
//! ```
//! use anabranch_comm::{ElementType, InProcess, Output, View};
//! use std::task::Poll;
//!
//! let received = InProcess::new(2).run(|world| {
//!     let other = 1 - world.rank();
//!     let (outgoing, incoming) = (world.outgoing(other), world.incoming(other));
//!
//!     let data = [world.rank() as u8; 3];
//!     // SAFETY: `data` outlives the operation, and nothing changes it.
//!     let view = unsafe { View::new(data.as_ptr(), ElementType::U8, &[3], [1]) };
//!     let mut send = Some(outgoing.send("greeting", view));
//!     let mut receive = incoming.receive("greeting", Output::Any);
//!     loop {
//!         if let Some(Poll::Ready(sent)) = send.as_mut().map(|send| send.poll()) {
//!             send = sent.map(|()| None)?;
//!         }
//!         if let Poll::Ready(array) = receive.poll() {
//!             send.map_or(Ok(()), |send| send.wait())?;
//!             return array.map(|array| array.unwrap().as_bytes().to_vec());
//!         }
//!         world.progress()?;
//!     }
//! })??;
//! assert_eq!(received, [[1, 1, 1], [0, 0, 0]]);
//! # Ok::<(), anabranch_comm::Error>(())
//! ```
//!
//! There is no thread in the background: data moves only inside `progress` and `wait`. These take the
//! rank's one lock, under which MPI is called, and never wait for another rank while they hold it.
//!
//! # A distributed flow
//!
//! | it needs to | with |
//! |---|---|
//! | keep the program's blocking calls from stalling it | [`NoBlocking`] |
//! | plan a transfer or a collective at submission | a reservation, kept with the task |
//! | run it without a worker | a list of operations, polled when [`progress`](Communicator::progress) changes |
//! | keep its messages apart from those of other flows | [`Turn::private_communicator`] |
//! | notice that ranks submit different tasks | a [`Journal`], and [`Turn::compare`] every so many tasks and before each wait |
//! | end the other ranks when a task fails | [`Communicator::fail`], before it drops any reservation, so that the cause is the task's |
//! | share out the cores and the GPUs | [`place_in_job`], [`rank_on_node`] |
//!
//! # Errors
//!
//! A collective opens by comparing what the members call. If they disagree, or one has a bad argument,
//! all of them get the same error, no output is touched, and the communicator can be used further.
//!
//! Anything else *fails the job*: a rank that panics, exits with an error or ends while it is needed,
//! a timeout, a message or a journal that does not match, a dropped reservation or operation, and lack
//! of memory. Every later call, on every rank and communicator, then gives that first cause. Calls in
//! progress do so within a second. A process that has waited four more seconds for the others to exit,
//! or to let go of its memory, prints the cause and aborts the job.
//!
//! # Layers
//!
//! | module | its job |
//! |---|---|
//! | `transport` | bytes between ranks, over MPI or threads, with two tags |
//! | `endpoint` | messages of any size on 128-bit channels; failure, timeouts and closing |
//! | `plan` | groupings, layouts and the reduction tree, with no I/O |
//! | `collective` | the algorithms, as `async` functions that nothing wakes |

mod array;
mod bytes;
mod callers;
mod collective;
mod communicator;
mod endpoint;
mod error;
mod exit;
mod in_process;
mod no_blocking;
mod operation;
mod pair;
mod plan;
mod transport;
mod wire;
mod world;

use plan::resolve_axis;

pub use anabranch_base::{Bounds, ElementType};
pub use array::{Array, Datatype, Opaque, Output, View, ViewMut};
pub use collective::{Journal, Op, OutputShape, Parts, Turn};
pub use communicator::Communicator;
pub use error::{Error, ErrorKind, Result};
pub use exit::fail_all;
pub use in_process::{InProcess, panic_text};
pub use no_blocking::NoBlocking;
pub use operation::{Operation, interrupt_waits_with};
pub use pair::{Incoming, Outgoing};
pub use plan::{Grouping, Layout};

pub use world::{adopt, place_in_job, rank_on_node, world, world_from};
