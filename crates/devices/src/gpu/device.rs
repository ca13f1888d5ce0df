//! A GPU: its memory, its streams, and loading code on it.

use std::ffi::c_int;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anabranch_engine::DeviceKind;
use anabranch_engine::device::{Allocation, Capacity, Device, DeviceError, DeviceInfo, Rows};
use anabranch_kernel::emit::Source;
use anabranch_kernel::emit::items::{self, Language};
use anabranch_kernel::ir::Kernel;

use super::api::{Api, Card, Direction, OUT_OF_MEMORY, Status, Word};
use super::context::{Context, Entered, Fence, Object};
use super::entry::{Function, Timer};
use super::link::Link;
use crate::Error;
use crate::cache::Cache;
use crate::driver::{
    Author, Block, Driver, Entry, Heap, Pool, Properties, check_size, joined, title,
};

pub(super) struct Gpu {
    api: &'static Api,
    device: c_int,
    info: DeviceInfo,
    card: Card,
    reports: Pool<Box<Allocation>>,
    started: OnceLock<Arc<Started>>,
}

/// A GPU that has started. Its four streams run independently of each other.
pub(super) struct Started {
    pub context: Arc<Context>,
    pub kernels: Object,
    /// Held while a launch is queued, so that its events time it alone.
    pub turn: Mutex<()>,
    pub timers: Pool<Timer>,
    heap: Arc<Heap<Object>>,
    uploads: Mutex<Link>,
    downloads: Mutex<Link>,
    copies: Mutex<(Object, Fence)>,
}

pub(super) fn address(allocation: &Allocation) -> Word {
    let block: &Block<Object> = allocation.downcast_ref().expect("it is a GPU's memory");
    block.raw
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Gpu {
    pub fn new(api: &'static Api, device: c_int, info: DeviceInfo, card: Card) -> Self {
        Self {
            api,
            device,
            info,
            card,
            reports: Pool::default(),
            started: OnceLock::new(),
        }
    }

    /// Made at first use, since a context takes memory on the GPU. A failure is not remembered.
    fn started(&self) -> Result<&Arc<Started>, DeviceError> {
        if let Some(started) = self.started.get() {
            return Ok(started);
        }
        let context = Context::new(self.api, self.device, title(&self.info))?;
        let started = Started::new(&context).map_err(|status| context.failed("start", status))?;
        Ok(self.started.get_or_init(|| Arc::new(started)))
    }
}

impl Started {
    fn new(context: &Arc<Context>) -> Result<Self, Status> {
        let gpu = context.enter()?;
        Ok(Self {
            kernels: gpu.stream()?,
            uploads: Mutex::new(Link::new(&gpu)?),
            downloads: Mutex::new(Link::new(&gpu)?),
            copies: Mutex::new((gpu.stream()?, gpu.fence()?)),
            turn: Mutex::new(()),
            timers: Pool::default(),
            heap: Heap::new(),
            context: context.clone(),
        })
    }

    /// Makes `calls` in the context. If they fail, the error says that it could not do `action`.
    pub fn attempt<T>(
        &self,
        action: &str,
        calls: impl FnOnce(&Entered<'_>) -> Result<T, Status>,
    ) -> Result<T, DeviceError> {
        let result = self.context.enter().and_then(|gpu| calls(&gpu));
        result.map_err(|status| {
            // Code and its stacks compete with our spare memory.
            if status == OUT_OF_MEMORY {
                self.heap.trim();
            }
            self.context.failed(action, status)
        })
    }
}

impl Device for Gpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn start(&self) -> Result<Capacity, DeviceError> {
        let started = self.started()?;
        let free = started.attempt("measure its memory", |gpu| {
            // SAFETY: it writes two numbers.
            gpu.ask(|free| unsafe { (gpu.api.calls.free_memory)(free, &mut 0) })
        })?;
        Ok(Capacity {
            free: free + started.heap.usage().spare,
            largest: self.card.properties.buffer_bytes as usize,
        })
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Allocation>, DeviceError> {
        let (started, bytes) = (self.started()?, bytes.max(1));
        check_size(self, bytes)?;
        let make = || started.attempt(&format!("allocate {bytes} bytes"), |gpu| gpu.memory(bytes));
        Ok(Box::new(started.heap.allocate(bytes, make)?))
    }

    unsafe fn upload(
        &self,
        from: *const u8,
        to: &Allocation,
        rows: Rows,
    ) -> Result<(), DeviceError> {
        let started = self.started()?;
        // SAFETY: the caller promises the same.
        started.attempt("copy from the host", |gpu| unsafe {
            lock(&started.uploads).upload(gpu, from, address(to), rows)
        })
    }

    unsafe fn download(
        &self,
        from: &Allocation,
        to: *mut u8,
        rows: Rows,
    ) -> Result<(), DeviceError> {
        let started = self.started()?;
        // SAFETY: the caller promises the same.
        started.attempt("copy to the host", |gpu| unsafe {
            lock(&started.downloads).download(gpu, address(from), to, rows)
        })
    }

    unsafe fn copy(
        &self,
        from: &Allocation,
        to: &Allocation,
        rows: Rows,
    ) -> Result<(), DeviceError> {
        let (started, mut rows) = (self.started()?, joined(rows));
        rows.from.offset += address(from);
        rows.to.offset += address(to);
        started.attempt("copy within its memory", |gpu| {
            let (stream, fence) = &mut *lock(&started.copies);
            // SAFETY: the caller vouches for the rows, and we wait even if only some were queued.
            let queued = unsafe { gpu.copy(Direction::Within, rows, stream) };
            gpu.mark(fence, stream);
            queued.and(gpu.wait(fence, stream))
        })
    }
}

impl Driver for Gpu {
    fn properties(&self) -> &Properties {
        &self.card.properties
    }

    fn check_compiler(&self) -> Result<(), Error> {
        self.card.compiler.check()
    }

    fn translate(&self, kernel: &Kernel) -> Result<Source, Error> {
        let language = match self.info.kind {
            DeviceKind::Cuda => Language::Cuda,
            _ => Language::Hip,
        };
        Ok(items::emit(kernel, language))
    }

    fn load(
        &self,
        source: &Source,
        author: Author,
        cache: &Cache,
    ) -> Result<Box<dyn Entry>, Error> {
        let image = self.card.compiler.image(&source.text, author, cache)?;
        let function = Function::new(self.started()?, image, &source.entry_name)?;
        Ok(Box::new(function))
    }

    fn reports(&self) -> &Pool<Box<Allocation>> {
        &self.reports
    }

    fn trim(&self) {
        self.reports.clear();
        if let Some(started) = self.started.get() {
            started.timers.clear();
            started.heap.trim();
        }
    }
}
