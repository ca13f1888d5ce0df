//! The arrays as Rust programs use them.

mod operators;
mod products;
mod transfer;

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::rc::Rc;

use anabranch::{Element, Runtime};
use anabranch_engine::Line;
use ndarray::SliceInfoElem;

use crate::buffer::View;
use crate::context::{Argument, Context, Host, finish_compiling};
use crate::layout::{Layout, Shape};
use crate::op::{Fold, Op};
use crate::{Error, Result};
pub use operators::{Numeric, Operand, Real};

/// Makes arrays, and keeps the record of their statements. It belongs to one thread, and its statements
/// run on all threads of its runtime.
///
/// When it and its arrays have all been dropped, it waits up to three seconds for hot kernels that are
/// still being compiled, so that the program's next run finds them in the cache.
#[derive(Clone)]
pub struct Arrays(Rc<Shared>);

struct Shared {
    runtime: Runtime,
    context: RefCell<Context>,
    /// That of a statement like `x += y`, which could not return it.
    failure: Cell<Option<Error>>,
}

struct OnRuntime(anabranch_engine::Runtime);

impl Host for OnRuntime {
    fn line(&self) -> Line {
        unreachable!("each call has given its line")
    }

    fn runtime(&self) -> Result<anabranch_engine::Runtime> {
        Ok(self.0.clone())
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        finish_compiling(!std::thread::panicking());
    }
}

/// A view of an array of `T`, whose value is computed when it is needed.
///
/// A clone, a slice and a transpose share their elements with it. If an operation is given arrays that do not
/// suit it, its result carries the error, and so does all that is computed from that. The first call that
/// needs a value returns it.
#[derive(Clone)]
pub struct Array<T> {
    arrays: Arrays,
    view: Result<View>,
    element: PhantomData<T>,
}

impl Arrays {
    /// Its statements will run on `runtime`.
    pub fn new(runtime: &Runtime) -> Self {
        Self(Rc::new(Shared {
            runtime: runtime.clone(),
            context: Context::new(Box::new(OnRuntime(runtime.clone().into()))).into(),
            failure: None.into(),
        }))
    }

    /// An array that has `value` everywhere.
    #[track_caller]
    pub fn full<T: Element>(&self, shape: &[usize], value: T) -> Array<T> {
        self.make(|context| {
            let view = context.empty(T::TYPE, shape, &Shape::from_iter(0..shape.len()))?;
            context.store(&view, Argument::Number(transfer::number(value)))?;
            Ok(view)
        })
    }

    #[cfg(test)]
    pub(crate) fn context(&self) -> std::cell::RefMut<'_, Context> {
        self.0.context.borrow_mut()
    }

    /// Blames the caller's line for any error.
    #[track_caller]
    fn with<R>(&self, work: impl FnOnce(&mut Context) -> Result<R>) -> Result<R> {
        let (mut context, line) = (self.0.context.borrow_mut(), Line::caller());
        context.line = Some(line);
        work(&mut context).map_err(|error| error.at(line))
    }

    /// The same, for a call that can return the error of an earlier statement too.
    #[track_caller]
    fn checked<R>(&self, work: impl FnOnce(&mut Context) -> Result<R>) -> Result<R> {
        self.0.failure.take().map_or(Ok(()), Err)?;
        self.with(work)
    }

    #[track_caller]
    fn make<T>(&self, work: impl FnOnce(&mut Context) -> Result<View>) -> Array<T> {
        Array {
            arrays: self.clone(),
            view: self.with(work),
            element: PhantomData,
        }
    }
}

impl<T: Element> Array<T> {
    fn view(&self) -> Result<&View> {
        self.view.as_ref().map_err(Error::clone)
    }

    /// For a statement of `arrays`.
    fn view_in(&self, arrays: &Arrays) -> Result<&View> {
        match Rc::ptr_eq(&self.arrays.0, &arrays.0) {
            true => self.view(),
            false => Err(Error::Invalid(
                "the arrays were made by different `Arrays`".into(),
            )),
        }
    }

    /// The length of each axis. This computes nothing.
    pub fn shape(&self) -> Result<&[usize]> {
        Ok(&self.view()?.layout.shape)
    }

    /// A view of a part, given by `ndarray`'s `s![…]`. Ranges must lie within their axes.
    #[track_caller]
    pub fn slice(&self, indices: impl AsRef<[SliceInfoElem]>) -> Self {
        self.arrays.make(|_| {
            let (view, indices) = (self.view()?, indices.as_ref());
            let part = slice(&view.layout, indices).map(|layout| view.part(layout));
            part.ok_or_else(|| {
                let indices =
                    Vec::from_iter(indices.iter().map(SliceInfoElem::to_string)).join(", ");
                Error::Invalid(format!(
                    "an array of shape {:?} has no slice [{indices}]",
                    view.layout.shape
                ))
            })
        })
    }

    /// A view with the axes reversed.
    #[track_caller]
    pub fn t(&self) -> Self {
        let reversed = |view: &View| {
            view.part(
                view.layout
                    .permuted(&Shape::from_iter((0..view.layout.shape.len()).rev())),
            )
        };
        self.arrays.make(|_| self.view().map(reversed))
    }

    /// The elements in row-major order with another shape: a view where that can be, and otherwise a copy.
    #[track_caller]
    pub fn reshape(&self, shape: &[usize]) -> Self {
        self.arrays
            .make(|context| context.reshape(self.view()?, shape))
    }

    /// A new array with the elements converted to `U`, as NumPy's `astype` does.
    #[track_caller]
    pub fn cast<U: Element>(&self) -> Array<U> {
        self.arrays
            .make(|context| context.apply(Op::Copy, U::TYPE, &[Argument::View(self.view()?)]))
    }

    /// A new array with the same elements. It costs nothing until one of the two is changed.
    #[track_caller]
    pub fn copy(&self) -> Self {
        self.cast()
    }

    /// Stores `value` in the view's elements, as if all of it were read first.
    #[track_caller]
    pub fn assign(&self, value: impl Operand<T>) -> Result {
        (self.arrays).checked(|context| context.store(self.view()?, value.argument(&self.arrays)?))
    }

    #[track_caller]
    fn reduce_axis(&self, fold: Fold, axis: usize) -> Self {
        self.arrays.make(|context| {
            let reduced = context.reduce(fold, self.view()?, &[axis], T::TYPE)?;
            let others = Shape::from_iter((0..reduced.layout.shape.len()).filter(|&it| it != axis));
            Ok(reduced.part(reduced.layout.permuted(&others)))
        })
    }

    #[track_caller]
    fn reduce(&self, fold: Fold) -> Result<T> {
        let all: Self = self.arrays.make(|context| {
            context.reduce(
                fold,
                self.view()?,
                &Shape::from_iter(0..self.shape()?.len()),
                T::TYPE,
            )
        });
        all.item()
    }
}

impl<T: Numeric> Array<T> {
    /// The sum of all elements. Its bits depend on the shape, and not on the threads.
    #[track_caller]
    pub fn sum(&self) -> Result<T> {
        self.reduce(Fold::Sum)
    }

    /// The sums along `axis`, which the result lacks.
    #[track_caller]
    pub fn sum_axis(&self, axis: usize) -> Self {
        self.reduce_axis(Fold::Sum, axis)
    }
}

impl<T: Numeric + PartialOrd> Array<T> {
    /// The least element, or NaN if there is one.
    #[track_caller]
    pub fn min(&self) -> Result<T> {
        self.reduce(Fold::Min)
    }

    /// The greatest element, or NaN if there is one.
    #[track_caller]
    pub fn max(&self) -> Result<T> {
        self.reduce(Fold::Max)
    }

    /// The least elements along `axis`, which the result lacks.
    #[track_caller]
    pub fn min_axis(&self, axis: usize) -> Self {
        self.reduce_axis(Fold::Min, axis)
    }

    /// The greatest elements along `axis`, which the result lacks.
    #[track_caller]
    pub fn max_axis(&self, axis: usize) -> Self {
        self.reduce_axis(Fold::Max, axis)
    }
}

impl<T> std::fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let shape = self.view.as_ref().map(|view| &view.layout.shape);
        f.debug_struct("Array")
            .field("shape", &shape)
            .finish_non_exhaustive()
    }
}

/// By `ndarray`'s rules, where a negative step goes through the range from its end.
fn slice(layout: &Layout, indices: &[SliceInfoElem]) -> Option<Layout> {
    let (mut part, mut axes) = (Layout::row_major(layout.element, &[]), layout.axes());
    part.offset = layout.offset;
    for index in indices {
        let (length, stride) = if index.is_new_axis() {
            (1, 0)
        } else {
            axes.next()?
        };
        let position = |at: isize| {
            Some(if at < 0 { at + length as isize } else { at }).filter(|&at| at as usize <= length)
        };
        let (start, end, step) = match *index {
            SliceInfoElem::Index(at) => {
                part.offset += position(at).filter(|&at| at != length as isize)? * stride;
                continue;
            }
            SliceInfoElem::Slice { step: 0, .. } => return None,
            SliceInfoElem::Slice { start, end, step } => (
                position(start)?,
                position(end.unwrap_or(length as isize))?,
                step,
            ),
            SliceInfoElem::NewAxis => (0, 1, 1),
        };
        let count = ((end - start).max(0) as usize).div_ceil(step.unsigned_abs());
        part.offset += stride
            * if count == 0 {
                0
            } else if step < 0 {
                end - 1
            } else {
                start
            };
        part.shape.push(count);
        part.strides
            .push(if count > 1 { stride * step } else { stride });
    }
    axes.next().is_none().then_some(part)
}
