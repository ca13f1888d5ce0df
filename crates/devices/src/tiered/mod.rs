//! A kernel that starts at once in the block interpreter, and is compiled once that pays.
//!
//! It is for generated code that is called often on small boxes of items, so a call validates nothing
//! and takes the words that compiled code does. Both tiers give the same bits.
#![allow(unsafe_code)]

mod background;

use std::path::PathBuf;
use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use anabranch_blocks::{Argument, Blocks};
use anabranch_kernel::ParameterType;
use anabranch_kernel::emit::lanes::GRID_WORDS;
use anabranch_kernel::ir::{Kernel, Space, walk_mut};
use anabranch_kernel::launch::Grid;
use anabranch_kernel::passes::{self, Analysis};

use crate::cache::Cache;
use crate::cpu::{Compiler, Loaded};
pub use background::finish_compiling;

/// The time in the interpreter after which each [`Effort`] is made. Looking in the cache takes about a
/// millisecond. Compiling takes some hundreds, but on another thread, and serves later processes too.
const PATIENCE_NANOS: [u64; 2] = [100_000, 4_000_000];

#[derive(Clone, Copy, PartialEq)]
enum Effort {
    LookInCache,
    Compile,
}

/// A kernel for `forall` that has no checks, and no arrays but its parameters.
pub struct Tiered {
    kernel: Kernel,
    /// Where each parameter starts in the words of a call.
    first_words: Vec<usize>,
    interpreted: OnceLock<Blocks>,
    compiled: OnceLock<Loaded>,
    nanos: AtomicU64,
    /// How many efforts have been asked for.
    efforts: AtomicU8,
}

impl Tiered {
    /// The words at the start of a call, which [`Self::run`] fills in.
    pub const GRID_WORDS: usize = GRID_WORDS;

    /// Nothing is prepared until it is needed.
    pub fn new(kernel: Kernel) -> Self {
        let is_parameter = |space: &_| matches!(space, Space::Parameter(_));
        assert!(!kernel.signature.grouped && kernel.arrays.iter().all(|a| is_parameter(&a.space)));
        let mut next = GRID_WORDS;
        let first_words = kernel.signature.parameters.iter().map(|parameter| {
            let first = next;
            next += match parameter {
                ParameterType::Scalar(_) => 2,
                ParameterType::Array { axes, .. } => 1 + 2 * axes,
            };
            first
        });
        Self {
            first_words: first_words.collect(),
            kernel,
            interpreted: OnceLock::new(),
            compiled: OnceLock::new(),
            nanos: AtomicU64::new(0),
            efforts: AtomicU8::new(0),
        }
    }

    /// Whether calls now run compiled code.
    #[inline]
    pub fn is_compiled(&self) -> bool {
        self.compiled.get().is_some()
    }

    /// Counts time in the interpreter. When that is enough, another thread gets the compiled code,
    /// with the cache in `folder`.
    pub fn spend(self: &Arc<Self>, nanos: u64, folder: impl FnOnce() -> Option<PathBuf>) {
        let spent = self.nanos.fetch_add(nanos, Relaxed).saturating_add(nanos);
        let (asked, due) = (self.efforts.load(Relaxed), efforts_due(spent));
        if due > asked && background::look_up(self, folder()) {
            self.efforts.store(due, Relaxed);
        }
    }

    /// Compiles it on this thread.
    pub fn compile(&self, folder: Option<PathBuf>) {
        self.make(Effort::Compile, folder);
    }

    fn make(&self, effort: Effort, folder: Option<PathBuf>) {
        if self.is_compiled() {
            return;
        }
        let may_compile = effort == Effort::Compile;
        let found = Compiler::find().and_then(|compiler| {
            let cache = Cache::new(folder.as_deref());
            Loaded::find(&self.finished(), &cache, &compiler, may_compile)
        });
        match found {
            Ok(Some(loaded)) => drop(self.compiled.set(loaded)),
            Err(why) if may_compile && why.kind() != anabranch_engine::ErrorKind::Cancelled => {
                crate::warn_of_interpreter(&why)
            }
            _ => {}
        }
    }

    /// Without checks of indices, for which each call vouches.
    fn finished(&self) -> Kernel {
        let analysis = Analysis::new(&self.kernel);
        let finished = passes::finish(&analysis, &analysis.prove_for_all(), Default::default());
        let mut program = (*finished).clone();
        walk_mut(&mut program.body, &mut |statement| {
            if let Some(place) = statement.place_mut() {
                place.proven = (1 << place.indices.len()) - 1;
            }
        });
        Kernel::new(program).expect("leaving out checks keeps a kernel valid")
    }

    /// Runs these items on this thread, where none of the three counts is 0.
    ///
    /// # Safety
    ///
    /// After [`Self::GRID_WORDS`], `words` has each number's two parts, and each array's address, shape
    /// and strides. Every index is within its array, whose elements are as
    /// [`Kernel::run`](crate::launch::Kernel::run) asks.
    #[inline]
    pub unsafe fn run(&self, items: [usize; 3], words: &mut [u64]) {
        let items @ [x, y, z] = items.map(|count| count as u64);
        words[..GRID_WORDS].copy_from_slice(&[3, x, y, z, 1, 1, 1]);
        let dimensions = 3;
        let grid = Grid::Items { dimensions, items };
        match self.compiled.get() {
            // It has no check to fail.
            // SAFETY: the caller promises the same.
            Some(compiled) => drop(unsafe { compiled.run_words(&grid, words) }),
            // SAFETY: likewise.
            None => unsafe { self.interpret(&grid, words) },
        }
    }

    /// # Safety
    ///
    /// As for [`Self::run`].
    #[inline(never)]
    unsafe fn interpret(&self, grid: &Grid, words: &[u64]) {
        let blocks = self.interpreted.get_or_init(|| Blocks::new(&self.kernel));
        let argument = |position: usize| {
            let words = &words[self.first_words[position]..];
            match self.kernel.signature.parameters[position] {
                ParameterType::Scalar(_) => Argument::Number([words[0], words[1]]),
                ParameterType::Array { axes, .. } => Argument::Array(
                    with_exposed_provenance_mut(words[0] as usize),
                    bytemuck::cast_slice(&words[1..][..axes]),
                    bytemuck::cast_slice(&words[1 + axes..][..axes]),
                ),
            }
        };
        // SAFETY: the caller promises the same.
        let ended = unsafe { blocks.run(grid, &argument, 0..blocks.units(grid), || false) };
        ended.expect("it has no checks, and a block's values take little memory");
    }
}

fn efforts_due(nanos: u64) -> u8 {
    PATIENCE_NANOS
        .iter()
        .filter(|&&least| nanos >= least)
        .count() as u8
}
