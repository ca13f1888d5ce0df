//! A kernel and all that has been built from it: validates a launch, and finds or builds its code.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use anabranch_engine::{DeviceKind, ErrorKind, Failure, Runtime, Stage};
use anabranch_kernel::emit::items::{self, Language};
use anabranch_kernel::launch::{Grid, SHUFFLE_WIDTH};
use anabranch_kernel::{emit, ir, passes, syntax};

use super::definition::{Definition, require_supported};
use super::executable::{Code, Executable};
use super::variants::{Numbers, Variants};
use super::watch::Watch;
use super::{Argument, Array, Chain, Device, Extent, Function, Parameter, Target};
use crate::cache::Key;
use crate::interpreter::Location;
use crate::{Artifact, Result, lock};

/// A kernel that can be launched. Nothing is checked or compiled until the types are known.
pub struct Kernel {
    name: Arc<str>,
    definition: Definition,
    specialisations: Chain<Specialisation>,
    pub(super) reductions: Chain<super::reduction::Derived>,
    has_fallen_back: AtomicBool,
}

/// The kernel for one signature and back end.
struct Specialisation {
    parameters: Box<[Parameter]>,
    grouped: bool,
    has_origin: bool,
    device: Device,
    /// What [`Kernel::identify`] gives. Only those for the CPU without an origin are asked.
    code: OnceLock<Result<u64>>,
    /// What [`Kernel::needs_old_values`] gives. The same ones are asked.
    needs_old_values: OnceLock<Vec<bool>>,
    /// Empty after a failure, so that the next launch tries again.
    prepared: OnceLock<Prepared>,
    /// Held while a user's own source is compiled.
    building: Mutex<()>,
}

enum Prepared {
    Ir(Box<Variants>, Box<Watch>),
    Source(Arc<Executable>),
}

impl Kernel {
    /// A kernel that is checked anew for each list of argument types.
    pub fn from_syntax(function: syntax::Function) -> Self {
        Self::new(function.name[..].into(), Definition::Syntax(function))
    }

    /// A kernel whose arguments must have the types and axes of its signature. Any strides will do.
    pub fn from_ir(kernel: ir::Kernel) -> Self {
        Self::new(kernel.name[..].into(), Definition::Ir(kernel))
    }

    /// A user's own source for devices of one `kind`, which is launched by groups. In CUDA and HIP
    /// the function `entry` is `extern "C"`. It gets a pointer to each array, in row-major order.
    ///
    /// # Safety
    ///
    /// Every launch gives the function the arguments that it takes. It touches nothing outside its
    /// arrays, and writes only the writable ones.
    #[allow(unsafe_code)]
    pub unsafe fn from_source(
        kind: DeviceKind,
        text: impl Into<String>,
        entry: impl Into<String>,
    ) -> Self {
        let (text, entry_name) = (text.into(), entry.into());
        let code = Key::new([&kind.to_string(), &text, &entry_name]).short();
        let (name, source) = (entry_name[..].into(), emit::Source { entry_name, text });
        Self::new(name, Definition::Source { kind, source, code })
    }

    /// A library variant. It can only be prepared and queued, and its extent means nothing.
    pub fn from_function(name: Arc<str>, function: Function) -> Self {
        Self::new(name, Definition::Library(function))
    }

    fn new(name: Arc<str>, definition: Definition) -> Self {
        Self {
            name,
            definition,
            specialisations: Chain::new(),
            reductions: Chain::new(),
            has_fallen_back: AtomicBool::new(false),
        }
    }

    /// The user's name for the kernel.
    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// Whether it is a user's own source.
    #[inline]
    pub fn is_source(&self) -> bool {
        matches!(self.definition, Definition::Source { .. })
    }

    /// Whether it is a library variant.
    #[inline]
    pub fn is_library(&self) -> bool {
        self.function().is_some()
    }

    /// Whether our own compiler makes its code, and so knows what it does.
    #[inline]
    pub fn is_portable(&self) -> bool {
        matches!(self.definition, Definition::Syntax(_) | Definition::Ir(_))
    }

    /// Whether it can find the elements of these arrays. A user's own source is told of no strides,
    /// and BLAS takes none that is 0.
    pub fn suits<M>(&self, arguments: &[Argument<M>]) -> bool {
        let mut arrays = arguments.iter().filter_map(Argument::array);
        match &self.definition {
            Definition::Source { .. } => arrays.all(Array::is_row_major_on_device),
            Definition::Library(function) if function.uses_blas => !arrays.any(Array::is_broadcast),
            _ => true,
        }
    }

    /// Whether each array must have an allocation to itself, with no gaps. An array that is shared with
    /// another library would otherwise keep any strides, which a library variant need not expect.
    #[inline]
    pub fn needs_packed<M>(&self, arguments: &[Argument<M>]) -> bool {
        let mut arrays = arguments.iter().filter_map(Argument::array);
        match self.function() {
            Some(function) => function.is_packed || !arrays.all(Array::is_like_a_part),
            None => self.is_source(),
        }
    }

    #[inline]
    pub(super) fn function(&self) -> Option<&Function> {
        match &self.definition {
            Definition::Library(function) => Some(function),
            _ => None,
        }
    }

    /// A hash of the launch's code, or why it can run nowhere. This compiles nothing.
    ///
    /// Cost models are filed under the hash. It changes with the kernel and the functions that it
    /// calls, but not with their lines or paths, nor with the launch's origin.
    pub fn identify<M>(&self, extent: Extent, arguments: &[Argument<M>]) -> Result<u64> {
        if let Definition::Source { code, .. } | Definition::Library(Function { code, .. }) =
            self.definition
        {
            return Ok(code);
        }
        extent.grid().map_err(|why| self.invalid(why))?;
        let found =
            self.specialisation(Device::Cpu, extent.is_grouped(), false, (arguments, false));
        let code = found.code.get_or_init(|| {
            let kernel = self
                .definition
                .specialise(&found.parameters, found.grouped)?;
            // Any target's source would do: it holds all of the code, and no line.
            Ok(Key::new([items::emit(&kernel, Language::Cuda).text]).short())
        });
        code.clone()
            .map_err(|failure| failure.of_kernel(&self.name))
    }

    /// Whether it may read an element of the array at `position` before it has stored that. A user's
    /// own code is trusted not to, and a launch that is not valid reads nothing.
    pub fn needs_old_values<M>(
        &self,
        extent: Extent,
        arguments: &[Argument<M>],
        position: usize,
    ) -> bool {
        if !self.is_portable() {
            return false;
        }
        let found =
            self.specialisation(Device::Cpu, extent.is_grouped(), false, (arguments, false));
        let needed = found.needs_old_values.get_or_init(|| {
            let kernel = (self.definition).specialise(&found.parameters, found.grouped);
            kernel.map_or(Vec::new(), |kernel| kernel.needs_old_values())
        });
        needed.get(position) == Some(&true)
    }

    /// Whether the interpreter has had to take the CPU's place, for want of a working C compiler.
    #[inline]
    pub fn has_fallen_back(&self) -> bool {
        self.has_fallen_back.load(Relaxed)
    }

    /// Validates a launch, and compiles its code unless an earlier one has. Each way to run a launch
    /// does the same first, which is cheap after this.
    pub fn prepare<M>(
        &self,
        runtime: &Runtime,
        device: Device,
        extent: Extent,
        arguments: &[Argument<M>],
    ) -> Result {
        if let Some(function) = self.function() {
            return function.prepare(runtime, device);
        }
        self.validate(runtime, device, &extent, arguments, false)
            .map(drop)
    }

    /// Its IR for these parameters, from which another kernel can be derived.
    pub fn specialise(&self, parameters: &[Parameter], grouped: bool) -> Result<ir::Kernel> {
        (self.definition.specialise(parameters, grouped))
            .map_err(|failure| failure.of_kernel(&self.name))
    }

    /// Compiles for a device that need not be present. The code is for groups if `grouped`, or if
    /// the kernel needs them.
    pub fn compile(
        &self,
        target: &Target,
        parameters: &[Parameter],
        grouped: bool,
    ) -> Result<Artifact> {
        (self.definition.specialise(parameters, grouped))
            .or_else(|_| self.definition.specialise(parameters, true))
            .and_then(|kernel| {
                let analysis = passes::Analysis::new(&kernel);
                target.compile(&passes::finish(
                    &analysis,
                    &analysis.prove_for_all(),
                    Default::default(),
                ))
            })
            .map_err(|failure| failure.of_kernel(&self.name))
    }

    /// Likewise, but the code is what this launch would run, with the checks that it needs.
    pub fn compile_launch<M>(
        &self,
        target: &Target,
        extent: Extent,
        arguments: &[Argument<M>],
    ) -> Result<Artifact> {
        let grid = extent.grid().map_err(|why| self.invalid(why))?;
        if grid.global_size().contains(&0) {
            return Err(self.invalid("it has no items, so it needs no code"));
        }
        let device = target.device();
        let wanted = self.specialisation(
            device,
            extent.is_grouped(),
            extent.origin().is_some(),
            (arguments, false),
        );
        let launch = Numbers {
            grid,
            arguments,
            origin: extent.origin().unwrap_or_default(),
            is_on_device: false,
        };
        (self.ir(wanted))
            .and_then(|kernel| target.compile(&Variants::new(&kernel, device).finished(&launch)))
            .map_err(|failure| failure.of_kernel(&self.name))
    }

    /// The code and the grid of a launch that is about to run, unless it is invalid or races. Arrays
    /// on the host have been lent to it, so they can be read.
    #[inline]
    pub(super) fn plan<'a, M: Location>(
        &'a self,
        runtime: &Runtime,
        device: Device,
        extent: &'a Extent,
        arguments: &[Argument<M>],
    ) -> Result<Option<Plan<'a>>> {
        let plan = self.validate(runtime, device, extent, arguments, !M::IS_ON_HOST)?;
        if let Some(Plan {
            watch: Some(watch),
            grid,
            ..
        }) = plan
            && watch.suspects(grid)
        {
            let origin = extent.origin().unwrap_or_default();
            // SAFETY: only the unsafe functions that run a launch come here, with what they were lent.
            #[allow(unsafe_code)]
            let rehearsed = unsafe { watch.rehearse(grid, origin, arguments) };
            rehearsed.map_err(|race| race.of_kernel(&self.name))?;
        }
        Ok(plan)
    }

    /// The code and the grid of a valid launch. With no items there is nothing to run.
    #[inline]
    fn validate<'a, M>(
        &'a self,
        runtime: &Runtime,
        device: Device,
        extent: &'a Extent,
        mut arguments: &[Argument<M>],
        is_on_device: bool,
    ) -> Result<Option<Plan<'a>>> {
        let grid = extent.grid().map_err(|why| self.invalid(why))?;
        device
            .require(runtime)
            .map_err(|why| why.with_subject(&self.name))?;
        if let Definition::Source { kind, .. } = self.definition {
            self.validate_source(kind, device, extent, arguments)?;
            // Its code is the same for all arguments.
            arguments = &[];
        }
        if grid.global_size().contains(&0) {
            return Ok(None);
        }
        let (grouped, has_origin) = (extent.is_grouped(), extent.origin().is_some());
        let specialisation =
            self.specialisation(device, grouped, has_origin, (arguments, is_on_device));
        let origin = extent.origin().unwrap_or_default();
        let (executable, watch) = (self.code(
            specialisation,
            runtime,
            &Numbers {
                grid,
                arguments,
                origin,
                is_on_device,
            },
        ))
        .map_err(|failure| failure.of_kernel(&self.name))?;
        if executable.is_order_dependent && runtime.is_deterministic() {
            let why = "depends on the order of its atomics, which ANABRANCH_DETERMINISTIC refuses: \
                       add integers, or give each group an element of its own";
            let failure = Failure::new(ErrorKind::Nondeterministic, Stage::Invalid, why);
            return Err(failure.with_subject(&self.name));
        }
        if let Grid::Groups { size, .. } = grid
            && executable.shuffles
            && let items = size.iter().product::<u64>()
            && !items.is_multiple_of(SHUFFLE_WIDTH)
        {
            return Err(self.invalid(format_args!(
                "it shuffles, so a group must have a multiple of {SHUFFLE_WIDTH} items, not {items}"
            )));
        }
        Ok(Some(Plan {
            executable,
            watch,
            grid,
        }))
    }

    #[inline]
    fn specialisation<M>(
        &self,
        device: Device,
        grouped: bool,
        has_origin: bool,
        (arguments, is_on_device): (&[Argument<M>], bool),
    ) -> &Specialisation {
        let to_be_packed = device.kind() != DeviceKind::Cpu && !is_on_device;
        let parameters = || {
            arguments
                .iter()
                .map(|argument| argument.parameter(to_be_packed))
        };
        self.specialisations.find_or_add(
            |known| {
                (known.device, known.grouped, known.has_origin) == (device, grouped, has_origin)
                    && parameters().eq(known.parameters.iter().copied())
            },
            || Specialisation {
                parameters: parameters().collect(),
                grouped,
                has_origin,
                device,
                code: OnceLock::new(),
                needs_old_values: OnceLock::new(),
                prepared: OnceLock::new(),
                building: Mutex::new(()),
            },
        )
    }

    #[inline(never)]
    fn validate_source<M>(
        &self,
        kind: DeviceKind,
        device: Device,
        extent: &Extent,
        arguments: &[Argument<M>],
    ) -> Result {
        if device.kind() != kind || kind == DeviceKind::Cpu {
            let why = format!("is for {kind}, not {device}");
            return Err(Failure::unavailable(why).with_subject(&self.name));
        }
        require_supported(arguments.iter().map(|argument| argument.parameter(false)))
            .map_err(|failure| failure.of_kernel(&self.name))?;
        Err(self.invalid(if !extent.is_grouped() {
            "it needs `groups`, not `forall`"
        } else if extent.origin().is_some() {
            "it is your own source, which cannot be given an origin"
        } else if !self.suits(arguments) {
            "it is your own source, so its arrays must be in row-major order"
        } else {
            return Ok(());
        }))
    }

    #[inline]
    fn code<'s, M>(
        &self,
        wanted: &'s Specialisation,
        runtime: &Runtime,
        launch: &Numbers<M>,
    ) -> Result<(&'s Arc<Executable>, Option<&'s Watch>)> {
        let prepared = match wanted.prepared.get() {
            Some(prepared) => prepared,
            None => self.prepare_code(wanted, runtime)?,
        };
        let (variants, watch) = match prepared {
            Prepared::Ir(variants, watch) => (variants, &**watch),
            Prepared::Source(executable) => return Ok((executable, None)),
        };
        let executable = variants.get(runtime, launch)?;
        if wanted.device == Device::Cpu && matches!(executable.code, Code::Interpreter(_)) {
            self.has_fallen_back.store(true, Relaxed);
        }
        // The checker finds every race, and says more of it.
        Ok((
            executable,
            Some(watch).filter(|_| wanted.device != Device::Checker),
        ))
    }

    #[cold]
    fn prepare_code<'s>(
        &self,
        wanted: &'s Specialisation,
        runtime: &Runtime,
    ) -> Result<&'s Prepared> {
        if let Definition::Source { source, .. } = &self.definition {
            let _alone = lock(&wanted.building);
            if let Some(prepared) = wanted.prepared.get() {
                return Ok(prepared);
            }
            let executable = Executable::from_source(source, wanted.device, runtime)?;
            return Ok(wanted
                .prepared
                .get_or_init(|| Prepared::Source(executable.into())));
        }
        let kernel = self.ir(wanted)?;
        let prepared = Prepared::Ir(
            Variants::new(&kernel, wanted.device).into(),
            Watch::new(&kernel).into(),
        );
        Ok(wanted.prepared.get_or_init(|| prepared))
    }

    fn ir(&self, wanted: &Specialisation) -> Result<ir::Kernel> {
        let kernel = (self.definition).specialise(&wanted.parameters, wanted.grouped)?;
        Ok(if wanted.has_origin {
            passes::add_origin(&kernel)
        } else {
            kernel
        })
    }

    #[cold]
    pub(super) fn invalid(&self, why: impl std::fmt::Display) -> Failure {
        Failure::invalid_launch(why).of_kernel(&self.name)
    }
}

/// A valid launch with at least one item, and its code.
#[derive(Clone, Copy)]
pub(super) struct Plan<'a> {
    pub executable: &'a Arc<Executable>,
    pub grid: &'a Grid,
    watch: Option<&'a Watch>,
}
