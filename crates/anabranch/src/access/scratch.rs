//! Temporary arrays that each thread reuses from task to task.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;

use anabranch_engine::Fault;
use ndarray::{ArrayViewMut, IntoDimension, Ix1, s};

use super::{Access, Binder};
use crate::buffer::bytes_of;
use crate::sealed::Sealed;
use crate::{Axes, Buffer, Element};

/// What one thread keeps between tasks: this many buffers, each no larger than this.
const KEPT_BUFFERS: usize = 8;
const KEPT_BYTES: usize = 32 << 20;

thread_local! {
    /// Each a `Buffer<E, Ix1>`, the most recently used last.
    static SPARE: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// The [`Access`] of a task that needs a temporary array. It is in row-major order and aligned to
/// 64 bytes, and its contents are unspecified.
#[derive(Clone, Copy, Debug)]
#[must_use = "an access does nothing until a task declares it"]
pub struct Scratch<E, D>(D, PhantomData<E>);

impl<E: Element, D: Axes> Scratch<E, D> {
    /// A temporary array of `shape`. [`Array::scratch`](crate::Array::scratch) takes the shape from
    /// a handle.
    pub fn new(shape: impl IntoDimension<Dim = D>) -> Self {
        Self(shape.into_dimension(), PhantomData)
    }

    pub(crate) fn dim(&self) -> D {
        self.0
    }
}

/// Gives its buffer back to the thread as the task ends.
pub struct Loan<E: Element, D> {
    shape: D,
    buffer: Option<Box<Buffer<E, Ix1>>>,
}

impl<E, D> Sealed for Scratch<E, D> {}

impl<E: Element, D: Axes> Access for Scratch<E, D> {
    type View<'t> = ArrayViewMut<'t, E, D>;
    type Bound = Loan<E, D>;

    fn bind(self, _: &mut Binder<'_>) -> Loan<E, D> {
        let (shape, buffer) = (self.0, None);
        Loan { shape, buffer }
    }

    unsafe fn open(loan: &mut Loan<E, D>) -> Result<Self::View<'_>, Fault> {
        let len = bytes_of::<E>(loan.shape.slice())? / size_of::<E>();
        let buffer = match take_spare(len) {
            Some(spare) => spare,
            None => Box::new(Buffer::allocate(Ix1(len))?),
        };
        let elements = loan.buffer.insert(buffer).view_mut().slice_move(s![..len]);
        Ok((elements.into_shape_with_order(loan.shape)).expect("the length is the shape's"))
    }
}

fn take_spare<E: Element>(len: usize) -> Option<Box<Buffer<E, Ix1>>> {
    let fits = |spare: &dyn Any| {
        (spare.downcast_ref::<Buffer<E, Ix1>>()).is_some_and(|spare| spare.shape()[0] >= len)
    };
    let taken = SPARE.try_with(|spares| {
        let mut spares = spares.borrow_mut();
        let position = spares.iter().rposition(|spare| fits(&**spare))?;
        spares.remove(position).downcast().ok()
    });
    taken.ok().flatten()
}

impl<E: Element, D> Drop for Loan<E, D> {
    fn drop(&mut self) {
        let small =
            |buffer: &mut Box<Buffer<E, Ix1>>| buffer.shape()[0] <= KEPT_BYTES / size_of::<E>();
        if let Some(buffer) = self.buffer.take_if(small) {
            // A thread that is ending has no spares any more, and the buffer is just freed.
            let _ = SPARE.try_with(|spares| {
                let mut spares = spares.borrow_mut();
                if spares.len() == KEPT_BUFFERS {
                    spares.remove(0);
                }
                spares.push(buffer);
            });
        }
    }
}
