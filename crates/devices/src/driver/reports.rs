//! The tables in which queued kernels leave their faults.
//!
//! No slot is used twice, so a guard stays true for as long as a kernel may look at it. A table is
//! freed with the last task that has a slot in it.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use anabranch_engine::collect;
use anabranch_engine::device::{Allocation, Device, Report, Reports, Rows};
use anabranch_kernel::emit::items;
use anabranch_kernel::launch::Fault;

use crate::{Failure, Result, lock};

/// The table of one device that launches without guards take their slots from.
#[derive(Default)]
pub struct ReportTables(Mutex<Option<Arc<Table>>>);

struct Table {
    memory: Box<Allocation>,
    /// The next slot. It may be past the last.
    next: AtomicUsize,
    /// From then on, a fetch has to bring all of the table.
    has_fault: AtomicBool,
    on_host: Mutex<Vec<items::Report>>,
}

impl ReportTables {
    /// A slot in the table of `guards`. A launch that cannot have one has to wait for them to end.
    pub(super) fn slot(&self, device: &dyn Device, guards: &[Report]) -> Result<Report> {
        if let [first, others @ ..] = guards {
            let fits = guards.len() <= items::Report::MOST_GUARDS
                && (others.iter()).all(|other| Arc::ptr_eq(&other.table, &first.table));
            let slot = fits.then(|| table_of(first).take_slot()).flatten();
            let table = first.table.clone();
            return (slot.map(|slot| Report { table, slot })).ok_or_else(Failure::too_early);
        }
        let mut current = lock(&self.0);
        loop {
            if let Some(table) = current.as_ref().filter(|t| !t.has_fault.load(Relaxed))
                && let Some(slot) = table.take_slot()
            {
                let table = table.clone();
                return Ok(Report { table, slot });
            }
            *current = Some(Arc::new(Table::new(device)?));
        }
    }

    pub(crate) fn clear(&self) {
        let current = lock(&self.0).take();
        drop(current);
    }
}

impl Table {
    fn new(device: &dyn Device) -> Result<Self> {
        let clear = vec![items::Report::default(); items::Report::SLOTS];
        let rows = Rows::contiguous(size_of_val(&clear[..]));
        let memory = device.allocate(rows.width)?;
        // SAFETY: both sides are as long as the row.
        unsafe { device.upload(clear.as_ptr().cast(), &*memory, rows) }?;
        Ok(Self {
            memory,
            next: AtomicUsize::new(1),
            has_fault: AtomicBool::new(false),
            on_host: Mutex::new(clear),
        })
    }

    fn take_slot(&self) -> Option<u16> {
        let slot = self.next.fetch_add(1, Relaxed);
        (slot < items::Report::SLOTS).then_some(slot as u16)
    }
}

impl Reports for Table {
    fn fetch(&self, device: &dyn Device) -> Result {
        let mut on_host = lock(&self.on_host);
        let mut fetch = |slots: usize| {
            let to = &mut on_host[..slots.min(items::Report::SLOTS)];
            // SAFETY: the table has as many reports, and any bytes are one.
            unsafe {
                collect(
                    device,
                    &*self.memory,
                    to.as_mut_ptr().cast(),
                    size_of_val(to),
                )
            }?;
            Ok::<_, Failure>(to[0] != items::Report::default())
        };
        if self.has_fault.load(Relaxed) || fetch(1)? {
            fetch(self.next.load(Relaxed))?;
            self.has_fault.store(true, Relaxed);
        }
        Ok(())
    }
}

fn table_of(report: &Report) -> &Table {
    let table: &dyn Any = &*report.table;
    table.downcast_ref().expect("a driver made it")
}

/// The memory that `report` lies in.
pub(super) fn memory_of(report: &Report) -> &Allocation {
    &*table_of(report).memory
}

/// What was in `report` when its table was last fetched.
pub(crate) fn fault_in(report: &Report) -> Option<Fault> {
    let table = table_of(report);
    let on_host = table
        .has_fault
        .load(Relaxed)
        .then(|| lock(&table.on_host))?;
    on_host[usize::from(report.slot)].fault()
}
