//! A GPU's context, and the driver's objects in it.
//!
//! # Ownership
//!
//! An [`Object`] owns one of the driver's, and keeps its context alive. Every call is made inside
//! [`Context::enter`], which leaves the thread as it was found. Whoever queues work sees it end
//! before dropping what it uses, on every path.

use std::cell::Cell;
use std::ffi::{c_int, c_uint};
use std::marker::PhantomData;
use std::sync::Arc;

use anabranch_base::Counter;
use anabranch_engine::Failure;
use anabranch_engine::device::Rows;

use super::api::{
    Api, Direction, EVENT_BLOCKING_SYNC, EVENT_DISABLE_TIMING, INVALID_PITCH, INVALID_VALUE,
    NO_PEER_ACCESS, OUT_OF_MEMORY, PEER_ACCESS_ENABLED, STREAM_NON_BLOCKING, Status, Word,
};
use crate::driver::one_by_one;

pub(super) struct Context {
    pub api: &'static Api,
    device: c_int,
    raw: Word,
    pub title: String,
}

/// Shows that this thread's calls go to a context.
pub(super) struct Entered<'a> {
    pub api: &'static Api,
    context: &'a Arc<Context>,
    /// What the vendor needs to leave, and our context before. `None` if it was current already.
    previous: Option<(Word, *const Context)>,
    on_this_thread: PhantomData<*const ()>,
}

/// Keeps a context current on one of our own threads.
pub(super) struct Binding {
    context: Arc<Context>,
    previous: Option<(Word, *const Context)>,
}

thread_local! {
    /// The context that an [`Entered`] or a [`Binding`] has made current.
    static CURRENT: Cell<*const Context> = const { Cell::new(std::ptr::null()) };
}

/// Memory, a stream, an event or a module.
pub(super) struct Object {
    pub raw: Word,
    destroy: unsafe extern "C" fn(Word) -> Status,
    context: Arc<Context>,
}

/// A point in a stream that a thread can sleep until.
pub(super) struct Fence {
    event: Object,
    is_recorded: bool,
}

impl Context {
    pub fn new(api: &'static Api, device: c_int, title: String) -> Result<Arc<Self>, Failure> {
        match api.vendor.retain(device) {
            Ok(raw) => Ok(Arc::new(Self {
                api,
                device,
                raw,
                title,
            })),
            Err(status) => Err(failure(api, &title, "start", api.failed(status))),
        }
    }

    pub fn enter(self: &Arc<Self>) -> Result<Entered<'_>, Status> {
        let previous = (CURRENT.get() != Arc::as_ptr(self)).then(|| {
            // SAFETY: we hold a reference to the context.
            let entered = unsafe { self.api.vendor.enter(self.raw) };
            let entered = entered.map_err(|status| self.api.failed(status))?;
            Ok::<_, Status>((entered, CURRENT.replace(Arc::as_ptr(self))))
        });
        Ok(Entered {
            previous: previous.transpose()?,
            api: self.api,
            context: self,
            on_this_thread: PhantomData,
        })
    }

    pub fn bind(self: &Arc<Self>) -> Result<Binding, Status> {
        Ok(Binding {
            previous: self.enter()?.previous.take(),
            context: self.clone(),
        })
    }

    /// Says what the device was doing when a call to its driver failed.
    pub fn failed(&self, action: &str, status: Status) -> Failure {
        failure(self.api, &self.title, action, status)
    }
}

fn failure(api: &Api, title: &str, action: &str, status: Status) -> Failure {
    let text = format!("{title} could not {action}: {}", api.explain(status));
    match status {
        OUT_OF_MEMORY => Failure::out_of_memory(text),
        _ => Failure::of_driver(text),
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the reference is ours, and no object is left.
        unsafe { self.api.vendor.release(self.device) };
    }
}

impl Entered<'_> {
    /// # Safety
    /// `destroy` is for what `create` makes.
    pub unsafe fn object(
        &self,
        create: impl FnOnce(*mut Word) -> Status,
        destroy: unsafe extern "C" fn(Word) -> Status,
    ) -> Result<Object, Status> {
        Ok(Object {
            raw: self.api.ask(create)?,
            destroy,
            context: self.context.clone(),
        })
    }

    pub fn memory(&self, bytes: usize) -> Result<Object, Status> {
        let calls = &self.api.calls;
        // SAFETY: the calls are a pair.
        unsafe { self.object(|raw| (calls.allocate)(raw, bytes), calls.free) }
    }

    /// Host memory that the GPU can reach while the host does something else.
    pub fn pinned(&self, bytes: usize) -> Result<Object, Status> {
        let calls = &self.api.calls;
        // SAFETY: the calls are a pair.
        unsafe {
            self.object(
                |raw| (calls.allocate_pinned)(raw, bytes, 0),
                calls.free_pinned,
            )
        }
    }

    /// It does not wait for the default stream, which is the application's.
    pub fn stream(&self) -> Result<Object, Status> {
        let (calls, flags) = (&self.api.calls, STREAM_NON_BLOCKING);
        // SAFETY: the calls are a pair.
        unsafe {
            self.object(
                |raw| (calls.create_stream)(raw, flags),
                calls.destroy_stream,
            )
        }
    }

    pub fn event(&self, flags: c_uint) -> Result<Object, Status> {
        let calls = &self.api.calls;
        // SAFETY: the calls are a pair.
        unsafe { self.object(|raw| (calls.create_event)(raw, flags), calls.destroy_event) }
    }

    pub fn fence(&self) -> Result<Fence, Status> {
        Ok(Fence {
            event: self.event(EVENT_BLOCKING_SYNC | EVENT_DISABLE_TIMING)?,
            is_recorded: false,
        })
    }

    /// Runs code that may make another context current, as `cudaSetDevice` does, and undoes that.
    pub fn recover_from(&self, foreign: impl FnOnce()) {
        // A call of ours that it makes cannot rely on the context either.
        let ours = CURRENT.replace(std::ptr::null());
        foreign();
        let (vendor, raw) = (&self.api.vendor, self.context.raw);
        // SAFETY: this takes off whatever is in the place of our context, which is retained.
        let _ = unsafe { vendor.leave(raw, raw) };
        // SAFETY: likewise.
        let enter = || unsafe { vendor.enter(raw) };
        // After a failure each later call enters by itself.
        if enter().or_else(|_| enter()).is_ok() {
            CURRENT.set(ours);
        }
        vendor.forget_failure();
    }

    /// Whether `event` now stands at the end of `stream`.
    pub fn record(&self, event: &Object, stream: &Object) -> bool {
        // SAFETY: both are live, and the driver checks their types.
        let status = unsafe { (self.api.calls.record)(event.raw, stream.raw) };
        self.api.check(status).is_ok()
    }

    /// Moves `fence` to the end of `stream`.
    pub fn mark(&self, fence: &mut Fence, stream: &Object) {
        fence.is_recorded = self.record(&fence.event, stream);
    }

    /// Sleeps until `stream` has passed `fence`. If the fence fails, the whole stream decides.
    pub fn wait(&self, fence: Option<&Fence>, stream: &Object) -> Result<(), Status> {
        Counter::DeviceWaits.add(1);
        // SAFETY: the event is live.
        let sleep = |fence: &Fence| unsafe { (self.api.calls.wait_for_event)(fence.event.raw) };
        match fence.is_some_and(|fence| fence.is_recorded && self.api.check(sleep(fence)).is_ok()) {
            true => Ok(()),
            false => self.drain(stream),
        }
    }

    /// Keeps `later` behind `fence` of `stream`. If the driver refuses, this thread waits instead.
    pub fn follow(
        &self,
        later: &Object,
        fence: Option<&Fence>,
        stream: &Object,
    ) -> Result<(), Status> {
        // SAFETY: both are live.
        let ask = |f: &Fence| unsafe { (self.api.calls.follow_event)(later.raw, f.event.raw, 0) };
        match fence.is_some_and(|fence| fence.is_recorded && self.api.check(ask(fence)).is_ok()) {
            true => Ok(()),
            false => self.wait(fence, stream),
        }
    }

    /// Waits for all of `stream`. It may keep a core busy, so it is only for rare cases.
    pub fn drain(&self, stream: &Object) -> Result<(), Status> {
        // SAFETY: the stream is live.
        let status = || unsafe { (self.api.calls.wait_for_stream)(stream.raw) };
        let wait = || self.api.check(status());
        // What comes next may free memory, so this is worth a second try.
        wait().or_else(|_| wait())
    }

    /// Lets this context use the memory of `peer`. Other libraries share that, so it is not undone.
    pub fn connect(&self, peer: &Context) -> Result<(), Status> {
        let (api, device) = (self.api, self.context.device);
        // SAFETY: it writes one number.
        if api.ask(|can| unsafe { (api.calls.can_reach)(can, device, peer.device) })? == 0 {
            return Err(NO_PEER_ACCESS);
        }
        // SAFETY: a context is retained while it lasts.
        match api.check(unsafe { api.vendor.enable_peer(peer.raw) }) {
            Err(PEER_ACCESS_ENABLED) => Ok(()),
            enabled => enabled,
        }
    }

    /// Queues a copy. Rows whose pitch the driver refuses go one by one.
    ///
    /// # Safety
    /// Until `stream` has passed it, the rows lie in this context's memory or in pinned memory, as
    /// `direction` says.
    pub unsafe fn copy(
        &self,
        direction: Direction,
        rows: Rows,
        stream: &Object,
    ) -> Result<(), Status> {
        let Api { calls, vendor, .. } = self.api;
        let call = match direction {
            Direction::Up => calls.upload,
            Direction::Down => calls.download,
            Direction::Within => calls.copy,
            Direction::Across => calls.copy_across,
        };
        // SAFETY: the caller promises the same.
        let queue = |rows: Rows| unsafe {
            self.api.check(match rows.count {
                1 => call(rows.to.offset, rows.from.offset, rows.width, stream.raw),
                _ => vendor.copy_rows(direction, rows, stream.raw),
            })
        };
        match queue(rows) {
            Err(INVALID_VALUE | INVALID_PITCH) if rows.count > 1 => {
                one_by_one(rows).try_for_each(queue)
            }
            queued => queued,
        }
    }
}

impl Context {
    /// Undoes this thread's latest `enter`, which gave `previous`.
    fn leave(&self, previous: Option<(Word, *const Self)>) {
        if let Some((entered, ours)) = previous {
            CURRENT.set(ours);
            // SAFETY: guards are dropped in reverse order, on their own thread.
            let status = unsafe { self.api.vendor.leave(self.raw, entered) };
            // What was done inside stands, and the next `enter` does not depend on this.
            let _ = self.api.check(status);
        }
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        self.context.leave(self.previous);
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        self.context.leave(self.previous);
    }
}

impl Object {
    /// For a stream: waits for all of it, before memory that it may use is freed.
    pub fn drain(&self) {
        if let Ok(entered) = self.context.enter().or_else(|_| self.context.enter()) {
            let _ = entered.drain(self);
        }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // There is nobody to tell of a failure, so it is worth a second try.
        if let Ok(entered) = self.context.enter().or_else(|_| self.context.enter()) {
            // SAFETY: the object is ours, and nothing queued uses it. A failure only leaks it.
            let _ = entered.api.check(unsafe { (self.destroy)(self.raw) });
        }
    }
}
