//! The tasks that no worker holds yet, in order of rank.
//!
//! None of those above a rank can depend on a task whose tail is that rank or less. So they are what
//! the machine can do while such a task is delayed. A tree of sums tells how long they take, at a
//! logarithmic cost as tasks become ready and leave.

/// Some tasks that are neighbours in rank.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub(super) work: f64,
    /// The work of those that are ready.
    pub(super) ready: f64,
    /// The most, over them, of a task's rank plus the work of those before it.
    pub(super) end: f64,
    /// The highest rank.
    pub(super) rank: f64,
}

impl Span {
    fn then(self, later: Self) -> Self {
        Self {
            work: self.work + later.work,
            ready: self.ready + later.ready,
            end: self.end.max(self.work + later.end),
            rank: self.rank.max(later.rank),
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
    /// Takes single tasks, the highest rank first. A task's position is its place.
    pub(super) fn rebuild(&mut self, tasks: impl ExactSizeIterator<Item = Span>) {
        let leaves = (tasks.len() + 1).next_power_of_two();
        self.ranks.clear();
        self.spans.clear();
        self.spans.resize(2 * leaves, Span::default());
        for (span, task) in self.spans[leaves..].iter_mut().zip(tasks) {
            self.ranks.push(task.rank);
            *span = task;
        }
        for parent in (1..leaves).rev() {
            self.join(parent);
        }
    }

    pub(super) fn make_ready(&mut self, place: u32) {
        self.change(place, |task| Span {
            ready: task.work,
            ..task
        });
    }

    pub(super) fn remove(&mut self, place: u32) {
        self.change(place, |_| Span::default());
    }

    fn change(&mut self, place: u32, change: impl FnOnce(Span) -> Span) {
        let mut span = self.spans.len() / 2 + place as usize;
        self.spans[span] = change(self.spans[span]);
        while span > 1 {
            span /= 2;
            self.join(span);
        }
    }

    fn join(&mut self, parent: usize) {
        self.spans[parent] = self.spans[2 * parent].then(self.spans[2 * parent + 1]);
    }

    pub(super) fn all(&self) -> Span {
        self.spans.get(1).copied().unwrap_or_default()
    }

    pub(super) fn above(&self, rank: f64) -> Span {
        let mut span = self.spans.len() / 2 + self.ranks.partition_point(|&above| above > rank);
        let mut above = Span::default();
        while span > 1 {
            if span % 2 == 1 {
                above = self.spans[span - 1].then(above);
            }
            span /= 2;
        }
        above
    }
}
