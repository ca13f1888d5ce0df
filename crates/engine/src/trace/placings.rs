//! Why tasks ran where they did, and the copies that they caused.

use std::ops::Range;
use std::time::Instant;

use crate::coherence::Transfer;
use crate::sync::Mutex;
use crate::task::{Name, Seq};

/// One way that a task could have run. Times are in seconds.
#[derive(Clone)]
pub(crate) struct Offer {
    pub(crate) memory: usize,
    pub(crate) variant: Name,
    pub(crate) predicted: Option<f64>,
    pub(crate) transfer: f64,
}

#[derive(Clone)]
pub(crate) struct Decision {
    pub(crate) why: &'static str,
    pub(crate) chosen: Offer,
    pub(crate) offers: Vec<Offer>,
}

/// Data that went to another rank, or came from one.
#[derive(Clone, Copy)]
pub(crate) struct Message {
    pub(crate) is_outgoing: bool,
    pub(crate) peer: usize,
    pub(crate) bytes: usize,
}

/// One flow's, from any thread.
#[derive(Default)]
pub(crate) struct Placings(Mutex<Placed>);

#[derive(Default)]
pub(super) struct Placed {
    /// A task's last one counts.
    pub(super) decisions: Vec<(Seq, Decision)>,
    /// Each with the device's memory.
    pub(super) on_devices: Vec<(Seq, usize, Range<Instant>)>,
    pub(super) transfers: Vec<(Option<Seq>, Transfer)>,
    pub(super) messages: Vec<(Seq, Message, Range<Instant>)>,
}

impl Placings {
    pub(crate) fn decided(&self, task: Seq, decision: Decision) {
        self.0.lock().decisions.push((task, decision));
    }

    pub(crate) fn ran_on_device(&self, task: Seq, memory: usize, time: Range<Instant>) {
        self.0.lock().on_devices.push((task, memory, time));
    }

    pub(crate) fn transferred(&self, task: Option<Seq>, transfer: Transfer) {
        self.0.lock().transfers.push((task, transfer));
    }

    pub(crate) fn exchanged(&self, task: Seq, message: Message, time: Range<Instant>) {
        self.0.lock().messages.push((task, message, time));
    }

    pub(super) fn take(&self) -> Placed {
        std::mem::take(&mut *self.0.lock())
    }
}
