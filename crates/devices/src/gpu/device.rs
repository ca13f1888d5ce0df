//! A GPU: its memory, its streams, and loading code on it.

use std::any::Any;
use std::ffi::c_int;
use std::sync::{Arc, Mutex, OnceLock};

use anabranch_engine::DeviceKind;
use anabranch_engine::device::{
    Allocation, Capacity, Device, DeviceInfo, Event, Rows, Stream, Timer,
};
use anabranch_kernel::emit::{Source, items};
use anabranch_kernel::ir::Kernel;

use super::api::{Api, Description, Direction, OUT_OF_MEMORY, Status, Word};
use super::blas::VendorBlas;
use super::context::{Context, Entered, Fence, Object};
use super::entry::Function;
use super::events::{GpuEvent, GpuTimer};
use super::pinned::Pin;
use super::sharing::ForeignMemory;
use super::staging::Staging;
use crate::cache::Cache;
use crate::driver::{
    Author, CopyOrder, Driver, Entry, Heap, HeapMemory, Passed, Pool, Properties, ReportTables,
    Sharing, check_size, joined, language_of, title,
};
use crate::{Failure, Result, lock};

pub(super) struct Gpu {
    pub api: &'static Api,
    pub ordinal: c_int,
    device: c_int,
    info: DeviceInfo,
    description: Description,
    reports: ReportTables,
    copy_order: CopyOrder,
    pub blas: OnceLock<Result<VendorBlas, String>>,
    started: OnceLock<Arc<Started>>,
}

/// A GPU that has started.
pub(super) struct Started {
    pub context: Arc<Context>,
    streams: Vec<Arc<Object>>,
    pub fences: Pool<Fence>,
    pub timers: Pool<[Object; 2]>,
    heap: Arc<Heap<Memory>>,
    /// The GPUs whose memory it can use.
    peers: Mutex<Vec<Arc<Context>>>,
    uploads: Mutex<Staging>,
    downloads: Mutex<Staging>,
}

struct Memory {
    object: Object,
    /// The stream on which a copy may still use it.
    copies: Arc<Object>,
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.copies.drain();
    }
}

pub(super) fn address(allocation: &Allocation) -> Word {
    if let Some(foreign) = allocation.downcast_ref::<ForeignMemory>() {
        return foreign.address;
    }
    let memory: &HeapMemory<Memory> = allocation.downcast_ref().expect("it is a GPU's memory");
    memory.object.raw + memory.offset()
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
            ordinal,
            device,
            info: DeviceInfo {
                kind,
                number,
                name: super::text(&name),
                driver: description.driver.clone(),
                is_cpu: false,
            },
            description,
            reports: ReportTables::default(),
            copy_order: CopyOrder::default(),
            blas: OnceLock::new(),
            started: OnceLock::new(),
        })
    }

    /// Made at first use, since a context takes memory on the GPU. A failure is not remembered.
    pub fn started(&self) -> Result<&Arc<Started>> {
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
        let streams = (0..Stream::COUNT).map(|_| gpu.stream().map(Arc::new));
        Ok(Self {
            streams: streams.collect::<Result<_, _>>()?,
            uploads: Mutex::new(Staging::new(&gpu)?),
            downloads: Mutex::new(Staging::new(&gpu)?),
            peers: Mutex::default(),
            fences: Pool::default(),
            timers: Pool::default(),
            heap: Heap::new(true),
            context: context.clone(),
        })
    }

    pub fn stream(&self, stream: Stream) -> &Object {
        &self.streams[stream.0]
    }

    /// Lets this GPU use the memory of `peer`, unless it can already.
    fn connect(&self, peer: &Arc<Context>) -> Result {
        let mut peers = lock(&self.peers);
        if !peers.iter().any(|known| Arc::ptr_eq(known, peer)) {
            self.attempt("reach another GPU", |gpu| gpu.connect(peer))?;
            peers.push(peer.clone());
        }
        Ok(())
    }

    /// Copies with no buffer between, and sleeps until that is done.
    ///
    /// # Safety
    /// As for [`Entered::copy`], until this returns.
    unsafe fn copy_now(&self, action: &str, direction: Direction, rows: Rows) -> Result {
        let stream = self.stream(match direction {
            Direction::Down => Stream::DOWNLOADS,
            _ => Stream::COPIES,
        });
        self.attempt(action, |gpu| {
            let mut fence = self.fences.take(|| gpu.fence())?;
            // SAFETY: the caller promises the same, and we wait even if only some rows were queued.
            let queued = unsafe { gpu.copy(direction, rows, stream) };
            gpu.mark(&mut fence, stream);
            let waited = gpu.wait(Some(&fence), stream);
            self.fences.put(fence);
            queued.and(waited)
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

impl Drop for Started {
    fn drop(&mut self) {
        self.streams.iter().for_each(|stream| stream.drain());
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
        let make = |size| {
            let object =
                started.attempt(&format!("allocate {bytes} bytes"), |gpu| gpu.memory(size))?;
            let copies = started.streams[Stream::COPIES.0].clone();
            Ok(Memory { object, copies })
        };
        Ok(Box::new(started.heap.allocate(bytes, make)?))
    }

    unsafe fn upload(&self, from: *const u8, to: &Allocation, rows: Rows) -> Result {
        let started = self.started()?;
        if self.api.pinned.holds(from, rows.from, rows) {
            let mut rows = joined(rows);
            rows.from.offset += from.expose_provenance();
            rows.to.offset += address(to);
            // SAFETY: the caller vouches for the rows, and those on the host are pinned.
            return unsafe { started.copy_now("copy from the host", Direction::Up, rows) };
        }
        // SAFETY: the caller promises the same.
        let queued = started.attempt("copy from the host", |gpu| unsafe {
            let on = (gpu, started.stream(Stream::COPIES));
            lock(&started.uploads).upload(on, from, address(to), rows)
        });
        self.copy_order.add();
        queued
    }

    unsafe fn download(&self, from: &Allocation, to: *mut u8, rows: Rows) -> Result {
        let started = self.started()?;
        self.copy_order.follow(self, Stream::DOWNLOADS)?;
        if self.api.pinned.holds(to, rows.to, rows) {
            let mut rows = joined(rows);
            rows.from.offset += address(from);
            rows.to.offset += to.expose_provenance();
            // SAFETY: the caller vouches for the rows, and those on the host are pinned.
            return unsafe { started.copy_now("copy to the host", Direction::Down, rows) };
        }
        // SAFETY: the caller promises the same.
        started.attempt("copy to the host", |gpu| unsafe {
            let on = (gpu, started.stream(Stream::DOWNLOADS));
            lock(&started.downloads).download(on, address(from), to, rows)
        })
    }

    unsafe fn copy(&self, from: &Allocation, to: &Allocation, rows: Rows) -> Result {
        let (started, mut rows) = (self.started()?, joined(rows));
        rows.from.offset += address(from);
        rows.to.offset += address(to);
        // SAFETY: the caller vouches for the rows, and memory is freed only after this stream.
        let queued = started.attempt("copy within its memory", |gpu| unsafe {
            gpu.copy(Direction::Within, rows, started.stream(Stream::COPIES))
        });
        self.copy_order.add();
        queued
    }

    unsafe fn copy_from(
        &self,
        (peer, from): (&dyn Device, &Allocation),
        to: &Allocation,
        rows: Rows,
    ) -> Result {
        let (started, mut rows) = (self.started()?, joined(rows));
        let peer = (peer as &dyn Any).downcast_ref::<Self>();
        let peer = (peer.filter(|peer| std::ptr::eq(peer.api, self.api)))
            .ok_or_else(|| Failure::unavailable("the two GPUs have different makers"))?;
        started.connect(&peer.started()?.context)?;
        peer.copy_order.wait(peer)?;
        rows.from.offset += address(from);
        rows.to.offset += address(to);
        // SAFETY: the caller vouches for the rows, and this GPU can reach the other's memory.
        unsafe { started.copy_now("copy from another GPU", Direction::Across, rows) }
    }

    unsafe fn pin(&self, start: *mut u8, bytes: usize) -> Option<Box<dyn Any + Send + Sync>> {
        // SAFETY: the caller promises the same.
        let pin = unsafe { Pin::new(&self.started().ok()?.context, start, bytes) };
        Some(Box::new(pin?))
    }

    fn record(&self, stream: Stream) -> Arc<dyn Event> {
        match self.started.get() {
            Some(started) => Arc::new(GpuEvent::new(started, stream)),
            None => Arc::new(Passed),
        }
    }

    fn follow(&self, stream: Stream, event: &dyn Event) -> Result {
        match (event as &dyn Any).downcast_ref::<GpuEvent>() {
            Some(event) => event.precede(stream),
            None => event.wait(),
        }
    }

    fn start_timer(&self, stream: Stream) -> Option<Box<dyn Timer>> {
        self.copy_order.follow(self, stream).ok()?;
        Some(Box::new(GpuTimer::start(self.started.get()?, stream)?))
    }

    fn trim(&self) {
        self.reports.clear();
        if let Some(started) = self.started.get() {
            started.fences.clear();
            started.timers.clear();
            started.heap.trim();
        }
    }

    fn bind_thread(&self) -> Option<Box<dyn Any>> {
        Some(Box::new(self.started.get()?.context.bind().ok()?))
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
        Ok(items::emit(kernel, language_of(self.info.kind)))
    }

    fn load(&self, source: &Source, author: Author, cache: &Cache) -> Result<Box<dyn Entry>> {
        let image = self.description.compiler.image(source, author, cache)?;
        let function = Function::new(self.started()?, image, &source.entry_name)?;
        Ok(Box::new(function))
    }

    fn reports(&self) -> &ReportTables {
        &self.reports
    }

    fn copy_order(&self) -> &CopyOrder {
        &self.copy_order
    }

    fn sharing(&self) -> Option<&dyn Sharing> {
        Some(self)
    }
}
