//! The threads that flows share.

use std::any::Any;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use crate::coherence::Attachment;
use crate::config::{Config, DeviceKind, Settings};
use crate::error::{Error, ErrorKind, Fault, warn};
use crate::place::DeviceSet;
use crate::sched::{self, Position, WorkerPool};
use crate::stack;
use crate::sync::thread;
use crate::trace::{Note, Recorder, Trace};

/// Worker threads. They stop when the last clone and the last flow are dropped.
#[derive(Clone)]
pub struct Runtime(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) pool: Arc<WorkerPool>,
    pub(crate) recorder: Option<Recorder>,
    pub(crate) devices: OnceLock<Arc<DeviceSet>>,
    spared: AtomicUsize,
    extension: OnceLock<Box<dyn Any + Send + Sync>>,
    workers: Vec<thread::JoinHandle<()>>,
    /// The one that has the threads.
    process: u32,
}

type Join<'a> = &'a mut (dyn FnMut() + Send);

static AROUND_JOIN: OnceLock<fn(Join<'_>)> = OnceLock::new();

/// Has each runtime wait for its threads to end inside a call of `around`, which can give up a lock
/// that they need. Only the first call of this counts.
pub fn join_threads_with(around: fn(Join<'_>)) {
    AROUND_JOIN.get_or_init(|| around);
}

impl Runtime {
    /// Starts the workers.
    pub fn new(config: Config) -> Result<Self, Error> {
        let settings = config.resolve()?;
        let recorder = settings.record_trace.then(|| Recorder::new(&settings));
        let mut shared = Shared {
            recorder: recorder.transpose()?,
            pool: Arc::new(WorkerPool::new(settings.threads, settings.stall_warning)),
            devices: OnceLock::new(),
            spared: AtomicUsize::new(0),
            extension: OnceLock::new(),
            workers: Vec::new(),
            process: std::process::id(),
            settings,
        };
        for index in 1..shared.settings.threads {
            let pool = shared.pool.clone();
            let worker = thread::Builder::new()
                .name(format!("anabranch-{index}"))
                .stack_size(stack::BYTES)
                .spawn(move || sched::work(&pool, index));
            shared.workers.push(worker.map_err(|error| {
                let message = format!("cannot start worker thread {index}: {error}");
                Fault::new(ErrorKind::System, message).caused_by(error)
            })?);
        }
        Ok(Self(Arc::new(shared)))
    }

    /// How many threads run a flow's tasks, its submitting thread included.
    pub fn threads(&self) -> usize {
        self.0.settings.threads
    }

    /// The folder for compiled kernels, if one was chosen.
    pub fn cache_folder(&self) -> Option<&Path> {
        self.0.settings.cache.as_deref()
    }

    /// The kinds of device to use, if they were chosen.
    pub fn device_kinds(&self) -> Option<&[DeviceKind]> {
        self.0.settings.devices.as_deref()
    }

    /// As [`Config::rank_on_node`].
    pub fn rank_on_node(&self) -> Option<(usize, usize)> {
        self.0.settings.rank_on_node
    }

    /// What chooses among devices.
    pub fn scheduler(&self) -> crate::policy::Scheduler {
        self.0.settings.scheduler
    }

    /// The most bytes to use on each device, if there is a limit.
    pub fn device_memory(&self) -> Option<usize> {
        self.0.settings.device_memory
    }

    /// The most unfinished tasks of a flow.
    pub fn window(&self) -> usize {
        self.0.settings.window
    }

    /// Whether every run has to give the same bits.
    pub fn is_deterministic(&self) -> bool {
        self.0.settings.deterministic
    }

    /// As [`Config::blas`].
    pub fn blas(&self) -> Option<bool> {
        self.0.settings.blas
    }

    /// The devices. The first call takes those that `find` gives.
    pub fn device_set(&self, find: impl FnOnce() -> Vec<Attachment>) -> &DeviceSet {
        (self.0.devices).get_or_init(|| {
            let device_set = DeviceSet::new(&self.0.settings, find());
            let devices = device_set.devices().map(|(_, device)| device);
            (self.0.recorder.as_ref()).inspect(|recorder| recorder.set_devices(devices));
            Arc::new(device_set)
        })
    }

    /// A handle that does not keep its threads alive.
    pub fn downgrade(&self) -> WeakRuntime {
        WeakRuntime(Arc::downgrade(&self.0))
    }

    /// Whether a launch that `is_small` should stay on the host without asking what devices there
    /// are. Loading their drivers takes longer than a short program does.
    pub fn spares_devices(&self, is_small: impl FnOnce() -> bool) -> bool {
        const MOST_SPARED: usize = 1000;
        self.0.devices.get().is_none()
            && self.device_kinds().is_none()
            && is_small()
            && self.0.spared.fetch_add(1, Relaxed) < MOST_SPARED
    }

    /// What the layer above keeps for as long as the runtime lasts. It has one type, and must not
    /// hold the runtime.
    pub fn extension<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> &T {
        let extension = self.0.extension.get_or_init(|| Box::new(make()));
        extension.downcast_ref().expect("there is one layer above")
    }

    /// Calls `code` on this thread and on up to `helpers` idle workers, and waits for those that began.
    /// It wakes a worker only if `code` `is_long`, or is one of many in a row.
    ///
    /// This costs far less than a flow. It does nothing, and returns false, if the runtime records a
    /// trace, if another thread is doing the same, or inside a task, where the idle threads are often
    /// waiting submitters that only a nested flow reaches.
    pub fn fork_join(&self, helpers: usize, is_long: bool, code: &(dyn Fn() + Sync)) -> bool {
        self.0.recorder.is_none()
            && !Position::current().is_in_task()
            && self.0.pool.fork_join(helpers, is_long, code)
    }

    /// The tasks of the flows that have ended, if the runtime records them.
    pub fn trace(&self) -> Option<Trace> {
        self.0.recorder.as_ref().map(Recorder::snapshot)
    }

    /// Whether it records a trace, and so whether a [`Note`] is worth making.
    pub fn is_traced(&self) -> bool {
        self.0.recorder.is_some()
    }

    /// Adds `note` to the trace, if there is one. Notes that differ only in their time are summed.
    pub fn note(&self, note: Note) {
        if let Some(recorder) = &self.0.recorder {
            recorder.note(note);
        }
    }
}

/// What [`Runtime::downgrade`] gives.
#[derive(Clone)]
pub struct WeakRuntime(Weak<Shared>);

impl WeakRuntime {
    /// Waits for the tasks that cancelled flows have queued on devices.
    pub fn wait_for_cancelled(&self) {
        let devices = (self.0.upgrade()).and_then(|shared| shared.devices.get().cloned());
        devices.inspect(|devices| devices.wait_for_cancelled());
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            // A child of `fork` has no threads to end, and the files are its parent's to write.
            let workers = std::mem::take(&mut self.workers);
            return std::mem::forget((workers, self.devices.take(), self.extension.take()));
        }
        match AROUND_JOIN.get() {
            Some(around) => around(&mut || self.stop()),
            None => self.stop(),
        }
    }
}

impl Shared {
    fn stop(&mut self) {
        self.workers.extend(self.pool.stop());
        // The last reference may go on a worker, which cannot wait for itself.
        let is_other =
            |worker: &thread::JoinHandle<()>| worker.thread().id() != thread::current().id();
        for worker in self.workers.drain(..).filter(is_other) {
            // Tasks' panics are caught, and the hook has already printed any other.
            let _ = worker.join();
        }
        self.devices.get().inspect(|devices| devices.stop());
        if let Some(Err(error)) = self.recorder.as_ref().map(Recorder::save) {
            warn(error);
        }
    }
}
