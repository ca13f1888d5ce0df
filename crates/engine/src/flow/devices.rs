//! A flow's dealings with devices: tasks that have a choice, hints, and bringing arrays home.
//!
//! Ownership: a task's work is stored with its lifetime erased, as its closure is. The engine drops
//! it before the task is done.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::options::Rare;
use super::{Flow, TaskOptions};
use crate::coherence::{Errand, Purpose, Use, WriteBack};
use crate::data::{Access, Handle, Mode};
use crate::error::Error;
use crate::place::{Fleet, Job, Menu, Placer, Work};
use crate::policy::HOST;
use crate::task::{Line, Name, Origin};

impl Flow {
    /// Makes the task that is submitted next, with these `accesses` and `options`, run `work` as one
    /// of `menu`'s candidates. Its closure must do nothing. A task that has a worker of its own must
    /// have only the host's candidates.
    ///
    /// # Safety
    /// What `work` borrows must stay valid until the task is done, or `options` is dropped.
    pub unsafe fn give_choice(
        &mut self,
        (accesses, options): (&[Access], &mut TaskOptions),
        menu: Arc<Menu>,
        work: Box<dyn Work + '_>,
    ) {
        if menu.has_device() {
            let fleet = self.fleet().expect("the menu was made from it");
            (self.arena.placer).get_or_init(|| Placer::new(fleet.clone(), &self.arena));
            for access in accesses.iter().filter(|access| access.mode != Mode::Reduce) {
                if let Err(fault) = self.table.track(access.handle, &fleet.memories) {
                    options.refuse(fault);
                }
            }
        }
        // SAFETY: only the lifetime changes, and the caller answers for that.
        let work = unsafe { std::mem::transmute::<Box<dyn Work + '_>, Box<dyn Work>>(work) };
        options.rare().job = Some(Job::new(menu, work));
    }

    /// Whether a task of this flow has had the choice of a device.
    pub fn uses_devices(&self) -> bool {
        self.arena.placer.get().is_some()
    }

    /// Starts to copy an array to `memory` once it has its value, if there is room.
    #[track_caller]
    pub fn prefetch(&mut self, array: Handle, memory: usize) -> Result<(), Error> {
        let prefetch = move |used, errand: Errand<'_>| {
            Use::prefetch(&[used], memory, &AtomicBool::new(false), errand);
        };
        self.hint(array, ("prefetch", Purpose::Prefetch), memory, prefetch)
    }

    /// Brings an array to its owners' hosts once it has its value, and frees what it takes elsewhere.
    #[track_caller]
    pub fn evict(&mut self, array: Handle) -> Result<(), Error> {
        super::data::by_caller(self.table.whole_bounds(array))?;
        self.on_all_ranks(("an eviction", array, Mode::Read), |directory, claim| {
            directory.drop_copies(claim.0, &claim.2)
        })?;
        let evict = |used: Use, errand: Errand<'_>| used.evict(errand);
        self.hint(array, ("evict", Purpose::Eviction), HOST, evict)
    }

    /// Has each array that the program will see start for its home as soon as it is final. No
    /// task may follow.
    #[track_caller]
    pub fn start_write_back(&mut self) {
        self.end_on_ranks();
        for whole in self.table.lent_to_devices() {
            let fetch = |used, errand: Errand<'_>| {
                Use::prefetch(&[used], HOST, &AtomicBool::new(false), errand);
            };
            // The handle is valid, and a copy that fails is made again by `write_back`.
            let _ = self.hint(whole, ("write back", Purpose::WriteBack), HOST, fetch);
        }
    }

    /// Waits for every task, and leaves on the host all that the program can still see. Dropping the
    /// flow does the same, but cannot tell of a failure.
    #[track_caller]
    pub fn write_back(&mut self) -> Result<(), Error> {
        self.drain();
        let arrays = self.table.take_write_backs();
        let results = self.arena.with_errand(Purpose::WriteBack, None, |errand| {
            let finish = |array: WriteBack| array.finish(errand);
            arrays.into_iter().map(finish).fold(Ok(()), Result::and)
        });
        super::data::by_caller(results)
    }

    fn fleet(&self) -> Option<Arc<Fleet>> {
        self.runtime.fleet.get().cloned()
    }

    /// Submits a task of the runtime's own that reads `array`, and has the courier of `memory` do
    /// `job`. It does nothing to data without a value, or that no device can have.
    #[track_caller]
    fn hint(
        &mut self,
        array: Handle,
        (name, purpose): (&'static str, Purpose),
        memory: usize,
        job: impl FnOnce(Use, Errand<'_>) + Send + 'static,
    ) -> Result<(), Error> {
        let mut has_gaps = false;
        let mut cover = super::data::by_caller(self.table.cover(array))?;
        cover.for_each(|_, block| has_gaps |= block.unwritten);
        let Some(fleet) = self.fleet().filter(|f| !has_gaps && f.devices().len() > 0) else {
            return Ok(());
        };
        if memory != HOST {
            super::data::by_caller(self.table.track(array, &fleet.memories))?;
        }
        let Some(used) = self.table.use_of(array, Mode::Read) else {
            return Ok(());
        };
        let mut options = TaskOptions::new("");
        options.origin = Origin {
            name: Name::Static(name),
            location: Line::caller(),
        };
        options.priority = i32::MAX;
        *options.rare() = Rare {
            is_hint: true,
            ..Rare::bookkeeping()
        };
        // Ranks differ in their devices, so the others do not hear of this.
        let (arena, ranks) = (self.arena.clone(), self.ranks.take());
        self.submit(&[Access::new(array, Mode::Read)], options, move |running| {
            let completion = running.defer();
            fleet.send_courier(memory, move || {
                arena.with_errand(purpose, None, |errand| job(used, errand));
                completion.complete(Ok(()));
            });
            Ok(())
        });
        self.ranks = ranks;
        Ok(())
    }
}
