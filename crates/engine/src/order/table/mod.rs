//! A flow's handles: what each stands for, and whether it still does.

mod parts;
mod tracking;

use std::any::Any;
use std::collections::BTreeSet;
use std::panic::Location;
use std::sync::Arc;

use anabranch_base::bounds::{intersection, is_empty, whole};
use rustc_hash::FxHashMap;

pub(crate) use parts::Division;

use super::Block;
use crate::coherence::{Loans, Memories, Residence, SharedArray, Tracked, WriteBack};
use crate::data::{BlockId, BlockIds, Bounds, Grid, Handle, Region};
use crate::error::{ErrorKind, Fault};
use crate::sched::TaskRef;

/// What keeps data alive.
pub type Owner = Box<dyn Any + Send>;

/// Data to register with a flow.
#[derive(Default)]
pub struct Datum {
    /// Where its elements are, if it is an array. Any other value is the caller's to find.
    pub region: Option<Region>,
    /// Likewise for a number or a slice of numbers, which a distributed flow can then send.
    pub numbers: Option<Region>,
    /// Dropped once the data is released and its last task is done.
    pub owner: Option<Owner>,
    /// The memory that this frees.
    pub owned_bytes: usize,
    /// Tasks may only read it.
    pub read_only: bool,
    /// It has no value until a task writes one.
    pub unwritten: bool,
    /// It stays on devices after the flow.
    pub residence: Option<Arc<Residence>>,
    /// It lives on a device, and its region is only room for a copy.
    pub shared: Option<SharedArray>,
}

/// What a released root leaves behind. Its memory is dropped after its write-back.
pub(crate) struct Released {
    /// The tasks that may still use it.
    pub(crate) users: Vec<TaskRef>,
    pub(crate) write_back: Option<WriteBack>,
    pub(crate) _regions: Vec<Arc<Region>>,
    pub(crate) owner: Option<Owner>,
    pub(crate) bytes: usize,
}

/// The blocks of one handle.
pub(crate) struct Cover<'a> {
    ids: &'a [BlockId],
    blocks: &'a mut [Block],
    pub(crate) writable: bool,
    /// Without elements, it conflicts with nothing.
    pub(crate) empty: bool,
    /// Devices may hold it.
    pub(crate) tracked: bool,
}

impl Cover<'_> {
    #[inline(always)]
    pub(crate) fn block_count(&self) -> usize {
        self.ids.len()
    }

    #[inline(always)]
    pub(crate) fn for_each(&mut self, mut f: impl FnMut(BlockId, &mut Block)) {
        for &id in self.ids {
            f(id, &mut self.blocks[id as usize]);
        }
    }
}

#[derive(Default)]
pub(crate) struct Table {
    flow: u64,
    slots: Recycled<Slot>,
    blocks: Recycled<Block>,
    /// How often any root has been cut, or has come to be tracked.
    cuts: u64,
    /// The slots of the wholes that have to be taken off devices when the flow ends.
    lent: BTreeSet<u32>,
    /// The borrowed ones among them, if a front end has asked.
    pub(crate) loans: Option<Loans>,
}

/// Holds only what each submission looks at.
#[derive(Default)]
struct Slot {
    generation: u32,
    writable: bool,
    empty: bool,
    tracked: bool,
    /// `blocks` was right when the table's `cuts` had this value.
    checked_at: u64,
    blocks: BlockIds,
    /// For [`Table::only_block`]. It is out of range where that does not apply.
    only_block: BlockId,
    region: Option<Arc<Region>>,
    place: Option<Box<Place>>,
}

struct Place {
    bounds: Bounds,
    name: Option<String>,
    /// The slot of the whole.
    root_slot: u32,
    /// Present in that slot alone.
    root: Option<Box<Root>>,
}

struct Root {
    grid: Grid,
    block_count: usize,
    cut_at: u64,
    /// Tasks on empty parts read this block, so that a release waits for them too.
    void: Option<BlockId>,
    /// Asking for the same part again gives the same slot, so that a loop does not add more.
    parts: FxHashMap<(Bounds, bool), u32>,
    owner: Option<Owner>,
    owned_bytes: usize,
    tracked: Option<Arc<Tracked>>,
    residence: Option<Arc<Residence>>,
    registered_at: &'static Location<'static>,
}

#[derive(Default)]
struct Recycled<T> {
    items: Vec<T>,
    free: Vec<u32>,
    /// The number of items at the last check of memory.
    checked_for: usize,
}

impl<T: Default> Recycled<T> {
    fn vacant(&mut self) -> (u32, &mut T) {
        let index = self.free.pop().unwrap_or_else(|| {
            self.items.push(T::default());
            u32::try_from(self.items.len() - 1).expect("fewer handles than that fit in memory")
        });
        (index, &mut self.items[index as usize])
    }

    fn insert(&mut self, item: T) -> u32 {
        let (index, place) = self.vacant();
        *place = item;
        index
    }
}

impl Table {
    pub(crate) fn new(flow: u64) -> Self {
        Self {
            flow,
            ..Self::default()
        }
    }

    /// `memories` are the runtime's, if it has started its devices.
    #[track_caller]
    pub(crate) fn register(&mut self, datum: Datum, memories: Option<&Arc<Memories>>) -> Handle {
        let block = self.blocks.insert(Block::default());
        self.block(block).unwritten = datum.unwritten;
        let shape = (datum.region.as_ref()).map_or(&[][..], Region::shape);
        let mut root = Root {
            grid: Grid::Block(block),
            block_count: 1,
            cut_at: 0,
            void: None,
            parts: FxHashMap::default(),
            owner: datum.owner,
            owned_bytes: datum.owned_bytes,
            tracked: (datum.residence.as_ref())
                .and_then(|r| r.enter(memories, datum.region.as_ref())),
            residence: datum.residence,
            registered_at: Location::caller(),
        };
        let bounds = whole(shape);
        let slot = self.occupy(None, bounds, datum.region, !datum.read_only);
        if let Some(shared) = datum.shared {
            let memories = memories.expect("a shared array names one");
            root.tracked = Some(self.track_shared(slot, memories, shared));
        }
        self.place_mut(slot).root = Some(Box::new(root));
        self.find_blocks(slot);
        self.handle(slot)
    }

    fn occupy(
        &mut self,
        root_slot: Option<u32>,
        bounds: Bounds,
        region: Option<Region>,
        writable: bool,
    ) -> u32 {
        let (index, slot) = self.slots.vacant();
        (slot.writable, slot.empty) = (writable, is_empty(&bounds));
        slot.region = region.map(Arc::new);
        slot.place = Some(Box::new(Place {
            bounds,
            name: None,
            root_slot: root_slot.unwrap_or(index),
            root: None,
        }));
        index
    }

    fn handle(&self, slot: u32) -> Handle {
        Handle {
            flow: self.flow,
            slot,
            generation: self.slots.items[slot as usize].generation,
        }
    }

    fn place(&self, slot: u32) -> &Place {
        (self.slots.items[slot as usize].place.as_deref()).expect("the slot is in use")
    }

    fn place_mut(&mut self, slot: u32) -> &mut Place {
        (self.slots.items[slot as usize].place.as_deref_mut()).expect("the slot is in use")
    }

    /// Lends the root of `slot` beside the rest of the table.
    fn with_root<R>(&mut self, slot: u32, f: impl FnOnce(&mut Self, &mut Root) -> R) -> R {
        let root_slot = self.place(slot).root_slot;
        let mut root = (self.place_mut(root_slot).root.take()).expect("a whole has its root");
        let result = f(self, &mut root);
        self.place_mut(root_slot).root = Some(root);
        result
    }

    /// The fault continues a sentence about who used the handle.
    #[inline]
    fn check(&self, handle: Handle) -> Result<&Slot, Fault> {
        let slot = self.slots.items.get(handle.slot as usize);
        slot.filter(|slot| handle.flow == self.flow && handle.generation == slot.generation)
            .ok_or_else(|| self.invalid(handle))
    }

    #[cold]
    fn invalid(&self, handle: Handle) -> Fault {
        let message = match handle.flow == self.flow {
            true => "uses data that has been released",
            false => "uses a handle of another flow, or of one that has ended",
        };
        Fault::new(ErrorKind::InvalidHandle, message)
    }

    #[inline]
    pub(crate) fn region(&self, handle: Handle) -> Option<&Region> {
        self.check(handle).ok()?.region.as_deref()
    }

    pub(crate) fn give_axis(&mut self, handle: Handle, length: usize) {
        let is_value = self.check(handle).is_ok_and(|slot| slot.region.is_none());
        if is_value && self.place(handle.slot).bounds.is_empty() {
            self.place_mut(handle.slot).bounds.push(0..length);
        }
    }

    #[inline]
    pub(crate) fn cover(&mut self, handle: Handle) -> Result<Cover<'_>, Fault> {
        if self.check(handle)?.checked_at != self.cuts {
            self.recheck_blocks(handle.slot);
        }
        let slot = &self.slots.items[handle.slot as usize];
        Ok(Cover {
            ids: &slot.blocks,
            blocks: &mut self.blocks.items,
            writable: slot.writable,
            empty: slot.empty,
            tracked: slot.tracked,
        })
    }

    /// The block of a valid, writable handle that has just one and is not tracked, as most are.
    #[inline(always)]
    pub(crate) fn only_block(&mut self, handle: Handle) -> Option<&mut Block> {
        let slot = self.slots.items.get(handle.slot as usize)?;
        let current = (handle.flow, handle.generation, self.cuts)
            == (self.flow, slot.generation, slot.checked_at);
        (self.blocks.items.get_mut(slot.only_block as usize)).filter(|_| current)
    }

    pub(crate) fn block(&mut self, id: BlockId) -> &mut Block {
        &mut self.blocks.items[id as usize]
    }

    #[cold]
    fn recheck_blocks(&mut self, index: u32) {
        let cut_at = self.with_root(index, |_, root| root.cut_at);
        let slot = &mut self.slots.items[index as usize];
        if std::mem::replace(&mut slot.checked_at, self.cuts) < cut_at {
            self.find_blocks(index);
        }
    }

    fn find_blocks(&mut self, index: u32) {
        let blocks = self.with_root(index, |table, root| {
            table.slots.items[index as usize].tracked = root.tracked.is_some();
            if !table.slots.items[index as usize].empty {
                let mut blocks = BlockIds::new();
                root.grid.covering(&table.place(index).bounds, &mut blocks);
                return blocks;
            }
            let void = (root.void).get_or_insert_with(|| table.blocks.insert(Block::default()));
            smallvec::smallvec![*void]
        });
        let slot = &mut self.slots.items[index as usize];
        let simple = blocks.len() == 1 && slot.writable && !slot.empty && !slot.tracked;
        slot.only_block = if simple { blocks[0] } else { BlockId::MAX };
        (slot.blocks, slot.checked_at) = (blocks, self.cuts);
    }

    /// The length of each axis of the whole that `handle` is part of.
    pub(crate) fn whole_bounds(&self, handle: Handle) -> Result<&Bounds, Fault> {
        self.check(handle)?;
        Ok(&self.place(self.place(handle.slot).root_slot).bounds)
    }

    /// The whole of a valid handle, and the handle's box in it.
    pub(crate) fn locate(&self, handle: Handle) -> (Handle, &Bounds) {
        let place = self.place(handle.slot);
        (self.handle(place.root_slot), &place.bounds)
    }

    /// Whether two valid handles have an element in common.
    pub(crate) fn overlap(&self, a: Handle, b: Handle) -> bool {
        let (a, b) = (self.place(a.slot), self.place(b.slot));
        a.root_slot == b.root_slot && intersection(&a.bounds, &b.bounds).is_some()
    }

    pub(crate) fn shared_region(&self, handle: Handle) -> Option<Arc<Region>> {
        self.check(handle).ok()?.region.clone()
    }

    pub(crate) fn is_whole(&self, handle: Handle) -> Result<bool, Fault> {
        self.check(handle)?;
        Ok(self.place(handle.slot).root.is_some())
    }

    /// Whether a handle is that of a whole with an owner.
    pub(crate) fn is_owned(&self, handle: Handle) -> Result<bool, Fault> {
        self.check(handle)?;
        Ok((self.place(handle.slot).root.as_ref()).is_some_and(|root| root.owner.is_some()))
    }

    pub(crate) fn set_name(&mut self, handle: Handle, name: String) -> Result<(), Fault> {
        self.check(handle)?;
        self.place_mut(handle.slot).name = Some(name);
        Ok(())
    }

    /// How errors refer to a valid handle.
    pub(crate) fn describe(&self, handle: Handle) -> String {
        let place = self.place(handle.slot);
        match (&place.name, &place.root) {
            (Some(name), _) => format!("{name:?}"),
            (None, Some(root)) => format!("the data registered at {}", root.registered_at),
            (None, None) => {
                let whole = self.describe(self.handle(place.root_slot));
                format!("{:?} of {whole}", place.bounds)
            }
        }
    }

    #[cold]
    pub(crate) fn read_only_fault(&self, handle: Handle) -> Fault {
        let message = format!("writes {}, which is read-only", self.describe(handle));
        Fault::new(ErrorKind::InvalidArgument, message)
    }

    #[cold]
    pub(crate) fn aliased_fault(&self, handle: Handle) -> Fault {
        let data = self.describe(handle);
        let message =
            format!("names {data} and data that overlaps it, and does not only read them");
        Fault::new(ErrorKind::AliasedAccess, message)
    }

    #[cold]
    pub(crate) fn unwritten_fault(&self, handle: Handle) -> Fault {
        let data = self.describe(handle);
        let message = format!("reads {data}, which was never written or has been invalidated");
        Fault::new(ErrorKind::UnwrittenData, message)
    }

    /// Ends a whole and all its parts.
    pub(crate) fn release(&mut self, whole: Handle) -> Result<Released, Fault> {
        self.check(whole)?;
        let Some(mut root) = self.place_mut(whole.slot).root.take() else {
            let part = self.describe(whole);
            let message = format!("releases {part}, but only a whole can be released");
            return Err(Fault::new(ErrorKind::InvalidArgument, message));
        };
        let (mut users, mut blocks) = (Vec::new(), BlockIds::new());
        root.grid.covering(&[], &mut blocks);
        for id in blocks.into_iter().chain(root.void) {
            users.extend(std::mem::take(self.block(id)).users());
            self.blocks.free.push(id);
        }
        let write_back = self.lent.remove(&whole.slot).then(|| root.write_back());
        let slots = root.parts.into_values().chain([whole.slot]);
        let regions = slots.filter_map(|slot| self.vacate(slot)).collect();
        Ok(Released {
            users,
            write_back: write_back.flatten(),
            _regions: regions,
            owner: root.owner,
            bytes: root.owned_bytes,
        })
    }

    fn vacate(&mut self, index: u32) -> Option<Arc<Region>> {
        let slot = &mut self.slots.items[index as usize];
        slot.place = None;
        slot.generation += 1;
        // A slot that has used up its generations is retired, so no old handle ever matches.
        if slot.generation < u32::MAX {
            self.slots.free.push(index);
        }
        slot.region.take()
    }
}
