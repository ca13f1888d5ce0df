//! One specialised kernel on one back end, and the words for how its runs end.

use std::sync::{Arc, Once};

use anabranch_engine::{ErrorKind, Failure, Runtime, Stage};
use anabranch_kernel::emit::Source;
use anabranch_kernel::ir::{self, SiteKind, Space, Statement};
use anabranch_kernel::launch::Fault;

use super::spread::RecentTimes;
use super::{Argument, Device};
use crate::cache::Cache;
use crate::driver::Loaded;
use crate::interpreter::Interpreter;
use crate::{Outcome, Result, cpu};

pub(super) struct Executable {
    pub name: Arc<str>,
    pub code: Code,
    pub shuffles: bool,
    /// Whether the order of its atomics can change its bits.
    pub is_order_dependent: bool,
    pub times: RecentTimes,
    /// A user's own source has none, and reports no faults.
    pub ir: Option<ir::Kernel>,
}

pub(super) enum Code {
    Cpu(cpu::Loaded),
    Interpreter(Interpreter),
    Checker(Interpreter),
    Device(Loaded),
}

impl Executable {
    pub fn from_ir(ir: ir::Kernel, device: Device, runtime: &Runtime) -> Result<Self> {
        let build_for_cpu = |ir, cache: &_| cpu::Loaded::build(ir, cache, &cpu::Compiler::find()?);
        let code = match (device, device.require(runtime)?) {
            (_, Some(driver)) => Code::Device(Loaded::build(driver, &ir, &open_cache(runtime))?),
            (Device::Interpreter, _) => Code::Interpreter(Interpreter::new(&ir)),
            (Device::Checker, _) => Code::Checker(Interpreter::new(&ir)),
            _ => match build_for_cpu(&ir, &open_cache(runtime)) {
                Ok(loaded) => Code::Cpu(loaded),
                // A signal ended the compiler, so the next launch asks it again.
                Err(why) if why.kind() == ErrorKind::Cancelled => return Err(why),
                Err(why) => {
                    crate::warn_of_interpreter(&why);
                    Code::Interpreter(Interpreter::new(&ir))
                }
            },
        };
        Ok(Self::new(ir.name[..].into(), code, Some(ir)))
    }

    pub fn from_source(source: &Source, device: Device, runtime: &Runtime) -> Result<Self> {
        let driver = device.require(runtime)?.expect("it is not the host");
        let code = Code::Device(Loaded::from_source(driver, source, &open_cache(runtime))?);
        Ok(Self::new(source.entry_name[..].into(), code, None))
    }

    fn new(name: Arc<str>, code: Code, ir: Option<ir::Kernel>) -> Self {
        let body = ir.as_ref().map_or(&[][..], |ir| &ir.body);
        Self {
            name,
            code,
            shuffles: ir.as_ref().is_some_and(|ir| ir.whole_runs)
                && ir::any(body, |s| matches!(s, Statement::Shuffle { .. })),
            is_order_dependent: ir.as_ref().is_some_and(ir::Kernel::is_order_dependent),
            times: RecentTimes::new(),
            ir,
        }
    }

    /// Makes the `outcome` of a run on `arguments` into a result whose failure names the kernel.
    #[inline]
    pub fn explain<T, M>(&self, outcome: Outcome<T>, arguments: &[Argument<M>]) -> Result<T> {
        match outcome {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(fault)) => Err(self.describe(fault, arguments)),
            Err(failure) => Err(failure.of_kernel(&self.name)),
        }
    }

    #[cold]
    fn describe<M>(&self, fault: Fault, arguments: &[Argument<M>]) -> Failure {
        let kernel = self
            .ir
            .as_ref()
            .expect("only generated code reports faults");
        let site = &kernel.sites[fault.site.index()];
        // An index that wrapped below zero is easier to recognise with its sign.
        let numbers @ [index, length, ..] = fault.index.map(u64::cast_signed);
        let what = match &site.kind {
            SiteKind::Bound(name) => {
                format!("index {index} is out of bounds for `{name}`, of length {length}")
            }
            SiteKind::Check(meaning) => meaning.clone(),
            SiteKind::Barrier => "a barrier failed".to_owned(),
            SiteKind::Access(array) => {
                let array = &kernel.arrays[array.index()];
                let shape = match &array.space {
                    Space::Shared(shape) | Space::Local(shape) => shape,
                    Space::Parameter(position) => arguments[*position].expect_array().shape(),
                };
                let index = numbers.iter().take(shape.len()).map(i64::to_string);
                let more = (shape.len() > numbers.len()).then(|| "...".to_owned());
                let (index, name) = (Vec::from_iter(index.chain(more)).join(", "), &array.name);
                format!("index [{index}] is out of bounds for `{name}`, of shape {shape:?}")
            }
        };
        let message = format!("stopped at {}: {what}", site.line);
        Failure::new(ErrorKind::KernelFault, Stage::Faulted, message).with_subject(&self.name)
    }
}

fn open_cache(runtime: &Runtime) -> Cache {
    static NO_CACHE: Once = Once::new();
    let cache = Cache::new(runtime.cache_folder());
    if let Err(why) = cache.folder() {
        NO_CACHE.call_once(|| crate::warn(why));
    }
    cache
}
