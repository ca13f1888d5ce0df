//! Reusable task bodies with several variants.

use std::borrow::Cow;
use std::sync::Arc;

use anabranch_engine::{Fault, Name};

use crate::{Access, BoxError, ErrorKind, Flow, Result, Task, With, WorkerKind};

type Body<A, P> = dyn Fn(<A as Access>::View<'_>, &P) -> Result<(), BoxError> + Send + Sync;
type Test<A, P> = dyn Fn(&A, &P) -> bool + Send + Sync;

/// A named operation with the access list `A`, the parameter `P`, and one or more variants that
/// compute the same thing. A call runs the first variant that applies.
///
/// ```
/// use anabranch::{Codelet, Data, Runtime, Update};
///
/// let scale = Codelet::<Update<Data<[f64]>>, f64>::new("scale")
///     .color(0x4080ff)
///     .cpu("clear", |x, _| x.fill(0.0))
///     .when(|_, &factor| factor == 0.0)
///     .cpu("multiply", |x, factor| x.iter_mut().for_each(|x| *x *= factor));
///
/// let mut x = [1.0, 2.0];
/// Runtime::new()?.flow(|f| {
///     let x = f.borrow_mut(&mut x[..]);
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
    /// The tests that come before any variant, and so hold for all.
    tests: Vec<Arc<Test<A, P>>>,
    variants: Vec<Variant<A, P>>,
}

struct Variant<A: Access, P> {
    name: Name,
    kind: WorkerKind,
    tests: Vec<Arc<Test<A, P>>>,
    body: Arc<Body<A, P>>,
}

impl<A: Access, P> Codelet<A, P> {
    /// A codelet with no variants yet. Its tasks have its name unless they are given another.
    pub fn new(name: impl Into<Cow<'static, str>>) -> Self {
        Self {
            name: name.into().into(),
            color: None,
            tests: Vec::new(),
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
        mut self,
        name: impl Into<Cow<'static, str>>,
        body: impl Fn(A::View<'_>, &P) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.variants.push(Variant {
            name: name.into().into(),
            kind: WorkerKind::Cpu,
            tests: Vec::new(),
            body: Arc::new(body),
        });
        self
    }

    /// Limits the variant added last, or before any is added the whole codelet, to calls that pass
    /// `test`. It runs at submission, and sees the accesses' shapes and the parameter.
    pub fn when(mut self, test: impl Fn(&A, &P) -> bool + Send + Sync + 'static) -> Self {
        let last = self.variants.last_mut().map(|last| &mut last.tests);
        last.unwrap_or(&mut self.tests).push(Arc::new(test));
        self
    }

    /// The codelet's name.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// Each variant's name and kind of worker, in the order in which they are tried.
    pub fn variants(&self) -> impl Iterator<Item = (&str, WorkerKind)> {
        (self.variants.iter()).map(|variant| (variant.name.as_str(), variant.kind))
    }

    fn choose(&self, accesses: &A, parameter: &P) -> Result<&Variant<A, P>, Fault> {
        let pass = |tests: &[Arc<Test<A, P>>]| tests.iter().all(|test| test(accesses, parameter));
        let chosen = pass(&self.tests).then(|| self.variants.iter().find(|v| pass(&v.tests)));
        chosen.flatten().ok_or_else(|| {
            let names: Vec<_> = self.variants().map(|(name, _)| name).collect();
            let codelet = self.name();
            let message =
                format!("cannot run: no variant of {codelet:?} applies, out of {names:?}");
            Fault::new(ErrorKind::NoWorker, message)
        })
    }
}

impl<'env> Flow<'env> {
    /// Submits a task that runs `codelet`.
    #[track_caller]
    pub fn call<A: Access, P: Send + 'env>(
        &mut self,
        codelet: &Codelet<A, P>,
        accesses: A,
        parameter: P,
    ) -> Task {
        self.with().call(codelet, accesses, parameter)
    }
}

impl<'env> With<'_, 'env> {
    /// Submits a task that runs `codelet`. See [`Flow::call`].
    pub fn call<A: Access, P: Send + 'env>(
        mut self,
        codelet: &Codelet<A, P>,
        accesses: A,
        parameter: P,
    ) -> Task {
        let options = &mut self.options;
        if options.origin.name.as_str().is_empty() {
            options.origin.name = codelet.name.clone();
        }
        options.color = options.color.or(codelet.color);
        match codelet.choose(&accesses, &parameter) {
            Ok(Variant { name, body, .. }) => {
                if self.flow.core.is_traced() {
                    options.set_variant(name.clone());
                }
                let body = body.clone();
                self.try_task(accesses, move |views| body(views, &parameter))
            }
            Err(fault) => {
                options.refuse(fault);
                self.task(accesses, |_| ())
            }
        }
    }
}

impl<A: Access, P> Clone for Codelet<A, P> {
    fn clone(&self) -> Self {
        let variant = |variant: &Variant<A, P>| Variant {
            name: variant.name.clone(),
            kind: variant.kind,
            tests: variant.tests.clone(),
            body: variant.body.clone(),
        };
        Self {
            name: self.name.clone(),
            color: self.color,
            tests: self.tests.clone(),
            variants: self.variants.iter().map(variant).collect(),
        }
    }
}

impl<A: Access, P> std::fmt::Debug for Codelet<A, P> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let variants: Vec<_> = self.variants().collect();
        write!(f, "Codelet({:?}, {variants:?})", self.name())
    }
}
