//! The statements that have been recorded and have not run yet.

mod select;

use std::ops::Range;
use std::sync::Arc;

use anabranch_base::ElementType;
use anabranch_engine::Line;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::buffer::{ABSENT, Buffer, READ, View, WRITTEN};
use crate::layout::Layout;
use crate::number::Number;
use crate::op::{Fold, Op};
use crate::routines::Routine;
pub use select::{Need, Selection};

/// A view, whose buffer is a position in some table.
#[derive(Clone, Debug)]
pub struct Place {
    pub slot: u32,
    pub layout: Layout,
}

#[derive(Clone, Debug)]
pub enum Operand {
    Read(Place),
    /// What a call changes, besides its target.
    Update(Place),
    Number(Number),
    /// Integers that take no memory: each element is its own offset.
    Count(Layout),
}

#[derive(Clone)]
pub enum Action {
    /// Converts the operands, which have the target's shape, and computes in this type.
    Map(Op, ElementType),
    /// Lays the operands end to end along an axis, to fill a new buffer.
    Join(usize),
    /// Folds each block of the operand's elements along these axes, taken as one. The target is a new
    /// buffer with three axes: the earlier ones, the blocks, and the later ones.
    Reduce(Fold, Range<usize>),
    /// Gives a routine the target and the operands.
    Call(Arc<dyn Routine>),
}

/// One statement.
#[derive(Clone)]
pub struct Node {
    pub action: Action,
    pub target: Place,
    pub operands: SmallVec<[Operand; 2]>,
    pub line: Line,
    /// It has run once without being stored.
    pub was_postponed: bool,
}

/// What the planner knows of a buffer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Slot {
    pub bytes: usize,
    pub has_memory: bool,
    /// Something may read it after these statements.
    pub is_kept: bool,
    /// It has to stay in its memory. It is kept too.
    pub is_pinned: bool,
}

impl Operand {
    #[inline]
    pub fn place(&self) -> Option<&Place> {
        match self {
            Self::Read(place) | Self::Update(place) => Some(place),
            _ => None,
        }
    }

    pub fn place_mut(&mut self) -> Option<&mut Place> {
        match self {
            Self::Read(place) | Self::Update(place) => Some(place),
            _ => None,
        }
    }
}

impl Node {
    #[inline]
    pub fn reads(&self) -> impl Iterator<Item = &Place> {
        self.operands.iter().filter_map(Operand::place)
    }

    #[inline]
    pub fn writes(&self) -> impl Iterator<Item = &Place> {
        let updates = self.operands.iter().filter_map(|operand| match operand {
            Operand::Update(place) => Some(place),
            _ => None,
        });
        std::iter::once(&self.target).chain(updates)
    }

    /// Whether it gives a new value to all `bytes` of its target's buffer, element by element.
    #[inline]
    pub fn defines(&self, bytes: usize) -> bool {
        let layout = &self.target.layout;
        matches!(self.action, Action::Map(..) | Action::Join(_))
            && layout.bytes() == bytes
            && layout.is_dense()
    }

    /// Whether it has to run even if nobody will see what it writes.
    pub fn may_fail(&self) -> bool {
        matches!(&self.action, Action::Call(routine) if routine.may_fail())
    }

    /// What it copies, if it leaves each byte at the same offset.
    pub fn copied(&self) -> Option<&Place> {
        let (Action::Map(Op::Copy, element), [Operand::Read(from)]) =
            (&self.action, &self.operands[..])
        else {
            return None;
        };
        (*element == from.layout.element && from.layout.is_same(&self.target.layout))
            .then_some(from)
    }
}

/// It holds each buffer once, so one that has no other holder can no longer be named.
#[derive(Default)]
pub struct Record {
    pub nodes: Vec<Node>,
    pub buffers: Vec<Arc<Buffer>>,
    /// The size of the buffers with memory that have entered, since this was last set to 0.
    pub entered_bytes: usize,
    /// The lines whose formulas were postponed, and then had to run again.
    reused_lines: FxHashSet<usize>,
}

impl Record {
    /// Notes the `uses` that the next node makes of `view`'s buffer.
    #[inline]
    pub fn place(&mut self, view: &View, layout: Layout, uses: u8) -> Place {
        let buffer = &view.buffer;
        let slot = buffer.slot().unwrap_or_else(|| {
            self.entered_bytes += if buffer.has(ABSENT) {
                0
            } else {
                buffer.bytes()
            };
            self.buffers.push(buffer.clone());
            self.buffers.len() as u32 - 1
        });
        buffer.enter(slot, uses);
        Place { slot, layout }
    }

    pub fn view(&self, place: &Place) -> View {
        View {
            buffer: self.buffers[place.slot as usize].clone(),
            layout: place.layout.clone(),
        }
    }

    /// The memory that nothing but the record keeps alive.
    pub fn orphaned_bytes(&self) -> usize {
        let is_orphan =
            |buffer: &&Arc<Buffer>| Arc::strong_count(buffer) == 1 && !buffer.has(ABSENT);
        self.buffers
            .iter()
            .filter(is_orphan)
            .map(|it| it.bytes())
            .sum()
    }

    /// The last of the recent nodes before `end` that writes `slot`.
    pub fn last_writer(&self, slot: u32, end: usize) -> Option<usize> {
        const RECENT: usize = 64;
        let writes = |&at: &usize| self.nodes[at].writes().any(|place| place.slot == slot);
        (self.nodes.len().saturating_sub(RECENT)..end)
            .rev()
            .find(writes)
    }

    /// Whether what `position` reads has not been written since.
    pub fn is_current(&self, position: usize) -> bool {
        let mut later = self.nodes[position..].iter().flat_map(Node::writes);
        !later.any(|place| self.nodes[position].reads().any(|it| it.slot == place.slot))
    }

    /// After a run: drops the nodes that do not stay, and then the buffers that no node has.
    pub fn retain(&mut self, selection: &Selection) {
        let mut marks = selection.runs.iter().zip(&selection.stays);
        self.nodes.retain_mut(|node| {
            let (&has_run, &stays) = marks.next().expect("each node has them");
            if has_run && node.was_postponed {
                self.reused_lines.insert(node.line.identity());
            }
            node.was_postponed |= has_run;
            stays
        });
        let mut uses = vec![0; self.buffers.len()];
        for node in &self.nodes {
            (node.reads()).for_each(|place| uses[place.slot as usize] |= READ);
            (node.writes()).for_each(|place| uses[place.slot as usize] |= WRITTEN);
        }
        let (mut renamed, mut next) = (Vec::with_capacity(uses.len()), 0);
        self.buffers.retain(|buffer| {
            let uses = uses[renamed.len()];
            buffer.stay(next, uses);
            renamed.push(next);
            next += u32::from(uses != 0);
            uses != 0
        });
        for node in &mut self.nodes {
            let operands = node.operands.iter_mut().filter_map(Operand::place_mut);
            for place in operands.chain([&mut node.target]) {
                place.slot = renamed[place.slot as usize];
            }
        }
    }
}
