//! A time that no schedule can beat.

use super::machine::Machine;
use super::program::Program;

/// The larger of the critical path and the best fractional split of the work. Transfers are free.
pub(super) fn lower_bound(program: &Program, machine: &Machine) -> f64 {
    let critical_path = program.ranks().into_iter().fold(0.0, f64::max);
    critical_path.max(best_split(program, machine))
}

/// By duality, this is the most that the work can cost, over all prices for the workers' time that
/// add up to 1, when each kind runs where it is cheapest.
fn best_split(program: &Program, machine: &Machine) -> f64 {
    let (kinds, memories) = (program.kinds.len(), machine.memories.len());
    let mut counts = vec![0.0; kinds];
    for task in &program.tasks {
        counts[task.kind] += 1.0;
    }
    // The unknowns are the cost of all tasks of each kind, and then each memory's price.
    let mut limits = Vec::new();
    for (index, kind) in program.kinds.iter().enumerate() {
        for (memory, seconds) in kind.seconds.iter().enumerate() {
            let Some(seconds) = seconds else { continue };
            let mut row = vec![0.0; kinds + memories + 1];
            (row[index], row[kinds + memory]) = (1.0, -counts[index] * seconds);
            limits.push(row);
        }
    }
    let workers = machine.memories.iter().map(|memory| memory.workers as f64);
    limits.push((vec![0.0; kinds].into_iter().chain(workers).chain([1.0])).collect());
    let gains = counts.iter().map(|count| count.min(1.0));
    maximum(gains.chain(vec![0.0; memories]).collect(), limits)
}

/// The largest `gains · x` for which x ≥ 0 and `row · x` is at most each row's last entry, which is
/// not negative. This is the simplex method, with Bland's rule against cycling.
fn maximum(gains: Vec<f64>, mut rows: Vec<Vec<f64>>) -> f64 {
    const TINY: f64 = 1e-11;
    let (last, limits) = (gains.len(), rows.len());
    rows.push(gains.into_iter().chain([0.0]).collect());
    // The unknown or slack that each column and each row stands for.
    let mut free = Vec::from_iter(0..last);
    let mut bound = Vec::from_iter(last..last + limits);
    loop {
        let gaining = (0..last).filter(|&column| rows[limits][column] > TINY);
        let Some(column) = gaining.min_by_key(|&column| free[column]) else {
            return -rows[limits][last];
        };
        let room = |row: usize| rows[row][last].max(0.0) / rows[row][column];
        let limiting = (0..limits).filter(|&row| rows[row][column] > TINY);
        let tightest =
            limiting.min_by(|&a, &b| room(a).total_cmp(&room(b)).then(bound[a].cmp(&bound[b])));
        let Some(row) = tightest else {
            // Only rounding can make it seem unbounded, and each step so far was a valid bound.
            return -rows[limits][last];
        };
        let mut pivot = std::mem::take(&mut rows[row]);
        let divisor = std::mem::replace(&mut pivot[column], 1.0);
        pivot.iter_mut().for_each(|entry| *entry /= divisor);
        for other in rows.iter_mut().filter(|other| !other.is_empty()) {
            let factor = std::mem::take(&mut other[column]);
            (other.iter_mut().zip(&pivot)).for_each(|(entry, pivot)| *entry -= factor * pivot);
        }
        rows[row] = pivot;
        std::mem::swap(&mut free[column], &mut bound[row]);
    }
}
