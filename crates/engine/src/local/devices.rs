//! Moving arrays to and from devices outside the program's tasks.

use std::sync::atomic::AtomicBool;

use super::options::Rare;
use super::{LocalFlow, TaskOptions};
use crate::coherence::{CopyReporter, Purpose, Use, WriteBack};
use crate::data::{Access, Handle, Mode};
use crate::error::{Error, ErrorKind, Fault, by_caller};
use crate::policy::HOST;

impl LocalFlow {
    /// Waits for every task, and leaves on the host all that the program can still see.
    #[track_caller]
    pub(crate) fn write_back(&mut self) -> Result<(), Error> {
        self.drain();
        let arrays = self.table.take_write_backs();
        let finish_all = |reporter: CopyReporter<'_>| {
            let finish = |array: WriteBack| array.finish(reporter);
            arrays.into_iter().map(finish).fold(Ok(()), Result::and)
        };
        by_caller((self.arena).with_copy_reporter(Purpose::WriteBack, None, finish_all))
    }

    /// Submits a task of the runtime's own that moves `array` to `memory` once it has its value. It
    /// does nothing to data without a value, or that no device can have. Other ranks do not hear of
    /// it, since their devices may differ.
    #[track_caller]
    pub(crate) fn hint(
        &mut self,
        array: Handle,
        purpose: Purpose,
        memory: usize,
    ) -> Result<(), Error> {
        let mut has_gaps = false;
        by_caller(self.table.cover(array))?.for_each(|_, block| has_gaps |= block.unwritten);
        let device_set = self.runtime.devices.get().cloned();
        let Some(device_set) =
            device_set.filter(|device_set| !has_gaps && device_set.devices().len() > 0)
        else {
            return Ok(());
        };
        if memory > device_set.devices().len() {
            let message = format!("asks for memory {memory}, which no device has");
            return by_caller(Err(Fault::new(ErrorKind::InvalidArgument, message)));
        } else if memory != HOST {
            by_caller(self.table.track(array, &device_set.memories))?;
        }
        let Some(used) = self.table.use_of(array, Mode::Read) else {
            return Ok(());
        };
        let mut options = TaskOptions::new(match purpose {
            Purpose::Fetch | Purpose::Prefetch => "prefetch",
            Purpose::WriteBack => "write back",
            Purpose::Eviction => "evict",
        });
        options.priority = i32::MAX;
        *options.rare() = Rare {
            is_hint: true,
            ..Rare::bookkeeping()
        };
        self.submit(&[Access::new(array, Mode::Read)], options, move |running| {
            let (arena, completion) = (running.arena.clone(), running.defer());
            device_set.copies(memory).push(move || {
                arena.with_copy_reporter(purpose, None, |reporter| match purpose {
                    Purpose::Eviction => { used }.evict(reporter),
                    _ => Use::prefetch(&[used], memory, &AtomicBool::new(false), reporter),
                });
                completion.complete(Ok(()));
            });
            Ok(())
        });
        Ok(())
    }
}
