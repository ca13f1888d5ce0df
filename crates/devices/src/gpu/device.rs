//! A GPU: its memory, its streams, and loading code on it.

use std::ffi::c_int;
use std::sync::{Arc, Mutex, OnceLock};

use anabranch_engine::DeviceKind;
use anabranch_engine::device::{Allocation, Capacity, Device, DeviceInfo, Rows};
use anabranch_kernel::emit::Source;
use anabranch_kernel::emit::items::{self, Language};
use anabranch_kernel::ir::Kernel;

use super::api::{Api, Description, Direction, OUT_OF_MEMORY, Status, Word};
use super::context::{Context, Entered, Fence, Object};
use super::entry::{Function, Timer};
use super::staging::Staging;
use crate::cache::Cache;
use crate::driver::{
    Author, Driver, Entry, Heap, HeapMemory, Pool, Properties, check_size, joined, title,
};
use crate::{Result, lock};

pub(super) struct Gpu {
    api: &'static Api,
    device: c_int,
    info: DeviceInfo,
    description: Description,
    reports: Pool<Box<Allocation>>,
    started: OnceLock<Arc<Started>>,
}

/// A GPU that has started. Its four streams run independently of each other.
pub(super) struct Started {
    pub context: Arc<Context>,
    pub kernels: Object,
    /// Held while a launch is queued, so that its events time it alone.
    pub queueing: Mutex<()>,
    pub timers: Pool<Timer>,
    heap: Arc<Heap<Object>>,
    uploads: Mutex<Staging>,
    downloads: Mutex<Staging>,
    copies: Mutex<CopyStream>,
}

/// For copies within the GPU's memory.
struct CopyStream {
    stream: Object,
    fence: Fence,
}

pub(super) fn address(allocation: &Allocation) -> Word {
    let memory: &HeapMemory<Object> = allocation.downcast_ref().expect("it is a GPU's memory");
    memory.raw
}

impl Gpu {
    /// The driver's GPU at `ordinal`, which is to have `number` among those in use.
    pub fn new(
        api: &'static Api,
        kind: DeviceKind,
        ordinal: c_int,
        number: usize,
    ) -> Result<Self, Status> {
        let (mut device, mut name, mut bytes, mut version) = (0, [0_u8; 256], 0, 0);
        // SAFETY: each call writes only to our variables, and the name keeps its last NUL.
        unsafe {
            api.check((api.calls.version)(&mut version))?;
            api.check((api.calls.device)(&mut device, ordinal))?;
            api.check((api.calls.name)(name.as_mut_ptr().cast(), 255, device))?;
            api.check((api.calls.total_memory)(&mut bytes, device))?;
        }
        let described = api.vendor.describe(device, bytes as u64, version);
        let description = described.map_err(|status| api.failed(status))?;
        Ok(Self {
            api,
            device,
            info: DeviceInfo {
                kind,
                number,
                name: super::text(&name),
                driver: description.driver.clone(),
                is_cpu: false,
            },
            description,
            reports: Pool::default(),
            started: OnceLock::new(),
        })
    }

    /// Made at first use, since a context takes memory on the GPU. A failure is not remembered.
    fn started(&self) -> Result<&Arc<Started>> {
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
            uploads: Mutex::new(Staging::new(&gpu)?),
            downloads: Mutex::new(Staging::new(&gpu)?),
            copies: Mutex::new(CopyStream {
                stream: gpu.stream()?,
                fence: gpu.fence()?,
            }),
            queueing: Mutex::new(()),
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
    ) -> Result<T> {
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

    fn start(&self) -> Result<Capacity> {
        let started = self.started()?;
        let free = started.attempt("measure its memory", |gpu| {
            // SAFETY: it writes two numbers.
            gpu.api
                .ask(|free| unsafe { (gpu.api.calls.free_memory)(free, &mut 0) })
        })?;
        Ok(Capacity {
            free: free + started.heap.usage().spare,
            largest: self.description.properties.buffer_bytes as usize,
        })
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Allocation>> {
        let (started, bytes) = (self.started()?, bytes.max(1));
        check_size(self, bytes)?;
        let make = || started.attempt(&format!("allocate {bytes} bytes"), |gpu| gpu.memory(bytes));
        Ok(Box::new(started.heap.allocate(bytes, make)?))
    }

    unsafe fn upload(&self, from: *const u8, to: &Allocation, rows: Rows) -> Result {
        let started = self.started()?;
        // SAFETY: the caller promises the same.
        started.attempt("copy from the host", |gpu| unsafe {
            lock(&started.uploads).upload(gpu, from, address(to), rows)
        })
    }

    unsafe fn download(&self, from: &Allocation, to: *mut u8, rows: Rows) -> Result {
        let started = self.started()?;
        // SAFETY: the caller promises the same.
        started.attempt("copy to the host", |gpu| unsafe {
            lock(&started.downloads).download(gpu, address(from), to, rows)
        })
    }

    unsafe fn copy(&self, from: &Allocation, to: &Allocation, rows: Rows) -> Result {
        let (started, mut rows) = (self.started()?, joined(rows));
        rows.from.offset += address(from);
        rows.to.offset += address(to);
        started.attempt("copy within its memory", |gpu| {
            let CopyStream { stream, fence } = &mut *lock(&started.copies);
            // SAFETY: the caller vouches for the rows, and we wait even if only some were queued.
            let queued = unsafe { gpu.copy(Direction::Within, rows, stream) };
            gpu.mark(fence, stream);
            queued.and(gpu.wait(fence, stream))
        })
    }
}

impl Driver for Gpu {
    fn properties(&self) -> &Properties {
        &self.description.properties
    }

    fn check_compiler(&self) -> Result {
        self.description.compiler.check()
    }

    fn translate(&self, kernel: &Kernel) -> Result<Source> {
        let language = match self.info.kind {
            DeviceKind::Cuda => Language::Cuda,
            _ => Language::Hip,
        };
        Ok(items::emit(kernel, language))
    }

    fn load(&self, source: &Source, author: Author, cache: &Cache) -> Result<Box<dyn Entry>> {
        let image = self.description.compiler.image(source, author, cache)?;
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
