//! What OpenCL, CUDA and HIP have in common: finding devices, and running kernels on them.
//!
//! Each back end implements [`Driver`] and [`Entry`]. Everything else is written once, on top.
#![allow(unsafe_code)]

mod attached;
mod discovery;
mod heap;
mod host;
mod loaded;
mod pool;
mod staging;

use std::time::Duration;

use anabranch_engine::device::{Allocation, Device, DeviceError, DeviceInfo, Rows, Side};
use anabranch_kernel::emit::Source;
use anabranch_kernel::emit::items::Report;
use anabranch_kernel::ir::Kernel;
use anabranch_kernel::launch::Layout;
use anabranch_kernel::{ElementType, PartType};

pub(crate) use discovery::chosen;
pub use discovery::{Discovery, discover, find, installed, why_unused, why_unwanted};
pub(crate) use heap::{Block, Heap};
pub use loaded::Loaded;
pub use pool::Pool;

use crate::Error;
use crate::cache::Cache;

/// One argument of a launch on data that is already on the device.
#[derive(Clone, Copy, Debug)]
pub enum Resident<'a> {
    /// As in [`Argument::Scalar`](crate::Argument::Scalar).
    Scalar([u64; 2]),
    /// An array whose first element starts the allocation. No stride is negative.
    Array(&'a Allocation, Layout),
}

/// One argument of a C function.
#[derive(Clone, Copy, Debug)]
pub enum Raw<'a> {
    /// A pointer to the start of the allocation.
    Array(&'a Allocation),
    /// A number, which is passed with the size that it has in C.
    Scalar(ElementType, [u64; 2]),
}

/// A device that runs kernels.
pub trait Driver: Device {
    /// What is known without starting it.
    fn properties(&self) -> &Properties;

    /// Says what to install if no kernel could be compiled for it.
    fn check_compiler(&self) -> Result<(), Error> {
        Ok(())
    }

    /// `kernel` in the device's language, unless it needs something that the device lacks.
    fn translate(&self, kernel: &Kernel) -> Result<Source, Error>;

    /// Takes the binary of `source` from `cache`, or else compiles it and keeps it there. Starts the
    /// device if it has not started.
    fn load(&self, source: &Source, author: Author, cache: &Cache)
    -> Result<Box<dyn Entry>, Error>;

    /// Allocations that each hold a [`Report`] of no fault.
    fn reports(&self) -> &Pool<Box<Allocation>>;

    /// Frees the memory that it keeps for later allocations and launches.
    fn trim(&self);
}

/// What a device is, and what it allows.
#[derive(Clone, Debug)]
pub struct Properties {
    /// Its maker's number on the PCI bus.
    pub vendor: u32,
    /// What a compiler is asked for, such as `sm_90` or `gfx90a:xnack-`. OpenCL has none.
    pub architecture: Option<String>,
    /// All of its memory.
    pub memory_bytes: u64,
    /// The most in one allocation.
    pub buffer_bytes: u64,
    /// The shared memory of one group.
    pub shared_bytes: u64,
    /// The most items of a group along each dimension.
    pub group_shape: [u64; 3],
    /// The most groups of a launch along each dimension.
    pub grid_shape: [u64; 3],
}

/// Compiles for one GPU whose driver does not.
pub(crate) trait Compiler: Send + Sync {
    /// As [`Driver::check_compiler`].
    fn check(&self) -> Result<(), Error>;

    /// What the driver loads as a module, from `cache` if it is there.
    fn image(&self, text: &str, author: Author, cache: &Cache) -> Result<Vec<u8>, Error>;
}

/// Who wrote a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// It is compiled so as to keep the interpreter's bits.
    Compiler,
    /// It gets the vendor's defaults.
    User,
}

/// A function that is loaded on a device.
pub trait Entry: Send + Sync {
    /// The most items of a group, which depends on the registers that it needs.
    fn group_size(&self) -> u64;

    /// The shared memory that a group needs.
    fn shared_bytes(&self) -> u64;

    /// Queues `launch` behind the device's other kernels, and sleeps until it has ended. Gives its
    /// time, and its report if it has one. Any error but [`Error::Interrupted`] changed nothing.
    ///
    /// # Safety
    /// The arguments fit the function and are on its device, and it stays within them.
    unsafe fn run(&self, launch: &Launch<'_>) -> Result<(Duration, Report), Error>;
}

/// One launch on the hardware.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// How many groups to start along each dimension.
    pub groups: [u64; 3],
    /// The size of each.
    pub size: [u64; 3],
    /// What the function takes.
    pub arguments: &'a [Raw<'a>],
    /// The one among them that holds a [`Report`].
    pub report: Option<&'a Allocation>,
}

impl Launch<'_> {
    /// Says what to change if `entry` cannot run it on `driver`.
    pub(crate) fn check_limits(&self, driver: &dyn Driver, entry: &dyn Entry) -> Result<(), Error> {
        let device = driver.properties();
        let refuse = |why| Err(Error::Launch(format!("{} {why}", title(driver.info()))));
        if entry.shared_bytes() > device.shared_bytes {
            return refuse(format!(
                "has {} bytes of shared memory, and the kernel needs {}: use smaller shared arrays",
                device.shared_bytes,
                entry.shared_bytes()
            ));
        }
        let (items, most) = (self.size.iter().product::<u64>(), entry.group_size());
        if items > most {
            return refuse(format!(
                "runs at most {most} items in a group of this kernel, not {items}: use smaller groups"
            ));
        }
        for (what, whole, sizes, limits) in [
            ("items", "group", self.size, device.group_shape),
            ("groups", "launch", self.groups, device.grid_shape),
        ] {
            if let Some(dimension) = (0..3).find(|&d| sizes[d] > limits[d]) {
                return refuse(format!(
                    "runs at most {} {what} along dimension {dimension} of a {whole}, not {}: use \
                     another shape",
                    limits[dimension], sizes[dimension]
                ));
            }
        }
        Ok(())
    }
}

/// A scalar as C lays it out, in the first `element.size()` bytes.
pub(crate) fn packed(element: ElementType, [real, imaginary]: [u64; 2]) -> u128 {
    u128::from(real) | u128::from(imaginary) << (8 * element.part().size())
}

/// Refuses an allocation that the device could not make even when empty.
pub(crate) fn check_size(driver: &dyn Driver, bytes: usize) -> Result<(), DeviceError> {
    let most = driver.properties().buffer_bytes;
    match bytes as u64 <= most {
        true => Ok(()),
        false => Err(DeviceError::OutOfMemory(format!(
            "{} could not allocate {bytes} bytes: one buffer holds at most {most}",
            title(driver.info())
        ))),
    }
}

/// Such as `cuda:0 (its name)`.
pub(crate) fn title(info: &DeviceInfo) -> String {
    format!("{info} ({})", info.name)
}

/// `rows` as one row, if it has no gaps on either side.
pub(crate) fn joined(rows: Rows) -> Rows {
    match rows.from.pitch == rows.width && rows.to.pitch == rows.width {
        true => single(rows, 0, rows.width * rows.count),
        false => rows,
    }
}

/// Each of `rows` by itself, for pitches that a driver refuses.
pub(crate) fn one_by_one(rows: Rows) -> impl Iterator<Item = Rows> {
    (0..rows.count).map(move |row| single(rows, row, rows.width))
}

fn single(rows: Rows, row: usize, width: usize) -> Rows {
    let side = |side: Side| Side {
        offset: side.offset + row * side.pitch,
        pitch: width,
    };
    Rows {
        width,
        count: 1,
        from: side(rows.from),
        to: side(rows.to),
    }
}

impl From<DeviceError> for Error {
    fn from(error: DeviceError) -> Self {
        match error {
            DeviceError::OutOfMemory(why) => Self::OutOfMemory(why),
            DeviceError::Failed(why) => Self::Device(why),
        }
    }
}
