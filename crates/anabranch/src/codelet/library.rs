//! Adds library variants to a codelet.

use std::borrow::Cow;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use anabranch_core::{self as core, Kinds, Variant};
use anabranch_devices::launch::{Extent, Function, Kernel};
use anabranch_model::program_code;

use super::Codelet;
use crate::{BoxError, DeviceAccess, DeviceKind, DeviceStream};

type Body<A, P> = dyn Fn(&mut DeviceStream<'_>, <A as DeviceAccess>::OnDevice<'_>, &P) -> Result<(), BoxError>
    + Send
    + Sync;

type Plain<A, P> =
    fn(&mut DeviceStream<'_>, <A as DeviceAccess>::OnDevice<'_>, &P) -> Result<(), BoxError>;

/// What a variant needs of its arrays on the device.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Any,
    Packed,
}

impl<A: DeviceAccess, P: Clone + Send + Sync + 'static> Codelet<A, P> {
    /// Adds a variant for devices of one `kind` that calls a library, such as cuFFT. `body` runs on the
    /// host, with the device current on its thread. It gets a stream, a view of each array in the
    /// device's memory, and the parameter.
    ///
    /// It queues its work on that stream and returns without waiting. The task ends when the stream has
    /// passed that work. No other task is queued on the device meanwhile, so it must not wait for one.
    /// An error or a panic fails the task.
    ///
    /// The runtime allocates the variant's [`workspace`](Self::workspace) on the device.
    pub fn library_variant(
        self,
        (kind, name): (DeviceKind, impl Into<Cow<'static, str>>),
        body: impl Fn(&mut DeviceStream<'_>, A::OnDevice<'_>, &P) -> Result<(), BoxError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let kinds = Kinds::of(&[kind]).and(Kinds::of(DeviceKind::DEVICES));
        self.add_library(
            Variant::kernel(name.into().into(), kinds),
            Layout::Any,
            body,
        )
    }

    /// For our own libraries: adds the variant "blas", for the devices whose vendor's BLAS is in use.
    #[doc(hidden)]
    pub fn blas(
        self,
        body: impl Fn(&mut DeviceStream<'_>, A::OnDevice<'_>, &P) -> Result<(), BoxError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.add_library(Variant::blas(), Layout::Any, body)
    }

    /// Likewise for a variant that calls `trsm` on what may be a part of an array. CLBlast's rewrites all
    /// of a buffer up to its matrix's end, so the part gets a buffer of its own.
    #[doc(hidden)]
    pub fn packed_blas(self, body: Plain<A, P>) -> Self {
        self.add_library(Variant::blas(), Layout::Packed, body)
    }

    /// For the Python package, whose codelets have no types: one call of such a packed variant.
    #[doc(hidden)]
    pub fn untyped_blas(body: Plain<A, P>, parameter: P) -> Arc<Kernel> {
        Self::one_call(&Variant::blas(), Layout::Packed, Arc::new(body), parameter)
    }

    fn add_library(
        self,
        variant: Variant,
        layout: Layout,
        body: impl Fn(&mut DeviceStream<'_>, A::OnDevice<'_>, &P) -> Result<(), BoxError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let (own, body) = (variant.clone(), Arc::new(body));
        let launch = move |accesses: &A, parameter: &P| {
            let mut arguments = Vec::new();
            accesses.add_arguments(&mut arguments);
            core::Launch {
                kernel: Self::one_call(&own, layout, body.clone(), parameter.clone()),
                extent: Extent::items(&[1]),
                arguments,
            }
        };
        self.add(variant, None, Some(Arc::new(launch)))
    }

    fn one_call(
        variant: &Variant,
        layout: Layout,
        body: Arc<Body<A, P>>,
        parameter: P,
    ) -> Arc<Kernel> {
        let name = variant.name.as_str();
        let function = Function {
            body: Box::new(move |lent, arguments| {
                let (mut stream, views) = DeviceStream::with_views::<A>(lent, arguments);
                body(&mut stream, views, &parameter)
            }),
            // All that use BLAS have one code, so that its absence is reported once.
            code: BuildHasherDefault::<DefaultHasher>::new().hash_one((program_code(), name)),
            uses_blas: variant.uses_blas,
            is_packed: layout == Layout::Packed,
        };
        Arc::new(Kernel::from_function(name.into(), function))
    }
}
