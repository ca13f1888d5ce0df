//! What the engine needs of a device: memory, copies, and streams to queue work on.
//!
//! Work on one stream runs in order, and streams overlap. Any thread may make any call at any time.
//! Copies into a device's memory share one stream, and whatever is queued or copied later follows
//! them by itself. Any other order between streams is for the caller to ask for, with an [`Event`].
#![allow(unsafe_code)]

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::config::DeviceKind;
use crate::failure::Failure;

/// Memory on a device, which keeps it for reuse when this is dropped. Only its device knows the type.
pub type Allocation = dyn Any + Send + Sync;

/// What tells a device from the others.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    /// Its back end.
    pub kind: DeviceKind,
    /// Counted from 0 within its kind.
    pub number: usize,
    /// What its driver calls it.
    pub name: String,
    /// The version of its driver. Costs that were measured with another do not count.
    pub driver: String,
    /// Whether it is the host's own processor, and so competes with the workers for cores.
    pub is_cpu: bool,
}

/// How much a device can hold, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// What is free.
    pub free: usize,
    /// The most in one allocation.
    pub largest: usize,
}

/// Where one side of a copy lies, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Side {
    /// From the start of the allocation, or from the host address, to the first row.
    pub offset: usize,
    /// From one row to the next. It is at least the width.
    pub pitch: usize,
}

/// A copy of rows of bytes. Neither the width nor the count is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    /// The bytes in each.
    pub width: usize,
    /// How many there are.
    pub count: usize,
    /// Where they are read.
    pub from: Side,
    /// Where they are written.
    pub to: Side,
}

/// One of a device's queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream(pub usize);

impl Stream {
    /// Tasks use the streams with numbers below this.
    pub const FOR_TASKS: usize = 4;
    /// That of launches outside any flow.
    pub const DIRECT: Self = Self(Self::FOR_TASKS);
    /// That of copies into the device's memory.
    pub const COPIES: Self = Self(Self::FOR_TASKS + 1);
    /// That of copies to the host.
    pub const DOWNLOADS: Self = Self(Self::FOR_TASKS + 2);
    /// How many a device has.
    pub const COUNT: usize = Self::FOR_TASKS + 3;
}

/// A point in a stream.
pub trait Event: Any + Send + Sync {
    /// Sleeps until the stream has passed it. After a failure, the device has stopped.
    fn wait(&self) -> Result<(), Failure>;
}

/// Measures what is queued on a stream between its start and its stop.
pub trait Timer: Send {
    /// Leaves out whatever is queued from now on.
    fn stop(&mut self);

    /// The time that the device spent, once an event after the stop has been waited for.
    fn read(&self) -> Option<Duration>;
}

/// Memory on a device, in which queued kernels leave their faults.
pub trait Reports: Any + Send + Sync {
    /// Brings to the host the reports of the kernels that are known to have ended.
    fn fetch(&self, device: &dyn Device) -> Result<(), Failure>;
}

/// Where one task's kernels say that they have faulted, or that a guard has stopped them.
#[derive(Clone)]
pub struct Report {
    /// Shared by many tasks.
    pub table: Arc<dyn Reports>,
    /// Its place in the table.
    pub slot: u16,
}

/// How one task's kernels are to be queued.
pub struct Queueing<'a> {
    /// Where they go.
    pub stream: Stream,
    /// The reports of queued tasks whose results it uses. It must do nothing if one has a fault.
    pub guards: &'a [Report],
    /// Its own, which the first kernel that needs one puts here.
    pub report: Option<Report>,
}

/// A processor with a memory of its own.
///
/// A copy touches only its rows, and has done with those on the host when it returns, even with an
/// error. No kernel that is queued may write the rows of a copy, or use those that it writes.
pub trait Device: Any + Send + Sync {
    /// Known without starting it.
    fn info(&self) -> &DeviceInfo;

    /// Makes it ready for the other calls. Calling it again only measures what is free.
    fn start(&self) -> Result<Capacity, Failure>;

    /// At least one byte, aligned for any number, with unspecified contents. It may be dropped while
    /// a copy is queued, but not while a kernel is.
    fn allocate(&self, bytes: usize) -> Result<Box<Allocation>, Failure>;

    /// Queues a copy from the host.
    ///
    /// # Safety
    /// The rows at `from` can be read, and lie within `to`, which is this device's.
    unsafe fn upload(&self, from: *const u8, to: &Allocation, rows: Rows) -> Result<(), Failure>;

    /// Copies to the host, and sleeps until that is done.
    ///
    /// # Safety
    /// The rows at `to` can be written and nothing else uses them. They lie within `from`, which is
    /// this device's.
    unsafe fn download(&self, from: &Allocation, to: *mut u8, rows: Rows) -> Result<(), Failure>;

    /// Queues a copy between two different allocations.
    ///
    /// # Safety
    /// Both are this device's, and the rows lie within them.
    unsafe fn copy(&self, from: &Allocation, to: &Allocation, rows: Rows) -> Result<(), Failure>;

    /// Copies from the memory of `peer` without the host, and sleeps until that is done. It fails if
    /// the two cannot reach each other.
    ///
    /// # Safety
    /// `from` is `peer`'s and `to` is this device's, and the rows lie within them.
    unsafe fn copy_from(
        &self,
        (peer, _from): (&dyn Device, &Allocation),
        _to: &Allocation,
        _rows: Rows,
    ) -> Result<(), Failure> {
        let why = format!("{} cannot reach {}", self.info(), peer.info());
        Err(Failure::unavailable(why))
    }

    /// Locks pages of the host, so that copies to and from them need no buffer between. It lasts
    /// until the result is dropped.
    ///
    /// # Safety
    /// The bytes stay allocated and writable, and keep their pages, for as long.
    unsafe fn pin(&self, _start: *mut u8, _bytes: usize) -> Option<Box<dyn Any + Send + Sync>> {
        None
    }

    /// The end of `stream` as it is now. If the driver refuses, the event stands for the whole stream.
    fn record(&self, stream: Stream) -> Arc<dyn Event>;

    /// Keeps what is queued on `stream` from now on behind `event`, which is this device's.
    fn follow(&self, stream: Stream, event: &dyn Event) -> Result<(), Failure>;

    /// Starts to time `stream`. Nothing else is queued there until the timer stops.
    fn start_timer(&self, stream: Stream) -> Option<Box<dyn Timer>>;

    /// Frees the memory that it keeps for later allocations and launches.
    fn trim(&self) {}

    /// Whether the driver may keep queued work back for a batch, until a flush or an event.
    fn keeps_work_back(&self) -> bool {
        false
    }

    /// Starts that work.
    fn flush(&self) {}

    /// Spares this thread the calls that direct each of its own to the device, until the guard is
    /// dropped. Meanwhile no other library may use the thread.
    fn bind_thread(&self) -> Option<Box<dyn Any>> {
        None
    }
}

impl Rows {
    /// One row, at the start of both sides.
    pub fn contiguous(bytes: usize) -> Self {
        let side = Side {
            offset: 0,
            pitch: bytes,
        };
        Self {
            width: bytes,
            count: 1,
            from: side,
            to: side,
        }
    }
}

/// Such as `cuda:0`.
impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind, self.number)
    }
}
