//! Which memories hold the current value of each part of an array, and the copies that keep it so.
//!
//! An array is *tracked* from the first task that might use it on a device. Its elements are cut into
//! *cells* along the faces of the boxes that tasks name. A *replica* is room for a box in a device's
//! memory, often for the whole array, and a task gets a view of it. Each cell lists its *holders*:
//! the host and the replicas in which it is valid.
//!
//! The flow's order keeps a writer of a cell apart from every other task that names it, except for
//! tasks that are queued behind it on its device. What is left to keep here, under one lock that is
//! never held during a call to a device:
//!
//! - A cell always has a holder. Eviction first copies a last one to the host, unless the program
//!   has [recalled](Loans::recall) the array.
//! - A replica is pinned while a copy uses it, and by a task until that is known to have ended. It is
//!   not evicted meanwhile.
//! - A cell that is on its way to a holder is not fetched again. Whoever needs it waits.
//! - A writer waits for the copies that involve its cells, since prefetches and evictions are in
//!   nobody's order.
//! - A queued writer only *promises* its cells, and their holders stay until it has ended. A task
//!   behind it must use the same replica, so no copy ever carries a promised value.
//!
//! Only one thread at a time gathers memory on a device, and only that thread waits for others' pins.
//! Everyone else who has a pin needs nothing but copies and queued kernels to finish, so no circle of
//! waits can form.

mod copy;
mod ending;
mod fetch;
mod lease;
mod ledger;
mod loans;
mod pinning;
mod queued;
mod reserve;
mod shared;
mod tracked;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

pub use copy::packed_strides;
pub use ending::Residence;
pub(crate) use ending::WriteBack;
pub use lease::{Lease, Temporary, View, collect};
pub use loans::Loans;
pub(crate) use queued::Pins;
pub use reserve::Room;
pub use shared::SharedArray;
pub(crate) use tracked::{Tracked, Use};

use crate::config::DeviceKind;
use crate::device::{Capacity, Device};
use crate::failure::Failure;
use crate::policy::HOST;
use crate::sync::lock;
use ledger::Ledger;

/// What copies in one direction between the host and a device take.
pub trait LinkCosts: Send + Sync {
    /// In seconds, if there is anything to go by.
    fn predict(&self, bytes: usize) -> Option<f64>;

    /// Learns from a copy.
    fn record(&self, bytes: usize, seconds: f64);

    /// Whether it is worth waiting for a copy, to time it.
    fn learns(&self) -> bool {
        true
    }
}

/// A device, and what is known of the way there and back.
pub struct Attachment {
    /// It need not have been started.
    pub device: Arc<dyn Device>,
    /// Otherwise it is another rank's, and gets only the tasks that name it.
    pub is_own: bool,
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
    /// Whether it is a runtime's, and not that of one call.
    is_kept: bool,
    /// The most bytes to use.
    limit: usize,
    /// Set when the device starts, or fails to.
    capacity: OnceLock<Result<Capacity, Failure>>,
    gathering: Mutex<()>,
    /// Has the oldest queued task waited for, and with that its pins taken off.
    hurry: Box<dyn Fn() + Send + Sync>,
    /// Whether a thread waits for pins, and so also for those of tasks that are queued from now on.
    is_full: AtomicBool,
    has_failed_a_copy: AtomicBool,
    uploads: AtomicUsize,
    /// The memories from which a direct copy has failed, with one bit for each.
    unreachable: AtomicU64,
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
    /// Each copy is then waited for, so that its time is true.
    pub(crate) is_traced: bool,
}

impl CopyReporter<'static> {
    /// For copies outside any flow.
    pub(crate) fn silent(purpose: Purpose) -> Self {
        Self {
            purpose,
            report: &|_| (),
            is_traced: false,
        }
    }
}

impl Memory {
    pub(crate) fn new(
        attachment: Attachment,
        limit: usize,
        hurry: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        Self {
            attachment,
            is_kept: true,
            limit,
            capacity: OnceLock::new(),
            gathering: Mutex::default(),
            hurry: Box::new(hurry),
            is_full: AtomicBool::new(false),
            has_failed_a_copy: AtomicBool::new(false),
            uploads: AtomicUsize::new(0),
            unreachable: AtomicU64::new(0),
            copying: Default::default(),
        }
    }

    /// Only the driver can refuse an allocation here.
    pub(crate) fn unlimited(attachment: Attachment) -> Self {
        let (free, largest) = (usize::MAX, usize::MAX);
        let mut memory = Self::new(attachment, usize::MAX, || ());
        (memory.is_kept, memory.capacity) = (false, Ok(Capacity { free, largest }).into());
        memory
    }

    /// The first call starts the device.
    pub(crate) fn start(&self) -> Result<Capacity, Failure> {
        let start = || {
            let mut capacity = self.attachment.device.start()?;
            // Code and reports need a little too.
            capacity.free = (capacity.free - capacity.free / 128).min(self.limit);
            Ok(capacity)
        };
        self.capacity.get_or_init(start).clone()
    }

    pub(crate) fn has_started(&self) -> bool {
        matches!(self.capacity.get(), Some(Ok(_)))
    }

    pub(crate) fn is_own(&self) -> bool {
        self.attachment.is_own
    }

    pub(crate) fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }
}

/// A device lasts as long as the process, so its spare memory goes back with the runtime's arrays.
impl Drop for Memory {
    fn drop(&mut self) {
        if self.is_kept {
            self.attachment.device.trim();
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

    /// Whether a copy between two memories is worth trying without the host.
    fn may_reach(&self, from: usize, to: usize) -> bool {
        let kind = |memory| self.device(memory).info().kind;
        to != HOST
            && kind(from) == kind(to)
            && kind(to) != DeviceKind::OpenCl
            && self.memory(to).unreachable.load(Relaxed) >> from & 1 == 0
    }

    pub(crate) fn memory(&self, memory: usize) -> &Memory {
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
