//! What lazy arrays say about their work: which kernels ran, and why the program had to wait.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::origin::Line;

/// One thing that lazy arrays did, for [`Runtime::note`](crate::Runtime::note).
#[derive(Clone, Debug)]
pub struct Note {
    /// It says what the other fields mean.
    pub kind: NoteKind,
    /// A kernel's operations, the reason for a wait, or the name of NumPy's function.
    pub what: Arc<str>,
    /// The program's lines: those fused into a kernel, or the one that waited or called NumPy.
    pub lines: Vec<Line>,
    /// The threads' time in a kernel, the length of a wait, or the time in NumPy.
    pub time: Duration,
}

/// What a [`Note`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NoteKind {
    /// One run of a fused kernel.
    Kernel,
    /// The program stopped for pending work.
    Wait,
    /// A call was left to NumPy.
    Fallback,
}

/// Equal notes are summed, so a long loop takes no more memory than its first turn.
#[derive(Clone, Default)]
pub(super) struct Notes {
    /// In order of first appearance, each with its count and the time of all.
    pub(super) sums: Vec<(Note, u64)>,
    positions: FxHashMap<(NoteKind, Arc<str>, Vec<usize>), usize>,
}

impl Notes {
    pub(super) fn add(&mut self, note: Note) {
        let lines = note.lines.iter().map(|line| line.identity()).collect();
        let position = self.positions.entry((note.kind, note.what.clone(), lines));
        let position = *position.or_insert(self.sums.len());
        match self.sums.get_mut(position) {
            Some((sum, count)) => {
                sum.time = sum.time.saturating_add(note.time);
                *count += 1;
            }
            None => self.sums.push((note, 1)),
        }
    }
}
