//! Handles for any value, on the host.
//!
//! Ownership: a handle carries its value's address, which is good exactly as long as the engine
//! accepts the handle's id. Borrowed values outlive the flow, and owned ones belong to the engine
//! until their last task is done. Registering demands `Send` of what tasks may change, and
//! `read` demands `Sync`.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use anabranch_core::{self as core, Footprint};
use anabranch_engine::{self as engine, Bounds, Datum, Fault, Region};
use ndarray::Ix1;

use crate::access::{Commute, Read, Reduce, Update, Write};
use crate::element::{heap_bytes, numbers_in};
use crate::sealed::Sealed;
use crate::{Flow, Handle, HandleMut, Operator, Result, Split};

/// Names a value, or a block of a slice, in a flow. Tasks receive `&T` or `&mut T`.
pub struct Data<T: ?Sized, const MUT: bool = true> {
    id: engine::Handle,
    address: Address<T>,
    /// Of a block, in its slice.
    offset: usize,
    bytes: usize,
}

/// A [`Data`] that tasks can only read.
pub type ReadOnlyData<T> = Data<T, false>;

/// Invariant in `T`, as `&mut T` is.
pub struct Address<T: ?Sized>(NonNull<T>, PhantomData<*mut T>);

// SAFETY: an address does nothing until it is opened, which the module's rules cover.
unsafe impl<T: ?Sized> Send for Address<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: ?Sized> Sync for Address<T> {}

/// A `Box` that does not claim to be the only pointer to its value.
struct Owned<T: ?Sized + Send> {
    address: Address<T>,
    last_look: Option<LastLook<T>>,
}

/// Is shown a value just before it is freed.
type LastLook<T> = Box<dyn FnOnce(&T) + Send>;

impl<T: ?Sized + Send> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `own_boxed` leaked this box, and the engine drops us after its last task.
        let value = unsafe { Box::from_raw(self.address.0.as_ptr()) };
        if let Some(look) = self.last_look.take() {
            look(&value);
        }
    }
}

impl<'env> Flow<'env> {
    /// Lends tasks a value, or a slice, to read.
    #[track_caller]
    pub fn borrow<T: ?Sized + Sync + 'static>(&mut self, value: &'env T) -> ReadOnlyData<T> {
        self.register_value(size_of_val(value), value.into(), Datum::default())
    }

    /// Lends tasks a value, or a slice, to change. It is current when the flow returns.
    #[track_caller]
    pub fn borrow_mut<T: ?Sized + Send + 'static>(&mut self, value: &'env mut T) -> Data<T> {
        self.register_value(size_of_val(value), value.into(), Datum::default())
    }

    /// Moves a value into the flow, until it is [released](Flow::release) or the flow ends.
    ///
    /// Once released, it counts against the window's bytes until it is freed. A `Vec` of numbers or a
    /// `String` counts with its capacity, and one that is still empty as the last from the same line
    /// turned out. Any other value counts as `size_of::<T>()`, unless you use [`Flow::own_sized`].
    #[track_caller]
    pub fn own<T: Send + 'static>(&mut self, value: T) -> Data<T> {
        match heap_bytes(&value) {
            Some(0) => {
                // Until one has been measured, the window holds enough to keep every thread busy.
                let guess = self.core.engine.window_bytes() / (2 * self.threads() + 2);
                let size = self.sizes.of_caller(guess);
                let bytes = size.bytes();
                let record = Box::new(move |value: &T| size.record(value));
                self.own_boxed(Box::new(value), bytes, Some(record))
            }
            bytes => self.own_sized(value, bytes.unwrap_or(0)),
        }
    }

    /// As [`Flow::own`], for a value that holds about `bytes` of memory, or will once tasks have filled
    /// it. They count against the window, so a stream of such values takes bounded memory.
    #[track_caller]
    pub fn own_sized<T: Send + 'static>(&mut self, value: T, bytes: usize) -> Data<T> {
        self.own_boxed(Box::new(value), bytes, None)
    }

    /// As [`Flow::own`], for a slice that can be split.
    #[track_caller]
    pub fn own_slice<T: Send + 'static>(&mut self, items: impl Into<Box<[T]>>) -> Data<[T]> {
        self.own_boxed(items.into(), 0, None)
    }

    /// Waits for all tasks that use a value which the flow owns, and moves it back out. Its handle
    /// ends.
    ///
    /// # Errors
    /// As for [`Flow::read`], or if the flow only borrows the value.
    #[track_caller]
    pub fn take<T: Send + 'static>(&mut self, data: Data<T>) -> Result<T> {
        let owner = self.core.engine.take(data.id)?.downcast::<Owned<T>>();
        let mut owned =
            ManuallyDrop::new(*owner.expect("only `own` makes an owned `Data` of a sized type"));
        owned.last_look = None;
        // SAFETY: `own_boxed` leaked this box, its last task is done, and `Owned` will not drop it.
        Ok(*unsafe { Box::from_raw(owned.address.0.as_ptr()) })
    }

    #[track_caller]
    fn own_boxed<T: ?Sized + Send + 'static>(
        &mut self,
        value: Box<T>,
        held_bytes: usize,
        last_look: Option<LastLook<T>>,
    ) -> Data<T> {
        let bytes = size_of_val(&*value);
        let address = Address(NonNull::from(Box::leak(value)), PhantomData);
        // Ranks plan by the size of what they can send, so it must be the true one.
        let is_sent = self.ranks() > 1 && numbers_in::<T>().is_some();
        let datum = Datum {
            owner: Some(Box::new(Owned { address, last_look })),
            owned_bytes: if is_sent {
                bytes
            } else {
                bytes.max(held_bytes)
            },
            ..Datum::default()
        };
        self.register_value(bytes, address.0, datum)
    }

    #[track_caller]
    fn register_value<T: ?Sized + 'static, const MUT: bool>(
        &mut self,
        bytes: usize,
        address: NonNull<T>,
        datum: Datum,
    ) -> Data<T, MUT> {
        let numbers = (self.ranks() > 1).then(numbers_in::<T>).flatten();
        let numbers = numbers.map(|(element, axes)| {
            let (first, shape) = (address.as_ptr().cast(), [bytes / element.size()]);
            // SAFETY: these numbers are the value, which lasts as the module's rules say.
            unsafe { Region::foreign(first, element, &shape[..axes], &[1][..axes]) }
        });
        let read_only = !MUT;
        Data {
            id: self.core.engine.register(Datum {
                read_only,
                numbers,
                ..datum
            }),
            address: Address(address, PhantomData),
            offset: 0,
            bytes,
        }
    }
}

impl<T: ?Sized, const MUT: bool> Data<T, MUT> {
    fn with_rights<const OTHER: bool>(self) -> Data<T, OTHER> {
        Data {
            id: self.id,
            address: self.address,
            offset: self.offset,
            bytes: self.bytes,
        }
    }

    /// The task needs the value and leaves it. It receives `&T`.
    #[inline]
    pub fn read(self) -> Read<Data<T>>
    where
        T: Sync,
    {
        Read(self.with_rights())
    }
}

impl<T: ?Sized> Data<T> {
    /// The task needs the value and changes it. It receives `&mut T`.
    #[inline]
    pub fn update(self) -> Update<Self> {
        Update(self)
    }

    /// The task replaces the value. It receives `&mut T`, whose contents it must not rely on.
    #[inline]
    pub fn write(self) -> Write<Self> {
        Write(self)
    }

    /// As `update`, but consecutive tasks that commute may run in any order, one at a time.
    pub fn commute(self) -> Commute<Self> {
        Commute(self)
    }
}

impl<T> Data<T> {
    /// The task receives a `&mut T` of its own, set to `operator`'s identity, which is then
    /// combined into the value. Such tasks run in parallel and combine in order of submission.
    pub fn reduce<O: Operator<T>>(self, operator: O) -> Reduce<Self, O> {
        Reduce(self, operator)
    }
}

impl<T, const MUT: bool> Data<[T], MUT> {
    /// The number of items.
    pub fn len(&self) -> usize {
        self.address.0.len()
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The index of the first item in the whole slice.
    pub fn offset(&self) -> usize {
        self.offset
    }
}

impl<T: ?Sized, const MUT: bool> Sealed for Data<T, MUT> {}
impl<T: ?Sized + 'static> HandleMut for Data<T> {}

impl<T: ?Sized + 'static, const MUT: bool> Handle for Data<T, MUT> {
    type Ref<'t> = &'t T;
    type Mut<'t> = &'t mut T;
    type Place = Address<T>;

    #[inline]
    fn id(&self) -> engine::Handle {
        self.id
    }

    fn measure(&self, footprint: &mut Footprint) {
        footprint.add_value(std::any::type_name::<T>(), self.bytes);
    }

    #[inline]
    fn place(&self, _: &core::Flow) -> Address<T> {
        self.address
    }

    #[inline]
    unsafe fn open<'t>(place: &Address<T>) -> Result<&'t T, Fault> {
        // SAFETY: the engine accepted the id, so the value is alive, and nobody writes it.
        Ok(unsafe { place.0.as_ref() })
    }

    #[inline]
    unsafe fn open_mut<'t>(place: &Address<T>) -> Result<&'t mut T, Fault> {
        // SAFETY: the engine accepted the id, so the value is alive and writable, and only ours.
        Ok(unsafe { &mut *place.0.as_ptr() })
    }
}

impl<T: 'static, const MUT: bool> Split for Data<[T], MUT> {
    type Axes = Ix1;

    fn bounds(&self) -> Bounds {
        std::iter::once(self.offset..self.offset + self.len()).collect()
    }

    #[track_caller]
    fn cut(self, engine: &mut engine::Flow, boxes: &[Bounds]) -> Result<Vec<Self>> {
        engine.give_axis(self.id, self.len());
        let parts = engine.parts(self.id, boxes)?.into_iter().zip(boxes);
        let block = |(id, bounds): (_, &Bounds)| {
            let (offset, len) = (bounds[0].start, bounds[0].len());
            // SAFETY: the engine has checked that this slice is alive and holds the block.
            let first = unsafe { self.address.0.cast::<T>().add(offset - self.offset) };
            let address = Address(NonNull::slice_from_raw_parts(first, len), PhantomData);
            Self {
                id,
                address,
                offset,
                bytes: len * size_of::<T>(),
            }
        };
        Ok(parts.map(block).collect())
    }
}

impl<T: ?Sized> From<Data<T>> for ReadOnlyData<T> {
    fn from(data: Data<T>) -> Self {
        data.with_rights()
    }
}

impl<T: ?Sized> Copy for Address<T> {}
impl<T: ?Sized> Clone for Address<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized, const MUT: bool> Copy for Data<T, MUT> {}
impl<T: ?Sized, const MUT: bool> Clone for Data<T, MUT> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized, const MUT: bool> std::fmt::Debug for Data<T, MUT> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Data<{}>", std::any::type_name::<T>())
    }
}
