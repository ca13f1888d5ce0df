//! A program's arrays: it records their statements, and runs them when it has to.
//!
//! A statement on few elements, with nothing pending, runs at once instead.

mod calls;
mod direct;
mod elementwise;
mod haste;
mod indexing;
mod reductions;
mod simple;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anabranch_base::ElementType;
use anabranch_engine::{Line, Note, NoteKind, Runtime};
use rustc_hash::FxHashMap;

use crate::buffer::{ABSENT, Buffer, Contents, Loan, READ, View, WRITTEN};
use crate::formula::{Kernel, Kernels};
use crate::layout::{Layout, bytes_of};
use crate::memory::{self, Memory};
use crate::plan::{Plans, Settings};
use crate::record::{Need, Node, Record};
use crate::run::Run;
use crate::{Error, Result};
pub use calls::Choice;
pub use elementwise::Argument;
use haste::Haste;

/// A longer record would no longer stay in the cache while it is written.
const MOST_NODES: usize = 512;
/// In additions. A run cannot be interrupted, so it should take about a second at most.
const MOST_WORK: usize = 20_000_000_000;
/// What moving an element costs, in additions.
const MOVE: usize = 4;
/// The record may keep this much memory alive that the program has let go of.
const MOST_ORPHANED_BYTES: usize = 16 << 20;
/// After so many small statements in a row, which are recorded only because they follow others, those run.
const MOST_SMALL_IN_A_ROW: usize = 64;
/// Nodes that stay behind are looked at by each run, so after this many looks they run too.
const MOST_PASSED_OVER: usize = 4096;
/// Less work ends sooner than another of the program's threads would start.
const LEAST_WORK_TO_UNLOCK: usize = 1 << 22;

/// What a context needs of its front end.
pub trait Host: Send {
    /// That of the program's current statement.
    fn line(&self) -> Line;

    /// The one to run statements on.
    fn runtime(&self) -> Result<Runtime>;

    /// Calls `work`, and meanwhile lets the program's other threads run.
    fn unlocked(&self, work: &mut (dyn FnMut() + Send)) {
        work();
    }

    /// Calls `work`, which calls routines that may fail. Their code is the front end's own.
    fn calling_back(&self, work: &mut dyn FnMut()) {
        work();
    }
}

/// When a kernel is compiled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compile {
    /// On another thread, once it has been interpreted for some time.
    WhenHot,
    /// Not even if the cache has it.
    Never,
    /// Before it first runs.
    Always,
}

/// Choices that change no result, so that tests can show that.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// Whether statements share kernels.
    pub fuses: bool,
    /// The most elements of a statement that runs at once.
    pub small: usize,
    /// What a thread works through between two turns of a step.
    pub tile_bytes: usize,
    /// When a kernel is compiled.
    pub compile: Compile,
}

impl Tuning {
    /// What programs get.
    pub const USUAL: Self = Self {
        fuses: true,
        small: 4096,
        tile_bytes: Settings::TILE_BYTES,
        compile: Compile::WhenHot,
    };
}

impl Compile {
    /// For a kernel that is about to run on this many items.
    #[inline]
    pub(crate) fn attend(
        self,
        kernel: &Kernel,
        items: usize,
        folder: impl FnOnce() -> Option<PathBuf>,
    ) {
        match self {
            _ if kernel.code().is_compiled() => {}
            Self::WhenHot => kernel.code().spend(kernel.interpreted_nanos(items), folder),
            Self::Never => {}
            Self::Always => kernel.code().compile(folder()),
        }
    }
}

/// The record, and what has been learned from earlier ones. It must be given only views that it made.
pub struct Context {
    host: Box<dyn Host>,
    /// The current statement's line, for a front end that knows it without being asked.
    pub(crate) line: Option<Line>,
    tuning: Tuning,
    pub(crate) record: Record,
    pub(crate) plans: Plans,
    pub(crate) kernels: Kernels,
    /// The kernels of statements that ran at once, by a summary of their formulas.
    direct: FxHashMap<u64, Arc<Kernel>>,
    work: usize,
    small_in_a_row: usize,
    passed_over: usize,
    haste: Haste,
}

impl Context {
    /// It has nothing recorded.
    pub fn new(host: Box<dyn Host>) -> Self {
        Self {
            host,
            line: None,
            tuning: Tuning::USUAL,
            record: Record::default(),
            plans: Plans::default(),
            kernels: Kernels::default(),
            direct: FxHashMap::default(),
            work: 0,
            small_in_a_row: 0,
            passed_over: 0,
            haste: Haste::default(),
        }
    }

    /// Runs what is pending, and then forgets all code.
    pub fn tune(&mut self, tuning: Tuning) -> Result {
        self.wait("the settings changed")?;
        (self.plans, self.kernels, self.direct, self.haste) = Default::default();
        self.tuning = tuning;
        Ok(())
    }

    /// An array whose elements may be anything. `order` has its axes from the slowest to the fastest.
    #[inline]
    pub fn empty(&self, element: ElementType, shape: &[usize], order: &[usize]) -> Result<View> {
        let layout = Layout::dense(element, shape, order.iter().copied());
        let is_small = bytes_of(element, shape)
            .is_some_and(|bytes| bytes <= self.tuning.small * element.size());
        allocate(layout, is_small)
    }

    /// Whether a statement on this many elements of `reads` and `writes` runs at once.
    #[inline]
    fn is_direct<'a>(
        &self,
        size: usize,
        reads: impl IntoIterator<Item = &'a View>,
        writes: Option<&View>,
    ) -> bool {
        reads.into_iter().all(View::is_readable)
            && writes.is_none_or(View::is_writable)
            && (size <= self.tuning.small
                || self.haste.takes(size, self.tuning.small, || self.line()))
    }

    /// Whether it is small, and no statement on its buffer is pending.
    #[inline]
    pub fn is_small(&self, view: &View) -> bool {
        view.layout.size() <= self.tuning.small && view.is_writable()
    }

    fn line(&self) -> Line {
        self.line.unwrap_or_else(|| self.host.line())
    }

    /// Records the node that `make` gives, which uses `views`, and does `work` for each of `size` elements.
    #[inline]
    fn push<'a>(
        &mut self,
        views: impl IntoIterator<Item = &'a View>,
        [size, work]: [usize; 2],
        make: impl FnOnce(&mut Record, Line) -> Node,
    ) -> Result {
        let (line, is_exposed) = self.admit(views)?;
        let node = make(&mut self.record, line);
        self.record.nodes.push(node);
        self.after_recording(size, work, is_exposed)
    }

    /// The line of a statement on `views`, and whether any is exposed. It fails if one is spoiled.
    #[inline]
    fn admit<'a>(&self, views: impl IntoIterator<Item = &'a View>) -> Result<(Line, bool)> {
        let mut is_exposed = false;
        for view in views {
            view.buffer.check()?;
            is_exposed |= view.buffer.is_exposed();
        }
        Ok((self.line(), is_exposed))
    }

    /// Runs what has to, now that the record has another node.
    #[inline]
    fn after_recording(&mut self, size: usize, work: usize, is_exposed: bool) -> Result {
        self.work = self.work.saturating_add(size.saturating_mul(work));
        self.small_in_a_row = if size <= self.tuning.small {
            self.small_in_a_row + 1
        } else {
            0
        };
        if is_exposed {
            self.run(
                Need::Last,
                "an operand's memory is shared with NumPy or another library",
            )
        } else if self.small_in_a_row > MOST_SMALL_IN_A_ROW {
            self.run(
                Need::Everything,
                "many small statements followed each other",
            )
        } else if self.record.nodes.len() >= MOST_NODES || self.work > MOST_WORK {
            self.run(Need::Room, "the record was long")
        } else if self.record.entered_bytes > MOST_ORPHANED_BYTES {
            self.free_orphans()
        } else {
            Ok(())
        }
    }

    fn free_orphans(&mut self) -> Result {
        self.record.entered_bytes = 0;
        match self.record.orphaned_bytes() > MOST_ORPHANED_BYTES {
            true => self.run(Need::Everything, "the record held much memory"),
            false => Ok(()),
        }
    }

    /// Frees what it can, since another library may be about to allocate much.
    pub fn make_room(&mut self) -> Result {
        self.free_orphans()?;
        memory::release();
        Ok(())
    }

    /// Runs every statement. A report gives `why` as the reason.
    pub fn wait(&mut self, why: &str) -> Result {
        match self.record.nodes.is_empty() {
            true => Ok(()),
            false => self.run(Need::Everything, why),
        }
    }

    /// For the end of a program: runs what could still fail, so that no error is lost.
    pub fn finish(&mut self) -> Result {
        match self.record.nodes.iter().any(Node::may_fail) {
            true => self.wait("the program ended"),
            false => Ok(()),
        }
    }

    /// Makes `view`'s elements readable.
    #[inline]
    pub fn wait_to_read(&mut self, view: &View, why: &str) -> Result {
        self.wait_for(view, WRITTEN, why)
    }

    /// Makes them writable too.
    #[inline]
    pub fn wait_to_write(&mut self, view: &View, why: &str) -> Result {
        self.wait_for(view, READ | WRITTEN, why)
    }

    /// The same, and they stay so, at one address, while the loan lasts.
    pub fn lend(&mut self, view: &View, why: &str) -> Result<Loan> {
        self.wait_to_write(view, why)?;
        Ok(view.loan())
    }

    fn wait_for(&mut self, view: &View, uses: u8, why: &str) -> Result {
        let buffer = &view.buffer;
        // Giving memory to a buffer that statements read would change nothing for them.
        if let Some(slot) = buffer.slot().filter(|_| buffer.has(uses)) {
            self.run(
                if uses == WRITTEN {
                    Need::Read(slot)
                } else {
                    Need::Write(slot)
                },
                why,
            )?;
        }
        if buffer.has(ABSENT) {
            buffer.check()?;
            buffer.put(Contents::Memory(Memory::new(buffer.bytes())?.0));
        }
        Ok(())
    }

    fn run(&mut self, mut need: Need, why: &str) -> Result {
        let runtime = self.host.runtime()?;
        let started = runtime.is_traced().then(Instant::now);
        if self.passed_over > MOST_PASSED_OVER {
            need = Need::Everything;
        }
        let (
            record,
            Tuning {
                fuses,
                tile_bytes,
                compile,
                ..
            },
        ) = (&self.record, self.tuning);
        let selection = record.select(need);
        let nodes = record.nodes.iter().zip(&selection.runs);
        let nodes = Vec::from_iter(nodes.filter_map(|(node, &runs)| runs.then_some(node)));
        let settings = Settings {
            threads: runtime.threads(),
            fuses,
            tile_bytes,
        };
        let (plan, is_new) = self
            .plans
            .get(&nodes, &selection.slots, settings, &mut self.kernels);
        self.haste.note(&nodes, is_new, self.tuning.small);

        let (mut ended, is_eager) = (Ok(()), tile_bytes < Settings::TILE_BYTES);
        let mut work =
            || ended = Run::new(&plan, &nodes, &runtime, compile, is_eager).finish(&record.buffers);
        let mut work = || match self.work >= LEAST_WORK_TO_UNLOCK {
            true => self.host.unlocked(&mut work),
            false => work(),
        };
        match nodes.iter().any(|node| node.may_fail()) {
            true => self.host.calling_back(&mut work),
            false => work(),
        }

        let before = self.record.nodes.len();
        self.record.retain(&selection);
        let left = self.record.nodes.len();
        (self.work, self.small_in_a_row) = (self.work / before * left, 0);
        self.passed_over = if left == 0 || need == Need::Room {
            0
        } else {
            self.passed_over + left
        };
        if let Some(started) = started {
            let (what, lines, time) = (why.into(), vec![self.line()], started.elapsed());
            runtime.note(Note {
                kind: NoteKind::Wait,
                what,
                lines,
                time,
            });
        }
        ended
    }
}

/// For the end of a program: ends the work of compilers. If it `is_patient`, they first get a few seconds for
/// the hot kernels, which its next run then finds in the cache.
pub fn finish_compiling(is_patient: bool) {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let patience = Duration::from_secs(if is_patient { 3 } else { 0 });
    anabranch_devices::tiered::finish_compiling(threads, patience);
}

/// A new buffer that a dense `layout` fills. Unless it is for use `now`, it gets memory when it needs that.
#[inline]
fn allocate(layout: Layout, now: bool) -> Result<View> {
    let Some(bytes) = bytes_of(layout.element, &layout.shape) else {
        return Err(Error::Invalid(format!(
            "an array of shape {:?} is too large",
            layout.shape
        )));
    };
    memory::require(bytes)?;
    let memory = (now || bytes == 0)
        .then(|| Memory::new(bytes))
        .transpose()?;
    let buffer = Buffer::new(bytes, memory.map(|made| made.0));
    Ok(View { buffer, layout })
}
