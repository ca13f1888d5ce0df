//! Running sums and products. Each line is folded in order, so the bits are NumPy's.

use super::{Raw, Routine};
use crate::Result;
use crate::op::Fold;
use crate::run::folds::folder;
use crate::run::workers::Workers;

/// About this many numbers make a piece of work.
const PIECE: usize = 1 << 14;
/// With fewer columns it is faster to go down each than along the rows.
const LEAST_WIDTH: usize = 8;
const MOST_WIDTH: usize = 2048;

/// Scans the middle one of three axes. The target and the operand are both in row-major order.
pub struct Scan(pub Fold);

impl Routine for Scan {
    fn name(&self) -> &str {
        if self.0 == Fold::Sum {
            "cumsum"
        } else {
            "cumprod"
        }
    }

    unsafe fn run(&self, arrays: &[Raw], workers: &Workers) -> Result {
        let (&[target, source], &[outer, length, inner]) = (arrays, &arrays[0].layout.shape[..])
        else {
            unreachable!()
        };
        let (folder, size) = (
            folder(self.0, target.layout.element),
            target.layout.element.size(),
        );
        let (slabs, strips, stride) = (
            PIECE.div_ceil(length * inner),
            inner.div_ceil(MOST_WIDTH),
            inner * size,
        );
        workers.share(
            outer.div_ceil(slabs) * strips,
            target.layout.size() / 2,
            &|piece| {
                let (first, column) = (piece / strips * slabs, piece % strips * MOST_WIDTH);
                let width = MOST_WIDTH.min(inner - column);
                for slab in first..outer.min(first + slabs) {
                    // SAFETY: these columns of this slab are the piece's own.
                    unsafe {
                        let [to, from] = [target, source]
                            .map(|it| it.first::<u8>().add(slab * length * stride + column * size));
                        if inner < LEAST_WIDTH {
                            for at in (0..width).map(|column| column * size) {
                                folder.scan(
                                    (from.add(at), stride as isize),
                                    (to.add(at), stride as isize),
                                    length,
                                );
                            }
                            continue;
                        }
                        from.copy_to_nonoverlapping(to, width * size);
                        for at in (1..length).map(|row| row * stride) {
                            to.add(at - stride)
                                .copy_to_nonoverlapping(to.add(at), width * size);
                            folder.accumulate(to.add(at), width, from.add(at), width, false);
                        }
                    }
                }
            },
        );
        Ok(())
    }
}
