//! Cuts a run of steps into pieces, which threads work through without waiting for each other.
//!
//! Each piece wants the same share of every step's rows, so a thread keeps its rows from step to step. It
//! may run only those that conflict with no earlier row outside it, so for a stencil it narrows with each
//! step, like a trapezoid. The rows between two pieces form a *wedge*, which runs after them. A *band* ends
//! where its wedges would get too much of a step.
//!
//! This is safe whatever the steps do. Two rows that conflict are either in one piece, which keeps their
//! order, or the later one is in a wedge. Wedges run side by side only if none conflicts with another.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Footprint, Home, Settings, Step, Work};

/// A band looks this many steps ahead for its largest.
const LOOKAHEAD: usize = 12;
/// Steps, and whole bands, that take less are not worth another thread.
const LEAST_STEP_NANOS: usize = 1_000;
const LEAST_BAND_NANOS: usize = 6_000;
/// A shallow band has a piece for about each such time, so that a slow core holds nobody up.
const PIECE_NANOS: usize = 200_000;
const MOST_PIECES_PER_THREAD: usize = 8;
const SHALLOW: usize = 6;
/// The wedges may have this fraction of the largest step.
const WEDGE_SHARE: usize = 6;
/// A step with a smaller fraction of the largest, such as a boundary, goes to the piece that has its bytes.
const MINOR: usize = 16;
/// Each step lags a row or so behind the one before, and all of those should stay in the last cache.
const MOST_LAG_BYTES: usize = 2 << 20;
/// Memory that has died is freed only after its band.
const MOST_DEAD_BYTES: usize = 16 << 20;

pub struct Band {
    pub steps: Range<usize>,
    pub nanos: usize,
    /// Without one, the steps run whole on the calling thread.
    pub cut: Option<Cut>,
}

pub struct Cut {
    /// The rows of each step, for each piece.
    pub pieces: Vec<Vec<Range<usize>>>,
    /// The number of tiles in which a piece goes through its rows.
    pub tiles: usize,
    /// Each has steps with some of their rows, in order.
    pub wedges: Vec<Vec<(usize, Range<usize>)>>,
}

/// The bytes of a home that a piece may read, and those that it may write.
type Window = [Range<isize>; 2];

struct Piece {
    /// Where it lies in each home, from 0 to 1.
    middle: f64,
    windows: FxHashMap<usize, Window>,
    rows: Vec<Range<usize>>,
}

pub(super) fn cut(steps: &[Step], homes: &[Home], settings: Settings) -> Vec<Band> {
    let (mut bands, mut first) = (Vec::new(), 0);
    let mut is_allocated = Vec::from_iter(homes.iter().map(|home| home.from.is_some()));
    while first < steps.len() {
        let band = band(steps, first, homes, &mut is_allocated, settings);
        first = band.steps.end;
        bands.push(band);
    }
    bands
}

fn band(
    steps: &[Step],
    first: usize,
    homes: &[Home],
    is_allocated: &mut [bool],
    settings: Settings,
) -> Band {
    let run = || {
        steps[first..]
            .iter()
            .take_while(|step| !matches!(step.work, Work::Call(_)))
    };
    let largest = run()
        .take(LOOKAHEAD)
        .map(|step| step.nanos)
        .max()
        .unwrap_or(0);
    if largest <= settings.scaled(LEAST_STEP_NANOS) {
        (steps[first].footprints.iter()).for_each(|it| is_allocated[it.home] = true);
        return Band {
            steps: first..first + 1,
            nanos: steps[first].nanos,
            cut: None,
        };
    }
    let is_major = |step: &Step| step.nanos >= largest / MINOR;
    let each = match run()
        .take(4 * LOOKAHEAD)
        .filter(|step| is_major(step))
        .count()
    {
        ..=SHALLOW => largest / settings.threads / settings.scaled(PIECE_NANOS).max(1),
        _ => 1,
    };
    let count = settings.threads * each.clamp(1, MOST_PIECES_PER_THREAD);
    let count = count.min((2 * largest / settings.scaled(LEAST_STEP_NANOS).max(1)).max(2));
    let mut pieces = Vec::from_iter((0..count).map(|at| Piece {
        middle: (at as f64 + 0.5) / count as f64,
        windows: FxHashMap::default(),
        rows: Vec::new(),
    }));

    let (mut end, mut nanos, mut lag_bytes, mut dead_bytes) = (first, 0, 0, 0);
    for step in run() {
        let edge = |at: usize| edge(step, at, count, homes, is_major(step));
        let rows = (0..)
            .zip(&pieces)
            .map(|(at, piece)| piece.clip(step, edge(at)..edge(at + 1)));
        let rows = Vec::from_iter(rows);
        let left = step.rows - rows.iter().map(Range::len).sum::<usize>();
        let allocates = step.footprints.iter().any(|it| !is_allocated[it.home]);
        if end > first
            && (step.nanos as f64 * left as f64 / step.rows as f64 > (largest / WEDGE_SHARE) as f64
                || step.nanos / MINOR > largest
                || lag_bytes > MOST_LAG_BYTES
                || allocates && dead_bytes > MOST_DEAD_BYTES)
        {
            break;
        }
        for (piece, rows) in pieces.iter_mut().zip(rows) {
            piece.take(step, rows, homes);
        }
        for Footprint { home, .. } in &step.footprints {
            is_allocated[*home] = true;
            let Home {
                bytes,
                to,
                last_step,
                ..
            } = homes[*home];
            dead_bytes += if to.is_none() && last_step == Some(end) {
                bytes
            } else {
                0
            };
        }
        let widest = step.footprints.iter().map(|it| it.stride as usize).max();
        lag_bytes += widest.filter(|_| is_major(step)).unwrap_or(0);
        (end, nanos) = (end + 1, step.nanos.saturating_add(nanos));
    }
    let cut = (nanos > settings.scaled(LEAST_BAND_NANOS)).then(|| {
        let pieces = Vec::from_iter(pieces.into_iter().map(|piece| piece.rows));
        let all = (first..end).map(|at| (at, 0..steps[at].rows));
        let touched = hulls(steps, all).into_values().map(|[any, _]| any.len());
        let tiles = touched.sum::<usize>() / count / settings.tile_bytes;
        let launches = steps[first..end].iter().filter_map(Step::launch);
        let most = launches.flat_map(|it| {
            it.preludes
                .iter()
                .map(|prelude| it.shape[0] / prelude.fewest / count)
        });
        Cut {
            tiles: most.fold(tiles, usize::min).max(1),
            wedges: wedges(steps, first, &pieces),
            pieces,
        }
    });
    Band {
        steps: first..end,
        nanos,
        cut,
    }
}

/// The first row that piece `at` of `count` wants.
fn edge(step: &Step, at: usize, count: usize, homes: &[Home], is_major: bool) -> usize {
    let share = |whole: usize| (whole as u128 * at as u128).div_ceil(count as u128) as usize;
    match step.footprints.iter().find(|it| it.is_written) {
        Some(it) if !is_major && at < count => it
            .first_row_from(share(homes[it.home].bytes) as isize)
            .min(step.rows),
        _ => share(step.rows),
    }
}

impl Piece {
    /// Those of the `wanted` rows that it may run.
    fn clip(&self, step: &Step, wanted: Range<usize>) -> Range<usize> {
        let mut rows = wanted.clone();
        for footprint in &step.footprints {
            if let Some(window) = self.windows.get(&footprint.home) {
                let bytes = &window[usize::from(footprint.is_written)];
                rows.start = rows.start.max(footprint.first_row_from(bytes.start));
                rows.end = rows.end.min(footprint.rows_below(bytes.end));
            }
        }
        if rows.is_empty() {
            wanted.start..wanted.start
        } else {
            rows
        }
    }

    /// Takes `rows`, and keeps its later steps away from what the other rows touch.
    fn take(&mut self, step: &Step, rows: Range<usize>, homes: &[Home]) {
        for others in [0..rows.start, rows.end..step.rows]
            .into_iter()
            .filter(|it| !it.is_empty())
        {
            for footprint in &step.footprints {
                let (bytes, everything) = (footprint.of(&others), isize::MIN..isize::MAX);
                let is_below = ((bytes.start + bytes.end) as f64)
                    < 2.0 * self.middle * homes[footprint.home].bytes as f64;
                let window = self
                    .windows
                    .entry(footprint.home)
                    .or_insert([everything.clone(), everything]);
                for allowed in &mut window[usize::from(!footprint.is_written)..] {
                    match is_below {
                        true => allowed.start = allowed.start.max(bytes.end),
                        false => allowed.end = allowed.end.min(bytes.start),
                    }
                }
            }
        }
        self.rows.push(rows);
    }
}

/// For each home, the bytes that these rows of these steps touch at all, and those that they write.
fn hulls(
    steps: &[Step],
    parts: impl Iterator<Item = (usize, Range<usize>)>,
) -> FxHashMap<usize, Window> {
    let mut hulls = FxHashMap::<usize, Window>::default();
    for (step, rows) in parts {
        for footprint in &steps[step].footprints {
            let (bytes, both) = (
                footprint.of(&rows),
                hulls.entry(footprint.home).or_default(),
            );
            for hull in &mut both[..1 + usize::from(footprint.is_written)] {
                *hull = match Range::is_empty(hull) {
                    true => bytes.clone(),
                    false => hull.start.min(bytes.start)..hull.end.max(bytes.end),
                };
            }
        }
    }
    hulls
}

fn wedges(
    steps: &[Step],
    first: usize,
    pieces: &[Vec<Range<usize>>],
) -> Vec<Vec<(usize, Range<usize>)>> {
    let between = |next: usize| {
        let gap = |step: usize| {
            let start = next
                .checked_sub(1)
                .map_or(0, |before| pieces[before][step].end);
            let end = pieces
                .get(next)
                .map_or(steps[first + step].rows, |piece| piece[step].start);
            (start < end).then_some((first + step, start..end))
        };
        Vec::from_iter((0..pieces[0].len()).filter_map(gap))
    };
    let wedges = Vec::from_iter(
        (0..=pieces.len())
            .map(between)
            .filter(|wedge| !wedge.is_empty()),
    );
    let touched = Vec::from_iter(
        wedges
            .iter()
            .map(|wedge| hulls(steps, wedge.iter().cloned())),
    );
    let spoils = |a: usize, b: usize| {
        touched[a].iter().any(|(home, [_, written])| {
            touched[b]
                .get(home)
                .is_some_and(|[any, _]| written.start.max(any.start) < written.end.min(any.end))
        })
    };
    if (0..wedges.len()).any(|a| (0..wedges.len()).any(|b| a != b && spoils(a, b))) {
        let mut all = wedges.concat();
        all.sort_by_key(|part| part.0);
        return vec![all];
    }
    wedges
}
