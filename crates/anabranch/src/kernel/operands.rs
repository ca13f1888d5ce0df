//! From handles and accesses to the arguments of a task's kernel.

use anabranch_core::Argument;
use anabranch_engine::{self as engine, Mode};
use anabranch_kernel::rust::Scalar;
use ndarray::Ix1;

use super::arguments::{axes, for_each_arity};
use crate::access::Binder;
use crate::{
    Access, Array, Axes, Commute, Data, Element, Handle, In, InOut, Operator, Read, Reduce,
    Scratch, Update, Write,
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
/// | [`InOut`] | `y.reduce(op)`. A number is an array of one element, or of `n` with `.partials(n)` | [`Reduce`] |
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
    /// A launch does this, where a codelet's variant finds them declared.
    fn declare_reductions(&self, binder: &mut Binder<'_>);

    fn operands(self) -> Vec<Argument>;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a task's argument for the kernel's parameter `{P}`",
    note = "arrays are handles from `Flow::array`, and `InOut` needs one that allows writing"
)]
pub trait TaskArgument<P> {
    fn declare_reduction(&self, _: &mut Binder<'_>) {}

    fn operand(self) -> Argument;
}

impl<S: Scalar> TaskArgument<S> for S {
    fn operand(self) -> Argument {
        let (element, bits) = (S::TYPE, self.bits());
        Argument::Number { element, bits }
    }
}

macro_rules! accesses {
    ($($access:ident => $parameter:ident, $mode:ident, $commutes:literal;)*) => {$(
        impl<E: Element + Scalar, D: Axes> TaskArgument<$parameter<E, D>> for $access<Array<E, D>> {
            fn operand(self) -> Argument {
                // This compiles only for the axes that kernels allow.
                axes::<D>();
                let (handle, mode, commutes) = (self.0.id(), Mode::$mode, $commutes);
                Argument::Data(engine::Access { handle, mode, commutes })
            }
        }
    )*};
}

accesses! {
    Read => In, Read, false;
    Update => InOut, Update, false;
    Write => InOut, Write, false;
    Commute => InOut, Update, true;
}

impl<E: Element + Scalar, D: Axes, const MUT: bool> TaskArgument<In<E, D>> for Array<E, D, MUT> {
    fn operand(self) -> Argument {
        self.read().operand()
    }
}

impl<E: Element + Scalar, D: Axes> TaskArgument<InOut<E, D>> for Array<E, D> {
    fn operand(self) -> Argument {
        self.update().operand()
    }
}

impl<E: Element + Scalar, D: Axes> TaskArgument<InOut<E, D>> for Scratch<E, D> {
    fn operand(self) -> Argument {
        let (element, shape) = (<E as Element>::TYPE, self.0.slice()[..axes::<D>()].into());
        Argument::Scratch {
            element,
            shape,
            is_fresh: false,
        }
    }
}

impl<E: Element + Scalar, D: Axes, O: Operator<E>> TaskArgument<InOut<E, D>>
    for Reduce<Array<E, D>, O>
{
    fn declare_reduction(&self, binder: &mut Binder<'_>) {
        self.clone().bind(binder);
    }

    fn operand(self) -> Argument {
        let (target, shape) = (self.0.id(), self.0.shape()[..axes::<D>()].into());
        Argument::Partial {
            target,
            reducer: self.reducer::<E>(),
            shape,
        }
    }
}

impl<T: Element + Scalar, O: Operator<T>> TaskArgument<InOut<T, Ix1>> for Partials<T, O> {
    fn declare_reduction(&self, binder: &mut Binder<'_>) {
        self.0.clone().bind(binder);
    }

    fn operand(self) -> Argument {
        let Self(reduce, count) = self;
        let (target, shape) = (reduce.0.id(), [count][..].into());
        Argument::Partial {
            target,
            reducer: reduce.reducer::<T>(),
            shape,
        }
    }
}

impl<T: Element + Scalar, O: Operator<T>> TaskArgument<InOut<T, Ix1>> for Reduce<Data<T>, O> {
    fn declare_reduction(&self, binder: &mut Binder<'_>) {
        self.clone().bind(binder);
    }

    fn operand(self) -> Argument {
        self.partials(1).operand()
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
            fn declare_reductions(&self, _binder: &mut Binder<'_>) {
                let ($($argument,)*) = self;
                $($argument.declare_reduction(_binder);)*
            }

            fn operands(self) -> Vec<Argument> {
                let ($($argument,)*) = self;
                vec![$($argument.operand()),*]
            }
        }
    };
}
for_each_arity!(tuple);
