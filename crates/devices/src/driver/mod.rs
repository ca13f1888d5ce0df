//! What OpenCL, CUDA and HIP have in common: finding devices, and running kernels on them.
//!
//! Each back end implements [`Driver`] and [`Entry`]. Everything else is written once, on top.
#![allow(unsafe_code)]

mod direct;
mod discovery;
mod heap;
mod loaded;
mod order;
mod pool;
mod reports;
mod share;
mod sharing;

use anabranch_base::ElementType;
use anabranch_engine::device::{Device, DeviceInfo, Rows, Side, Stream};
use anabranch_kernel::emit::Source;
use anabranch_kernel::ir::Kernel;

pub(crate) use discovery::chosen;
pub use discovery::{discover, find, first_own, installed, why_not_own, why_unused, why_unwanted};
pub(crate) use heap::{Heap, HeapMemory};
pub use loaded::Loaded;
pub(crate) use loaded::language_of;
pub use order::CopyOrder;
pub(crate) use order::Passed;
pub(crate) use pool::Pool;
pub use reports::ReportTables;
pub(crate) use reports::fault_in;
pub use sharing::Sharing;

use crate::argument::Pointer;
use crate::blas::Blas;
use crate::cache::Cache;
use crate::{Failure, Result};

/// One argument as a C function gets it.
#[derive(Clone, Copy, Debug)]
pub enum CArgument<'a> {
    /// In OpenCL, only one to the start of its allocation.
    Pointer(Pointer<'a>),
    /// A pointer that is not used.
    Null,
    /// A number.
    Bytes {
        /// The size that it has in C.
        size: usize,
        /// The number as C lays it out, in the lowest bytes.
        bits: u128,
    },
}

impl CArgument<'_> {
    fn number(element: ElementType, [real, imaginary]: [u64; 2]) -> Self {
        Self::Bytes {
            size: element.size(),
            bits: u128::from(real) | u128::from(imaginary) << (8 * element.real().size()),
        }
    }
}

/// What lets other libraries work on a device.
pub trait Interop {
    /// As [`Native`] describes it.
    fn native(&self, pointer: Pointer<'_>) -> Native;

    /// Calls `work` with the driver's own handle of `stream`, and with the device current on this
    /// thread. It must not panic. If it `is_foreign`, it may leave another device current.
    fn lend(&self, stream: Stream, is_foreign: bool, work: &mut dyn FnMut(usize)) -> Result;

    /// Its vendor's BLAS. The first call starts the device, and loads the library.
    fn blas(&self) -> Result<&dyn Blas>;

    /// Whether [`Self::blas`] is known to fail. This loads nothing.
    fn lacks_blas(&self) -> bool;
}

/// A place in a device's memory, as its driver knows it.
#[derive(Clone, Copy, Debug)]
pub struct Native {
    /// The address in CUDA and HIP, and the `cl_mem` in OpenCL.
    pub handle: usize,
    /// The bytes from the start of a `cl_mem`. An address has none.
    pub offset: usize,
}

/// A device that runs kernels.
pub trait Driver: Device + Interop {
    /// What is known without starting it.
    fn properties(&self) -> &Properties;

    /// Says what to install if no kernel could be compiled for it.
    fn check_compiler(&self) -> Result {
        Ok(())
    }

    /// `kernel` in the device's language, unless it needs something that the device lacks.
    fn translate(&self, kernel: &Kernel) -> Result<Source>;

    /// Takes the binary of `source` from `cache`, or else compiles it and keeps it there. Starts the
    /// device if it has not started.
    fn load(&self, source: &Source, author: Author, cache: &Cache) -> Result<Box<dyn Entry>>;

    /// Where its kernels leave their faults.
    fn reports(&self) -> &ReportTables;

    /// What keeps its streams behind its copies.
    fn copy_order(&self) -> &CopyOrder;

    /// Its dealings with other libraries, if they can use its memory.
    fn sharing(&self) -> Option<&dyn Sharing> {
        None
    }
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
    fn check(&self) -> Result;

    /// What the driver loads as a module, from `cache` if it is there.
    fn image(&self, source: &Source, author: Author, cache: &Cache) -> Result<Vec<u8>>;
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

    /// Puts `command` on `stream`. After a failure nothing has been.
    ///
    /// # Safety
    /// The arguments fit the function and are on its device, and it stays within them. They and the
    /// function last until it has ended.
    unsafe fn queue(&self, stream: Stream, command: &KernelCommand<'_>) -> Result;
}

/// One start of a function on a device. A large launch takes several.
#[derive(Clone, Copy, Debug)]
pub struct KernelCommand<'a> {
    /// How many groups to start along each dimension.
    pub groups: [u64; 3],
    /// The size of each.
    pub size: [u64; 3],
    /// What the function takes.
    pub arguments: &'a [CArgument<'a>],
    /// What generated code takes after those, as one struct or laid out like one.
    pub words: &'a [u64],
}

impl KernelCommand<'_> {
    /// Says what to change if `entry` cannot run it on `driver`.
    pub(crate) fn check_limits(&self, driver: &dyn Driver, entry: &dyn Entry) -> Result {
        let device = driver.properties();
        let refuse = |why| {
            Err(Failure::beyond_limits(format!(
                "{} {why}",
                title(driver.info())
            )))
        };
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

/// Refuses an allocation that the device could not make even when empty.
pub(crate) fn check_size(driver: &dyn Driver, bytes: usize) -> Result<(), Failure> {
    let most = driver.properties().buffer_bytes;
    match bytes as u64 <= most {
        true => Ok(()),
        false => Err(Failure::out_of_memory(format!(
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
