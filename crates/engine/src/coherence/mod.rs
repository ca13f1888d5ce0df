//! Which memories hold the current value of each part of an array, and the copies that keep it so.
//!
//! An array is *tracked* from the first task that might use it on a device. Its elements are cut into
//! *cells* along the faces of the boxes that tasks name. A *replica* is one such box, packed in a
//! device's memory, and each cell lists its *holders*: the host and the replicas in which it is valid.
//!
//! The flow's order keeps a writer of a cell apart from every other task that names it. What is left
//! to keep here, under one lock that is never held during a call to a device:
//!
//! - A cell always has a holder. Eviction first copies a last one to the host, unless the program
//!   has [recalled](Loans::recall) the array.
//! - A replica is pinned while a task or a copy uses it, and is not evicted meanwhile.
//! - A cell that is on its way to a holder is not fetched again. Whoever needs it waits.
//! - A writer waits for the copies that involve its cells, since prefetches and evictions are in
//!   nobody's order.
//!
//! Only one thread at a time gathers memory on a device, and only that thread waits for others' pins.
//! Everyone else who has a pin needs nothing but copies to finish, so no circle of waits can form.

mod copy;
mod ending;
mod fetch;
mod lease;
mod ledger;
mod loans;
mod reserve;
mod tracked;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

pub use copy::packed_strides;
pub use ending::Residence;
pub(crate) use ending::WriteBack;
pub use lease::Lease;
pub use loans::Loans;
pub(crate) use tracked::{Tracked, Use};

use crate::device::{Capacity, Device};
use crate::sync::lock;
use ledger::Ledger;

/// What copies in one direction between the host and a device take.
pub trait LinkCosts: Send + Sync {
    /// In seconds, if there is anything to go by.
    fn predict(&self, bytes: usize) -> Option<f64>;

    /// Learns from a copy.
    fn record(&self, bytes: usize, seconds: f64);
}

/// A device, and what is known of the way there and back.
pub struct Attachment {
    /// It need not have been started.
    pub device: Arc<dyn Device>,
    /// From the host.
    pub upload: Arc<dyn LinkCosts>,
    /// To the host.
    pub download: Arc<dyn LinkCosts>,
}

/// The memories of a runtime's devices, which are numbered from 1.
pub(crate) struct Memories {
    devices: Box<[Memory]>,
    ledger: Mutex<Ledger>,
    /// A copy has ended or a pin has gone.
    changed: Condvar,
}

pub(crate) struct Memory {
    attachment: Attachment,
    capacity: Capacity,
    gathering: Mutex<()>,
    has_failed_a_copy: AtomicBool,
    /// One for each [`Direction`]. Copies would only slow each other down, and spoil their timings.
    copying: [Mutex<()>; 3],
}

/// The three ways in which bytes move at a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Upload,
    Download,
    Within,
}

/// Why bytes move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Fetch,
    Prefetch,
    WriteBack,
    Eviction,
}

/// A copy that has been made.
#[derive(Clone, Debug)]
pub(crate) struct Transfer {
    pub(crate) memory: usize,
    pub(crate) direction: Direction,
    pub(crate) purpose: Purpose,
    pub(crate) bytes: usize,
    pub(crate) time: Range<Instant>,
}

/// Why copies are made, and who hears of each.
#[derive(Clone, Copy)]
pub(crate) struct CopyReporter<'a> {
    pub(crate) purpose: Purpose,
    pub(crate) report: &'a dyn Fn(Transfer),
}

impl Memory {
    pub(crate) fn new(attachment: Attachment, capacity: Capacity) -> Self {
        Self {
            attachment,
            capacity,
            gathering: Mutex::default(),
            has_failed_a_copy: AtomicBool::new(false),
            copying: Default::default(),
        }
    }
}

impl Memories {
    pub(crate) fn new(devices: Vec<Memory>) -> Self {
        Self {
            ledger: Mutex::new(Ledger::new(devices.len())),
            devices: devices.into(),
            changed: Condvar::new(),
        }
    }

    pub(crate) fn device(&self, memory: usize) -> &Arc<dyn Device> {
        &self.memory(memory).attachment.device
    }

    /// Whether this device has failed a copy since the last call. A fetch involves others too.
    pub(crate) fn has_failed_a_copy(&self, memory: usize) -> bool {
        self.memory(memory).has_failed_a_copy.swap(false, Relaxed)
    }

    fn memory(&self, memory: usize) -> &Memory {
        &self.devices[memory - 1]
    }

    fn lock(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }

    fn wait<'a>(&self, mut ledger: MutexGuard<'a, Ledger>) -> MutexGuard<'a, Ledger> {
        ledger.waiters += 1;
        let mut ledger = (self.changed.wait(ledger)).unwrap_or_else(PoisonError::into_inner);
        ledger.waiters -= 1;
        ledger
    }

    fn notify(&self, ledger: &Ledger) {
        if ledger.waiters > 0 {
            self.changed.notify_all();
        }
    }
}
