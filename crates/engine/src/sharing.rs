//! Device memory that other libraries also use, outside any flow.
//!
//! Ownership: as in a flow, the caller keeps everyone else off an array's elements meanwhile.
#![allow(unsafe_code)]

use std::sync::Arc;

use anabranch_base::bounds::whole;

use crate::coherence::{CopyReporter, Purpose, Residence, Room, SharedArray, Tracked, Use};
use crate::data::{Handle, Mode, Region};
use crate::device::{Allocation, Device};
use crate::direct::private_memory;
use crate::error::Fault;
use crate::failure::Failure;
use crate::runtime::Runtime;

/// Gives the room that a resident array has in `memory`, with the array's value, laid out by
/// [`packed_strides`](crate::packed_strides). Only what is not there yet is copied. Whoever goes on to
/// write it drops the residence first. The elements on the host may be out of date.
///
/// # Panics
/// If the runtime has no such memory, or the residence holds another array.
///
/// # Safety
/// No flow has the array.
pub unsafe fn take_replica(
    runtime: &Runtime,
    memory: usize,
    residence: &Residence,
    region: Region,
) -> Result<Arc<Allocation>, Failure> {
    let memories = &runtime.0.devices.get().expect("it has one").memories;
    let region = Arc::new(region);
    if let Some(array) = residence.enter(Some(memories), Some(&region))
        && !array.belongs_to(memories)
    {
        array.download()?;
    }
    let handle = Handle {
        flow: 0,
        slot: 0,
        generation: 0,
    };
    let uses = [Use {
        array: residence.track(memories, &region),
        handle,
        bounds: whole(region.shape()),
        mode: Mode::Read,
    }];
    let packed = Room {
        is_packed: true,
        ..Room::default()
    };
    let lease = memories.reserve(memory, &uses, &packed, CopyReporter::silent(Purpose::Fetch))?;
    lease.fetch(None)?;
    Ok(lease.allocation(0).clone())
}

/// An array in a device's memory, with room for it on the host that has the same strides.
pub struct Mirrored(Arc<Tracked>);

impl Mirrored {
    /// `first` is the offset of its first element in `allocation`, in bytes.
    ///
    /// # Safety
    /// The elements lie within `allocation`, which is `device`'s. For as long as this lasts, nothing
    /// else writes them on either side, or uses them on the side that is copied to.
    pub unsafe fn new(
        device: Arc<dyn Device>,
        allocation: Arc<Allocation>,
        first: usize,
        on_host: Region,
    ) -> Self {
        let shared = SharedArray {
            memory: 1,
            allocation,
            first,
        };
        Self(Tracked::shared(
            private_memory(device),
            Arc::new(on_host),
            shared,
        ))
    }

    /// Copies it to the host. The fault continues a sentence about who asked.
    pub fn download(self) -> Result<(), Fault> {
        self.0.download()
    }

    /// Copies it to the device, and waits for that.
    pub fn upload(self) -> Result<(), Fault> {
        self.0.upload()
    }
}
