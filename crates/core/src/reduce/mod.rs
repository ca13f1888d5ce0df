//! Reductions. Each task fills a private result, and a second task, which updates the target, merges
//! it. Updates keep the order of submission, so rounding never depends on timing.
//!
//! Ownership: a partial array belongs to its task until that drops it, and then to the merge.
#![allow(unsafe_code)]

mod on_device;
#[cfg(test)]
mod tests;

use std::any::{Any, TypeId};
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anabranch_base::ElementType;
use anabranch_devices::launch::Combiner;
use anabranch_engine::place::Candidates;
use anabranch_engine::{
    Access, Failure, Fault, Handle, Line, Mode, Name, Origin, Region, Storage, TaskId, TaskOptions,
    Temporary,
};
use ndarray::{ArrayViewMutD, IxDyn};
use num_complex::Complex;

use on_device::{ArrayMerge, download};
pub(crate) use on_device::{Left, Site};

use crate::array::{Shape, allocate, for_kernel, raw_view};
use crate::choice::device_set;
use crate::operator::{Add, And, Max, Min, Mul, NAMES, Operator, Or};
use crate::{Flow, Scratch};

/// Where a task leaves its result for the merge.
type Slot<P> = Mutex<Option<P>>;
type AnySlot = Arc<dyn Any + Send + Sync>;

/// The host's way to merge. It is told whether the target has no value yet.
type Body = Box<dyn FnOnce(bool) -> Result<(), Fault> + Send>;

fn lock<P>(slot: &Slot<P>) -> MutexGuard<'_, Option<P>> {
    slot.lock().unwrap_or_else(PoisonError::into_inner)
}

fn replace<P>(slot: &Slot<P>, value: Option<P>) -> Option<P> {
    std::mem::replace(&mut lock(slot), value)
}

/// What the slot of an array holds.
enum Part {
    OnHost(Arc<Region>),
    /// On the device where its task is queued.
    Offered(Temporary),
    /// Likewise, with the merge queued behind it. Only if the device fails does the host merge it.
    Claimed(Temporary),
}

/// The second task of a reduction, until the first has been submitted.
pub(crate) struct Merge {
    pub(crate) target: Handle,
    pub(crate) slot: AnySlot,
    bytes: usize,
    body: Body,
    /// The name of its operator, if the target is an array that a device could merge.
    name: Option<&'static str>,
    /// Where it may run, if the first task may run on a device.
    candidates: Option<Arc<Candidates>>,
}

/// A task's result of any type. Dropping it, as the task ends, hands the value to the merge.
pub struct Contribution<T> {
    /// The task sets it.
    pub value: Option<T>,
    slot: Arc<Slot<T>>,
}

impl<T> Drop for Contribution<T> {
    fn drop(&mut self) {
        if let Some(value) = self.value.take() {
            replace(&self.slot, Some(value));
        }
    }
}

/// A task's result that is an array. Dropping it hands that to the merge, if it is open.
pub struct Partial {
    reducer: Reducer,
    shape: Shape,
    array: Option<Arc<Region>>,
    slot: AnySlot,
    copies: Option<Box<Copies>>,
}

/// One copy of a partial array for each slot of a kernel.
struct Copies {
    /// That of the array, between the number of teams and that of lanes.
    shape: Shape,
    array: Option<Arc<Region>>,
    memory: Scratch,
}

impl Partial {
    pub(crate) fn new(reducer: Reducer, shape: Shape, merge: &Merge) -> Self {
        Self {
            reducer,
            shape,
            array: None,
            slot: merge.slot.clone(),
            copies: None,
        }
    }

    /// Has it open as copies, which are combined when it is dropped. Gives their shape.
    pub(crate) fn multiply(&mut self, [teams, lanes]: [usize; 2], shape: &[usize]) -> &[usize] {
        let copies = Copies {
            shape: [&[teams], shape, &[lanes]].concat().into(),
            array: None,
            memory: Scratch::default(),
        };
        &self.copies.insert(Box::new(copies)).shape
    }

    /// A new array in row-major order, filled with the identity.
    pub fn open(&mut self) -> Result<&Arc<Region>, Fault> {
        let Reducer {
            element, operator, ..
        } = &self.reducer;
        let array = Arc::new(allocate(*element, &self.shape, Storage::lazy)?);
        // SAFETY: it has the reducer's elements, and nothing else has it yet.
        unsafe { operator.fill(&array) }?;
        let Some(copies) = &mut self.copies else {
            return Ok(self.array.insert(array));
        };
        let all = copies.memory.open(*element, &copies.shape)?;
        // SAFETY: likewise.
        unsafe { operator.fill(&all) }?;
        self.array = Some(array);
        Ok(copies.array.insert(Arc::new(all)))
    }

    /// Makes it as if it had not been opened.
    fn discard(&mut self) {
        self.array = None;
        (self.copies.iter_mut()).for_each(|copies| copies.array = None);
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        if let Some(array) = self.array.take().filter(|_| !std::thread::panicking()) {
            if let Some(copies) = self
                .copies
                .as_ref()
                .and_then(|copies| copies.array.as_ref())
            {
                // SAFETY: `open` made both, and the task has done with them.
                unsafe { self.reducer.operator.fold(copies, &array) };
            }
            // SAFETY: likewise.
            unsafe { self.reducer.operator.hand_over(array, &*self.slot) };
        }
    }
}

impl Flow {
    /// Has the task that has begun contribute to `target`. Afterwards a task that writes `target`
    /// calls `merge` with the contribution, and with whether the target has no value yet.
    ///
    /// The contribution's `bytes` count against the window, so this first waits for room.
    pub fn reduce<T: Send + 'static>(
        &mut self,
        target: Handle,
        bytes: usize,
        merge: impl FnOnce(T, bool) -> Result<(), Fault> + Send + 'static,
    ) -> Contribution<T> {
        self.engine.reserve(bytes);
        let slot = Arc::new(Mutex::new(None));
        let received = slot.clone();
        let take = move || replace(&received, None).expect("the contributing task has run");
        self.merges.push(Merge {
            target,
            slot: slot.clone(),
            bytes,
            body: Box::new(move |is_first| merge(take(), is_first)),
            name: None,
            candidates: None,
        });
        Contribution { value: None, slot }
    }

    /// As [`Flow::reduce`], element by element.
    ///
    /// # Panics
    /// If `target` is an array of other elements than the reducer's.
    pub fn reduce_array(&mut self, target: Handle, reducer: Reducer) -> Partial {
        let region = self.engine.region(target);
        assert!(region.is_none_or(|region| region.element() == reducer.element));
        let shape = Shape::from_slice(region.map_or(&[], Region::shape));
        let bytes = shape.iter().product::<usize>() * reducer.element.size();
        let (total, operator) = (self.locate(target), reducer.operator.boxed());
        let name = reducer.name.filter(|_| region.is_some() && bytes > 0);
        self.reduce(target, bytes, move |part, is_first| {
            // SAFETY: this task writes the target.
            let total = unsafe { total.get() };
            let part = match part {
                Part::OnHost(part) => part,
                Part::Offered(part) | Part::Claimed(part) => {
                    // SAFETY: it is like the target, and its task has ended.
                    unsafe { download(&part, total.element(), total.shape()) }
                        .map_err(Failure::of_task)?
                }
            };
            // SAFETY: this task also owns the part, and both hold these elements.
            unsafe { operator.merge(total, &part, is_first) }
        });
        let merge = self.merges.last_mut().expect("it was added");
        merge.name = name;
        Partial::new(reducer, shape, merge)
    }

    /// Lets the merges of the task that has begun follow it to a device among its `candidates`.
    pub(crate) fn let_merges_follow(&mut self, candidates: &Candidates) {
        let runtime = self.engine.runtime();
        for merge in self.merges.iter_mut().filter(|merge| merge.name.is_some()) {
            merge.candidates = candidates.follower(|| device_set(&runtime));
        }
    }

    #[cold]
    pub(crate) fn submit_merges(&mut self, task: TaskId, location: Line) {
        for merge in self.merges.drain(..) {
            // With an invalid handle, the task itself has been refused.
            let Some(is_first) = self.engine.is_unwritten(merge.target) else {
                continue;
            };
            let name = Name::Static("reduce");
            let mut options = TaskOptions::internal(Origin { name, location });
            options.add_after(task);
            options.set_rank(task.rank());
            options.hold_bytes(merge.bytes);
            options.priority = i32::MAX;
            let mode = if is_first { Mode::Write } else { Mode::Update };
            let (target, body) = (Access::new(merge.target, mode), merge.body);
            let Some((name, candidates)) = merge.name.zip(merge.candidates) else {
                (self.engine).submit(&[target], options, move |_| body(is_first));
                continue;
            };
            let total = self.engine.region(merge.target).expect("it is an array");
            let (element, shape, strides) = (total.element(), total.shape(), total.strides());
            let work = Box::new(ArrayMerge {
                runtime: self.engine.runtime(),
                combiner: Combiner::new(name, element),
                target: for_kernel(merge.target, element, shape, strides, true),
                is_first,
                slot: merge.slot.downcast().expect("it is an array's"),
                on_host: Some(body),
            });
            // SAFETY: the work borrows nothing.
            unsafe { (self.engine).give_choice(&[target], &mut options, candidates, work) };
            self.engine.submit(&[target], options, |_| Ok(()));
        }
    }
}

/// An [`Operator`] for arrays whose type is known only at run time.
pub struct Reducer {
    element: ElementType,
    operator: Box<dyn ArrayOperator>,
    /// One of the [`NAMES`], unless the operator is the user's own.
    pub(crate) name: Option<&'static str>,
}

impl Reducer {
    /// # Safety
    /// Every value of `element` is one of `E`, and the operator gives only such values.
    pub unsafe fn new<E: Copy + Send + 'static>(
        element: ElementType,
        operator: impl Operator<E>,
    ) -> Self {
        let named = [
            TypeId::of::<Add>(),
            TypeId::of::<Mul>(),
            TypeId::of::<Min>(),
            TypeId::of::<Max>(),
            TypeId::of::<And>(),
            TypeId::of::<Or>(),
        ];
        let name = match operator.type_id() {
            id if id == TypeId::of::<Truth<And>>() => Some("and"),
            id if id == TypeId::of::<Truth<Or>>() => Some("or"),
            id => named.iter().position(|&one| one == id).map(|at| NAMES[at]),
        };
        Self {
            element,
            operator: Box::new(Elementwise(operator, PhantomData)),
            name,
        }
    }

    /// The operator with one of the [`NAMES`](crate::operator::NAMES), if these elements have it. As in
    /// NumPy, a `bool` has all.
    pub fn named(name: &str, element: ElementType) -> Option<Self> {
        macro_rules! table {
            ($([$($variant:ident $number:ty),*] $operators:tt;)*) => {
                match element {
                    $($(ElementType::$variant => table!(@for $number, $operators),)*)*
                }
            };
            (@for $number:ty, [$($names:pat => $operator:expr),*]) => {
                match name {
                    // SAFETY: the table pairs each element with a type that holds its values.
                    $($names => Some(unsafe { Self::new::<$number>(element, $operator) }),)*
                    _ => None,
                }
            };
        }
        table! {
            [Bool u8] ["add" | "max" | "or" => Truth(Or), "mul" | "min" | "and" => Truth(And)];
            [I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64]
                ["add" => Add, "mul" => Mul, "min" => Min, "max" => Max, "and" => And, "or" => Or];
            [F16 half::f16, F32 f32, F64 f64] ["add" => Add, "mul" => Mul, "min" => Min, "max" => Max];
            [Complex32 Complex<f32>, Complex64 Complex<f64>] ["add" => Add, "mul" => Mul];
        }
    }

    /// What it combines.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The same operator for a device, unless it is the user's own.
    fn combiner(&self) -> Option<Combiner> {
        self.name.map(|name| Combiner::new(name, self.element))
    }
}

/// Combines NumPy's `bool`, of which any byte but 0 is true.
#[derive(Clone)]
struct Truth<O>(O);

impl<O: Operator<bool>> Operator<u8> for Truth<O> {
    fn identity(&self) -> u8 {
        self.0.identity().into()
    }

    fn combine(&self, total: &mut u8, part: u8) {
        let mut truth = *total != 0;
        self.0.combine(&mut truth, part != 0);
        *total = truth.into();
    }
}

impl Clone for Reducer {
    fn clone(&self) -> Self {
        let operator = self.operator.boxed();
        Self { operator, ..*self }
    }
}

impl std::fmt::Debug for Reducer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Reducer<{}>", self.element)
    }
}

/// Each method's arrays hold the operator's elements, and only the caller uses them.
trait ArrayOperator: Send {
    fn boxed(&self) -> Box<dyn ArrayOperator>;

    unsafe fn fill(&self, array: &Region) -> Result<(), Fault>;

    unsafe fn merge(&self, total: &Region, part: &Region, is_first: bool) -> Result<(), Fault>;

    /// Sets `result` to the combination of `copies`, in a tree that depends only on their shape. Both
    /// are in row-major order, and the operator is commutative.
    unsafe fn fold(&self, copies: &Region, result: &Region);

    /// The slot of an array gets `part`, and that of a number gets its elements combined in order.
    unsafe fn hand_over(&self, part: Arc<Region>, slot: &dyn Any);
}

struct Elementwise<E, O>(O, PhantomData<fn(E)>);

impl<E: Copy, O: Operator<E>> Elementwise<E, O> {
    /// Combines the second half of the rows with the first, until one row is left.
    fn halve<'a>(&self, mut rows: &'a mut [E], width: usize) -> &'a mut [E] {
        while rows.len() > width {
            let (first, second) = rows.split_at_mut((rows.len() / width).div_ceil(2) * width);
            (first.iter_mut().zip(second)).for_each(|(total, part)| self.0.combine(total, *part));
            rows = first;
        }
        rows
    }
}

/// # Safety
/// As for the methods of [`ArrayOperator`].
unsafe fn view<E>(array: &Region) -> Result<ArrayViewMutD<'_, E>, Fault> {
    // SAFETY: the caller promises the same.
    Ok(unsafe { raw_view::<E, IxDyn>(array)?.deref_into_view_mut() })
}

impl<E: Copy + Send + 'static, O: Operator<E>> ArrayOperator for Elementwise<E, O> {
    fn boxed(&self) -> Box<dyn ArrayOperator> {
        Box::new(Self(self.0.clone(), PhantomData))
    }

    unsafe fn fill(&self, array: &Region) -> Result<(), Fault> {
        // SAFETY: the caller promises the same.
        unsafe { view(array) }.map(|mut array| array.fill(self.0.identity()))
    }

    unsafe fn merge(&self, total: &Region, part: &Region, is_first: bool) -> Result<(), Fault> {
        // SAFETY: the caller promises the same.
        let (mut total, part) = unsafe { (view::<E>(total)?, view::<E>(part)?) };
        total.zip_mut_with(&part, |total, &part| match is_first {
            true => *total = part,
            false => self.0.combine(total, part),
        });
        Ok(())
    }

    unsafe fn fold(&self, copies: &Region, result: &Region) {
        // SAFETY: the caller promises the same.
        let views =
            [copies, result].map(|array| unsafe { view::<E>(array) }.expect("it was filled"));
        let [all, result] = views.map(|view| view.into_slice().expect("it is in row-major order"));
        let lanes = *copies.shape().last().expect("it has an axis of lanes");
        let team = self.halve(all, result.len() * lanes);
        for (total, lanes) in result.iter_mut().zip(team.chunks_mut(lanes)) {
            *total = self.halve(lanes, 1)[0];
        }
    }

    unsafe fn hand_over(&self, part: Arc<Region>, slot: &dyn Any) {
        if let Some(slot) = slot.downcast_ref::<Slot<E>>() {
            // SAFETY: the caller promises the same.
            let parts = unsafe { view::<E>(&part) }.expect("it was filled");
            let mut total = self.0.identity();
            (parts.iter()).for_each(|&part| self.0.combine(&mut total, part));
            replace(slot, Some(total));
        } else if let Some(slot) = slot.downcast_ref::<Slot<Part>>() {
            replace(slot, Some(Part::OnHost(part)));
        }
    }
}
