//! Takes a piece of a band through all its steps a tile at a time, while the tile is in the cache.
//!
//! In each round every step goes on to the end of the tile, but stops short of the bytes that an earlier
//! step has yet to touch. So the steps of a stencil trail each other by a row, and a reduction along
//! rows is followed at once by what uses it.

use std::ops::Range;

use super::Rows;
use super::workers::Workers;
use crate::plan::Cut;

impl Rows<'_> {
    pub(super) fn run_cut(&self, cut: &Cut, nanos: usize, workers: &Workers) {
        workers.share(cut.pieces.len(), nanos, &|piece| {
            self.run_piece(&cut.pieces[piece], cut.tiles)
        });
        let share_of = |(step, rows): &(usize, Range<usize>)| {
            let step = &self.plan.steps[*step];
            (step.nanos as f64 * rows.len() as f64 / step.rows as f64) as usize
        };
        let nanos = cut.wedges.iter().flatten().map(share_of).sum();
        workers.share(cut.wedges.len(), nanos, &|wedge| {
            (cut.wedges[wedge].iter()).for_each(|(step, rows)| self.run(*step, rows.clone()));
        });
    }

    fn run_piece(&self, piece: &[Range<usize>], tiles: usize) {
        let mut left = piece.to_vec();
        // For each home, the lowest byte that an earlier step has yet to write, and to touch at all.
        let mut pending = Vec::new();
        for tile in 1..tiles {
            pending.clear();
            pending.resize(self.plan.homes.len(), [isize::MAX; 2]);
            for ((step, left), all) in (self.first..).zip(&mut left).zip(piece) {
                let footprints = &self.plan.steps[step].footprints;
                let limits = footprints
                    .iter()
                    .map(|it| it.rows_below(pending[it.home][usize::from(it.is_written)]));
                let end = limits.fold(all.start + (all.len() * tile).div_ceil(tiles), usize::min);
                if left.start < end {
                    self.run(step, left.start..end);
                    left.start = end;
                }
                for it in footprints.iter().filter(|_| left.start < left.end) {
                    for lowest in &mut pending[it.home][usize::from(!it.is_written)..] {
                        *lowest = it.of(left).start.min(*lowest);
                    }
                }
            }
        }
        for (step, rows) in (self.first..)
            .zip(left)
            .filter(|(_, rows)| !rows.is_empty())
        {
            self.run(step, rows);
        }
    }
}
