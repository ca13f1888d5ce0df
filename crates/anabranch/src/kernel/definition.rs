//! A kernel with the types of its parameters, and a launch of one.

use std::any::TypeId;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::sync::Arc;

use anabranch_core as core;
use anabranch_devices::launch::{self as devices, Chain, Extent};
use anabranch_kernel::syntax;
use ndarray::{Dimension, IntoDimension};

use crate::Device;

/// What a function marked [`#[kernel]`](macro@crate::kernel::kernel) returns. It is cheap to get and
/// to copy.
///
/// `P` is a tuple with a type for each parameter: [`In`](crate::In) for an array behind `&`,
/// [`InOut`](crate::InOut) for one behind `&mut`, and a number's own type.
///
/// Choose its items with [`forall`](Self::forall) or [`groups`](Self::groups), and give the result
/// to [`Runtime::launch`](crate::Runtime::launch) or [`Flow::launch`](crate::Flow::launch). The
/// first launch with each layout of the arrays compiles it, or loads it from the cache.
pub struct Kernel<P> {
    pub(crate) code: &'static Arc<devices::Kernel>,
    parameters: PhantomData<fn(P)>,
}

/// A [`Kernel`] with its items and its device, ready to be launched any number of times.
#[must_use = "nothing runs until this is given to `launch`"]
pub struct Launch<P> {
    pub(crate) kernel: Kernel<P>,
    pub(crate) extent: Extent,
    pub(super) device: Option<Device>,
}

const BUCKETS: usize = 256;

/// Every kernel that the process has named. A generic function has no static of its own for each
/// type, so they are found here.
static KERNELS: [Chain<(TypeId, Arc<devices::Kernel>)>; BUCKETS] =
    [const { Chain::new() }; BUCKETS];

/// A `TypeId` is a hash already.
struct LowByte(u8);

impl Hasher for LowByte {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0 ^= bytes.first().unwrap_or(&0);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0.into()
    }
}

#[inline]
fn find(id: TypeId, build: syntax::Build) -> &'static Arc<devices::Kernel> {
    let mut bucket = LowByte(0);
    id.hash(&mut bucket);
    let chain = &KERNELS[usize::from(bucket.0)];
    let make = || (id, Arc::new(devices::Kernel::from_syntax(build())));
    &chain.find_or_add(|(other, _)| *other == id, make).1
}

impl<P> Kernel<P> {
    /// For the attribute. A `P` that does not match the tree makes launches fail.
    #[doc(hidden)]
    #[inline]
    pub fn new(id: TypeId, build: syntax::Build) -> Self {
        Self {
            code: find(id, build),
            parameters: PhantomData,
        }
    }

    /// The function's name.
    pub fn name(self) -> &'static str {
        self.code.name()
    }

    /// Exactly this many items, in 1 to 3 dimensions, such as `n`, `(rows, columns)` or
    /// `a.shape()`. They run in any order, and cannot use barriers, shuffles or shared arrays.
    #[inline]
    pub fn forall(self, items: impl IntoDimension) -> Launch<P> {
        self.over(Extent::items(items.into_dimension().slice()))
    }

    /// This many `groups`, each of this `size` and of at most 1024 items. Both have 1 to 3
    /// dimensions, and the shorter is padded with 1s. Dimension 0 varies fastest.
    #[inline]
    pub fn groups(self, groups: impl IntoDimension, size: impl IntoDimension) -> Launch<P> {
        self.over(Extent::groups(
            groups.into_dimension().slice(),
            size.into_dimension().slice(),
        ))
    }

    #[inline]
    fn over(self, extent: Extent) -> Launch<P> {
        Launch {
            kernel: self,
            extent,
            device: None,
        }
    }
}

impl<P> Launch<P> {
    /// Runs on `device`, out of [`Runtime::devices`](crate::Runtime::devices). Without this a
    /// direct launch runs on the CPU, and a task wherever the runtime places it.
    #[inline]
    pub fn on(self, device: Device) -> Self {
        let device = Some(device);
        Self { device, ..self }
    }

    pub(crate) fn with_arguments(self, arguments: Vec<core::Argument>) -> core::Launch {
        let (kernel, extent) = (self.kernel.code.clone(), self.extent);
        core::Launch {
            kernel,
            extent,
            arguments,
        }
    }
}

// Derived, these would ask the same of `P`.
impl<P> Copy for Kernel<P> {}
impl<P> Copy for Launch<P> {}

impl<P> Clone for Kernel<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P> Clone for Launch<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P> fmt::Debug for Kernel<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name()).finish()
    }
}

impl<P> fmt::Debug for Launch<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Launch")
            .field(&self.kernel)
            .field(&self.extent)
            .field(&self.device)
            .finish()
    }
}
