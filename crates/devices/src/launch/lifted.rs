//! Runs a loop that was lifted out of a sequential program, on the CPU.
//!
//! Its first three parameters are ours. The *state* is a row of words, in which a stop leaves its results.
//! The *partials* have a row for each chunk of a parallel loop. The third is the address of the *arena*,
//! the memory for the arrays that the loop makes.
//!
//! A parallel loop is called in three phases, which the first word of the state names. The first counts
//! the turns, the second runs some chunks of them, and the last merges the partials in order.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anabranch_base::{Counter, ElementType};
use anabranch_engine::{Error, Failure, Runtime};
use anabranch_kernel::ir::{self, SiteKind};
use anabranch_kernel::launch::Grid;
use memmap2::{MmapMut, MmapOptions};
use smallvec::{SmallVec, smallvec};

use super::executable::{Code, Executable};
use super::run::ParallelRun;
use super::spread::{self, Threads};
use super::variants::{Numbers, Variants};
use super::{Argument, Array, Device};
use crate::{Result, cpu, lock};

/// The chunks depend on the number of turns alone, so a reduction has the same bits on any number of threads.
const MOST_CHUNKS: u64 = 512;
/// The site at which a phase ends as it should.
const PHASE_ENDED: u32 = 0;
/// A call that lasts longer may have touched much of its arena, which is then given back.
const LONG_CALL: Duration = Duration::from_millis(20);
const ONE_ITEM: Grid = items(1);

static ARENAS: Mutex<Vec<MmapMut>> = Mutex::new(Vec::new());

/// A lifted loop, which is compiled at its first run.
pub struct Lifted {
    variants: Variants,
    sizes: Sizes,
}

#[derive(Clone, Copy)]
struct Sizes {
    state_words: usize,
    partial_words: usize,
    arena_bytes: usize,
    /// Of a chunk, if the loop is parallel.
    least_turns: Option<u64>,
}

/// Where a call ended.
pub struct Stop {
    /// The number that the site has for its text.
    pub site: u32,
    /// The index and the length of a bound.
    pub numbers: [u64; 2],
    /// What it has left there.
    pub state: SmallVec<[u64; 16]>,
    /// The state may point into it.
    arena: Option<(MmapMut, Instant)>,
}

/// How a run ended.
pub enum Ending {
    /// On the calling thread.
    Whole(Stop),
    /// Some chunks of a parallel loop have stopped early, in this order. The others have left these partials.
    Chunks(Vec<Stop>, Vec<u64>),
}

const fn items(count: u64) -> Grid {
    Grid::Items {
        dimensions: 1,
        items: [count, 1, 1],
    }
}

impl Lifted {
    /// The parameters that [`Self::run`] fills in.
    pub const OWN_PARAMETERS: usize = 3;

    /// `words` are those of the state and of a row of partials. It fails if there is no C compiler.
    pub fn new(
        kernel: &ir::Kernel,
        words: [usize; 2],
        arena_bytes: usize,
        least_turns: Option<u64>,
    ) -> Result<Self> {
        cpu::Compiler::find()?;
        let sizes = Sizes {
            state_words: words[0].max(4),
            partial_words: words[1],
            arena_bytes,
            least_turns,
        };
        let variants = Variants::new(kernel, Device::Cpu);
        Ok(Self { variants, sizes })
    }

    /// If it fails before any of the loop has run, the error is the inner one.
    ///
    /// # Safety
    ///
    /// `arguments` match the kernel's signature, but for the first three. With them, every access that
    /// passes its checks is to memory that the loop may use.
    pub unsafe fn run(
        &self,
        runtime: &Runtime,
        arguments: &mut [Argument<*mut u8>],
    ) -> Result<Result<Ending>, Error> {
        let sizes = self.sizes;
        arguments[0] = words(std::ptr::null_mut(), &[0], &[1]);
        arguments[1] = words(std::ptr::null_mut(), &[0, 0], &[0, 1]);
        arguments[2] = address(0);
        let launch = Numbers {
            grid: &ONE_ITEM,
            arguments,
            origin: [0; 3],
            is_on_device: false,
        };
        let executable = self
            .variants
            .get(runtime, &launch)
            .map_err(Failure::at_caller)?;
        let Code::Cpu(loaded) = &executable.code else {
            return Ok(Err(Failure::unavailable("the C compiler has failed")));
        };
        let arena = match sizes.arena() {
            Ok(arena) => arena,
            Err(failure) => return Ok(Err(failure)),
        };
        Counter::Launches.add(1);
        // SAFETY: the caller promises the same.
        let first = unsafe { sizes.call(executable, arguments, [0; 4], arena) }
            .map_err(Failure::at_caller)?;
        let Some(least_turns) = sizes.least_turns.filter(|_| first.site == PHASE_ENDED) else {
            return Ok(Ok(Ending::Whole(first)));
        };
        let turns = first.state[1];
        drop(first);
        let size = (turns.div_ceil(MOST_CHUNKS).max(least_turns))
            .next_multiple_of(loaded.plan().turns_in_run());
        // SAFETY: likewise.
        unsafe { sizes.share(runtime, executable, arguments, turns, size) }.map(Ok)
    }
}

impl Sizes {
    /// The second and the third phase, for chunks of `size` turns.
    ///
    /// # Safety
    ///
    /// As for [`Lifted::run`].
    unsafe fn share(
        self,
        runtime: &Runtime,
        executable: &Arc<Executable>,
        arguments: &mut [Argument<*mut u8>],
        turns: u64,
        size: u64,
    ) -> Result<Ending, Error> {
        let chunks = turns.div_ceil(size);
        let mut partials = vec![0; chunks as usize * self.partial_words];
        arguments[1] = words(
            partials.as_mut_ptr(),
            &[0, 0],
            &[self.partial_words as isize, 1],
        );
        let stops = Arc::new(Mutex::new(Vec::new()));
        let (code, given, stopped) = (executable.clone(), Vec::from(&*arguments), stops.clone());
        let run = move |units: Range<u64>| {
            let head = [1, units.start * size, turns.min(units.end * size), size];
            // SAFETY: the caller promises the same, and each chunk has a row of the partials to itself.
            let stop = unsafe { self.call(&code, &mut given.clone(), head, self.arena()?) }?;
            if stop.site != PHASE_ENDED {
                lock(&stopped).push((units.start, stop));
            }
            Ok(())
        };
        if chunks > 0 {
            let (grid, threads) = (items(turns), Threads::of_direct(runtime));
            let started = spread::start(executable.times.of(&grid), chunks, threads, &run);
            if let Some(remainder) = started.map_err(Failure::at_caller)? {
                // SAFETY: the turns of a parallel loop may run at once, and all end before `finish` does.
                unsafe { ParallelRun::new(executable, grid, remainder, Box::new(run)) }
                    .finish(runtime)?;
            }
        }
        let mut stops = std::mem::take(&mut *lock(&stops));
        if stops.is_empty() {
            // SAFETY: as above.
            let merge =
                |arena| unsafe { self.call(executable, arguments, [2, chunks, 0, 0], arena) };
            return self
                .arena()
                .and_then(merge)
                .map(Ending::Whole)
                .map_err(Failure::at_caller);
        }
        stops.sort_by_key(|stop| stop.0);
        let stops = stops.into_iter().map(|stop| stop.1).collect();
        Ok(Ending::Chunks(stops, partials))
    }

    /// Runs the code once, with a state that starts as `head`.
    ///
    /// # Safety
    ///
    /// As for [`Lifted::run`].
    unsafe fn call(
        self,
        executable: &Executable,
        arguments: &mut [Argument<*mut u8>],
        head: [u64; 4],
        mut arena: Option<MmapMut>,
    ) -> Result<Stop> {
        let (Code::Cpu(loaded), Some(kernel)) = (&executable.code, &executable.ir) else {
            unreachable!("it was compiled for the CPU");
        };
        let mut state: SmallVec<_> = smallvec![0; self.state_words];
        state[..head.len()].copy_from_slice(&head);
        arguments[0] = words(state.as_mut_ptr(), &[0], &[1]);
        arguments[2] = address(
            arena
                .as_mut()
                .map_or(0, |it| it.as_mut_ptr().expose_provenance()),
        );
        let arena = arena.map(|arena| (arena, Instant::now()));
        // SAFETY: the state and the arena are as large as the code needs, and the caller vouches for the rest.
        let fault = match unsafe { loaded.run(&ONE_ITEM, arguments, 0..1) } {
            Ok(outcome) => outcome.expect_err("it ends in a stop"),
            Err(failure) if self.least_turns.is_some() => return Err(failure),
            Err(_) => {
                return Ok(Stop {
                    site: Stop::INTERRUPTED,
                    numbers: [0; 2],
                    state,
                    arena,
                });
            }
        };
        let (SiteKind::Check(text) | SiteKind::Bound(text)) =
            &kernel.sites[fault.site.index()].kind
        else {
            unreachable!("its accesses are proven");
        };
        Ok(Stop {
            site: text.parse().expect("its sites are numbered"),
            numbers: [fault.index[0], fault.index[1]],
            state,
            arena,
        })
    }

    /// Only the pages that are touched take memory. No lock is waited for, since a child of `fork` may find
    /// one held for good.
    fn arena(self) -> Result<Option<MmapMut>> {
        if self.arena_bytes == 0 {
            return Ok(None);
        }
        let kept = ARENAS.try_lock().ok().and_then(|mut kept| kept.pop());
        let map = || {
            MmapOptions::new()
                .len(self.arena_bytes)
                .no_reserve_swap()
                .map_anon()
        };
        let arena = (kept.filter(|arena| arena.len() >= self.arena_bytes)).map_or_else(map, Ok);
        let failure = |why| {
            Failure::beyond_limits(format!(
                "there is no room for the arrays that it makes: {why}"
            ))
        };
        arena.map(Some).map_err(failure)
    }
}

impl Stop {
    /// The site of a loop that is not parallel, and was asked to stop.
    pub const INTERRUPTED: u32 = u32::MAX;
}

impl Drop for Stop {
    fn drop(&mut self) {
        if let Some((arena, started)) = self.arena.take()
            && started.elapsed() < LONG_CALL
            && let Ok(mut kept) = ARENAS.try_lock()
        {
            kept.push(arena);
        }
    }
}

fn words(first: *mut u64, shape: &[usize], strides: &[isize]) -> Argument<*mut u8> {
    Argument::Array(Array::new(
        first.cast(),
        ElementType::U64,
        shape,
        strides,
        true,
    ))
}

fn address(address: usize) -> Argument<*mut u8> {
    Argument::Number {
        element: ElementType::I64,
        bits: [address as u64, 0],
    }
}
