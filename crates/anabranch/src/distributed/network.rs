//! A communicator, as the engine asks for one.
//!
//! Ownership: the engine keeps a parcel's elements, and keeps others from them, until the operation
//! has been dropped. It never forgets one.
#![allow(unsafe_code)]

use std::fmt::Display;
use std::sync::Arc;

use anabranch_comm::{self as comm, Journal, Operation, Output, View, ViewMut};
use anabranch_engine::ranks::{Deed, Network, Peers, Pending, Reservation};
use anabranch_engine::{ErrorKind, Fault, Region};

use crate::ranks::Communicator;
use crate::ranks::untyped::fault;

struct Link(comm::Communicator);

struct Members {
    ranks: comm::Communicator,
    journal: Journal<Deed>,
}

pub(super) fn of(ranks: &Communicator) -> Arc<dyn Network> {
    Arc::new(Link(ranks.0.clone()))
}

pub(super) fn peers(ranks: &Communicator) -> Box<dyn Peers> {
    let (ranks, journal) = (ranks.0.clone(), Journal::default());
    Box::new(Members { ranks, journal })
}

/// Its error continues a sentence about its task.
pub(super) fn pending<T: 'static>(mut operation: Operation<'static, T>) -> Pending {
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

/// # Safety
/// Nothing writes the elements until the operation that gets the view has been dropped.
pub(super) unsafe fn input(region: &Region) -> Result<View<'static>, Fault> {
    let (first, element) = (region.address()?, region.element());
    // SAFETY: the caller promises the same.
    Ok(unsafe { View::new(first, element, region.shape(), byte_strides(region)) })
}

/// # Safety
/// Nothing else uses the elements, which are writable, until the operation has been dropped.
pub(super) unsafe fn place(region: &Region) -> Result<ViewMut<'static>, Fault> {
    let (first, element) = (region.address()?, region.element());
    // SAFETY: the caller promises the same, and ranks compare their element types first.
    Ok(unsafe { ViewMut::new(first, element, region.shape(), byte_strides(region)) })
}

impl Network for Link {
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

    fn record(&mut self, facts: u64, deed: Deed) {
        self.journal.record([facts], deed);
    }

    fn compare(&mut self) -> Pending {
        pending(self.ranks.turn().compare(&mut self.journal))
    }
}
