//! Registering, splitting and releasing data, and using it on the submitting thread.

use std::sync::Arc;

use super::Flow;
use crate::data::{Bounds, Handle, Mode, Region};
use crate::error::{Error, ErrorKind, Fault, by_caller};
use crate::local::Goal;
use crate::order::{Datum, Owner, Released};
use crate::origin::Line;
use crate::ranks::{Act, Directory, Registration, StaleParts};

impl Flow {
    /// Adds data to the flow. It must not overlap other data, unless neither is written.
    #[track_caller]
    pub fn register(&mut self, mut datum: Datum) -> Handle {
        // Ranks do not compare the sizes of what they cannot send, so those must not shape the plan.
        let holds_numbers = datum.region.is_some() || datum.numbers.is_some();
        if datum.owned_bytes > 0 && (holds_numbers || self.ranks.is_none()) {
            self.reserve(datum.owned_bytes);
        }
        let memories = (self.local.runtime.devices.get()).map(|devices| &devices.memories);
        let numbers = datum.numbers.take().filter(|_| self.ranks.is_some());
        let (writable, unwritten) = (!datum.read_only, datum.unwritten);
        let borrowed = datum.owned_bytes == 0 && (holds_numbers || datum.owner.is_none());
        // A resident array may have its value on a device, whatever the host holds.
        let starts_on_host = !unwritten && datum.residence.is_none() && datum.shared.is_none();
        let whole = self.local.table.register(datum, memories);
        if let Some(ranks) = &mut self.ranks {
            if let Some(&[length]) = numbers.as_ref().map(Region::shape) {
                self.local.table.give_axis(whole, length);
            }
            let region = (numbers.map(Arc::new)).or(self.local.table.shared_region(whole));
            let lent = region.as_deref().filter(|_| starts_on_host);
            let data = Registration {
                stale: lent.map(StaleParts::of).unwrap_or_default(),
                region,
                writable,
                borrowed,
                unwritten,
            };
            ranks.directory.register(whole, data);
            let access = ranks.locate(&self.local, whole, Mode::Read);
            ranks.record(&self.local, Act::Other("a registration"), &[access]);
        }
        whole
    }

    /// Lets a value that is not an array be split as `length` items. Only the first call counts.
    pub fn give_axis(&mut self, handle: Handle, length: usize) {
        self.local.table.give_axis(handle, length);
    }

    /// Handles for boxes within `parent`, given in the indices of the whole.
    #[track_caller]
    pub fn parts(&mut self, parent: Handle, boxes: &[Bounds]) -> Result<Vec<Handle>, Error> {
        by_caller(self.local.parts(parent, boxes, Line::caller()))
    }

    /// A read-only handle for `bounds`, which are in the indices of the whole that `near` is part
    /// of. It is ordered by the blocks that it touches, and cuts none.
    #[track_caller]
    pub fn read_only_part(&mut self, near: Handle, bounds: &Bounds) -> Result<Handle, Error> {
        by_caller(self.local.table.read_only_part(near, bounds))
    }

    /// The indices of the whole that `handle` is part of.
    #[track_caller]
    pub fn whole_bounds(&self, handle: Handle) -> Result<&Bounds, Error> {
        by_caller(self.local.table.whole_bounds(handle))
    }

    /// Where an array's elements are. The region stays at this address until the data has been
    /// released and its tasks are done.
    #[inline]
    pub fn region(&self, handle: Handle) -> Option<&Region> {
        self.local.table.region(handle)
    }

    /// Sets what errors call the data.
    #[track_caller]
    pub fn set_name(&mut self, handle: Handle, name: String) -> Result<(), Error> {
        by_caller(self.local.table.set_name(handle, name))
    }

    /// Whether no part of the data has a value. `None` for an invalid handle.
    pub fn is_unwritten(&mut self, handle: Handle) -> Option<bool> {
        let (mut cover, mut unwritten) = (self.local.table.cover(handle).ok()?, true);
        cover.for_each(|_, block| unwritten &= block.unwritten);
        let Some(ranks) = &mut self.ranks else {
            return Some(unwritten);
        };
        let used = ranks.locate(&self.local, handle, Mode::Read);
        Some(ranks.directory.is_unwritten(used.whole, &used.bounds))
    }

    /// Whether every part of the data has a value, which no failure so far has spoilt.
    pub fn has_value(&mut self, handle: Handle) -> bool {
        let Ok(mut cover) = self.local.table.cover(handle) else {
            return false;
        };
        let (mut has_gaps, mut is_spoilt) = (false, false);
        cover.for_each(|_, block| {
            has_gaps |= block.unwritten;
            is_spoilt |= block.is_spoilt(&self.local.arena);
        });
        let Some(ranks) = &mut self.ranks else {
            return !has_gaps && !is_spoilt;
        };
        // Ranks have to agree, and a failure on one ends the job.
        let used = ranks.locate(&self.local, handle, Mode::Read);
        !ranks.directory.has_gaps(used.whole, &used.bounds)
    }

    /// Discards the value: from here on in the order, it has to be written before it is read.
    #[track_caller]
    pub fn invalidate(&mut self, handle: Handle) -> Result<(), Error> {
        self.local.end_shared_reads(handle, Line::caller());
        let mut cover = by_caller(self.local.table.cover(handle))?;
        if !cover.writable {
            return by_caller(Err(self.local.table.read_only_fault(handle)));
        }
        let unwritten = !cover.empty;
        cover.for_each(|_, block| block.unwritten = unwritten);
        self.on_all_ranks("an invalidation", handle, Mode::Write, |directory, used| {
            directory.invalidate(used.whole, &used.bounds);
            Ok(())
        })
    }

    /// Ends the handles of a whole and its parts, and frees it after its last task.
    #[track_caller]
    pub fn release(&mut self, whole: Handle) -> Result<(), Error> {
        self.release_with(whole, None)
    }

    /// As [`Flow::release`], for borrowed data that nothing else need keep alive. Until its last task is
    /// done, it counts as this many bytes, and the flow holds the token.
    #[track_caller]
    pub fn release_holding(
        &mut self,
        whole: Handle,
        bytes: usize,
        token: Owner,
    ) -> Result<(), Error> {
        self.release_with(whole, Some((bytes, token)))
    }

    /// Waits for the tasks of all released data that counts as any bytes. False if some of them cannot
    /// run yet, because they wait for a tag.
    #[track_caller]
    pub fn wait_for_released(&mut self) -> Result<bool, Error> {
        self.local.check_can_wait("released data")?;
        self.local.wait_until(Goal::Bytes(0));
        Ok(self.local.arena.held_bytes() == 0)
    }

    #[track_caller]
    fn release_with(&mut self, whole: Handle, held: Option<(usize, Owner)>) -> Result<(), Error> {
        if by_caller(self.local.table.is_whole(whole))? {
            let send_home = |directory: &mut Directory, _: &_| directory.send_home(whole);
            self.on_all_ranks("a release", whole, Mode::Read, send_home)?;
        }
        let mut released = self.forget(whole)?;
        if let Some((bytes, token)) = held {
            released.bytes = bytes;
            released.owner = Some(Box::new((released.owner.take(), token)));
        }
        released.users.retain(|user| !user.is_done());
        if !released.users.is_empty() || released.write_back.is_some() {
            self.local.submit_release(released);
        }
        Ok(())
    }

    /// Waits for all tasks that use a whole, releases it, and returns its owner.
    #[track_caller]
    pub fn take(&mut self, whole: Handle) -> Result<Owner, Error> {
        if !by_caller(self.local.table.is_owned(whole))? {
            let data = self.local.table.describe(whole);
            let message = format!("takes {data}, which is not a whole that the flow owns");
            return by_caller(Err(Fault::new(ErrorKind::InvalidArgument, message)));
        }
        self.acquire(whole, Mode::Update)?;
        let released = self.forget(whole)?;
        // Tasks on empty parts conflict with nothing, but they too hold the data's address.
        (released.users.iter()).for_each(|&user| self.local.wait_until(Goal::Task(user)));
        Ok(released.owner.expect("it is owned"))
    }

    #[track_caller]
    fn forget(&mut self, whole: Handle) -> Result<Released, Error> {
        self.local.end_shared_reads(whole, Line::caller());
        let released = by_caller(self.local.table.release(whole))?;
        (self.ranks.iter_mut()).for_each(|ranks| ranks.directory.forget(whole));
        Ok(released)
    }

    /// Waits until the submitting thread may use the data in `mode`, which it then may until it
    /// next submits. Returns the failure that poisoned the data.
    #[track_caller]
    pub fn acquire(&mut self, handle: Handle, mode: Mode) -> Result<(), Error> {
        self.local.check_can_wait("data")?;
        if self.ranks.is_some()
            && (by_caller(self.local.table.cover(handle))?.writable || mode == Mode::Read)
        {
            self.on_all_ranks("a use by the program", handle, mode, Directory::share)?;
            self.meet_ranks("a wait for data")?;
        }
        self.local.acquire(handle, mode)
    }
}
