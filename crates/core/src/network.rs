//! A communicator, as the engine asks for one.
//!
//! Ownership: the engine keeps a parcel's elements, and keeps others from them, until the operation
//! has been dropped. It never forgets one.
#![allow(unsafe_code)]

use std::fmt::Display;
use std::sync::Arc;

use anabranch_base::ElementType;
use anabranch_comm::{
    self as comm, Communicator, Journal, Op, Operation, Output, Turn, View, ViewMut,
};
use anabranch_engine::ranks::{JournalEntry, Membership, Network, Peers, Pending, Reservation};
use anabranch_engine::{ErrorKind, Fault, Region, Runtime, current_worker};

struct Transport(Communicator);

struct Members {
    ranks: Communicator,
    journal: Journal<JournalEntry>,
}

/// What moves the messages of `ranks`.
pub fn of(ranks: &Communicator) -> Arc<dyn Network> {
    Arc::new(Transport(ranks.clone()))
}

/// The next place in the order of collectives, for a call by the program. A task cannot have one,
/// since tasks run in another order on each rank: the job then fails, and so does the collective.
#[inline]
pub fn turn(ranks: &Communicator) -> Turn {
    if current_worker().is_some() && ranks.checks_callers() {
        let message = "a task calls a collective, but tasks run in another order on each rank, so \
                       the ranks may pair the wrong calls: call it in a `then` callback or after a \
                       wait, or in Rust submit it with `collective`. If the program itself keeps \
                       the calls in one order, set ANABRANCH_CALLERS=any";
        ranks.fail_with(comm::Error::new(comm::ErrorKind::InvalidArgument, message));
    }
    ranks.turn()
}

/// This rank's side of a new distributed flow.
pub(crate) fn join(runtime: &Runtime, ranks: &Communicator) -> Result<Membership, Fault> {
    let mut window = runtime.window() as u64;
    let (first, element) = ((&raw mut window).cast::<u8>(), ElementType::U64);
    // SAFETY: both are the one number, and the operation ends here.
    let (input, output) = unsafe {
        (
            View::new(first, element, &[], []),
            ViewMut::new(first, element, &[], []),
        )
    };
    let mut turn = turn(ranks);
    // Another thread may use `ranks` while the flow is open.
    let private = turn.private_communicator();
    let smallest = turn.all_reduce(input, Op::Min, Output::Into(output));
    smallest.wait().map_err(fault)?;
    Ok(Membership {
        rank: ranks.rank(),
        size: ranks.size(),
        window: window as usize,
        network: of(ranks),
        peers: Box::new(Members {
            ranks: private,
            journal: Journal::default(),
        }),
    })
}

/// The same error, as the engine has it.
pub fn fault(error: comm::Error) -> Fault {
    let kind = match error.kind() {
        comm::ErrorKind::InvalidArgument => ErrorKind::InvalidArgument,
        comm::ErrorKind::InvalidSetting => ErrorKind::InvalidSetting,
        comm::ErrorKind::Mismatch => ErrorKind::RankMismatch,
        comm::ErrorKind::RankFailed => ErrorKind::RankFailed,
        comm::ErrorKind::TimedOut => ErrorKind::TimedOut,
        comm::ErrorKind::Unavailable => ErrorKind::Unavailable,
        comm::ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
        comm::ErrorKind::System => ErrorKind::System,
    };
    Fault::new(kind, error.to_string())
}

/// An operation as a task waits for it. Its error continues a sentence about its task.
pub fn pending<T: 'static>(mut operation: Operation<'static, T>) -> Pending {
    let explain = |error: comm::Error| {
        let kind: ErrorKind = anabranch_engine::Error::from(fault(error.clone())).kind();
        Fault::new(kind, format!("failed: {error}"))
    };
    Box::new(move || operation.poll().map_ok(drop).map_err(explain))
}

fn byte_strides(region: &Region) -> impl Iterator<Item = isize> {
    let size = region.element().size() as isize;
    (region.strides().iter()).map(move |stride| stride.wrapping_mul(size))
}

/// The elements, to send.
///
/// # Safety
/// Nothing writes the elements until the operation that gets the view has been dropped.
pub unsafe fn input(region: &Region) -> Result<View<'static>, Fault> {
    let (first, element) = (region.address()?, region.element());
    // SAFETY: the caller promises the same.
    Ok(unsafe { View::new(first, element, region.shape(), byte_strides(region)) })
}

/// The elements, to receive into.
///
/// # Safety
/// Nothing else uses the elements, which are writable, until the operation has been dropped.
pub unsafe fn place(region: &Region) -> Result<ViewMut<'static>, Fault> {
    let (first, element) = (region.address()?, region.element());
    // SAFETY: the caller promises the same, and ranks compare their element types first.
    Ok(unsafe { ViewMut::new(first, element, region.shape(), byte_strides(region)) })
}

impl Network for Transport {
    fn identity(&self) -> usize {
        self.0.identity()
    }

    fn progress(&self) -> Result<u64, Fault> {
        self.0.progress().map_err(fault)
    }

    fn fail(&self, cause: &dyn Display) {
        self.0.fail(cause);
    }

    fn forbid_blocking(&self) -> Box<dyn Send> {
        Box::new(comm::NoBlocking::on_this_thread())
    }
}

impl Peers for Members {
    fn send(&mut self, to: usize) -> Reservation {
        let outgoing = self.ranks.outgoing(to);
        Box::new(move |parcel| {
            let elements = match parcel.elements {
                // SAFETY: see the module's rules.
                Some(region) => unsafe { input(region) }?,
                // SAFETY: it has no elements.
                None => unsafe { View::new([].as_ptr(), comm::ElementType::U8, &[0], [1]) },
            };
            Ok(pending(outgoing.send(parcel.label, elements)))
        })
    }

    fn receive(&mut self, from: usize) -> Reservation {
        let incoming = self.ranks.incoming(from);
        Box::new(move |parcel| {
            // SAFETY: see the module's rules.
            let elements = parcel.elements.map(|region| unsafe { place(region) });
            let output = elements.transpose()?.map_or(Output::Any, Output::Into);
            Ok(pending(incoming.receive(parcel.label, output)))
        })
    }

    fn record(&mut self, facts: u64, entry: JournalEntry) {
        self.journal.record([facts], entry);
    }

    fn compare(&mut self) -> Pending {
        pending(self.ranks.turn().compare(&mut self.journal))
    }
}
