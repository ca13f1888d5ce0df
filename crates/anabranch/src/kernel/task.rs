//! Launching on a flow's handles.
//!
//! Ownership: each array is declared as an access of the task, in a mode that allows writing if the
//! kernel may write it. The engine runs the task only if no written array overlaps another, and
//! keeps the arrays until the task and its helpers are done.
#![allow(unsafe_code)]

use anabranch_devices as devices;
use anabranch_devices::launch::{Parameter, Plan};
use anabranch_engine::{Fault, Name, Running};
use anabranch_kernel::rust::Scalar;

use super::arguments::{Argument, axes, for_each_arity, layout};
use crate::access::Binder;
use crate::{
    Access, Array, Axes, Commute, Element, Flow, Handle, In, InOut, Launch, Read, Task, Update,
    With, Write,
};

/// The tuple that [`Flow::launch`] takes for a kernel with the parameters `P`, of which there are
/// at most 16.
///
/// | parameter | argument | the task's access |
/// |---|---|---|
/// | [`In`] | an [`Array`] or an [`ArrayRef`](crate::ArrayRef); `x.read()` | [`Read`] |
/// | [`InOut`] | an [`Array`]; `y.update()` | [`Update`] |
/// | [`InOut`] | `y.write()`, if the kernel sets every element and reads none first | [`Write`] |
/// | [`InOut`] | `y.commute()` | [`Commute`] |
/// | a number | one of its type | |
#[diagnostic::on_unimplemented(
    message = "`{Self}` are not the arguments of a kernel that takes `{P}`",
    note = "give a tuple with one argument for each parameter, such as `(y,)` for one"
)]
pub trait TaskArguments<P>: BindAll<P> {}

impl Flow<'_> {
    /// Submits a kernel as a task that is named after it. The task reads the arrays that the kernel
    /// takes by `&`, and updates those it takes by `&mut`. If it is long, idle threads help.
    ///
    /// If the kernel has to be compiled, that happens here. Whatever [`Runtime::launch`] would
    /// return as an error makes the task fail, as does a written array that overlaps another.
    ///
    /// [`Runtime::launch`]: crate::Runtime::launch
    #[inline]
    #[track_caller]
    pub fn launch<P>(&mut self, launch: Launch<P>, arguments: impl TaskArguments<P>) -> Task {
        self.with().launch(launch, arguments)
    }
}

impl With<'_, '_> {
    /// Submits a kernel as the task. See [`Flow::launch`].
    pub fn launch<P, A: TaskArguments<P>>(mut self, launch: Launch<P>, arguments: A) -> Task {
        if self.options.origin.name.as_str().is_empty() {
            self.options.origin.name = Name::Static(launch.kernel.name());
        }
        let runtime = self.flow.core.runtime();
        let (parameters, bound) = arguments.bind_all(&mut self.binder());
        let plan = launch
            .plan(&runtime, parameters.as_ref())
            .unwrap_or_else(|failure| {
                self.options.refuse(failure.of_task());
                None
            });
        let threads = if self.options.is_placed() {
            1
        } else {
            runtime.threads()
        };
        self.submit(body(plan, threads, bound))
    }
}

fn body(
    plan: Option<Plan<'static>>,
    threads: usize,
    mut bound: impl Bound,
) -> impl FnOnce(&mut Running<'_>) -> Result<(), Fault> + Send + 'static {
    move |running| {
        let Some(plan) = plan else { return Ok(()) };
        // SAFETY: this is the body of the task that `bound` was bound for, and the plan was made
        // for the same regions. See the module's rules.
        unsafe { plan.run_as_task(running, threads, bound.open()?.as_ref()) }
    }
}

/// Public in name only, like the rest below.
pub trait BindAll<P> {
    type Parameters: AsRef<[Parameter]>;
    type Bound: Bound;

    fn bind_all(self, binder: &mut Binder<'_>) -> (Self::Parameters, Self::Bound);
}

/// What a task keeps of all its arguments.
pub trait Bound: Send + 'static {
    /// # Safety
    /// Only the body of the task that this was bound for may call it, once.
    unsafe fn open(&mut self) -> Result<impl AsRef<[devices::Argument]>, Fault>;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a task's argument for the kernel's parameter `{P}`",
    note = "arrays are handles from `Flow::array`, and `InOut` needs one that allows writing"
)]
pub trait TaskArgument<P> {
    type Held: Held;

    fn declare(self, binder: &mut Binder<'_>) -> (Parameter, Self::Held);
}

/// What a task keeps of one argument.
pub trait Held: Send + 'static {
    /// # Safety
    /// As for [`Bound::open`].
    unsafe fn open(&mut self) -> Result<devices::Argument, Fault>;
}

pub struct Number<S>(S);

impl<S: Scalar> TaskArgument<S> for S {
    type Held = Number<S>;

    #[inline]
    fn declare(self, _: &mut Binder<'_>) -> (Parameter, Number<S>) {
        (Parameter::scalar(S::TYPE), Number(self))
    }
}

impl<S: Scalar> Held for Number<S> {
    #[inline]
    unsafe fn open(&mut self) -> Result<devices::Argument, Fault> {
        Ok(self.0.erase().1)
    }
}

pub struct Declared<A: Access>(A::Bound);

macro_rules! accesses {
    ($($access:ident => $parameter:ident, $writable:literal;)*) => {$(
        impl<E: Element + Scalar, D: Axes> TaskArgument<$parameter<E, D>> for $access<Array<E, D>> {
            type Held = Declared<Self>;

            #[inline]
            fn declare(self, binder: &mut Binder<'_>) -> (Parameter, Self::Held) {
                // An invalid handle has no region, and its task never runs.
                let region = binder.core.region(self.0.id());
                let layout = region.map_or(layout(&[], &[]), |r| layout(r.shape(), r.strides()));
                let parameter = Parameter::array(<E as Scalar>::TYPE, axes::<D>(), &layout, $writable);
                (parameter, Declared(self.bind(binder)))
            }
        }

        impl<E: Element + Scalar, D: Axes> Held for Declared<$access<Array<E, D>>> {
            #[inline]
            unsafe fn open(&mut self) -> Result<devices::Argument, Fault> {
                // SAFETY: the caller promises the same.
                let view = unsafe { $access::<Array<E, D>>::open(&mut self.0) }?;
                Ok(Argument::<$parameter<E, D>>::erase(view).1)
            }
        }
    )*};
}

accesses! {
    Read => In, false;
    Update => InOut, true;
    Write => InOut, true;
    Commute => InOut, true;
}

impl<E: Element + Scalar, D: Axes, const MUT: bool> TaskArgument<In<E, D>> for Array<E, D, MUT> {
    type Held = Declared<Read<Array<E, D>>>;

    #[inline]
    fn declare(self, binder: &mut Binder<'_>) -> (Parameter, Self::Held) {
        self.read().declare(binder)
    }
}

impl<E: Element + Scalar, D: Axes> TaskArgument<InOut<E, D>> for Array<E, D> {
    type Held = Declared<Update<Self>>;

    #[inline]
    fn declare(self, binder: &mut Binder<'_>) -> (Parameter, Self::Held) {
        self.update().declare(binder)
    }
}

macro_rules! tuple {
    ($($parameter:ident $argument:ident)*) => {
        impl<$($parameter, $argument: TaskArgument<$parameter>),*> TaskArguments<($($parameter,)*)>
            for ($($argument,)*) {}

        #[allow(non_snake_case, reason = "the types' names serve for their values")]
        impl<$($parameter, $argument: TaskArgument<$parameter>),*> BindAll<($($parameter,)*)>
            for ($($argument,)*)
        {
            type Parameters = [Parameter; <[&str]>::len(&[$(stringify!($argument)),*])];
            type Bound = ($($argument::Held,)*);

            #[inline]
            fn bind_all(self, _binder: &mut Binder<'_>) -> (Self::Parameters, Self::Bound) {
                let ($($argument,)*) = self;
                $(let $argument = $argument.declare(_binder);)*
                ([$($argument.0),*], ($($argument.1,)*))
            }
        }

        #[allow(non_snake_case, reason = "the types' names serve for their values")]
        impl<$($argument: Held),*> Bound for ($($argument,)*) {
            #[inline]
            unsafe fn open(&mut self) -> Result<impl AsRef<[devices::Argument]>, Fault> {
                let ($($argument,)*) = self;
                // SAFETY: the caller's promise covers each item.
                Ok([$(unsafe { $argument.open() }?),*])
            }
        }
    };
}

for_each_arity!(tuple);
