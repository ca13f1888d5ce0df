//! Runs kernels on the CPU, as C in vector lanes that the system's compiler builds at first use.
//!
//! A [`Loaded`] kernel holds no state of a launch. Each thread that runs it has its own scratch
//! memory, and the arrays are the caller's, which it touches only within their shapes.
#![allow(unsafe_code)]

mod compiler;
mod library;

use std::cell::Cell;
use std::ops::Range;

use anabranch_kernel::emit::lanes::{self, Plan};
use anabranch_kernel::ir::Kernel;
use anabranch_kernel::launch::{Grid, Groups};

use crate::argument::{Argument, Array};
use crate::cache::Cache;
use crate::{Artifact, Failure, Outcome, Result, stop};
pub use compiler::{Compiler, instruction_sets};
use library::Library;

/// Compiles `kernel` to be looked at. The compiler may be for another machine.
pub fn compile(kernel: &Kernel, compiler: &Compiler) -> Result<Artifact> {
    let (source, plan) = lanes::emit(kernel, compiler.set);
    let compiler = compiler.tuned_for(&plan);
    let assembly = compiler.assembly(&source.text)?;
    let binary = compiler.library(&source.text)?;
    Ok(Artifact::new(source, assembly, binary))
}

/// A kernel that is ready to run.
#[derive(Debug)]
pub struct Loaded {
    library: Library,
    plan: Plan,
}

impl Loaded {
    /// Takes `kernel` from the cache, or else compiles it and keeps it there.
    pub fn build(kernel: &Kernel, cache: &Cache, compiler: &Compiler) -> Result<Self> {
        let built = Self::find(kernel, cache, compiler, true)?;
        Ok(built.expect("it was allowed to compile"))
    }

    /// As [`Self::build`], but gives `None` for what the cache lacks unless it `may_compile`.
    pub(crate) fn find(
        kernel: &Kernel,
        cache: &Cache,
        compiler: &Compiler,
        may_compile: bool,
    ) -> Result<Option<Self>> {
        let set = compiler.set;
        if !instruction_sets().contains(&set) {
            return Err(Failure::unavailable(format!(
                "this CPU does not have {set:?}"
            )));
        }
        let (source, plan) = lanes::emit(kernel, set);
        let compiler = compiler.tuned_for(&plan);
        let load = |binary: &[u8]| {
            // SAFETY: `binary` was compiled from `source`, now or by this user under the same key.
            let from = |folder: &_| unsafe { Library::load(binary, &source.entry_name, folder) };
            // Either folder may be unwritable, or forbid running code.
            from(&std::env::temp_dir()).or_else(|error| cache.folder().map_or(Err(error), from))
        };
        let key = compiler.key(&source.text);
        if let Some(library) = cache.get(&key).and_then(|binary| load(&binary).ok()) {
            return Ok(Some(Self { library, plan }));
        } else if !may_compile {
            return Ok(None);
        }
        let binary = compiler.library(&source.text)?;
        let library = load(&binary).map_err(|error| {
            Failure::unavailable(format!("a compiled kernel could not be loaded: {error}"))
        })?;
        cache.put(&key, &binary);
        Ok(Some(Self { library, plan }))
    }

    /// Runs all of a launch whose arguments are already the `words` of its [`Plan`]. Nothing stops it.
    ///
    /// # Safety
    ///
    /// As for [`Self::run`]. The kernel has no shared or local arrays, and the launch has an item.
    #[inline]
    pub(crate) unsafe fn run_words(&self, grid: &Grid, words: &[u64]) -> Outcome {
        extern "C" fn never() -> bool {
            false
        }
        // SAFETY: it needs no scratch memory, and the caller vouches for the rest.
        unsafe { (self.library).call(words, 0..self.units(grid), std::ptr::null_mut(), never) }
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The number of pieces of a launch, which may run in any order and on any threads.
    pub fn units(&self, grid: &Grid) -> u64 {
        self.plan.units(grid)
    }

    /// Runs some of the launch's [`units`](Self::units) on this thread, up to the first fault.
    ///
    /// # Safety
    ///
    /// `grid` and `arguments` match the kernel's signature. Each array's elements can be read, and
    /// written if the kernel writes them, and meanwhile only this launch writes them or touches
    /// those that it writes.
    pub unsafe fn run(
        &self,
        grid: &Grid,
        arguments: &[Argument<*mut u8>],
        units: Range<u64>,
    ) -> Outcome {
        if units.is_empty() {
            return Ok(Ok(()));
        }
        let mut workspace = WORKSPACE.try_with(Cell::take).unwrap_or_default();
        workspace.describe(grid, arguments);
        let scratch = workspace.scratch(self.plan.scratch_bytes(grid))?;
        let step = ITEMS_BETWEEN_POLLS >> self.plan.items_in_unit(grid).ilog2();
        let mut first = units.start;
        let outcome = loop {
            let end = units.end.min(first + step);
            // SAFETY: the words and the scratch memory follow the plan, and the caller vouches for
            // the arrays.
            match unsafe {
                self.library
                    .call(&workspace.words, first..end, scratch, stop::is_requested)
            } {
                Ok(Ok(())) if end < units.end && stop::is_requested() => break Err(stop::failure()),
                Ok(Ok(())) if end < units.end => first = end,
                ended => break ended,
            }
        };
        if workspace.scratch.capacity() <= KEPT_LINES {
            // A thread that is ending has nowhere to keep it.
            let _ = WORKSPACE.try_with(|kept| kept.set(workspace));
        }
        outcome
    }
}

/// Compiled code asks whether to stop only in its loops, and a kernel may have none.
const ITEMS_BETWEEN_POLLS: u64 = 1 << 20;

/// A thread keeps this much scratch memory between launches: 4 MiB.
const KEPT_LINES: usize = 1 << 16;

thread_local! {
    static WORKSPACE: Cell<Workspace> = Cell::default();
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// What a call needs besides its arrays, kept so that launches do not allocate.
#[derive(Default)]
struct Workspace {
    words: Vec<u64>,
    scratch: Vec<CacheLine>,
}

impl Workspace {
    fn describe(&mut self, grid: &Grid, arguments: &[Argument<*mut u8>]) {
        let groups = Groups::from(grid);
        self.words.clear();
        self.words.push(groups.dimensions.into());
        self.words
            .extend([groups.count, groups.size].as_flattened());
        for argument in arguments {
            match argument {
                Argument::Number { bits, .. } => self.words.extend(bits),
                Argument::Array(Array { memory, layout, .. }) => {
                    self.words.push(memory.expose_provenance() as u64);
                    (self.words).extend(layout.shape.iter().map(|&length| length as u64));
                    (self.words).extend(layout.strides.iter().map(|&stride| stride as u64));
                }
            }
        }
    }

    fn scratch(&mut self, bytes: u64) -> Result<*mut u8> {
        let lines = usize::try_from(bytes.div_ceil(64)).unwrap_or(usize::MAX);
        if let Some(more) = lines.checked_sub(self.scratch.len()) {
            self.scratch.try_reserve_exact(more).map_err(|_| {
                Failure::beyond_limits(format!(
                    "there is no memory for {bytes} bytes of shared and local arrays"
                ))
            })?;
            self.scratch.resize(lines, CacheLine([0; 64]));
        }
        Ok(self.scratch.as_mut_ptr().cast())
    }
}
