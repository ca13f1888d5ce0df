//! A flow's dealings with devices: tasks that have a choice, hints, and bringing arrays home.
//!
//! Ownership: a task's work is stored with its lifetime erased, as its closure is. The engine drops
//! it before the task is done.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::Flow;
use crate::coherence::{Loans, Purpose};
use crate::data::{Access, Handle, Mode};
use crate::error::{Error, by_caller};
use crate::local::TaskOptions;
use crate::place::{Candidates, Placer, Selection, Work};
use crate::policy::HOST;

impl Flow {
    /// Makes the task that is submitted next, with these `accesses` and `options`, run `work` as one
    /// of `candidates`. Its closure must do nothing. A task that has a worker of its own must
    /// have only the host's candidates.
    ///
    /// # Safety
    /// What `work` borrows must stay valid until the task is done, or `options` is dropped.
    pub unsafe fn give_choice(
        &mut self,
        accesses: &[Access],
        options: &mut TaskOptions,
        candidates: Arc<Candidates>,
        work: Box<dyn Work + '_>,
    ) {
        if candidates.has_device() {
            let (arena, table) = (&self.local.arena, &mut self.local.table);
            let devices = (self.local.runtime.devices.get()).expect("a candidate names one");
            (arena.dispatcher).get_or_init(|| Box::new(Placer::new(devices.clone(), arena)));
            for access in accesses.iter().filter(|access| access.mode != Mode::Reduce) {
                if let Err(fault) = table.track(access.handle, &devices.memories) {
                    options.refuse(fault);
                }
            }
        }
        // SAFETY: only the lifetime changes, and the caller answers for that.
        let work = unsafe { std::mem::transmute::<Box<dyn Work + '_>, Box<dyn Work>>(work) };
        options.rare().selection = Some(Selection::new(candidates, work));
    }

    /// Whether a task of this flow has had the choice of a device.
    pub fn uses_devices(&self) -> bool {
        self.local.arena.dispatcher.get().is_some()
    }

    /// Lets another thread take back the arrays that devices get from now on.
    pub fn loans(&mut self) -> Loans {
        self.local.table.loans.get_or_insert_default().clone()
    }

    /// Starts to copy an array to `memory` once it has its value, if there is room.
    #[track_caller]
    pub fn prefetch(&mut self, array: Handle, memory: usize) -> Result<(), Error> {
        self.local.hint(array, Purpose::Prefetch, memory)
    }

    /// Brings an array to its owners' hosts once it has its value, and frees what it takes elsewhere.
    #[track_caller]
    pub fn evict(&mut self, array: Handle) -> Result<(), Error> {
        by_caller(self.local.table.whole_bounds(array))?;
        self.on_all_ranks("an eviction", array, Mode::Read, |directory, used| {
            directory.drop_copies(used.whole, &used.bounds)
        })?;
        self.local.hint(array, Purpose::Eviction, HOST)
    }

    /// Has each array that the program will see start for its home as soon as it is final. No
    /// task may follow.
    #[track_caller]
    pub fn start_write_back(&mut self) {
        if let Some(ranks) = &mut self.ranks {
            ranks.end(&mut self.local);
        }
        for whole in self.local.table.lent_to_devices() {
            // The handle is valid, and a copy that fails is made again by `write_back`.
            let _ = self.local.hint(whole, Purpose::WriteBack, HOST);
        }
    }

    /// Waits for every task, and leaves on the host all that the program can still see. Dropping the
    /// flow does the same, but cannot tell of a failure.
    #[track_caller]
    pub fn write_back(&mut self) -> Result<(), Error> {
        self.local.write_back()
    }
}
