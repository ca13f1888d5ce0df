//! Arrays that only one task sees. Each thread reuses the memory of temporary ones from task to task.
//!
//! Ownership: a spare buffer belongs to its thread, and one in use to its task.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::sync::Arc;

use anabranch_base::ElementType;
use anabranch_engine::{Fault, Region, Storage};

use crate::Partial;
use crate::array::{Shape, bytes_of, row_major};

/// What one thread keeps between tasks: this many buffers, each no larger than this.
const KEPT_BUFFERS: usize = 8;
const KEPT_BYTES: usize = 32 << 20;

thread_local! {
    /// The most recently used is last.
    static SPARE: RefCell<Vec<Memory>> = const { RefCell::new(Vec::new()) };
}

/// An array in row-major order that is set up on the host when its task runs.
pub enum Private {
    /// A temporary array.
    #[allow(missing_docs, reason = "they are what `Scratch::open` takes")]
    Scratch {
        memory: Scratch,
        element: ElementType,
        shape: Shape,
    },
    /// The result of a reduction.
    Partial(Partial),
}

impl Private {
    pub(crate) fn scratch(element: ElementType, shape: &Shape, is_fresh: bool) -> Self {
        Self::Scratch {
            memory: Scratch {
                memory: None,
                is_fresh,
            },
            element,
            shape: shape.clone(),
        }
    }

    pub(crate) fn partial(&mut self) -> Option<&mut Partial> {
        match self {
            Self::Scratch { .. } => None,
            Self::Partial(partial) => Some(partial),
        }
    }

    /// The size of a second temporary that it needs on a device, if it does.
    pub(crate) fn work_bytes(&self) -> Option<usize> {
        match self {
            Self::Scratch { .. } => None,
            Self::Partial(partial) => partial.work_bytes(),
        }
    }

    /// Its elements, which last at least as long as it does.
    pub fn open(&mut self) -> Result<Arc<Region>, Fault> {
        match self {
            Self::Scratch {
                memory,
                element,
                shape,
            } => memory.open(*element, shape).map(Arc::new),
            Self::Partial(partial) => partial.open().cloned(),
        }
    }
}

struct Memory {
    storage: Arc<Storage>,
    bytes: usize,
    /// It serves only this type, since not every byte is a `bool`.
    element: ElementType,
}

/// The memory of one task's temporary array. Dropping it gives that back to the thread.
#[derive(Default)]
pub struct Scratch {
    memory: Option<Memory>,
    /// It is neither taken from the thread nor given back.
    is_fresh: bool,
}

impl Scratch {
    /// An array in row-major order, aligned to 64 bytes, with unspecified contents.
    pub fn open(&mut self, element: ElementType, shape: &[usize]) -> Result<Region, Fault> {
        let bytes = bytes_of(element, shape)?;
        let spare = (!self.is_fresh).then(|| take_spare(element, bytes));
        let memory = spare.flatten().unwrap_or_else(|| Memory {
            storage: Arc::new(Storage::lazy(bytes)),
            bytes,
            element,
        });
        let storage = memory.storage.clone();
        // SAFETY: the storage serves one task at a time, and no flow is given the region.
        let region = unsafe { Region::new(storage, element, shape, &row_major(shape)) };
        // Storage that could not be allocated is not worth keeping.
        region.address()?;
        self.memory = Some(memory);
        Ok(region)
    }
}

fn take_spare(element: ElementType, bytes: usize) -> Option<Memory> {
    let fits = |spare: &Memory| spare.element == element && spare.bytes >= bytes;
    let taken = SPARE.try_with(|spares| {
        let mut spares = spares.borrow_mut();
        let position = spares.iter().rposition(fits)?;
        Some(spares.remove(position))
    });
    taken.ok().flatten()
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(memory) = self
            .memory
            .take_if(|memory| !self.is_fresh && memory.bytes <= KEPT_BYTES)
        {
            // A thread that is ending has no spares any more, and the memory is just freed.
            let _ = SPARE.try_with(|spares| {
                let mut spares = spares.borrow_mut();
                if spares.len() == KEPT_BUFFERS {
                    spares.remove(0);
                }
                spares.push(memory);
            });
        }
    }
}
