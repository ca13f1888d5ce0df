//! Puts a caller's arrays on a device for the length of one call, outside any flow.
//!
//! The steps are those of a task, but all of them run on the calling thread.
//!
//! Ownership: the arrays are tracked only during the call. An eviction on another thread may copy
//! one home, and dropping a tracked array waits for that.
#![allow(unsafe_code)]

use std::sync::Arc;

use crate::coherence::{
    Attachment, CopyReporter, LinkCosts, Memories, Memory, Purpose, Room, Tracked, Use, View,
};
use crate::data::{Handle, Mode, Region};
use crate::device::Device;
use crate::failure::Failure;
use crate::runtime::Runtime;

/// An array on the host that a call needs on a device.
pub struct HostArray {
    /// Where its elements are.
    pub region: Region,
    /// Whether the call may change it.
    pub is_written: bool,
}

/// Copies `arrays` to `device`, and calls `run` with their replicas, which are laid out by
/// [`packed_strides`](crate::packed_strides). It waits for what it queues. If it returns true, the
/// written ones are copied back. An error after that may leave them partly changed.
///
/// # Safety
/// Nothing else writes any of the arrays meanwhile, or uses a written one. A written one is writable,
/// and overlaps no other.
pub unsafe fn with_replicas(
    runtime: &Runtime,
    device: Arc<dyn Device>,
    arrays: Vec<HostArray>,
    run: impl FnOnce(&[View<'_>]) -> bool,
) -> Result<(), Failure> {
    let (memories, memory) = match shared_memory(runtime, &*device, &arrays) {
        Some((memories, memory)) => (memories.clone(), memory),
        None => (private_memory(device), 1),
    };
    // A lease finds a replica by its handle, which here need only differ from the others.
    let track = |(slot, HostArray { region, is_written })| Use {
        handle: Handle {
            flow: 0,
            slot,
            generation: 0,
        },
        bounds: region.shape().iter().map(|&length| 0..length).collect(),
        mode: if is_written { Mode::Update } else { Mode::Read },
        array: Tracked::new(memories.clone(), Arc::new(region)),
    };
    let uses: Vec<_> = (0..).zip(arrays).map(track).collect();
    let reporter = CopyReporter::silent;

    let lease = memories.reserve(memory, &uses, &Room::default(), reporter(Purpose::Fetch))?;
    lease.fetch(None)?;
    let replica = |used: &Use| lease.array(used.handle).expect("it is reserved");
    if !run(&uses.iter().map(replica).collect::<Vec<_>>()) {
        return Ok(());
    }
    memories.commit(&uses, lease.promise());

    let mut written = uses.iter().filter(|used| used.mode == Mode::Update);
    written.try_for_each(|used| used.fetch_to_host(reporter(Purpose::WriteBack)))
}

/// The runtime's own ledger and the device's number in it, if the runtime has started the device
/// and `arrays` fit within its limit. There, a call can evict what tasks have left behind.
fn shared_memory<'r>(
    runtime: &'r Runtime,
    device: &dyn Device,
    arrays: &[HostArray],
) -> Option<(&'r Arc<Memories>, usize)> {
    let (devices, wanted) = (runtime.0.devices.get()?, device.info());
    let (memory, _) = (devices.devices())
        .find(|(_, info)| info.kind == wanted.kind && info.number == wanted.number)?;
    let sizes = arrays.iter().map(|HostArray { region, .. }| {
        (region.shape().iter().copied()).fold(region.element_bytes(), usize::saturating_mul)
    });
    let fits = devices.memories.memory(memory).has_started()
        && devices.memories.check_fit(memory, sizes).is_ok();
    fits.then_some((&devices.memories, memory))
}

/// A ledger for one call. It sets no limit, so only the driver can refuse an allocation.
pub(crate) fn private_memory(device: Arc<dyn Device>) -> Arc<Memories> {
    let attachment = Attachment {
        device,
        is_own: true,
        upload: Arc::new(Unmeasured),
        download: Arc::new(Unmeasured),
    };
    Arc::new(Memories::new(vec![Memory::unlimited(attachment)]))
}

/// No policy looks at a private ledger, so its copies are not timed.
struct Unmeasured;

impl LinkCosts for Unmeasured {
    fn predict(&self, _: usize) -> Option<f64> {
        None
    }

    fn record(&self, _: usize, _: f64) {}

    fn learns(&self) -> bool {
        false
    }
}
