//! Notices a loop for which recording does not pay.
//!
//! Such a loop looks at a value after every few statements, and its shapes keep changing, so each run needs
//! a new plan. On arrays of medium size that takes longer than fusing saves, and they then count as small.

use std::cell::Cell;

use anabranch_engine::Line;

use crate::record::Node;

const FEW_NODES: usize = 6;
/// An array of medium size has at most this many times the elements of a small one.
const MEDIUM: usize = 8;
/// After so many such runs in a row of the same lines, so many statements of those lines run at once.
const RUNS: usize = 8;
const STATEMENTS: usize = 1024;

#[derive(Default)]
pub(super) struct Haste {
    /// Those of the last run's nodes.
    lines: Vec<usize>,
    runs: usize,
    statements_left: Cell<usize>,
}

impl Haste {
    pub fn note(&mut self, nodes: &[&Node], is_new_plan: bool, small: usize) {
        let is_medium = |node: &&Node| {
            node.reads()
                .chain(node.writes())
                .all(|it| it.layout.size() <= MEDIUM * small)
        };
        let lines = nodes.iter().map(|node| node.line.identity());
        if !(is_new_plan && nodes.len() <= FEW_NODES && nodes.iter().all(is_medium)) {
            self.runs = 0;
        } else if self.lines.iter().copied().eq(lines.clone()) {
            self.runs += 1;
            self.statements_left
                .set(if self.runs >= RUNS { STATEMENTS } else { 0 });
        } else {
            *self = Self {
                lines: lines.collect(),
                ..Self::default()
            };
        }
    }

    /// Whether a statement of this `size` that could run at once should.
    #[inline]
    pub fn takes(&self, size: usize, small: usize, line: impl FnOnce() -> Line) -> bool {
        let left = self.statements_left.get();
        let takes = left > 0 && size <= MEDIUM * small && self.lines.contains(&line().identity());
        self.statements_left.set(left - usize::from(takes));
        takes
    }
}
