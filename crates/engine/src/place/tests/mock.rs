//! A device in the host's memory, which counts its copies and fails when it is told to.
//!
//! Its kernels run only when the host waits for them, so a missing order gives a wrong result.
#![allow(unsafe_code)]

use std::any::Any;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use crate::device::{Allocation, Capacity, Device, DeviceInfo, Event, Rows, Stream, Timer};
use crate::failure::Failure;
use crate::{Attachment, DeviceKind, LinkCosts};

/// What new memory holds, so that reading it shows.
const JUNK: u8 = 0xa5;

pub struct Mock {
    info: DeviceInfo,
    /// Whether the call with this name fails.
    fails: Box<dyn Fn(&str) -> bool + Send + Sync>,
    pub uploaded: AtomicUsize,
    pub downloaded: AtomicUsize,
    pub allocated: Arc<AtomicUsize>,
    pub peak: AtomicUsize,
    /// For kernels.
    pub waits: AtomicUsize,
    streams: Mutex<[Queue; Stream::COUNT]>,
    this: Weak<Self>,
}

#[derive(Default)]
struct Queue {
    steps: VecDeque<Step>,
    done: usize,
    /// What its kernels so far claim to take.
    time: Duration,
}

enum Step {
    Run(Box<dyn FnOnce() + Send>),
    Follow(Stream, usize),
}

struct Point(Arc<Mock>, Stream, usize);

struct Stopwatch(Arc<Mock>, Stream, Duration);

struct Memory(Arc<Mutex<Vec<u8>>>, Arc<AtomicUsize>);

struct Unmeasured;

impl Mock {
    pub fn new(number: usize) -> Arc<Self> {
        Self::failing(number, |_| false)
    }

    pub fn failing(
        number: usize,
        fails: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            info: DeviceInfo {
                kind: DeviceKind::Cuda,
                number,
                name: "mock".into(),
                driver: "1".into(),
                is_cpu: false,
            },
            fails: Box::new(fails),
            uploaded: AtomicUsize::new(0),
            downloaded: AtomicUsize::new(0),
            allocated: Arc::default(),
            peak: AtomicUsize::new(0),
            waits: AtomicUsize::new(0),
            streams: Mutex::default(),
            this: this.clone(),
        })
    }

    pub fn attach(self: &Arc<Self>) -> Attachment {
        Attachment {
            device: self.clone(),
            is_own: true,
            upload: Arc::new(Unmeasured),
            download: Arc::new(Unmeasured),
        }
    }

    /// Queues a kernel that claims to take `time`.
    pub fn launch(&self, stream: Stream, time: Duration, kernel: impl FnOnce() + Send + 'static) {
        let queue = &mut self.streams.lock().unwrap()[stream.0];
        queue.steps.push_back(Step::Run(Box::new(kernel)));
        queue.time += time;
    }

    /// How many streams have had a kernel.
    pub fn streams_used(&self) -> usize {
        let streams = self.streams.lock().unwrap();
        streams.iter().filter(|queue| !queue.time.is_zero()).count()
    }

    pub fn call(&self, name: &str) -> Result<(), Failure> {
        // Gives other threads their chance in the middle of a copy.
        std::thread::yield_now();
        match (self.fails)(name) {
            false => Ok(()),
            true if name == "allocate" => Err(Failure::out_of_memory("the mock is full")),
            true => Err(Failure::of_driver(format!("the mock cannot {name}"))),
        }
    }
}

fn run_until(streams: &mut [Queue], stream: Stream, position: usize) {
    while streams[stream.0].done < position {
        match streams[stream.0].steps.pop_front().unwrap() {
            Step::Run(kernel) => kernel(),
            Step::Follow(other, position) => run_until(streams, other, position),
        }
        streams[stream.0].done += 1;
    }
}

impl Event for Point {
    fn wait(&self) -> Result<(), Failure> {
        let Self(mock, stream, position) = self;
        run_until(&mut *mock.streams.lock().unwrap(), *stream, *position);
        (mock.waits).fetch_add(usize::from(*stream != Stream::COPIES), SeqCst);
        mock.call("wait")
    }
}

impl Timer for Stopwatch {
    fn stop(&mut self) {
        self.2 = self.0.streams.lock().unwrap()[self.1.0].time - self.2;
    }

    fn read(&self) -> Option<Duration> {
        Some(self.2)
    }
}

/// For a kernel to keep until it has run. Meanwhile the allocation must not be dropped.
pub fn lend(allocation: &Allocation) -> Arc<Mutex<Vec<u8>>> {
    allocation.downcast_ref::<Memory>().unwrap().0.clone()
}

pub fn bytes(allocation: &Allocation) -> MutexGuard<'_, Vec<u8>> {
    allocation
        .downcast_ref::<Memory>()
        .unwrap()
        .0
        .lock()
        .unwrap()
}

/// The offsets of each row on the two sides.
fn offsets(rows: Rows) -> impl Iterator<Item = (usize, usize)> {
    assert!(rows.width > 0 && rows.count > 0 && rows.from.pitch.min(rows.to.pitch) >= rows.width);
    (0..rows.count).map(move |row| {
        let at = |side: crate::device::Side| side.offset + row * side.pitch;
        (at(rows.from), at(rows.to))
    })
}

impl Device for Mock {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn start(&self) -> Result<Capacity, Failure> {
        let (free, largest) = (1 << 30, 1 << 30);
        self.call("start").map(|()| Capacity { free, largest })
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Allocation>, Failure> {
        self.call("allocate")?;
        self.peak
            .fetch_max(self.allocated.fetch_add(bytes, SeqCst) + bytes, SeqCst);
        Ok(Box::new(Memory(
            Arc::new(Mutex::new(vec![JUNK; bytes])),
            self.allocated.clone(),
        )))
    }

    unsafe fn upload(&self, from: *const u8, to: &Allocation, rows: Rows) -> Result<(), Failure> {
        self.call("upload")?;
        for (source, target) in offsets(rows) {
            // SAFETY: the caller vouches for the rows.
            let row = unsafe { std::slice::from_raw_parts(from.add(source), rows.width) };
            bytes(to)[target..][..rows.width].copy_from_slice(row);
        }
        self.uploaded.fetch_add(rows.width * rows.count, SeqCst);
        Ok(())
    }

    unsafe fn download(&self, from: &Allocation, to: *mut u8, rows: Rows) -> Result<(), Failure> {
        self.call("download")?;
        for (source, target) in offsets(rows) {
            // SAFETY: the caller vouches for the rows.
            let row = unsafe { std::slice::from_raw_parts_mut(to.add(target), rows.width) };
            row.copy_from_slice(&bytes(from)[source..][..rows.width]);
        }
        self.downloaded.fetch_add(rows.width * rows.count, SeqCst);
        Ok(())
    }

    unsafe fn copy(&self, from: &Allocation, to: &Allocation, rows: Rows) -> Result<(), Failure> {
        self.call("copy")?;
        for (source, target) in offsets(rows) {
            let row = bytes(from)[source..][..rows.width].to_vec();
            bytes(to)[target..][..rows.width].copy_from_slice(&row);
        }
        Ok(())
    }

    unsafe fn copy_from(
        &self,
        (_, from): (&dyn Device, &Allocation),
        to: &Allocation,
        rows: Rows,
    ) -> Result<(), Failure> {
        self.call("reach")?;
        // SAFETY: all mocks have the same kind of memory.
        unsafe { self.copy(from, to, rows) }
    }

    fn record(&self, stream: Stream) -> Arc<dyn Event> {
        let queue = &self.streams.lock().unwrap()[stream.0];
        let this = self.this.upgrade().unwrap();
        Arc::new(Point(this, stream, queue.done + queue.steps.len()))
    }

    fn follow(&self, stream: Stream, event: &dyn Event) -> Result<(), Failure> {
        self.call("follow")?;
        let &Point(_, other, position) = (event as &dyn Any).downcast_ref().unwrap();
        let steps = &mut self.streams.lock().unwrap()[stream.0].steps;
        steps.push_back(Step::Follow(other, position));
        Ok(())
    }

    fn start_timer(&self, stream: Stream) -> Option<Box<dyn Timer>> {
        let time = self.streams.lock().unwrap()[stream.0].time;
        Some(Box::new(Stopwatch(self.this.upgrade()?, stream, time)))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if Arc::strong_count(&self.0) > 1 {
            eprintln!("memory is freed while a kernel is queued on it");
            std::process::abort();
        }
        self.1.fetch_sub(self.0.lock().unwrap().len(), SeqCst);
    }
}

impl LinkCosts for Unmeasured {
    fn predict(&self, _: usize) -> Option<f64> {
        None
    }

    fn record(&self, _: usize, _: f64) {}
}
