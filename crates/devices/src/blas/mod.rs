//! The vendors' BLAS: cuBLAS, rocBLAS and CLBlast, and when a runtime uses them.
//!
//! A library variant asks for an [`Operation`] on strided arrays. That becomes a column-major
//! [`Routine`], which each back end passes on to its library.

mod routine;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, Once};

use anabranch_engine::device::{DeviceInfo, Stream};
use anabranch_engine::{DeviceKind, Runtime};

pub(crate) use routine::{Call, Matrix, Transpose};
pub use routine::{Operation, Routine};

use crate::driver::{Driver, chosen, installed, title, why_not_own};
use crate::{Failure, Result, lock, warn};

/// With fewer multiplications, the copies of a whole operation outweigh what a GPU saves.
const LEAST_WORK: u64 = 1 << 32;
/// A CPU does about as many in the time that starting a GPU and loading its BLAS take.
const LOADING_WORK: u64 = 1 << 37;

/// The devices whose library has refused a routine.
static REFUSED: Mutex<Vec<(DeviceKind, usize)>> = Mutex::new(Vec::new());

/// A library that has been loaded for one device.
pub trait Blas: Send + Sync {
    /// Its name, and the file that it was loaded from.
    fn title(&self) -> &str;

    /// After a failure nothing has been queued, unless its stage is `Interrupted`.
    ///
    /// # Safety
    /// The routine's arrays are on this device and last until it has ended, and only work that is
    /// ordered with it writes any of them, or uses the one that it writes.
    #[allow(unsafe_code)]
    unsafe fn queue(&self, stream: Stream, routine: &Routine) -> Result;
}

/// Why `runtime` does not want a device's BLAS, if it does not.
pub fn why_unwanted(runtime: &Runtime, device: &DeviceInfo) -> Option<&'static str> {
    match runtime.blas() {
        _ if lock(&REFUSED).contains(&(device.kind, device.number)) => {
            Some("its library has refused a call")
        }
        _ if runtime.is_deterministic() => Some("ANABRANCH_DETERMINISTIC is set"),
        Some(false) => Some("ANABRANCH_BLAS is 0"),
        None if device.is_cpu => Some("it is the CPU; set ANABRANCH_BLAS=1"),
        _ => None,
    }
}

/// Whether a variant that uses BLAS is a candidate on `device`. This loads nothing.
pub fn is_offered(runtime: &Runtime, device: &DeviceInfo) -> bool {
    let driver = || installed(device.kind).ok()?.get(device.number);
    why_unwanted(runtime, device).is_none() && driver().is_some_and(|it| !it.lacks_blas())
}

/// The kind of device that a whole operation of so many multiplications should be laid out for, if
/// any. Its BLAS has then been loaded.
pub fn kind_for(runtime: &Runtime, work: u64) -> Option<DeviceKind> {
    static WORK_SO_FAR: AtomicU64 = AtomicU64::new(0);
    let is_paid_for = || WORK_SO_FAR.fetch_add(work, Relaxed).saturating_add(work) >= LOADING_WORK;
    let is_worth_it = || work >= LEAST_WORK && (runtime.device_kinds().is_some() || is_paid_for());
    if runtime.is_deterministic() || !runtime.blas().unwrap_or_else(is_worth_it) {
        return None;
    }
    // The GPUs that are left to OpenCL mostly share a chip with the CPU, and may be slower than it.
    let is_asked_for = runtime.blas().is_some() || runtime.device_kinds().is_some();
    let is_usable = |driver: &dyn Driver| {
        (is_asked_for || driver.info().kind != DeviceKind::OpenCl)
            && why_unwanted(runtime, driver.info()).is_none()
            && why_not_own(runtime, driver).is_none()
            && driver.check_compiler().is_ok()
            && loads(driver)
    };
    let driver = chosen(runtime).find(|driver| is_usable(&***driver))?;
    Some(driver.info().kind)
}

/// Gives up a device's library. It might next refuse halfway through a task, and spoil its arrays.
pub(crate) fn note_refusal(device: &DeviceInfo, why: &Failure) {
    let (mut refused, key) = (lock(&REFUSED), (device.kind, device.number));
    if !refused.contains(&key) {
        refused.push(key);
        warn(format!("{} has no BLAS from now on: {why}", title(device)));
    }
}

/// Warns once if not, since a program would otherwise just be slow.
fn loads(driver: &dyn Driver) -> bool {
    static WARNED: Once = Once::new();
    let title = || title(driver.info());
    let complain = |why: &_| WARNED.call_once(|| warn(format!("{} has no BLAS: {why}", title())));
    driver.blas().inspect_err(complain).is_ok()
}
