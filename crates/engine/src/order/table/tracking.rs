//! Which of a flow's arrays devices may hold.

use std::sync::Arc;

use super::{BlockIds, Root, Table};
use crate::coherence::{Memories, SharedArray, Tracked, Use, WriteBack};
use crate::data::{Handle, Mode};
use crate::error::{ErrorKind, Fault};

impl Table {
    /// From now on, tasks on the whole of `handle` ask where its value is. Earlier ones need not,
    /// since they all precede any writer on a device. Anything but a valid array is left alone.
    pub(crate) fn track(&mut self, handle: Handle, memories: &Arc<Memories>) -> Result<(), Fault> {
        if self.region(handle).is_none() {
            return Ok(());
        }
        let whole = self.place(handle.slot).root_slot;
        let is_ours = self.with_root(whole, |table, root| {
            if root.tracked.is_none() {
                table.start_tracking(whole, root, memories);
            }
            (root.tracked.as_ref()).is_some_and(|tracked| tracked.belongs_to(memories))
        });
        is_ours.then_some(()).ok_or_else(|| {
            let data = self.describe(handle);
            let message = format!("uses {data}, which another runtime's device cannot give back");
            Fault::new(ErrorKind::Device, message)
        })
    }

    fn start_tracking(&mut self, whole: u32, root: &mut Root, memories: &Arc<Memories>) {
        let region = self.slots.items[whole as usize].region.as_ref();
        let region = region.expect("its part is an array");
        root.tracked = Some(match &root.residence {
            Some(residence) => residence.track(memories, region),
            None => {
                self.lent.insert(whole);
                let tracked = Tracked::new(memories.clone(), region.clone());
                if let Some(loans) = self.loans.as_ref().filter(|_| root.is_borrowed()) {
                    loans.add(&tracked);
                }
                tracked
            }
        });
        let mut blocks = BlockIds::new();
        root.grid.covering(&[], &mut blocks);
        (blocks.into_iter()).for_each(|id| self.block(id).close_group());
        self.cuts += 1;
        root.cut_at = self.cuts;
    }

    /// For a whole that is being registered.
    pub(super) fn track_shared(
        &mut self,
        whole: u32,
        memories: &Arc<Memories>,
        shared: SharedArray,
    ) -> Arc<Tracked> {
        let region = self.slots.items[whole as usize].region.clone();
        let tracked = Tracked::shared(memories.clone(), region.expect("it is an array"), shared);
        self.lent.insert(whole);
        self.loans.as_ref().inspect(|loans| loans.add(&tracked));
        tracked
    }

    /// For a valid handle, if it is tracked.
    pub(crate) fn use_of(&self, handle: Handle, mode: Mode) -> Option<Use> {
        let place = self.place(handle.slot);
        let root = self.place(place.root_slot).root.as_ref()?;
        Some(Use {
            array: root.tracked.clone()?,
            handle,
            bounds: place.bounds.clone(),
            mode,
        })
    }

    /// The wholes that devices may have changed, and that the program will see on the host.
    pub(crate) fn lent_to_devices(&self) -> Vec<Handle> {
        let is_wanted = |&&slot: &&u32| {
            let root = self.place(slot).root.as_deref();
            self.slots.items[slot as usize].writable && root.is_some_and(Root::ends_on_host)
        };
        let wanted = self.lent.iter().filter(is_wanted);
        wanted.map(|&slot| self.handle(slot)).collect()
    }

    /// For the end of the flow. No task may follow.
    pub(crate) fn take_write_backs(&mut self) -> Vec<WriteBack> {
        let lent = std::mem::take(&mut self.lent).into_iter();
        (lent.filter_map(|slot| self.with_root(slot, |_, root| root.write_back()))).collect()
    }
}

impl Root {
    fn is_borrowed(&self) -> bool {
        self.owned_bytes == 0
    }

    fn ends_on_host(&self) -> bool {
        self.is_borrowed() && !self.tracked.as_deref().is_some_and(Tracked::is_shared)
    }

    pub(super) fn write_back(&mut self) -> Option<WriteBack> {
        Some(WriteBack::new(self.tracked.take()?, self.is_borrowed()))
    }
}
