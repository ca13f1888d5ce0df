//! Reusable task bodies with several variants.
//!
//! Ownership: nothing here is unsafe but the promise that [`Codelet::source`] asks for.
#![allow(unsafe_code)]

mod call;
mod library;
mod network;
mod tuner;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use anabranch_core::{self as core, Kinds, Variant};
use anabranch_devices::launch::{self as devices, Extent};
use anabranch_engine::Name;
use ndarray::{Dimension, IntoDimension};

pub use tuner::Tuner;

use crate::{Access, BoxError, DeviceKind, Launch, Result, TaskArguments, Team};

type Function<A, P> =
    Arc<dyn Fn(<A as Access>::View<'_>, &P, &mut Team<'_>) -> Result<(), BoxError> + Send + Sync>;
/// What the program says of a call, from its accesses and its parameter.
type Query<A, P, R> = Arc<dyn Fn(&A, &P) -> R + Send + Sync>;
type CostFunction<A, P> = Arc<dyn Fn(&A, &P, DeviceKind) -> Duration + Send + Sync>;

/// A named operation with the access list `A`, the parameter `P`, and one or more variants that
/// compute the same thing.
///
/// Of the variants that apply to a call, the runtime picks one, and a device for it, by the times
/// that it has measured or that a network predicts from the call's [features](Self::features).
/// A [deterministic](crate::RuntimeBuilder::deterministic) one picks the first, unless there is a
/// [default network](Self::default_network).
///
/// ```
/// use anabranch::kernel::*;
/// use anabranch::{Array, Codelet, Runtime, Update, ndarray::Ix1};
///
/// #[kernel]
/// fn multiply(x: &mut [f64], factor: f64) {
///     x[global_id(0)] *= factor;
/// }
///
/// let scale = Codelet::<Update<Array<f64, Ix1>>, f64>::new("scale")
///     .cpu("loop", |mut x, &factor| x *= factor)
///     .cpu("clear", |mut x, _| x.fill(0.0))
///     .when(|_, &factor| factor == 0.0)
///     .kernel("kernel", |x, &factor| (multiply().forall(x.shape()), (x, factor)));
///
/// let mut x = vec![1.0, 2.0];
/// Runtime::new()?.flow(|f| {
///     let x = f.array(&mut x);
///     f.call(&scale, x.update(), 3.0);
///     Ok(())
/// })?;
/// assert_eq!(x, [3.0, 6.0]);
/// # Ok::<(), anabranch::Error>(())
/// ```
#[must_use = "a codelet does nothing until it is called"]
pub struct Codelet<A: Access, P = ()> {
    core: core::Codelet,
    work: Option<Query<A, P, f64>>,
    features: Option<Query<A, P, Vec<f64>>>,
    /// What is said before any variant holds for all, so each starts from these two.
    shared: Terms<A, P>,
    template: Variant,
    /// One for each variant, like the next.
    terms: Vec<Terms<A, P>>,
    functions: Arc<Vec<Option<Function<A, P>>>>,
}

/// The closures that run at submission.
struct Terms<A, P> {
    tests: Vec<Query<A, P, bool>>,
    cost: Option<CostFunction<A, P>>,
    workspace: Option<Query<A, P, usize>>,
    launch: Option<Query<A, P, core::Launch>>,
}

impl<A: Access, P> Codelet<A, P> {
    /// A codelet with no variants yet. Its tasks have its name unless they are given another.
    pub fn new(name: impl Into<Cow<'static, str>>) -> Self {
        Self {
            core: core::Codelet::new(name.into().into()),
            work: None,
            features: None,
            shared: Terms {
                tests: Vec::new(),
                cost: None,
                workspace: None,
                launch: None,
            },
            template: Variant::kernel(Name::Static(""), Kinds::ALL),
            terms: Vec::new(),
            functions: Arc::default(),
        }
    }

    /// Its tasks' color in traces, as `0xRRGGBB`.
    pub fn color(mut self, color: u32) -> Self {
        self.core.color = Some(color);
        self
    }

    /// Adds a variant for CPU workers.
    pub fn cpu(
        self,
        name: impl Into<Cow<'static, str>>,
        body: impl Fn(A::View<'_>, &P) + Send + Sync + 'static,
    ) -> Self {
        self.try_cpu(name, move |views, parameter| {
            body(views, parameter);
            Ok(())
        })
    }

    /// Adds a variant for CPU workers that can fail.
    pub fn try_cpu(
        self,
        name: impl Into<Cow<'static, str>>,
        body: impl Fn(A::View<'_>, &P) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.parallel(name, move |views, parameter, _| body(views, parameter))
    }

    /// Adds a variant for CPU workers that can fail, and can [share](Team::share) its work with the
    /// threads that are idle.
    pub fn parallel(
        self,
        name: impl Into<Cow<'static, str>>,
        body: impl Fn(A::View<'_>, &P, &mut Team<'_>) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        let variant = Variant::function(name.into().into());
        self.add(variant, Some(Arc::new(body)), None)
    }

    /// Adds a kernel as a variant for the CPU and every device.
    ///
    /// `launch` runs at submission. From the call's accesses and parameter it makes the launch and
    /// the kernel's [arguments](TaskArguments), which must include all that the codelet writes or
    /// reduces. The runtime chooses the device, whatever [`Launch::on`] says.
    pub fn kernel<K, Arguments: TaskArguments<K>>(
        self,
        name: impl Into<Cow<'static, str>>,
        launch: impl Fn(A, &P) -> (Launch<K>, Arguments) + Send + Sync + 'static,
    ) -> Self {
        let launch = move |accesses: &A, parameter: &P| {
            let (launch, arguments) = launch(accesses.clone(), parameter);
            launch.with_arguments(arguments.operands())
        };
        let variant = Variant::kernel(name.into().into(), Kinds::ALL);
        self.add(variant, None, Some(Arc::new(launch)))
    }

    /// Adds the function `entry` of `text` as a variant for devices of one `kind`. The text is OpenCL
    /// C, or CUDA or HIP with an `extern "C"` function.
    ///
    /// `launch` is as for [`kernel`](Self::kernel), and returns the number of groups, their size and
    /// the arguments. An array is passed as one pointer, to its elements in row-major order without
    /// gaps. The variant does not apply to arrays whose axes are in another order.
    ///
    /// # Safety
    /// The function takes exactly these arguments. With this launch it stays within its arrays,
    /// changes none that the codelet only reads, and stores only 0 or 1 in a `bool`.
    pub unsafe fn source<K, Arguments: TaskArguments<K>, G: IntoDimension, S: IntoDimension>(
        self,
        (kind, entry): (DeviceKind, &str),
        text: impl Into<String>,
        launch: impl Fn(A, &P) -> (G, S, Arguments) + Send + Sync + 'static,
    ) -> Self {
        // SAFETY: the caller promises the same.
        let kernel = Arc::new(unsafe { devices::Kernel::from_source(kind, text, entry) });
        let launch = move |accesses: &A, parameter: &P| {
            let (groups, size, arguments) = launch(accesses.clone(), parameter);
            let (groups, size) = (groups.into_dimension(), size.into_dimension());
            core::Launch {
                kernel: kernel.clone(),
                extent: Extent::groups(groups.slice(), size.slice()),
                arguments: arguments.operands(),
            }
        };
        let kinds = Kinds::of(&[kind]).and(Kinds::of(DeviceKind::DEVICES));
        let variant = Variant::kernel(Name::Shared(entry.into()), kinds);
        self.add(variant, None, Some(Arc::new(launch)))
    }

    /// Limits the variant added last, or before any is added the whole codelet, to calls that pass
    /// `test`. It runs at submission, and sees the accesses' shapes and the parameter.
    pub fn when(mut self, test: impl Fn(&A, &P) -> bool + Send + Sync + 'static) -> Self {
        self.latest_terms().tests.push(Arc::new(test));
        self
    }

    /// Limits the variant added last, or else the whole codelet, to workers of these kinds.
    pub fn on_kinds(mut self, kinds: &[DeviceKind]) -> Self {
        let variant = self.latest_variant();
        variant.kinds = variant.kinds.and(Kinds::of(kinds));
        self
    }

    /// States the time that the variant added last, or else each variant, takes on a kind of worker.
    /// The runtime goes by that, and learns nothing.
    pub fn cost(
        mut self,
        cost: impl Fn(&A, &P, DeviceKind) -> Duration + Send + Sync + 'static,
    ) -> Self {
        self.latest_terms().cost = Some(Arc::new(cost));
        self
    }

    /// States the bytes that the variant added last, or else each variant, allocates for itself.
    /// They are compared with any [limit](Self::workspace_limit). The default is 0. For a
    /// [library variant](Self::library_variant), the runtime allocates them on the device.
    pub fn workspace(mut self, bytes: impl Fn(&A, &P) -> usize + Send + Sync + 'static) -> Self {
        self.latest_terms().workspace = Some(Arc::new(bytes));
        self
    }

    /// Leaves out the variants whose [workspace](Self::workspace) is over `bytes`. If that is all of
    /// them, the task fails with [`OutOfMemory`](crate::ErrorKind::OutOfMemory), and the error says
    /// the least limit that would do.
    pub fn workspace_limit(mut self, bytes: usize) -> Self {
        self.core.workspace_limit = Some(bytes);
        self
    }

    /// Says that the variant added last, or else each variant, may give other bits on another run.
    /// A [deterministic](crate::RuntimeBuilder::deterministic) runtime leaves it out.
    pub fn nondeterministic(mut self) -> Self {
        self.latest_variant().is_deterministic = false;
        self
    }

    /// The amount of work in a call, in any unit. Times are learned for each amount, and fitted
    /// across them. Without this it is the bytes of the data, so give it if the parameter matters.
    pub fn work(mut self, work: impl Fn(&A, &P) -> f64 + Send + Sync + 'static) -> Self {
        self.work = Some(Arc::new(work));
        self.core.has_work = true;
        self
    }

    /// Keeps the times under this name instead of the codelet's. Codelets with one model share the
    /// times of their variants of one name.
    pub fn model(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.core.model = Some(name.into().into());
        self
    }

    /// The codelet's name.
    pub fn name(&self) -> &str {
        self.core.name.as_str()
    }

    /// The variants' names, in the order in which they were added.
    pub fn variants(&self) -> impl Iterator<Item = &str> {
        self.core.variant_names()
    }

    fn add(
        mut self,
        mut variant: Variant,
        function: Option<Function<A, P>>,
        launch: Option<Query<A, P, core::Launch>>,
    ) -> Self {
        variant.kinds = variant.kinds.and(self.template.kinds);
        variant.is_deterministic = self.template.is_deterministic;
        self.core.variants.push(variant);
        // The shared tests run once for each call, not for each variant.
        self.terms.push(Terms {
            tests: Vec::new(),
            launch,
            ..self.shared.clone()
        });
        Arc::make_mut(&mut self.functions).push(function);
        self
    }

    fn latest_terms(&mut self) -> &mut Terms<A, P> {
        self.terms.last_mut().unwrap_or(&mut self.shared)
    }

    fn latest_variant(&mut self) -> &mut Variant {
        self.core.variants.last_mut().unwrap_or(&mut self.template)
    }
}

// Derived, these would ask the same of `P`.
impl<A: Access, P> Clone for Codelet<A, P> {
    fn clone(&self) -> Self {
        Self {
            core: self.core.clone(),
            work: self.work.clone(),
            features: self.features.clone(),
            shared: self.shared.clone(),
            template: self.template.clone(),
            terms: self.terms.clone(),
            functions: self.functions.clone(),
        }
    }
}

impl<A, P> Clone for Terms<A, P> {
    fn clone(&self) -> Self {
        Self {
            tests: self.tests.clone(),
            cost: self.cost.clone(),
            workspace: self.workspace.clone(),
            launch: self.launch.clone(),
        }
    }
}

impl<A: Access, P> std::fmt::Debug for Codelet<A, P> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let variants = Vec::from_iter(self.variants());
        write!(f, "Codelet({:?}, {variants:?})", self.name())
    }
}
