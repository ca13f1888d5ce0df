//! Starting threads, and opening flows on them.

use std::path::PathBuf;

use anabranch_engine as engine;

use crate::{DeviceKind, Flow, Result, Scheduler, Trace};

/// The threads that run tasks. Any number of flows, from any threads, can share one.
///
/// Clones share the threads, which sleep while there is no work and stop with the last clone.
#[derive(Clone)]
pub struct Runtime(pub(crate) engine::Runtime, LibrariesUse);

/// Where our own libraries may do the work that they are given with this handle.
#[derive(Clone, Copy, PartialEq)]
enum LibrariesUse {
    AnyDevice,
    Cpu,
}

/// Settings for a [`Runtime`]. What is not set comes from the environment, then from a default.
#[derive(Clone, Debug, Default)]
#[must_use = "settings take effect in `build`"]
pub struct RuntimeBuilder(engine::Config);

impl Runtime {
    /// Starts a runtime as the environment says: by default, one thread for each core, shared out
    /// among the ranks of a machine.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts to choose settings.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }

    /// How many threads run a flow's tasks, its submitting thread included.
    pub fn threads(&self) -> usize {
        self.0.threads()
    }

    /// The folder for what is kept between runs, in which a library can make one of its own. It may
    /// not exist yet. There is none if the user has no cache folder and has named no other.
    pub fn cache_folder(&self) -> Option<PathBuf> {
        anabranch_devices::cache::Cache::root(self.0.cache_folder())
    }

    /// Runs `body`, then waits for all that it submitted, even if it fails or panics. So tasks can
    /// borrow anything that outlives this call. A task may call this too, and its flow is then nested.
    ///
    /// # Errors
    /// The earliest failure in order of submission that no wait has already returned to `body`, or
    /// else `body`'s own error.
    #[track_caller]
    pub fn flow<'env, R>(&self, body: impl FnOnce(&mut Flow<'env>) -> Result<R>) -> Result<R> {
        // Dropping the flow waits. `body` gets only a reference, so it cannot prevent that.
        let mut flow = Flow::new(anabranch_core::Flow::open(&self.0, None)?);
        let result = body(&mut flow);
        flow.finish(result)
    }

    /// The same runtime, on which linear algebra neither uses devices nor loads their drivers.
    #[doc(hidden)]
    pub fn for_cpu(&self) -> Self {
        Self(self.0.clone(), LibrariesUse::Cpu)
    }

    /// Whether this came from [`Self::for_cpu`].
    #[doc(hidden)]
    pub fn is_for_cpu(&self) -> bool {
        self.1 == LibrariesUse::Cpu
    }

    /// For our own libraries: the kind of device whose BLAS should do a whole operation of so many
    /// multiplications, if any.
    #[doc(hidden)]
    pub fn blas_kind(&self, multiplications: u64) -> Option<DeviceKind> {
        anabranch_devices::blas::kind_for(&self.0, multiplications)
    }

    /// The tasks of the flows that have ended, if this runtime records a trace.
    pub fn trace(&self) -> Option<Trace> {
        self.0.trace()
    }
}

impl RuntimeBuilder {
    /// Threads that run tasks, the submitting one included. Overrides `ANABRANCH_THREADS`.
    pub fn threads(mut self, threads: usize) -> Self {
        self.0.threads = Some(threads);
        self
    }

    /// How many unfinished tasks a flow may have. Beyond that, submitting runs tasks until there
    /// is room. The default is 512 for each thread, and at least 4096.
    pub fn window(mut self, tasks: usize) -> Self {
        self.0.window = Some(tasks);
        self
    }

    /// How much memory a flow's released data and partial reductions may hold while their tasks
    /// are unfinished. Beyond that, making more data runs tasks first. The default is 1 GiB.
    pub fn window_bytes(mut self, bytes: usize) -> Self {
        self.0.window_bytes = Some(bytes);
        self
    }

    /// Whether ready tasks may run as they are submitted, once those from the same line have
    /// proved too short to be worth moving to another core. On by default.
    pub fn inline(mut self, allowed: bool) -> Self {
        self.0.inline = Some(allowed);
        self
    }

    /// Records a trace, and saves it as [`Trace::save`] does when the runtime is dropped.
    /// Overrides `ANABRANCH_TRACE`. Among several ranks, rank 3 saves `run.json` as `run.3.json`.
    pub fn trace(mut self, file: impl Into<PathBuf>) -> Self {
        self.0.trace_file = Some(file.into());
        self
    }

    /// Records a trace for [`Runtime::trace`], without a file.
    pub fn record_trace(mut self) -> Self {
        self.0.record_trace = true;
        self
    }

    /// The folder for compiled kernels and cost models. Overrides `ANABRANCH_CACHE`.
    pub fn cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.cache = Some(folder.into());
        self
    }

    /// The kinds of device that kernels may use. Closures always run on the CPU.
    ///
    /// Overrides `ANABRANCH_DEVICES`.
    pub fn devices(mut self, kinds: &[DeviceKind]) -> Self {
        self.0.devices = Some(kinds.into());
        self
    }

    /// What chooses among devices. Overrides `ANABRANCH_SCHEDULER`.
    pub fn scheduler(mut self, scheduler: Scheduler) -> Self {
        self.0.scheduler = Some(scheduler);
        self
    }

    /// The most bytes that tasks' arrays take on each device. Overrides `ANABRANCH_DEVICE_MEMORY`.
    pub fn device_memory(mut self, bytes: usize) -> Self {
        self.0.device_memory = Some(bytes);
        self
    }

    /// Whether every run has to give the same bits. Codelets then choose without regard to
    /// timings, commuting tasks keep their order, and kernels that depend on the order of their
    /// atomics are refused. Overrides `ANABRANCH_DETERMINISTIC`.
    pub fn deterministic(mut self, on: bool) -> Self {
        self.0.deterministic = Some(on);
        self
    }

    /// Whether linear algebra and convolution may use cuBLAS, rocBLAS and CLBlast on every device and
    /// for any size, or never. By default they do on GPUs, for large problems. Overrides
    /// `ANABRANCH_BLAS`.
    pub fn blas(mut self, on: bool) -> Self {
        self.0.blas = Some(on);
        self
    }

    /// Starts the threads.
    pub fn build(mut self) -> Result<Runtime> {
        self.0.rank = anabranch_comm::place_in_job();
        self.0.rank_on_node = anabranch_comm::rank_on_node();
        engine::Runtime::new(self.0).map(Runtime::from)
    }
}

/// For the Python package, which calls the libraries on its own runtime.
#[doc(hidden)]
impl From<Runtime> for engine::Runtime {
    fn from(runtime: Runtime) -> Self {
        runtime.0
    }
}

#[doc(hidden)]
impl From<engine::Runtime> for Runtime {
    fn from(runtime: engine::Runtime) -> Self {
        Self(runtime, LibrariesUse::AnyDevice)
    }
}

impl std::fmt::Debug for Runtime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Runtime({} threads)", self.threads())
    }
}
