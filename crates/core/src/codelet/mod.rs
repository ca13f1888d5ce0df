//! Named operations with several variants.
//!
//! A [`Codelet`] is plain data. Whatever the program computes for one call, such as whether a variant
//! applies, the front end answers as a [`Call`].

mod call;
mod eligible;

use anabranch_engine::{DeviceKind, Name, Runtime};
use anabranch_model::{ModelError, Samples, program_code};

use crate::{Footprint, Guide, Kinds, Launch};

/// An operation, and the variants that compute it.
#[derive(Clone)]
pub struct Codelet {
    /// That of its tasks, unless they are given another.
    pub name: Name,
    /// That of its tasks in traces, as `0xRRGGBB`.
    pub color: Option<u32>,
    /// The name that its times are kept under, if it shares them with other codelets.
    pub model: Option<Name>,
    /// The most bytes that a variant may allocate.
    pub workspace_limit: Option<usize>,
    /// In order of preference.
    pub variants: Vec<Variant>,
    /// Whether its calls state their amount of work.
    pub has_work: bool,
    /// It counts only once there are [features](Self::set_features).
    pub guide: Guide,
    has_features: bool,
}

/// One way to compute a codelet.
#[derive(Clone)]
pub struct Variant {
    /// For traces, cost models and errors.
    pub name: Name,
    /// Whether a call makes a [`Launch`] for it. Otherwise it is a function for the CPU.
    pub is_kernel: bool,
    /// The kinds of device that can run it.
    pub kinds: Kinds,
    /// Whether it gives the same bits on every run.
    pub is_deterministic: bool,
    /// Whether it runs only on the devices whose vendor's BLAS is in use.
    pub uses_blas: bool,
}

/// What the program says of one call. A variant is named by its position in the codelet.
pub trait Call {
    /// Whether the variant can compute this call. Without one, whether the codelet can.
    fn applies(&self, _variant: Option<usize>) -> bool {
        true
    }

    /// The bytes that the variant allocates for itself.
    fn workspace(&self, _variant: usize) -> usize {
        0
    }

    /// The seconds that the variant takes on this kind of device, if they are not to be learned.
    fn cost(&self, _variant: usize, _kind: DeviceKind) -> Option<f64> {
        None
    }

    /// A hash of the code of a variant that is a function. Its times are kept under that.
    fn code(&self, _variant: usize) -> u64 {
        program_code()
    }

    /// Adds the call's work and features.
    fn describe(&self, _footprint: &mut Footprint) {}

    /// The launch of a variant that is a kernel.
    fn launch(&self, _variant: usize) -> Option<Launch> {
        None
    }
}

/// A call of which nothing is said.
impl Call for () {}

impl Variant {
    /// A function for the CPU.
    pub fn function(name: Name) -> Self {
        Self {
            is_kernel: false,
            ..Self::kernel(name, Kinds::CPU)
        }
    }

    /// A kernel or a library variant, for these kinds of device.
    pub fn kernel(name: Name, kinds: Kinds) -> Self {
        Self {
            name,
            is_kernel: true,
            kinds,
            is_deterministic: true,
            uses_blas: false,
        }
    }

    /// A library variant of our own, which calls the vendor's BLAS on any device.
    pub fn blas() -> Self {
        Self {
            uses_blas: true,
            ..Self::kernel(Name::Static("blas"), Kinds::of(DeviceKind::DEVICES))
        }
    }
}

impl Codelet {
    /// A codelet with no variants yet.
    pub fn new(name: Name) -> Self {
        Self {
            name,
            color: None,
            model: None,
            workspace_limit: None,
            variants: Vec::new(),
            has_work: false,
            has_features: false,
            guide: Guide::default(),
        }
    }

    /// Names the numbers that each call [describes](Call::describe) itself by.
    pub fn set_features(&mut self, names: Vec<String>) {
        self.guide.features = names;
        self.has_features = true;
    }

    /// The `usable` variant that the network expects to be fastest on the CPU, if it can tell.
    /// `values` are the features in order, and then any work.
    pub fn choose(
        &self,
        runtime: &Runtime,
        values: &[f64],
        usable: impl Fn(&str) -> bool,
    ) -> Option<&str> {
        if values.len() != self.value_count() {
            return None;
        }
        let forecast =
            (self.guide).forecast(runtime, self.model_name(), None, runtime.threads(), values)?;
        let must_repeat = runtime.is_deterministic();
        let allowed = (self.variants.iter()).filter(|v| !must_repeat || v.is_deterministic);
        let names = Vec::from_iter(allowed.map(|v| v.name.as_str()).filter(|v| usable(v)));
        Some(names[forecast.fastest(names.iter().copied())?])
    }

    /// An empty table for its timings on `runtime`'s CPU, if it has features.
    pub fn samples(&self, runtime: &Runtime) -> Option<Result<Samples, ModelError>> {
        let names = self.guide.names().take(self.value_count());
        let key = self.guide.key(self.model_name(), None, runtime.threads());
        (self.has_features).then(|| Samples::new(key, names.map(str::to_owned).collect()))
    }

    /// The variants' names, in order.
    pub fn variant_names(&self) -> impl Iterator<Item = &str> {
        self.variants.iter().map(|variant| variant.name.as_str())
    }

    fn value_count(&self) -> usize {
        self.guide.features.len() + usize::from(self.has_work)
    }

    fn model_name(&self) -> &str {
        self.model.as_ref().unwrap_or(&self.name).as_str()
    }
}
