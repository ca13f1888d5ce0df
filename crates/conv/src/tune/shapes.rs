//! Random shapes like those of real networks.

use fastrand::Rng;

use crate::problem::{Problem, Span};

/// The most values in one array: 128 MiB.
const MOST_VALUES: usize = 1 << 25;
/// Shapes with more multiply-adds are drawn less often, so that no size takes all the time.
const COMMON_WORK: f64 = 1e8;
/// A limit is never below this, or there would be too few shapes to draw.
const LEAST_LIMIT: f64 = 1e6;

pub fn draw(random: &mut Rng, most_work: f64) -> Problem {
    loop {
        let problem = any(random);
        let values = problem
            .shapes()
            .map(|shape| shape.iter().product::<usize>());
        // Moving a value from main memory takes as long as dozens of multiply-adds.
        let work = problem.work() + 30.0 * values.iter().sum::<usize>() as f64;
        if values.iter().all(|&count| count <= MOST_VALUES)
            && work <= most_work.max(LEAST_LIMIT)
            && random.f64() < (COMMON_WORK / work).powf(0.8)
        {
            return problem;
        }
    }
}

fn any(random: &mut Rng) -> Problem {
    let mut channels = width(random, 8.0, 2200.0);
    let factor = between(random, 1.0 / 7.0, 7.0);
    let mut filters = match random.u8(..3) {
        0 => channels,
        _ => width(random, channels as f64 * factor, channels as f64 * factor).clamp(1, 2560),
    };
    let (mut groups, mut stride) = (1, if random.u8(..5) == 0 { 2 } else { 1 });
    let filter = match random.u8(..100) {
        ..30 => [1, 1],
        30..68 => [3, 3],
        68..76 => {
            (groups, channels, filters) = (channels, 1, 1);
            [pick(random, &[3, 3, 3, 5, 7]); 2]
        }
        76..84 => {
            (channels, filters) = (random.usize(1..=4), width(random, 8.0, 160.0));
            stride = pick(random, &[1, 1, 2, 2, 4]);
            [pick(random, &[3, 3, 5, 7, 9, 11]); 2]
        }
        84..89 => {
            groups = pick(random, &[2, 2, 4, 8, 32]);
            (channels, filters) = (channels.div_ceil(groups), filters.div_ceil(groups));
            [pick(random, &[1, 3, 3, 5]); 2]
        }
        89..96 => [pick(random, &[2, 4, 5, 5, 5, 7, 7, 9, 13]); 2],
        _ => [random.usize(1..=7), random.usize(1..=20)],
    };
    let dilation = if random.u8(..16) == 0 {
        random.usize(2..=12)
    } else {
        1
    };
    let side = match random.u8(..20) {
        0 => between(random, 1.0, 6.0),
        1 => between(random, 200.0, 800.0),
        _ => between(random, 6.0, 240.0),
    };
    let stretch = if random.u8(..8) == 0 {
        between(random, 0.25, 5.0)
    } else {
        1.0
    };
    // Never square, so a model cannot owe its results on the well-known networks to having seen them.
    let rows = side as usize;
    let columns = (side * stretch) as usize + random.usize(1..=2);
    let is_padded = random.u8(..5) > 0;
    let span = |output: usize, filter: usize| {
        let dilation = if filter > 1 { dilation } else { 1 };
        let half = (filter - 1) * dilation / 2;
        let padding = if is_padded { half } else { 0 };
        Span {
            input: (output - 1) * stride + (filter - 1) * dilation + 1 - 2 * padding,
            filter,
            output,
            stride,
            dilation,
            padding: padding as isize,
        }
    };
    Problem {
        images: if random.bool() {
            1
        } else {
            between(random, 2.0, 65.0) as usize
        },
        groups,
        channels,
        filters,
        rows: span(rows, filter[0]),
        columns: span(columns + usize::from(columns == rows), filter[1]),
    }
}

/// A number of channels. Most are round.
fn width(random: &mut Rng, least: f64, most: f64) -> usize {
    let unit: f64 = pick(random, &[32.0, 32.0, 16.0, 16.0, 8.0, 1.0]);
    let drawn = between(random, least, most);
    let unit = if drawn < unit { unit.min(8.0) } else { unit };
    ((drawn / unit).round().max(1.0) * unit) as usize
}

/// Its logarithm is uniform.
fn between(random: &mut Rng, least: f64, most: f64) -> f64 {
    least * (most / least).powf(random.f64())
}

fn pick<T: Copy>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())]
}
