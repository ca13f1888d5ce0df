//! Reusable task bodies with several variants.
//!
//! Ownership: nothing here is unsafe but the promise that [`Codelet::source`] asks for.
#![allow(unsafe_code)]

mod call;
mod features;
mod offers;
mod tuner;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use anabranch_devices::launch::{Extent, Source};
use anabranch_engine::{Fault, Name};
use ndarray::{Dimension, IntoDimension};

pub(crate) use offers::Demands;
pub use tuner::Tuner;

use crate::access::Binder;
use crate::choice::{Guide, Kinds};
use crate::kernel::call::{Code, KernelCall, OnHost};
use crate::kernel::operands::select;
use crate::{Access, BoxError, DeviceKind, Launch, Result, TaskArguments, Team};

type Closure<A, P> =
    dyn Fn(<A as Access>::View<'_>, &P, &mut Team<'_>) -> Result<(), BoxError> + Send + Sync;
type Launcher<A, P> =
    dyn Fn(A, &P, &mut Binder<'_>, OnHost) -> Result<KernelCall, Fault> + Send + Sync;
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
    name: Name,
    color: Option<u32>,
    shared_model: Option<Name>,
    work: Option<Query<A, P, f64>>,
    features: Option<Query<A, P, Vec<f64>>>,
    /// Counts only with `features`.
    guide: Arc<Guide>,
    workspace_limit: Option<usize>,
    /// Those that come before any variant, and so hold for all.
    terms: Terms<A, P>,
    variants: Vec<Arc<Variant<A, P>>>,
}

struct Variant<A: Access, P> {
    name: Name,
    terms: Terms<A, P>,
    body: Body<A, P>,
}

struct Terms<A, P> {
    tests: Vec<Query<A, P, bool>>,
    kinds: Kinds,
    cost: Option<CostFunction<A, P>>,
    workspace: Option<Query<A, P, usize>>,
    is_deterministic: bool,
}

enum Body<A: Access, P> {
    Closure(Arc<Closure<A, P>>),
    Kernel(Arc<Launcher<A, P>>),
    Source(Arc<Launcher<A, P>>),
}

impl<A: Access, P> Codelet<A, P> {
    /// A codelet with no variants yet. Its tasks have its name unless they are given another.
    pub fn new(name: impl Into<Cow<'static, str>>) -> Self {
        Self {
            name: name.into().into(),
            color: None,
            shared_model: None,
            work: None,
            features: None,
            guide: Arc::default(),
            workspace_limit: None,
            terms: Terms::on(Kinds::ALL),
            variants: Vec::new(),
        }
    }

    /// Its tasks' color in traces, as `0xRRGGBB`.
    pub fn color(mut self, color: u32) -> Self {
        self.color = Some(color);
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
        self.add(name.into(), Kinds::CPU, Body::Closure(Arc::new(body)))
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
        let name = name.into();
        let launcher = launcher(name.clone(), move |accesses, parameter| {
            let (launch, arguments) = launch(accesses, parameter);
            (
                Code::Compiled(launch.kernel.family),
                launch.extent,
                arguments,
            )
        });
        self.add(name, Kinds::ALL, Body::Kernel(launcher))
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
        let (source, name) = (Arc::new(Source::new(kind, text, entry)), entry.to_owned());
        let launcher = launcher(name.clone().into(), move |accesses, parameter| {
            let (groups, size, arguments) = launch(accesses, parameter);
            let (groups, size) = (groups.into_dimension(), size.into_dimension());
            let extent = Extent::groups(groups.slice(), size.slice());
            (Code::Own(source.clone()), extent, arguments)
        });
        let kinds = Kinds::of(&[kind]).and(Kinds::of(DeviceKind::DEVICES));
        self.add(name.into(), kinds, Body::Source(launcher))
    }

    /// Limits the variant added last, or before any is added the whole codelet, to calls that pass
    /// `test`. It runs at submission, and sees the accesses' shapes and the parameter.
    pub fn when(mut self, test: impl Fn(&A, &P) -> bool + Send + Sync + 'static) -> Self {
        self.latest_terms().tests.push(Arc::new(test));
        self
    }

    /// Limits the variant added last, or else the whole codelet, to workers of these kinds.
    pub fn on_kinds(mut self, kinds: &[DeviceKind]) -> Self {
        let terms = self.latest_terms();
        terms.kinds = terms.kinds.and(Kinds::of(kinds));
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
    /// They are compared with any [limit](Self::workspace_limit). The default is 0.
    pub fn workspace(mut self, bytes: impl Fn(&A, &P) -> usize + Send + Sync + 'static) -> Self {
        self.latest_terms().workspace = Some(Arc::new(bytes));
        self
    }

    /// Leaves out the variants whose [workspace](Self::workspace) is over `bytes`. If that is all of
    /// them, the task fails with [`OutOfMemory`](crate::ErrorKind::OutOfMemory), and the error says
    /// the least limit that would do.
    pub fn workspace_limit(mut self, bytes: usize) -> Self {
        self.workspace_limit = Some(bytes);
        self
    }

    /// Says that the variant added last, or else each variant, may give other bits on another run.
    /// A [deterministic](crate::RuntimeBuilder::deterministic) runtime leaves it out.
    pub fn nondeterministic(mut self) -> Self {
        self.latest_terms().is_deterministic = false;
        self
    }

    /// The amount of work in a call, in any unit. Times are learned for each amount, and fitted
    /// across them. Without this it is the bytes of the data, so give it if the parameter matters.
    pub fn work(mut self, work: impl Fn(&A, &P) -> f64 + Send + Sync + 'static) -> Self {
        self.work = Some(Arc::new(work));
        self
    }

    /// Keeps the times under this name instead of the codelet's. Codelets with one model share the
    /// times of their variants of one name.
    pub fn model(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.shared_model = Some(name.into().into());
        self
    }

    /// The codelet's name.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// The variants' names, in the order in which they were added.
    pub fn variants(&self) -> impl Iterator<Item = &str> {
        self.variants.iter().map(|variant| variant.name.as_str())
    }

    /// As [`Self::kernel`], with operands that `launcher` has checked against the accesses.
    pub(crate) fn untyped_kernel(self, name: String, launcher: Arc<Launcher<A, P>>) -> Self {
        self.add(name.into(), Kinds::ALL, Body::Kernel(launcher))
    }

    /// The name that its times are kept under.
    fn subject(&self) -> &str {
        self.shared_model.as_ref().unwrap_or(&self.name).as_str()
    }

    fn add(mut self, name: Cow<'static, str>, kinds: Kinds, body: Body<A, P>) -> Self {
        let (name, terms) = (name.into(), Terms::on(kinds));
        self.variants.push(Arc::new(Variant { name, terms, body }));
        self
    }

    fn latest_terms(&mut self) -> &mut Terms<A, P> {
        let latest = self
            .variants
            .last_mut()
            .map(|v| &mut Arc::make_mut(v).terms);
        latest.unwrap_or(&mut self.terms)
    }
}

fn launcher<A: Access, P, K, Arguments: TaskArguments<K>>(
    name: Cow<'static, str>,
    launch: impl Fn(A, &P) -> (Code, Extent, Arguments) + Send + Sync + 'static,
) -> Arc<Launcher<A, P>> {
    Arc::new(move |accesses, parameter, binder, on_host| {
        let (code, extent, arguments) = launch(accesses, parameter);
        let operands = select(arguments, binder, &name)?;
        Ok(KernelCall::new(code, extent, operands, on_host))
    })
}

impl<A, P> Terms<A, P> {
    fn on(kinds: Kinds) -> Self {
        Self {
            tests: Vec::new(),
            kinds,
            cost: None,
            workspace: None,
            is_deterministic: true,
        }
    }

    fn admit(&self, accesses: &A, parameter: &P) -> bool {
        self.tests.iter().all(|test| test(accesses, parameter))
    }
}

// Derived, these would ask the same of `P`.
impl<A: Access, P> Clone for Codelet<A, P> {
    fn clone(&self) -> Self {
        Self {
            name: self.name.clone(),
            color: self.color,
            shared_model: self.shared_model.clone(),
            work: self.work.clone(),
            features: self.features.clone(),
            guide: self.guide.clone(),
            workspace_limit: self.workspace_limit,
            terms: self.terms.clone(),
            variants: self.variants.clone(),
        }
    }
}

impl<A: Access, P> Clone for Variant<A, P> {
    fn clone(&self) -> Self {
        Self {
            name: self.name.clone(),
            terms: self.terms.clone(),
            body: match &self.body {
                Body::Closure(closure) => Body::Closure(closure.clone()),
                Body::Kernel(launcher) => Body::Kernel(launcher.clone()),
                Body::Source(launcher) => Body::Source(launcher.clone()),
            },
        }
    }
}

impl<A, P> Clone for Terms<A, P> {
    fn clone(&self) -> Self {
        Self {
            tests: self.tests.clone(),
            kinds: self.kinds,
            cost: self.cost.clone(),
            workspace: self.workspace.clone(),
            is_deterministic: self.is_deterministic,
        }
    }
}

impl<A: Access, P> std::fmt::Debug for Codelet<A, P> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let variants: Vec<_> = self.variants().collect();
        write!(f, "Codelet({:?}, {variants:?})", self.name())
    }
}
