//! Winograd's minimal filtering for 3 × 3 filters: Lavin and Gray, "Fast Algorithms for
//! Convolutional Neural Networks", 2016.

use fearless_simd::{f32x16, prelude::*};

use super::{Line, Stage, Strided};

type V<S> = f32x16<S>;

/// The transforms along one axis, for `I` inputs and `O` outputs.
pub trait Rule<const I: usize, const O: usize> {
    fn input<S: Simd>(d: [V<S>; I]) -> [V<S>; I];
    fn filter<S: Simd>(g: [V<S>; 3]) -> [V<S>; I];
    fn output<S: Simd>(m: [V<S>; I]) -> [V<S>; O];
}

/// F(2, 3), at the points 0, ±1 and infinity.
pub struct Two;

/// F(4, 3), at the points 0, ±[`A`], ±[`B`] and infinity.
pub struct Four;

/// These round far better than the usual 1 and 2, at the same cost. Their powers are exact.
const A: f32 = 0.625;
const B: f32 = 1.5;

impl Rule<4, 2> for Two {
    #[inline(always)]
    fn input<S: Simd>(d: [V<S>; 4]) -> [V<S>; 4] {
        [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]]
    }

    #[inline(always)]
    fn filter<S: Simd>(g: [V<S>; 3]) -> [V<S>; 4] {
        let ends = g[0] + g[2];
        [g[0], (ends + g[1]) * 0.5, (ends - g[1]) * 0.5, g[2]]
    }

    #[inline(always)]
    fn output<S: Simd>(m: [V<S>; 4]) -> [V<S>; 2] {
        [m[0] + m[1] + m[2], m[1] - m[2] + m[3]]
    }
}

impl Rule<6, 4> for Four {
    #[inline(always)]
    fn input<S: Simd>(d: [V<S>; 6]) -> [V<S>; 6] {
        let (product, sum) = (A * A * B * B, A * A + B * B);
        let (even_a, odd_a) = (d[2].mul_add(-B * B, d[4]), d[1].mul_add(-B * B, d[3]));
        let (even_b, odd_b) = (d[2].mul_add(-A * A, d[4]), d[1].mul_add(-A * A, d[3]));
        [
            d[0].mul_add(product, d[2].mul_add(-sum, d[4])),
            odd_a.mul_add(A, even_a),
            odd_a.mul_add(-A, even_a),
            odd_b.mul_add(B, even_b),
            odd_b.mul_add(-B, even_b),
            d[1].mul_add(product, d[3].mul_add(-sum, d[5])),
        ]
    }

    #[inline(always)]
    fn filter<S: Simd>(g: [V<S>; 3]) -> [V<S>; 6] {
        let (even_a, even_b) = (g[2].mul_add(A * A, g[0]), g[2].mul_add(B * B, g[0]));
        let scale_a = 0.5 / (A * A * (A * A - B * B));
        let scale_b = 0.5 / (B * B * (B * B - A * A));
        [
            g[0] * (1.0 / (A * A * B * B)),
            g[1].mul_add(A, even_a) * scale_a,
            g[1].mul_add(-A, even_a) * scale_a,
            g[1].mul_add(B, even_b) * scale_b,
            g[1].mul_add(-B, even_b) * scale_b,
            g[2],
        ]
    }

    #[inline(always)]
    fn output<S: Simd>(m: [V<S>; 6]) -> [V<S>; 4] {
        let (even_a, odd_a, even_b, odd_b) = (m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]);
        [
            m[0] + even_a + even_b,
            odd_a.mul_add(A, odd_b * B),
            even_a.mul_add(A * A, even_b * (B * B)),
            odd_a.mul_add(A * A * A, odd_b.mul_add(B * B * B, m[5])),
        ]
    }
}

#[inline(always)]
pub fn apply<S: Simd, R: Rule<I, O>, const I: usize, const O: usize>(
    simd: S,
    stage: Stage,
    (to, to_step): Strided<&mut [Line]>,
    (from, from_step): Strided<&[Line]>,
) {
    let (to_points, from_points) = ([I * to_step, to_step], [I * from_step, from_step]);
    macro_rules! both_axes {
        ($rule:path, $to:expr, $from:expr) => {
            both_axes(
                simd,
                to,
                $to,
                from,
                $from,
                #[inline(always)]
                |x| $rule(x),
            )
        };
    }
    match stage {
        Stage::Input => both_axes!(R::input, to_points, [from_step, 1]),
        Stage::Filter => both_axes!(R::filter, to_points, [from_step, 1]),
        Stage::Output => both_axes!(R::output, [to_step, 1], from_points),
    }
}

/// Each square comes with the steps between its rows and between its columns.
#[inline(always)]
fn both_axes<S: Simd, const FROM: usize, const TO: usize>(
    simd: S,
    to: &mut [Line],
    [to_row, to_column]: [usize; 2],
    from: &[Line],
    [from_row, from_column]: [usize; 2],
    rule: impl Fn([V<S>; FROM]) -> [V<S>; TO],
) {
    let zero = V::splat(simd, 0.0);
    let mut halfway = [[zero; FROM]; TO];
    for row in 0..FROM {
        let mut values = [zero; FROM];
        for column in 0..FROM {
            let line = &from[row * from_row + column * from_column];
            values[column] = V::load_array_ref(simd, line);
        }
        let values = rule(values);
        for column in 0..TO {
            halfway[column][row] = values[column];
        }
    }
    for column in 0..TO {
        let values = rule(halfway[column]);
        for row in 0..TO {
            values[row].store_array(&mut to[row * to_row + column * to_column]);
        }
    }
}
