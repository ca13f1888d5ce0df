//! Cutting a whole into blocks, and the handles of its parts.

use anabranch_base::bounds::is_empty;
use anabranch_base::memory::require_memory;

use super::{Recycled, Table};
use crate::data::{BlockId, Bounds, Handle};
use crate::error::{ErrorKind, Fault};
use crate::order::MAX_BLOCKS;

/// A block that a cut has made, and that has yet to take over the order of the one it was part of.
pub(crate) struct Division {
    pub(crate) from: BlockId,
    pub(crate) new: BlockId,
}

impl Table {
    /// Cuts along `boxes` within `parent`, given in the indices of the whole. Even if that fails, the
    /// caller carries out the `divisions`, in their order.
    pub(crate) fn cut(
        &mut self,
        parent: Handle,
        boxes: &[Bounds],
        divisions: &mut Vec<Division>,
    ) -> Result<(), Fault> {
        let extent = self.whole_bounds(parent)?.clone();
        self.check_within(parent.slot, boxes)?;
        self.with_root(parent.slot, |table, root| {
            if root.parts.is_empty() {
                (root.parts.try_reserve(boxes.len()))
                    .and_then(|()| table.slots.items.try_reserve(boxes.len()))
                    .and_then(|()| table.blocks.items.try_reserve(boxes.len()))
                    .map_err(out_of_memory)?;
            }
            let mut result = Ok(());
            let mut divide = |from| {
                result = check_count(root.block_count + 1).and_then(|()| table.blocks.make_room());
                let (new, _) = result.is_ok().then(|| table.blocks.vacant())?;
                root.block_count += 1;
                divisions.push(Division { from, new });
                Some(new)
            };
            let mut solid = boxes.iter().filter(|bounds| !is_empty(bounds));
            let _ = solid.try_for_each(|bounds| root.grid.cut(bounds, &extent, &mut divide));
            if !divisions.is_empty() {
                table.cuts += 1;
                root.cut_at = table.cuts;
            }
            result
        })
    }

    /// Handles for `boxes` of `parent`, which has been [cut](Table::cut) along them.
    pub(crate) fn parts(&mut self, parent: Handle, boxes: &[Bounds]) -> Result<Vec<Handle>, Fault> {
        let writable = self.check(parent)?.writable;
        let mut parts = Vec::with_capacity(boxes.len());
        for bounds in boxes {
            parts.push(self.part(parent.slot, bounds, writable)?);
        }
        Ok(parts)
    }

    /// A read-only handle for any box of the whole that `near` is part of. It makes no cuts.
    pub(crate) fn read_only_part(
        &mut self,
        near: Handle,
        bounds: &Bounds,
    ) -> Result<Handle, Fault> {
        self.check(near)?;
        let root_slot = self.place(near.slot).root_slot;
        self.check_within(root_slot, std::slice::from_ref(bounds))?;
        self.part(root_slot, bounds, false)
    }

    fn check_within(&self, slot: u32, boxes: &[Bounds]) -> Result<(), Fault> {
        let outer = &self.place(slot).bounds;
        let within = |inner: &&Bounds| {
            let mut axes = inner.iter().zip(outer);
            inner.len() == outer.len()
                && axes.all(|(i, o)| o.start <= i.start && i.start <= i.end && i.end <= o.end)
        };
        boxes.iter().find(|b| !within(b)).map_or(Ok(()), |bounds| {
            let parent = self.describe(self.handle(slot));
            let message = format!("asks for {bounds:?}, which is outside {outer:?} of {parent}");
            Err(Fault::new(ErrorKind::InvalidArgument, message))
        })
    }

    fn part(&mut self, relative: u32, bounds: &Bounds, writable: bool) -> Result<Handle, Fault> {
        let (root_slot, mut added) = (self.place(relative).root_slot, false);
        let slot = self.with_root(root_slot, |table, root| {
            root.parts.try_reserve(1).map_err(out_of_memory)?;
            table.slots.make_room()?;
            let known = root.parts.entry((bounds.clone(), writable));
            Ok::<_, Fault>(*known.or_insert_with(|| {
                added = true;
                let whole = table.slots.items[root_slot as usize].region.as_ref();
                let region = whole.map(|whole| whole.part(bounds));
                table.occupy(Some(root_slot), bounds.clone(), region, writable)
            }))
        })?;
        if added {
            self.find_blocks(slot);
        }
        Ok(self.handle(slot))
    }
}

impl<T> Recycled<T> {
    /// Each item brings small allocations that cannot fail gently. So before every batch of new items,
    /// this asks whether there is ample memory for it.
    fn make_room(&mut self) -> Result<(), Fault> {
        const BATCH: usize = 1 << 14;
        if !self.free.is_empty() || self.items.len() < self.checked_for + BATCH {
            return Ok(());
        }
        self.items.try_reserve(BATCH).map_err(out_of_memory)?;
        require_memory((BATCH << 11) as f64, String::new).map_err(out_of_memory)?;
        self.checked_for = self.items.len();
        Ok(())
    }
}

fn check_count(blocks: usize) -> Result<(), Fault> {
    if blocks <= MAX_BLOCKS {
        return Ok(());
    }
    let message = format!(
        "cuts its data into more than {MAX_BLOCKS} blocks, counting where cuts cross: use larger \
         parts"
    );
    Err(Fault::new(ErrorKind::InvalidArgument, message))
}

fn out_of_memory<Cause>(_: Cause) -> Fault {
    let message = "cannot get the memory for more parts: cut fewer and larger ones";
    Fault::new(ErrorKind::OutOfMemory, message)
}
