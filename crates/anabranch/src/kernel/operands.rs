//! From handles and accesses to the operands of a task's kernel.
//!
//! Ownership: an operand is made only for an array that the task declares in a mode that allows it,
//! as `call` requires. Otherwise the task is refused.
#![allow(unsafe_code)]

use anabranch_engine::{self as engine, Fault, Mode};
use anabranch_kernel::rust::Scalar;
use ndarray::Ix1;
use smallvec::SmallVec;

use super::arguments::{axes, for_each_arity, layout};
use super::call::{Form, Home, Operand, Private};
use crate::access::{Binder, Loan, Partial};
use crate::{
    Access, Array, Axes, Buffer, Commute, Data, Element, ErrorKind, Handle, In, InOut, Operator,
    Read, Reduce, Scratch, Update, Write,
};

/// The tuple that [`Flow::launch`](crate::Flow::launch) takes, and that a codelet's
/// [kernel variant](crate::Codelet::kernel) returns, for a kernel with the parameters `P`. There are
/// at most 16.
///
/// | parameter | argument | the task's access |
/// |---|---|---|
/// | [`In`] | an [`Array`] or a [`ReadOnlyArray`](crate::ReadOnlyArray); `x.read()` | [`Read`] |
/// | [`InOut`] | an [`Array`]; `y.update()` | [`Update`] |
/// | [`InOut`] | `y.write()`, if the kernel sets every element and reads none first | [`Write`] |
/// | [`InOut`] | `y.commute()` | [`Commute`] |
/// | [`InOut`] | `y.reduce(op)`; for a number, `total.reduce(op).partials(n)` | [`Reduce`] |
/// | [`InOut`] | a [`Scratch`] | |
/// | a number | one of its type | |
#[diagnostic::on_unimplemented(
    message = "`{Self}` are not the arguments of a kernel that takes `{P}`",
    note = "give a tuple with one argument for each parameter, such as `(y,)` for one"
)]
pub trait TaskArguments<P>: Operands<P> {}

/// A kernel's argument that contributes to a number. See [`Reduce::partials`].
#[derive(Clone, Copy, Debug)]
#[must_use = "an argument does nothing until a kernel takes it"]
pub struct Partials<T, O>(Reduce<Data<T>, O>, usize);

impl<T: Element, O: Operator<T>> Reduce<Data<T>, O> {
    /// For a kernel: an array of `count` contributions, each set to the operator's identity. They
    /// are combined in order, so one for each group or item needs no atomics.
    pub fn partials(self, count: usize) -> Partials<T, O> {
        Partials(self, count)
    }
}

/// Public in name only, like the rest below.
pub trait Operands<P> {
    fn operands(self, collector: &mut Collector<'_, '_>) -> Vec<Operand>;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a task's argument for the kernel's parameter `{P}`",
    note = "arrays are handles from `Flow::array`, and `InOut` needs one that allows writing"
)]
pub trait TaskArgument<P> {
    fn operand(self, collector: &mut Collector<'_, '_>) -> Operand;
}

/// What arguments present themselves to.
pub struct Collector<'c, 'f> {
    binder: &'c mut Binder<'f>,
    /// The task's accesses are a codelet's, so the arguments add none and must be among them.
    is_declared: bool,
    given: SmallVec<[(engine::Handle, Mode); 4]>,
    problem: Option<&'static str>,
}

/// The operands of a launch, whose arguments become the task's accesses.
pub(crate) fn declare<P>(arguments: impl Operands<P>, binder: &mut Binder<'_>) -> Vec<Operand> {
    arguments.operands(&mut Collector::new(binder, false))
}

/// The operands of a codelet's variant, or what is wrong with it.
pub(crate) fn select<P>(
    arguments: impl Operands<P>,
    binder: &mut Binder<'_>,
    variant: &str,
) -> Result<Vec<Operand>, Fault> {
    let mut collector = Collector::new(binder, true);
    let operands = arguments.operands(&mut collector);
    let is_left_out = |access: &engine::Access| {
        access.mode != Mode::Read
            && access.mode != Mode::Update
            && !collector
                .given
                .iter()
                .any(|(given, _)| *given == access.handle)
    };
    let left_out = collector.binder.pending.accesses.iter().any(is_left_out);
    let left_out = left_out.then_some("leaves out data that the codelet writes or reduces");
    collector
        .problem
        .or(left_out)
        .map_or(Ok(operands), |problem| {
            let message = format!("cannot run: its variant {variant:?} {problem}");
            Err(Fault::new(ErrorKind::SignatureMismatch, message))
        })
}

impl<'c, 'f> Collector<'c, 'f> {
    fn new(binder: &'c mut Binder<'f>, is_declared: bool) -> Self {
        Self {
            binder,
            is_declared,
            given: SmallVec::new(),
            problem: None,
        }
    }

    /// Notes a problem unless the codelet declares `handle` in `mode`.
    fn check(&mut self, handle: engine::Handle, mode: Mode) {
        let accesses = &self.binder.pending.accesses;
        if !accesses
            .iter()
            .any(|a| (a.handle, a.mode) == (handle, mode))
        {
            self.problem = Some("gives its kernel data that the codelet does not declare that way");
        } else if mode != Mode::Read && self.given.contains(&(handle, mode)) {
            self.problem = Some("gives its kernel written data twice");
        }
        self.given.push((handle, mode));
    }

    fn array<E: Element + Scalar, D: Axes>(
        &mut self,
        (array, mode): (Array<E, D>, Mode),
        access: impl Access,
    ) -> Operand {
        match self.is_declared {
            true => self.check(array.id(), mode),
            false => drop(access.bind(self.binder)),
        }
        // An invalid handle has no region, and its task never runs.
        let region = self.binder.core.region(array.id());
        let form = Form {
            element: <E as Scalar>::TYPE,
            axes: axes::<D>(),
            layout: region.map_or(layout(&[], &[]), |r| layout(r.shape(), r.strides())),
            writable: mode != Mode::Read,
        };
        Operand::Array(form, Home::Flow(array.id(), array.place(self.binder.core)))
    }

    /// A second way to deliver the codelet's contribution to `target`, or else the launch's own.
    fn reduction<P: Send + 'static, Recipe>(
        &mut self,
        target: impl Handle,
        recipe: Recipe,
        access: impl Access<Bound = Partial<P, Recipe>>,
    ) -> Partial<P, Recipe> {
        if !self.is_declared {
            return access.bind(self.binder);
        }
        self.check(target.id(), Mode::Reduce);
        self.binder.pending.share_reduction(target.id(), recipe)
    }
}

fn private<E: Scalar, D: Axes>(shape: D, array: impl Private + 'static) -> Operand {
    let mut strides = [1_isize; 4];
    for axis in (1..axes::<D>()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis].max(1) as isize);
    }
    let form = Form {
        element: E::TYPE,
        axes: axes::<D>(),
        layout: layout(shape.slice(), &strides[..shape.ndim()]),
        writable: true,
    };
    Operand::Array(form, Home::Private(Box::new(array)))
}

impl<S: Scalar> TaskArgument<S> for S {
    #[inline]
    fn operand(self, _: &mut Collector<'_, '_>) -> Operand {
        Operand::Number(S::TYPE, self.bits())
    }
}

macro_rules! accesses {
    ($($access:ident => $parameter:ident, $mode:ident;)*) => {$(
        impl<E: Element + Scalar, D: Axes> TaskArgument<$parameter<E, D>> for $access<Array<E, D>> {
            fn operand(self, collector: &mut Collector<'_, '_>) -> Operand {
                collector.array((self.0, Mode::$mode), self)
            }
        }
    )*};
}

accesses! {
    Read => In, Read;
    Update => InOut, Update;
    Write => InOut, Write;
    Commute => InOut, Update;
}

impl<E: Element + Scalar, D: Axes, const MUT: bool> TaskArgument<In<E, D>> for Array<E, D, MUT> {
    fn operand(self, collector: &mut Collector<'_, '_>) -> Operand {
        self.read().operand(collector)
    }
}

impl<E: Element + Scalar, D: Axes> TaskArgument<InOut<E, D>> for Array<E, D> {
    fn operand(self, collector: &mut Collector<'_, '_>) -> Operand {
        self.update().operand(collector)
    }
}

impl<E: Element + Scalar, D: Axes> TaskArgument<InOut<E, D>> for Scratch<E, D> {
    fn operand(self, collector: &mut Collector<'_, '_>) -> Operand {
        private::<E, D>(self.dim(), self.bind(collector.binder))
    }
}

impl<E: Element, D: Axes> Private for Loan<E, D> {
    fn is_result(&self) -> bool {
        false
    }

    unsafe fn open(&mut self) -> Result<*mut u8, Fault> {
        // SAFETY: the caller promises the same.
        Ok(unsafe { Scratch::open(self) }?.as_mut_ptr().cast())
    }

    fn discard(&mut self) {}
}

impl<E: Element + Scalar, D: Axes, O: Operator<E>> TaskArgument<InOut<E, D>>
    for Reduce<Array<E, D>, O>
{
    fn operand(self, collector: &mut Collector<'_, '_>) -> Operand {
        let (target, recipe) = (self.0, (self.0.dim(), self.1.clone()));
        private::<E, D>(target.dim(), collector.reduction(target, recipe, self))
    }
}

impl<E: Element, D: Axes, O: Operator<E>> Private for Partial<Buffer<E, D>, (D, O)> {
    fn is_result(&self) -> bool {
        true
    }

    unsafe fn open(&mut self) -> Result<*mut u8, Fault> {
        // SAFETY: the caller promises the same.
        let mut view = unsafe { Reduce::<Array<E, D>, O>::open(self) }?;
        Ok(view.as_mut_ptr().cast())
    }

    fn discard(&mut self) {
        self.value = None;
    }
}

/// Combines its parts as it is dropped.
struct Spread<T: Element, O: Operator<T>> {
    total: Partial<T, O>,
    count: usize,
    parts: Option<Buffer<T, Ix1>>,
}

impl<T: Element + Scalar, O: Operator<T>> TaskArgument<InOut<T, Ix1>> for Partials<T, O> {
    fn operand(self, collector: &mut Collector<'_, '_>) -> Operand {
        let Self(reduce, count) = self;
        let spread = Spread {
            total: collector.reduction(reduce.0, reduce.1.clone(), reduce),
            count,
            parts: None,
        };
        private::<T, Ix1>(Ix1(count), spread)
    }
}

impl<T: Element, O: Operator<T>> Private for Spread<T, O> {
    fn is_result(&self) -> bool {
        true
    }

    unsafe fn open(&mut self) -> Result<*mut u8, Fault> {
        let mut parts = self
            .parts
            .insert(Buffer::allocate(Ix1(self.count))?)
            .view_mut();
        parts.fill(self.total.recipe.identity());
        Ok(parts.as_mut_ptr().cast())
    }

    fn discard(&mut self) {
        self.parts = None;
    }
}

impl<T: Element, O: Operator<T>> Drop for Spread<T, O> {
    fn drop(&mut self) {
        if let Some(parts) = self.parts.take().filter(|_| !std::thread::panicking()) {
            let operator = &self.total.recipe;
            let mut total = operator.identity();
            (parts.view().iter()).for_each(|&part| operator.combine(&mut total, part));
            self.total.value = Some(total);
        }
    }
}

macro_rules! tuple {
    ($($parameter:ident $argument:ident)*) => {
        impl<$($parameter, $argument: TaskArgument<$parameter>),*> TaskArguments<($($parameter,)*)>
            for ($($argument,)*) {}

        #[allow(non_snake_case, reason = "the types' names serve for their values")]
        impl<$($parameter, $argument: TaskArgument<$parameter>),*> Operands<($($parameter,)*)>
            for ($($argument,)*)
        {
            fn operands(self, _collector: &mut Collector<'_, '_>) -> Vec<Operand> {
                let ($($argument,)*) = self;
                vec![$($argument.operand(_collector)),*]
            }
        }
    };
}

for_each_arity!(tuple);
