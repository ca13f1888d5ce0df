//! A device in the host's memory, which counts its copies and fails when it is told to.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::device::{Allocation, Capacity, Device, DeviceInfo, Rows};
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
}

struct Memory(Mutex<Vec<u8>>, Arc<AtomicUsize>);

struct Unmeasured;

impl Mock {
    pub fn new(number: usize) -> Arc<Self> {
        Self::failing(number, |_| false)
    }

    pub fn failing(
        number: usize,
        fails: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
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
        })
    }

    pub fn attach(self: &Arc<Self>) -> Attachment {
        Attachment {
            device: self.clone(),
            upload: Arc::new(Unmeasured),
            download: Arc::new(Unmeasured),
        }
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
            Mutex::new(vec![JUNK; bytes]),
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
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.1.fetch_sub(self.0.lock().unwrap().len(), SeqCst);
    }
}

impl LinkCosts for Unmeasured {
    fn predict(&self, _: usize) -> Option<f64> {
        None
    }

    fn record(&self, _: usize, _: f64) {}
}
