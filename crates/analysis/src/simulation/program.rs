//! A program: tasks in order of submission, the data that they use, and what they cost.

/// A position in [`Program::data`].
pub(super) type DatumIndex = usize;

#[derive(Clone, Default)]
pub(super) struct Program {
    pub(super) kinds: Vec<Kind>,
    pub(super) tasks: Vec<Task>,
    pub(super) data: Vec<Datum>,
}

#[derive(Clone)]
pub(super) struct Kind {
    pub(super) name: &'static str,
    /// For each memory, unless it cannot run there.
    pub(super) seconds: Vec<Option<f64>>,
}

#[derive(Clone)]
pub(super) struct Task {
    pub(super) kind: usize,
    /// Its data. It reads all, and updates the last.
    pub(super) data: Box<[DatumIndex]>,
    /// Positions of earlier tasks, without repeats.
    pub(super) after: Box<[u64]>,
}

#[derive(Clone)]
pub(super) struct Datum {
    pub(super) bytes: u64,
    writer: Option<u64>,
    /// Since the last write.
    readers: Vec<u64>,
}

impl Program {
    /// The right-looking factorisation of `tiles` × `tiles` tiles. `kinds` are potrf, trsm, syrk
    /// and gemm.
    pub(super) fn cholesky(tiles: usize, tile_bytes: u64, kinds: [Kind; 4]) -> Self {
        let [potrf, trsm, syrk, gemm] = [0, 1, 2, 3];
        let mut program = Self {
            kinds: kinds.into(),
            ..Self::default()
        };
        let lower = (1..=tiles).map(|row| (0..row).map(|_| program.datum(tile_bytes)).collect());
        let a: Vec<Vec<_>> = lower.collect();
        for k in 0..tiles {
            program.task(potrf, &[], a[k][k]);
            for row in &a[k + 1..] {
                program.task(trsm, &[a[k][k]], row[k]);
            }
            for j in k + 1..tiles {
                program.task(syrk, &[a[j][k]], a[j][j]);
                for row in &a[j + 1..] {
                    program.task(gemm, &[row[k], a[j][k]], row[j]);
                }
            }
        }
        program
    }

    /// New data, which starts in the host's memory.
    pub(super) fn datum(&mut self, bytes: u64) -> DatumIndex {
        self.data.push(Datum {
            bytes,
            writer: None,
            readers: Vec::new(),
        });
        self.data.len() - 1
    }

    /// Adds a task, which uses no datum twice.
    pub(super) fn task(&mut self, kind: usize, reads: &[DatumIndex], updates: DatumIndex) {
        let key = self.tasks.len() as u64;
        let updated = &mut self.data[updates];
        let mut after = std::mem::take(&mut updated.readers);
        after.extend(updated.writer.replace(key));
        for &read in reads {
            after.extend(self.data[read].writer);
            self.data[read].readers.push(key);
        }
        after.sort_unstable();
        after.dedup();
        self.tasks.push(Task {
            kind,
            data: [reads, &[updates]].concat().into(),
            after: after.into(),
        });
    }

    /// For each task, the longest path that starts with it, with every task where it is fastest.
    pub(super) fn ranks(&self) -> Vec<f64> {
        let mut ranks = vec![0.0_f64; self.tasks.len()];
        for (index, task) in self.tasks.iter().enumerate().rev() {
            let seconds = self.kinds[task.kind].seconds.iter().flatten();
            ranks[index] += seconds.copied().fold(f64::INFINITY, f64::min);
            for &earlier in &task.after {
                ranks[earlier as usize] = ranks[earlier as usize].max(ranks[index]);
            }
        }
        ranks
    }

    /// Priorities in the order of the ranks, and equal where those are.
    pub(super) fn critical_path_priorities(&self) -> Vec<i32> {
        // Equal paths differ by rounding, since they add their tasks up in different orders.
        let nanos = |seconds: f64| (seconds * 1e9).round() as u64;
        let ranks = Vec::from_iter(self.ranks().into_iter().map(nanos));
        let mut levels = ranks.clone();
        levels.sort_unstable();
        levels.dedup();
        let level = |rank: &u64| levels.partition_point(|lower| lower < rank) as i32;
        ranks.iter().map(level).collect()
    }
}
