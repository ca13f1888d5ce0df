//! Finds each kind of device once, and chooses those that a runtime uses.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use anabranch_engine::device::Device;
use anabranch_engine::{DeviceKind, Runtime};

use super::Driver;
use super::share::Share;
use crate::{gpu, opencl};

const KINDS: [DeviceKind; 3] = [DeviceKind::Cuda, DeviceKind::Hip, DeviceKind::OpenCl];
const NO_DRIVER: &str = "the host has no driver";

/// The devices that `ANABRANCH_DEVICES` allows, which may not have started: CUDA's, then HIP's, then
/// OpenCL's. With each comes whether it is this rank's own. A kind that is left out loads no library.
pub fn discover(runtime: &Runtime) -> Vec<(Arc<dyn Device>, bool)> {
    let is_own = |driver: &dyn Driver| why_not_own(runtime, driver).is_none();
    let found = chosen(runtime).map(|driver| (driver.clone() as _, is_own(&**driver)));
    found.collect()
}

/// Those that a launch may name.
pub(crate) fn chosen(runtime: &Runtime) -> impl Iterator<Item = &'static Arc<dyn Driver>> {
    (KINDS.into_iter())
        .filter(|&kind| why_unwanted(runtime, kind).is_none())
        .flat_map(|kind| installed(kind).unwrap_or_default())
        .filter(|driver| why_unused(runtime, &***driver).is_none())
}

/// The devices of one kind in the order of their numbers, or else why there is none.
pub fn installed(kind: DeviceKind) -> Result<&'static [Arc<dyn Driver>], &'static str> {
    type Found = Result<Vec<Arc<dyn Driver>>, String>;
    static FOUND: [OnceLock<Found>; 3] = [const { OnceLock::new() }; 3];
    let index = (KINDS.iter().position(|&known| known == kind)).ok_or(NO_DRIVER)?;
    if has_forked() {
        return Err("drivers do not survive `fork`: start this process with `spawn`");
    }
    let found = FOUND[index].get_or_init(|| find(kind));
    found.as_deref().map_err(String::as_str)
}

/// Whether this process is a child of one that has called this. Every launch asks, and the process's
/// id would take a system call.
fn has_forked() -> bool {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    static HAS_FORKED: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        HAS_FORKED.store(true, Relaxed);
    }
    // A child could inherit a lock that is held, and two handlers do no harm.
    if !IS_WATCHING.load(Relaxed) {
        // SAFETY: the handler only stores to an atomic, which a child may do.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        IS_WATCHING.store(true, Relaxed);
    }
    HAS_FORKED.load(Relaxed)
}

/// As [`installed`], but asks the driver anew, and gives devices that share nothing with those.
pub fn find(kind: DeviceKind) -> Result<Vec<Arc<dyn Driver>>, String> {
    match kind {
        DeviceKind::Cuda | DeviceKind::Hip => gpu::find(kind),
        DeviceKind::OpenCl => opencl::find(),
        _ => Err(NO_DRIVER.into()),
    }
}

/// Why `runtime` leaves an installed device alone, if it does.
pub fn why_unused(runtime: &Runtime, driver: &dyn Driver) -> Option<String> {
    let (kind, properties) = (driver.info().kind, driver.properties());
    if runtime.device_kinds().is_some() || kind != DeviceKind::OpenCl {
        return why_unwanted(runtime, kind);
    }
    let advice = "add `opencl` to ANABRANCH_DEVICES";
    if driver.info().is_cpu {
        return Some(format!("it is the CPU; {advice}"));
    }
    let has_its_cards = |&own: &DeviceKind| {
        installed(own).is_ok_and(|cards| cards[0].properties().vendor == properties.vendor)
    };
    let own = KINDS[..2].iter().copied().find(has_its_cards)?;
    Some(format!("its maker's cards run through {own}; {advice}"))
}

/// Why a GPU gets only the launches that name it, if it is another rank's.
pub fn why_not_own(runtime: &Runtime, driver: &dyn Driver) -> Option<String> {
    runtime.rank_on_node()?;
    let (kind, number) = (driver.info().kind, driver.info().number);
    let is_shared_out =
        |it: &&Arc<dyn Driver>| !it.info().is_cpu && why_unused(runtime, &***it).is_none();
    let gpus = Vec::from_iter(installed(kind).ok()?.iter().filter(is_shared_out));
    let gpu = gpus.iter().position(|it| it.info().number == number)?;
    let share = Share::of(runtime, gpus.len()).filter(|share| !share.has(gpu))?;
    Some(format!(
        "it is left to another of this node's {} ranks, and gets only the launches that name it",
        share.ranks
    ))
}

/// The number of this rank's first device of a kind. Outside a job that is 0, and nothing is loaded.
pub fn first_own(runtime: &Runtime, kind: DeviceKind) -> usize {
    if runtime.rank_on_node().is_none() || why_unwanted(runtime, kind).is_some() {
        return 0;
    }
    let is_own = |driver: &Arc<dyn Driver>| why_not_own(runtime, &**driver).is_none();
    let drivers = installed(kind).unwrap_or_default();
    drivers.iter().position(is_own).unwrap_or(0)
}

/// Why `runtime` leaves a whole kind alone, if it does.
pub fn why_unwanted(runtime: &Runtime, kind: DeviceKind) -> Option<String> {
    (!runtime.device_kinds()?.contains(&kind))
        .then(|| format!("it is not in use; add `{kind}` to ANABRANCH_DEVICES"))
}
