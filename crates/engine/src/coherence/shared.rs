//! Arrays that live in a device's memory, which another library also uses.
//!
//! That memory is the array's *shared replica*. It starts as the only holder, is never evicted, does
//! not count against the device's limit, and is made current when the flow lets go of the array. The
//! host's elements are only room for a copy. Nothing is remembered from one flow to the next, so the
//! other library may write the array in between.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use anabranch_base::bounds::whole;

use super::copy::Strides;
use super::ledger::{Holder, RootBox};
use super::{CopyReporter, Memories, Purpose, Tracked};
use crate::data::{Mode, Region};
use crate::device::{Allocation, Stream};
use crate::error::{ErrorKind, Fault};
use crate::failure::Failure;

/// Where an array lives on a device. It has the same strides there as its region on the host.
#[derive(Clone)]
pub struct SharedArray {
    /// The number of the device's memory.
    pub memory: usize,
    /// It holds every element.
    pub allocation: Arc<Allocation>,
    /// From its start to the first element, in bytes.
    pub first: usize,
}

/// What a tracked array knows of its shared replica.
pub(super) struct SharedReplica {
    pub(super) id: usize,
    pub(super) memory: usize,
    /// The program has it back, so nothing more is copied to it.
    is_returned: AtomicBool,
    /// Dropping the last reference may call the other library, so that must not be the ledger's.
    _allocation: Arc<Allocation>,
}

impl Tracked {
    /// `shared` holds all of the array so far.
    pub(crate) fn shared(
        memories: Arc<Memories>,
        region: Arc<Region>,
        shared: SharedArray,
    ) -> Arc<Self> {
        // Work is already worth sending there. If the device does not start, its tasks say why.
        let _ = memories.memory(shared.memory).start();
        let mut array = Self::on_host(memories, region);
        let of = RootBox {
            root: array.root,
            bounds: whole(array.whole.shape()),
            strides: Strides::from_slice(array.whole.strides()),
            shared_from: Some(shared.first),
        };
        let id = (array.memories.lock()).add_shared(shared.memory, of, shared.allocation.clone());
        array.shared = Some(SharedReplica {
            id,
            memory: shared.memory,
            is_returned: AtomicBool::new(false),
            _allocation: shared.allocation,
        });
        Arc::new(array)
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    /// Gives the host the value of the whole array.
    pub(crate) fn download(&self) -> Result<(), Fault> {
        self.bring_home(Mode::Read)
    }

    /// Gives the shared replica the value that the host has.
    pub(crate) fn upload(&self) -> Result<(), Fault> {
        let all = whole(self.whole.shape());
        (self.memories.settled(self.root, &all)).make_sole(self.root, &all, Holder::Host);
        self.give_back(CopyReporter::silent(Purpose::WriteBack))
    }

    /// Makes the shared replica current, and waits for the copies that use it. Only the first call
    /// copies anything.
    pub(super) fn give_back(&self, reporter: CopyReporter<'_>) -> Result<(), Fault> {
        let shared = self.shared.as_ref().expect("the array is shared");
        let (all, to) = (whole(self.whole.shape()), Holder::Replica(shared.id));
        let fetched = match shared.is_returned.swap(true, SeqCst) {
            true => Ok(()),
            false => self.fetch(&all, to, None, reporter),
        };
        let has_copied = self.memories.settled(self.root, &all).roots[self.root].has_copied;
        let ended = match has_copied {
            true => (self.memories.device(shared.memory).record(Stream::COPIES)).wait(),
            false => Ok(()),
        };
        fetched.and(ended).map_err(|error: Failure| {
            let device = self.memories.device(shared.memory).info();
            let message = format!("cannot leave its data in the memory of {device}: {error}");
            Fault::new(ErrorKind::Device, message).caused_by(error)
        })
    }
}
