//! Time by fused kernel, by reason to wait, and by function left to NumPy.

use std::collections::BTreeMap;

use crate::trace::{NoteKind, Trace};

/// Each list has the most time-consuming first.
pub(crate) struct Arrays {
    pub(crate) kernels: Vec<ArrayCost>,
    pub(crate) waits: Vec<ArrayCost>,
    pub(crate) fallbacks: Vec<ArrayCost>,
}

/// The notes of all ranks that have one kind, text and list of lines.
pub(crate) struct ArrayCost {
    pub(crate) what: String,
    pub(crate) lines: Vec<String>,
    pub(crate) count: u64,
    pub(crate) total: f64,
}

impl Arrays {
    pub(super) fn of(trace: &Trace) -> Self {
        Self {
            kernels: totals(trace, NoteKind::Kernel),
            waits: totals(trace, NoteKind::Wait),
            fallbacks: totals(trace, NoteKind::Fallback),
        }
    }
}

fn totals(trace: &Trace, kind: NoteKind) -> Vec<ArrayCost> {
    let mut groups = BTreeMap::new();
    for note in trace.array_notes.iter().filter(|note| note.kind == kind) {
        let group = groups.entry((&note.what, &note.lines));
        let group = group.or_insert_with(|| ArrayCost {
            what: note.what.clone(),
            lines: note.lines.clone(),
            count: 0,
            total: 0.0,
        });
        group.count = group.count.saturating_add(note.count);
        group.total += note.time as f64;
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by(|a, b| b.total.total_cmp(&a.total));
    groups
}
