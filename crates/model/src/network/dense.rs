//! Products of small matrices. Each sum is taken in order and without fused multiplies, so that
//! vectors of any width give the same bits.
//!
//! Ownership: nothing is unsafe but calling AVX2 code, once the processor is known to have it.
#![allow(unsafe_code)]

/// Defines a function that runs as AVX2 code where that exists.
macro_rules! vectorised {
    ($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block) => {
        $(#[$doc])*
        pub(super) fn $name($($argument: $type),*) {
            #[inline(always)]
            fn portable($($argument: $type),*) $body

            #[cfg(target_arch = "x86_64")]
            if is_x86_feature_detected!("avx2") {
                #[target_feature(enable = "avx2")]
                fn wide($($argument: $type),*) {
                    portable($($argument),*)
                }
                // SAFETY: the processor has AVX2.
                return unsafe { wide($($argument),*) };
            }
            portable($($argument),*)
        }
    };
}

/// The rows and the columns of a product in training are multiples of this.
pub(super) const TILE: usize = 8;

vectorised! {
    /// `y += x · weights`, which has a row for each of `x`.
    fn add_row_product(x: &[f32], weights: &[f32], y: &mut [f32]) {
        let done = add_columns::<48>(x, weights, y, 0);
        let done = add_columns::<32>(x, weights, y, done);
        let done = add_columns::<8>(x, weights, y, done);
        let done = add_columns::<4>(x, weights, y, done);
        add_columns::<1>(x, weights, y, done);
    }
}

/// Does as many blocks of `N` columns as fit from `start` on, and says where they end.
#[inline(always)]
fn add_columns<const N: usize>(x: &[f32], weights: &[f32], y: &mut [f32], start: usize) -> usize {
    let (width, mut column) = (y.len(), start);
    for block in y[start..].as_chunks_mut::<N>().0 {
        let mut sums = *block;
        for (&x, row) in x.iter().zip(weights.chunks_exact(width)) {
            add_multiple(&mut sums, x, &row[column..]);
        }
        (*block, column) = (sums, column + N);
    }
    column
}

#[inline(always)]
fn add_multiple<const N: usize>(sums: &mut [f32; N], factor: f32, row: &[f32]) {
    let row: &[f32; N] = row.first_chunk().expect("the block lies within the row");
    for lane in 0..N {
        sums[lane] += factor * row[lane];
    }
}

vectorised! {
    /// `c = aᵀ · b`, where `a` and `b` have `depth` rows. All are stored by rows.
    fn multiply(a: &[f32], b: &[f32], depth: usize, c: &mut [f32]) {
        let (rows, columns) = (a.len() / depth, b.len() / depth);
        let panel = |matrix, width, first| Panel { matrix, width, first };
        let wide = columns / 16 * 16;
        for row in (0..rows).step_by(4) {
            for column in (0..wide).step_by(16) {
                multiply_tile::<16>(panel(a, rows, row), panel(b, columns, column), c);
            }
            if wide < columns {
                multiply_tile::<TILE>(panel(a, rows, row), panel(b, columns, wide), c);
            }
        }
    }
}

/// The columns of a matrix that a tile uses, from `first` on.
struct Panel<'a> {
    matrix: &'a [f32],
    width: usize,
    first: usize,
}

#[inline(always)]
fn multiply_tile<const N: usize>(a: Panel<'_>, b: Panel<'_>, c: &mut [f32]) {
    let (row, column, columns) = (a.first, b.first, b.width);
    let [mut first, mut second, mut third, mut fourth] = [[0.0; N]; 4];
    for (a, b) in (a.matrix.chunks_exact(a.width)).zip(b.matrix.chunks_exact(columns)) {
        let (a, b) = (&a[row..][..4], &b[column..]);
        add_multiple(&mut first, a[0], b);
        add_multiple(&mut second, a[1], b);
        add_multiple(&mut third, a[2], b);
        add_multiple(&mut fourth, a[3], b);
    }
    for (offset, sums) in [first, second, third, fourth].iter().enumerate() {
        c[(row + offset) * columns + column..][..N].copy_from_slice(sums);
    }
}

/// Of a matrix of `rows` rows. Both its sizes are multiples of [`TILE`].
pub(super) fn transpose(matrix: &[f32], rows: usize, transposed: &mut [f32]) {
    let columns = matrix.len() / rows;
    for (band, source) in matrix.chunks_exact(4 * columns).enumerate() {
        let source: [&[f32]; 4] = std::array::from_fn(|row| &source[row * columns..][..columns]);
        for (column, target) in (0..columns).zip(transposed.chunks_exact_mut(rows)) {
            let [a, b, c, d] = source;
            target[4 * band..][..4].copy_from_slice(&[a[column], b[column], c[column], d[column]]);
        }
    }
}
