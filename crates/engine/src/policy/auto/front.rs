//! When the machine will have run all tasks above a given rank, if it takes them in order of rank.
//!
//! No such task can depend on one whose tail is that rank or less. So until then, nobody waits for
//! the latter. The answer is the worst, over the tasks above, of the work ahead of one plus the path
//! from it down to that rank. A tree of sums keeps it at a logarithmic cost as tasks leave.

/// Some tasks that are neighbours in rank.
#[derive(Clone, Copy)]
struct Span {
    work: f64,
    /// The most, over them, of a task's rank plus the work of those before it.
    end: f64,
}

const EMPTY: Span = Span {
    work: 0.0,
    end: 0.0,
};

impl Span {
    fn then(self, later: Self) -> Self {
        Self {
            work: self.work + later.work,
            end: self.end.max(self.work + later.end),
        }
    }
}

#[derive(Default)]
pub(super) struct Front {
    /// Descending.
    ranks: Vec<f64>,
    /// The children of span i are 2i and 2i + 1, and the second half are single tasks.
    spans: Vec<Span>,
}

impl Front {
    /// Takes each task's rank and work, the highest rank first. Its position is its place.
    pub(super) fn rebuild(&mut self, tasks: impl ExactSizeIterator<Item = (f64, f64)>) {
        let leaves = (tasks.len() + 1).next_power_of_two();
        self.ranks.clear();
        self.spans.clear();
        self.spans.resize(2 * leaves, EMPTY);
        for (span, (rank, work)) in self.spans[leaves..].iter_mut().zip(tasks) {
            self.ranks.push(rank);
            *span = Span { work, end: rank };
        }
        for parent in (1..leaves).rev() {
            self.join(parent);
        }
    }

    pub(super) fn remove(&mut self, place: u32) {
        let mut span = self.spans.len() / 2 + place as usize;
        self.spans[span] = EMPTY;
        while span > 1 {
            span /= 2;
            self.join(span);
        }
    }

    fn join(&mut self, parent: usize) {
        self.spans[parent] = self.spans[2 * parent].then(self.spans[2 * parent + 1]);
    }

    /// The seconds until every task has run.
    pub(super) fn horizon(&self) -> f64 {
        self.spans.get(1).map_or(0.0, |all| all.end)
    }

    /// The seconds until every task above `rank` has run.
    pub(super) fn reaches(&self, rank: f64) -> f64 {
        let mut span = self.spans.len() / 2 + self.ranks.partition_point(|&above| above > rank);
        let mut above = EMPTY;
        while span > 1 {
            if span % 2 == 1 {
                above = self.spans[span - 1].then(above);
            }
            span /= 2;
        }
        above.work.max(above.end - rank)
    }
}
