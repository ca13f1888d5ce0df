//! A launch's partial result on a device, and the merge that follows it there.
//!
//! The launch fills and folds its copies with kernels of the runtime's own, and leaves the result's
//! temporary in the merge's slot. A merge that is queued before the launch has ended *claims* it, and
//! shares its pin. Otherwise the launch brings it to the host as it ends, where the merge then runs.
//! So a result takes up a device's memory only while a queued task needs it.
//!
//! Ownership: only the launch writes its temporaries, and the merge is queued behind it.
#![allow(unsafe_code)]

use std::sync::Arc;

use anabranch_base::ElementType;
use anabranch_devices::launch::{Array, Combiner, Copies, Device, Pointer, Step};
use anabranch_engine::device::{self, DeviceInfo, Queueing, Report};
use anabranch_engine::place::Work;
use anabranch_engine::{
    Failure, Fault, Handle, Lease, Region, Room, Running, Runtime, Storage, Temporary,
};

use super::{Body, Part, Partial, Slot, lock, replace};
use crate::array::{Shape, allocate, bytes_of, row_major};

/// Where one task's kernels are queued.
pub(crate) struct Site<'a, 'q> {
    pub(crate) runtime: &'a Runtime,
    pub(crate) lease: &'a Lease<'a>,
    pub(crate) queueing: &'a mut Queueing<'q>,
}

/// What a queued launch leaves of a partial array.
pub(crate) enum Left {
    Result(Temporary),
    /// The device would not fold them.
    Copies(Temporary),
}

/// The merge of an array with a named operator, which a device can run.
pub(super) struct ArrayMerge {
    pub(super) runtime: Runtime,
    pub(super) combiner: Combiner,
    pub(super) target: Array<Handle>,
    pub(super) is_first: bool,
    pub(super) slot: Arc<Slot<Part>>,
    pub(super) on_host: Option<Body>,
}

impl Site<'_, '_> {
    /// # Safety
    /// The task has the step's arrays until it has ended.
    unsafe fn queue(&mut self, step: Step<Pointer<'_>>) -> Result<(), Failure> {
        let device = Device::of(self.lease.device().info());
        let (kernel, arguments) = (step.kernel, &step.arguments);
        // SAFETY: the caller promises the same, and the kernel is static.
        unsafe { kernel.queue(self.runtime, device, step.extent, arguments, self.queueing) }
            .map(drop)
    }
}

fn prepare(step: Step<()>, runtime: &Runtime, device: Device) -> Result<(), Failure> {
    (step.kernel).prepare(runtime, device, step.extent, &step.arguments)
}

/// A new array on the host, with the first elements of `from`.
///
/// # Safety
/// It has as many, and the tasks that write them have ended.
pub(super) unsafe fn download(
    from: &Temporary,
    element: ElementType,
    shape: &[usize],
) -> Result<Arc<Region>, Failure> {
    let array = allocate(element, shape, Storage::lazy)?;
    // SAFETY: nothing else has the array yet, and the caller promises the rest.
    unsafe { from.download(array.address()?, bytes_of(element, shape)?) }?;
    Ok(Arc::new(array))
}

impl Partial {
    /// `None` if no device could hold them.
    fn copies_on_device(&self) -> Option<Copies> {
        let all = self.copies.as_ref().map(|copies| &copies.shape[..]);
        bytes_of(self.reducer.element, all.unwrap_or(&self.shape)).ok()?;
        let (teams, lanes) = all.map_or((1, 1), |all| (all[0], all[all.len() - 1]));
        Some(Copies {
            teams,
            elements: self.shape.iter().product(),
            lanes,
        })
    }

    /// What fills and folds it on a device, unless the operator is the user's own.
    fn combiner(&self) -> Option<(Combiner, Copies)> {
        self.reducer.combiner().zip(self.copies_on_device())
    }

    /// The size of the temporary that its copies are folded into, if it needs one.
    pub(crate) fn work_bytes(&self) -> Option<usize> {
        let bytes = self.combiner()?.1.work_elements() * self.reducer.element.size();
        (bytes > 0).then_some(bytes)
    }

    /// Compiles what fills and folds it.
    pub(crate) fn prepare(&self, runtime: &Runtime, device: Device) -> Result<(), Failure> {
        let Some((combiner, copies)) = self.combiner() else {
            return Ok(());
        };
        prepare(combiner.fill((), copies.count()), runtime, device)?;
        (combiner.fold((), copies, |_| ())).try_for_each(|step| prepare(step, runtime, device))
    }

    /// Sets the temporary at `index` to the identity.
    ///
    /// # Safety
    /// That is the temporary of its copies.
    pub(crate) unsafe fn fill(&mut self, site: &mut Site, index: usize) -> Result<(), Failure> {
        let lease = site.lease;
        if let Some((combiner, copies)) = self.combiner() {
            let to = Pointer::from(&**lease.temporary(index));
            // SAFETY: the caller promises the same.
            return unsafe { site.queue(combiner.fill(to, copies.count())) };
        }
        let identity = self.open()?.clone();
        self.discard();
        let bytes = bytes_of(identity.element(), identity.shape())?;
        // SAFETY: both it and the temporary have these bytes.
        unsafe { lease.fill(index, identity.address()?, bytes) }
    }

    /// Folds the copies at `index` into the temporary at `work`, and offers the result to the merge.
    ///
    /// # Safety
    /// As for [`Self::fill`], and `work` is there if it has [`Self::work_bytes`], with as many.
    pub(crate) unsafe fn fold(&self, site: &mut Site, index: usize, work: Option<usize>) -> Left {
        let lease = site.lease;
        if let Some(((combiner, copies), work)) = self.combiner().zip(work) {
            let (from, allocation) = (&**lease.temporary(index), &**lease.temporary(work));
            let at = |offset| Pointer { allocation, offset };
            // SAFETY: the caller promises the same.
            let queue = |step| unsafe { site.queue(step) };
            // The launch's own kernel is queued, and so cannot be tried elsewhere any more.
            if (combiner.fold(from.into(), copies, at).try_for_each(queue)).is_err() {
                return Left::Copies(lease.keep(index));
            }
        }
        let result = lease.keep(work.unwrap_or(index));
        if let Some(slot) = self.slot.downcast_ref::<Slot<Part>>() {
            replace(slot, Some(Part::Offered(result.clone())));
        }
        Left::Result(result)
    }

    /// Brings to the host what the launch has `left`, unless the merge has claimed it.
    ///
    /// # Safety
    /// [`Self::fold`] gave it, and the launch has ended.
    pub(crate) unsafe fn collect(&mut self, left: Left) -> Result<(), Failure> {
        let element = self.reducer.element;
        match left {
            Left::Result(result) => {
                if let Some(slot) = self.slot.downcast_ref::<Slot<Part>>()
                    && (lock(slot).take_if(|part| matches!(part, Part::Offered(_)))).is_none()
                {
                    return Ok(());
                }
                // SAFETY: the caller promises the same.
                self.array = Some(unsafe { download(&result, element, &self.shape) }?);
                Ok(())
            }
            Left::Copies(copies) => {
                let to = self.open()?;
                // SAFETY: likewise, and `open` gives room for all the copies.
                unsafe { copies.download(to.address()?, bytes_of(element, to.shape())?) }
            }
        }
    }

    /// Makes it as if no device had begun it.
    pub(crate) fn abandon(&mut self) {
        self.discard();
        if let Some(slot) = self.slot.downcast_ref::<Slot<Part>>() {
            replace(slot, None);
        }
    }
}

impl ArrayMerge {
    fn step<M>(&self, total: Array<M>, part: M) -> Step<M> {
        let shape = Shape::from_slice(total.shape());
        let part = Array::new(part, total.element, &shape, &row_major(&shape), false);
        self.combiner.merge(total, part, self.is_first)
    }
}

impl Work for ArrayMerge {
    fn prepare(&mut self, _: usize, device: Option<&DeviceInfo>) -> Result<(), Failure> {
        device.map_or(Ok(()), |device| {
            let target = &self.target;
            let total = Array::new((), target.element, target.shape(), target.strides(), true);
            prepare(self.step(total, ()), &self.runtime, Device::of(device))
        })
    }

    fn run_on_host(&mut self, _: usize, _: &mut Running<'_>) -> Result<(), Fault> {
        self.on_host.take().expect("this is the last call")(self.is_first)
    }

    fn room(&self, _: usize) -> Room {
        Room::default()
    }

    fn queue(&mut self, _: usize, lease: &Lease<'_>, to: &mut Queueing<'_>) -> Result<(), Failure> {
        // The launch cannot end meanwhile, and so cannot take its result away.
        let mut slot = lock(&self.slot);
        let result = match &*slot {
            Some(Part::Offered(result)) if lease.share(result) => result.clone(),
            _ => return Err(Failure::too_early()),
        };
        let view = lease.array(self.target.memory).expect("it is declared");
        let step = self.step(self.target.on_device(view), result.allocation().into());
        let mut site = Site {
            runtime: &self.runtime,
            lease,
            queueing: to,
        };
        // SAFETY: the task writes its target, and its lease has the result, which is as large.
        unsafe { site.queue(step) }?;
        *slot = Some(Part::Claimed(result));
        Ok(())
    }

    fn end_on_device(
        &mut self,
        _: usize,
        _: &dyn device::Device,
        _: Option<&Report>,
    ) -> Result<(), Failure> {
        replace(&self.slot, None);
        Ok(())
    }
}
