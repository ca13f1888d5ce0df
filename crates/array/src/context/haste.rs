//! Notices a loop for which recording does not pay.
//!
//! Such a loop looks at a value after every few statements, and its shapes keep changing, so each run needs
//! a new plan. On arrays of medium size that takes longer than fusing saves, and they then count as small.

use std::cell::Cell;

use crate::record::Node;

const FEW_NODES: usize = 6;
/// An array of medium size has at most this many times the elements of a small one.
const MEDIUM: usize = 8;
/// After so many such runs in a row for one line, so many statements run at once.
const RUNS: usize = 8;
const STATEMENTS: usize = 1024;

#[derive(Default)]
pub(super) struct Haste {
    line: usize,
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
        let line = nodes.last().map_or(0, |node| node.line.identity());
        let is_wasteful = is_new_plan && nodes.len() <= FEW_NODES && nodes.iter().all(is_medium);
        self.runs = if is_wasteful && line == self.line {
            self.runs + 1
        } else {
            0
        };
        self.line = line;
        if self.runs >= RUNS {
            self.statements_left.set(STATEMENTS);
        }
    }

    /// Whether a statement of this `size` that could run at once should.
    #[inline]
    pub fn takes(&self, size: usize, small: usize) -> bool {
        let left = &self.statements_left;
        size <= MEDIUM * small && left.replace(left.get().saturating_sub(1)) > 0
    }
}
