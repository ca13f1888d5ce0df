//! The loops that run on devices, in the kernel language.
//!
//! A product subtracts an entry's terms one at a time, in the order of the inner index and fused, as
//! the micro-kernel does. So a real factor has the same bits wherever its tiles were updated.

use anabranch::kernel::*;
use ndarray::{ArrayRef2, ArrayRef3};

/// A group of a product has `SIDE × SIDE` items, and each item has `OWN × OWN` entries.
const SIDE: usize = 8;
const OWN: usize = 4;
const BLOCK: usize = SIDE * OWN;
/// How much of the inner dimension a group keeps in shared memory at a time.
const STEP: usize = 16;

/// The groups of a product, and their size, for a result with these sides.
pub fn product_grid(rows: usize, columns: usize) -> ((usize, usize), (usize, usize)) {
    (
        (rows.div_ceil(BLOCK), columns.div_ceil(BLOCK)),
        (SIDE, SIDE),
    )
}

/// Neighbouring items have neighbouring entries, so that together they load and store whole lines.
#[device]
fn own_place(axis_group: usize, axis_item: usize, index: usize) -> usize {
    axis_group * BLOCK + index * SIDE + axis_item
}

/// Where a slab keeps entry `n` of its block. An item's own are adjacent, and one load brings them all.
#[device]
fn slab_place(n: usize) -> usize {
    n % SIDE * OWN + n / SIDE
}

#[device]
fn subtract_slabs<T: Number>(
    sums: &mut [[T; OWN]; OWN],
    a: &[[T; BLOCK]; STEP],
    b: &[[T; BLOCK]; STEP],
) {
    for k in 0..STEP {
        for i in 0..OWN {
            for j in 0..OWN {
                sums[i][j] -= a[k][local_id(0) * OWN + i] * b[k][local_id(1) * OWN + j];
            }
        }
    }
}

/// An entry of a panel-major tile, which is zero outside it.
#[device]
fn tile_entry<T: Number>(tile: &ArrayRef3<T>, lanes: usize, row: usize, column: usize) -> T {
    let (panels, columns, _) = tile.dim();
    if row / lanes < panels && column < columns {
        tile[[row / lanes, column, row % lanes]]
    } else {
        T::ZERO
    }
}

/// `c -= a · b`, or with the adjoint of `b`, on tiles whose panels have `LANES` rows. With `lower`,
/// blocks above the diagonal are left alone.
#[kernel]
pub fn subtract_tile_product<T: Number, const LANES: usize>(
    c: &mut ArrayRef3<T>,
    a: &ArrayRef3<T>,
    b: &ArrayRef3<T>,
    adjoint: bool,
    lower: bool,
) {
    if lower && group_id(0) < group_id(1) {
        return;
    }
    let (left, right) = (
        shared::<[[T; BLOCK]; STEP]>(),
        shared::<[[T; BLOCK]; STEP]>(),
    );
    let mut sums = [[T::ZERO; OWN]; OWN];
    for i in 0..OWN {
        for j in 0..OWN {
            let row = own_place(group_id(0), local_id(0), i);
            sums[i][j] = tile_entry(c, LANES, row, own_place(group_id(1), local_id(1), j));
        }
    }
    for first in (0..a.shape()[1]).step_by(STEP) {
        barrier();
        for k in (local_id(1)..STEP).step_by(SIDE) {
            for n in (local_id(0)..BLOCK).step_by(SIDE) {
                let (row, column) = (group_id(0) * BLOCK + n, group_id(1) * BLOCK + n);
                left[k][slab_place(n)] = tile_entry(a, LANES, row, first + k);
                right[k][slab_place(n)] = if adjoint {
                    tile_entry(b, LANES, column, first + k).conj()
                } else {
                    tile_entry(b, LANES, first + k, column)
                };
            }
        }
        barrier();
        subtract_slabs(&mut sums, left, right);
    }
    for i in 0..OWN {
        for j in 0..OWN {
            let row = own_place(group_id(0), local_id(0), i);
            let column = own_place(group_id(1), local_id(1), j);
            if row / LANES < c.shape()[0] && column < c.shape()[1] {
                c[[row / LANES, column, row % LANES]] = sums[i][j];
            }
        }
    }
}

/// An entry of a matrix, which is zero outside it.
#[device]
fn entry<T: Number>(matrix: &ArrayRef2<T>, row: usize, column: usize) -> T {
    if row < matrix.nrows() && column < matrix.ncols() {
        matrix[[row, column]]
    } else {
        T::ZERO
    }
}

/// `c = alpha·a·b + beta·c`. The first dimension runs along the rows of `c`, which are usually
/// contiguous, so it computes the transpose.
#[kernel]
pub fn gemm<T: Number>(
    c: &mut ArrayRef2<T>,
    a: &ArrayRef2<T>,
    b: &ArrayRef2<T>,
    alpha: T,
    beta: T,
) {
    let (left, right) = (
        shared::<[[T; BLOCK]; STEP]>(),
        shared::<[[T; BLOCK]; STEP]>(),
    );
    let mut negated = [[T::ZERO; OWN]; OWN];
    for first in (0..a.ncols()).step_by(STEP) {
        barrier();
        for k in (local_id(1)..STEP).step_by(SIDE) {
            for n in (local_id(0)..BLOCK).step_by(SIDE) {
                left[k][slab_place(n)] = entry(b, first + k, group_id(0) * BLOCK + n);
                right[k][slab_place(n)] = entry(a, group_id(1) * BLOCK + n, first + k);
            }
        }
        barrier();
        subtract_slabs(&mut negated, left, right);
    }
    for i in 0..OWN {
        for j in 0..OWN {
            let column = own_place(group_id(0), local_id(0), i);
            let row = own_place(group_id(1), local_id(1), j);
            if row < c.nrows() && column < c.ncols() {
                let kept = if beta == T::ZERO {
                    T::ZERO
                } else {
                    beta * c[[row, column]]
                };
                c[[row, column]] = kept - alpha * negated[i][j];
            }
        }
    }
}

#[kernel]
pub fn gemv<T: Number>(y: &mut [T], a: &ArrayRef2<T>, x: &[T], alpha: T, beta: T) {
    let (row, mut sum) = (global_id(0), T::ZERO);
    for column in 0..x.len() {
        sum += a[[row, column]] * x[column];
    }
    let kept = if beta == T::ZERO { beta } else { beta * y[row] };
    y[row] = alpha * sum + kept;
}

#[kernel]
pub fn axpy<T: Number>(y: &mut [T], x: &[T], a: T) {
    let product = a * x[global_id(0)];
    y[global_id(0)] += product;
}

#[kernel]
pub fn axpy_matrix<T: Number>(y: &mut ArrayRef2<T>, x: &ArrayRef2<T>, a: T) {
    let product = a * x[[global_id(0), global_id(1)]];
    y[[global_id(0), global_id(1)]] += product;
}

#[kernel]
pub fn scal<T: Number>(x: &mut [T], a: T) {
    x[global_id(0)] *= a;
}

#[kernel]
pub fn scal_matrix<T: Number>(x: &mut ArrayRef2<T>, a: T) {
    x[[global_id(0), global_id(1)]] *= a;
}

const DOT_GROUP: usize = 128;
const MOST_DOT_GROUPS: usize = 1024;

/// The groups of a dot product, each with one partial sum, and their size.
pub fn dot_grid(length: usize) -> (usize, usize) {
    (
        length.div_ceil(8 * DOT_GROUP).min(MOST_DOT_GROUPS),
        DOT_GROUP,
    )
}

/// Adds up the group's values in a fixed order.
#[device]
fn store_group_sum<T: Number>(partials: &mut [T], value: T) {
    let (sums, me) = (shared::<[T; DOT_GROUP]>(), local_id(0));
    sums[me] = value;
    let mut width = DOT_GROUP / 2;
    while width > 0 {
        barrier();
        if me < width {
            let other = sums[me + width];
            sums[me] += other;
        }
        width /= 2;
    }
    if me == 0 {
        partials[group_id(0)] = sums[0];
    }
}

#[kernel]
pub fn dot<T: Number>(partials: &mut [T], x: &[T], y: &[T]) {
    let mut sum = T::ZERO;
    for i in (global_id(0)..x.len()).step_by(global_size(0)) {
        sum += x[i].conj() * y[i];
    }
    store_group_sum(partials, sum);
}

#[kernel]
pub fn dot_matrix<T: Number>(partials: &mut [T], x: &ArrayRef2<T>, y: &ArrayRef2<T>) {
    let mut sum = T::ZERO;
    for index in (global_id(0)..x.len()).step_by(global_size(0)) {
        let (i, j) = (index / x.ncols(), index % x.ncols());
        sum += x[[i, j]].conj() * y[[i, j]];
    }
    store_group_sum(partials, sum);
}
