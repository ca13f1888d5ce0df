//! What becomes of a tracked array when its flow lets go of it.

use std::sync::{Arc, Mutex};

use super::{CopyReporter, Memories, Purpose, Tracked};
use crate::data::{Mode, Region};
use crate::error::Fault;
use crate::sync::lock;

/// Keeps an array on its devices from one flow to the next. Registering it with another array than
/// the one that it holds is a panic.
#[derive(Default)]
pub struct Residence(Mutex<Option<Arc<Tracked>>>);

impl Residence {
    /// Lets the host use the whole array in `mode`. The fault continues a sentence about who asked.
    pub fn bring_home(&self, mode: Mode) -> Result<(), Fault> {
        let tracked = lock(&self.0).clone();
        tracked.map_or(Ok(()), |tracked| tracked.bring_home(mode))
    }

    /// Whether the host is known to hold the whole array. This never waits and calls no driver, so a
    /// child of `fork` can ask.
    pub fn is_at_home(&self) -> bool {
        (self.0.try_lock()).is_ok_and(|tracked| tracked.as_ref().is_none_or(|t| t.is_at_home()))
    }

    /// What a flow on `memories` starts from. An array that another runtime's devices hold comes
    /// home first, if it can.
    pub(crate) fn enter(
        &self,
        memories: Option<&Arc<Memories>>,
        whole: Option<&Region>,
    ) -> Option<Arc<Tracked>> {
        let mut tracked = lock(&self.0);
        tracked.as_ref().inspect(|tracked| tracked.assert_is(whole));
        let has_left = |tracked: &mut Arc<Tracked>| {
            !memories.is_some_and(|ours| tracked.belongs_to(ours))
                && tracked.bring_home(Mode::Read).is_ok()
        };
        tracked.take_if(has_left);
        tracked.as_ref().inspect(|tracked| tracked.tidy());
        tracked.clone()
    }

    /// For a flow that has entered and found nothing. Whatever is here now came from a flow that
    /// reads the array at the same time, so the host still holds it.
    pub(crate) fn track(&self, memories: &Arc<Memories>, whole: &Arc<Region>) -> Arc<Tracked> {
        let mut tracked = lock(&self.0);
        (tracked.as_ref()).inspect(|tracked| tracked.assert_is(Some(whole)));
        tracked.take_if(|tracked| !tracked.belongs_to(memories));
        let new = || Tracked::new(memories.clone(), whole.clone());
        tracked.get_or_insert_with(new).clone()
    }
}

/// The duty to take an array off its devices before its memory goes back to the program or is freed.
/// Dropping it does so too.
pub(crate) struct WriteBack {
    array: Arc<Tracked>,
    /// `Write` gives the value up.
    mode: Mode,
}

impl WriteBack {
    /// The value is kept only if it `is_wanted`.
    pub(crate) fn new(array: Arc<Tracked>, is_wanted: bool) -> Self {
        let mode = if is_wanted { Mode::Update } else { Mode::Write };
        Self { array, mode }
    }

    pub(crate) fn finish(mut self, reporter: CopyReporter<'_>) -> Result<(), Fault> {
        if self.array.is_shared() {
            return self.array.give_back(reporter);
        }
        let mode = std::mem::replace(&mut self.mode, Mode::Write);
        self.array.claim_whole(mode, reporter)
    }
}

impl Drop for WriteBack {
    fn drop(&mut self) {
        if self.array.is_shared() {
            return drop((self.array).give_back(CopyReporter::silent(Purpose::WriteBack)));
        }
        // If the value cannot be had, it is given up, so that no eviction writes it later.
        let _ = (self.array.bring_home(self.mode)).or_else(|_| self.array.bring_home(Mode::Write));
    }
}
