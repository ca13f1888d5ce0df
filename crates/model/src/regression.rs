//! Time as a function of size, fitted so that a few wrong points do not bend it.

use std::f64::consts::LN_2;

use crate::history::CALIBRATED;
use crate::thin::thin;

/// Bounds the cost of a fit.
const MOST_POINTS: usize = 64;
/// A relative error up to about this is noise; the fit gives up on points far beyond it.
const NOISE: f64 = 0.1;
const EXPONENTS: std::ops::RangeInclusive<f64> = 0.5..=3.0;
/// How far beyond the measured sizes a curve is used, as a factor.
const REACH: f64 = 4.0;
/// The same, when the measured sizes are too close together to show a slope.
const SHORT_REACH: f64 = 1.25;
/// The timings that correct a curve near a size, where there are that many. With three, two
/// interrupted runs would make the best variant lose there, and then it is not measured again.
const WITNESSES: usize = 7;

/// `factor · size^exponent + constant` seconds.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Curve {
    /// Never negative.
    pub factor: f64,
    /// From 0.5 to 3.
    pub exponent: f64,
    /// Never negative.
    pub constant: f64,
}

/// One entry's estimate.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Point {
    pub size: f64,
    pub seconds: f64,
    pub count: u64,
}

impl Point {
    fn weight(&self) -> f64 {
        (self.count.min(CALIBRATED) as f64).sqrt()
    }
}

impl Curve {
    /// The seconds for `size`.
    pub fn at(&self, size: f64) -> f64 {
        self.factor * size.powf(self.exponent) + self.constant
    }

    /// The best curve with this exponent and its loss, by reweighted least squares on relative
    /// errors. A point that is far too slow has little weight from the start.
    pub(crate) fn with_exponent(points: &[Point], exponent: f64) -> (Self, f64) {
        let powers: Vec<f64> = points.iter().map(|p| p.size.powf(exponent)).collect();
        let mut errors = vec![0.0; points.len()];
        let (mut factor, mut constant) = (0.0, 0.0);
        let penalty = |error: f64| 1.0 + (error / NOISE).powi(2);
        for _ in 0..5 {
            let rows = (points.iter().zip(&powers).zip(&errors)).map(|((p, &x), &error)| {
                let weight = p.weight() / (p.seconds * p.seconds * penalty(error));
                (weight, x, p.seconds)
            });
            (factor, constant) = non_negative_line(rows);
            for ((p, x), error) in points.iter().zip(&powers).zip(&mut errors) {
                let fitted = factor * x + constant;
                // Close to the logarithm of the ratio, and cheaper.
                *error = (p.seconds - fitted) / (p.seconds * fitted).sqrt();
            }
        }
        let losses = points.iter().zip(&errors);
        let loss = losses.map(|(p, &e)| p.weight() * penalty(e).ln()).sum();
        let curve = Self {
            factor,
            exponent,
            constant,
        };
        (curve, loss)
    }

    fn fit(points: &[Point]) -> Self {
        let mut best = Self::with_exponent(points, 1.0);
        let consider = |best: &mut (Self, f64), exponent: f64| {
            if EXPONENTS.contains(&exponent) {
                let other = Self::with_exponent(points, exponent);
                if other.1 < best.1 - 1e-9 {
                    *best = other;
                }
            }
        };
        for exponent in [0.5, 1.5, 2.0, 2.5, 3.0] {
            consider(&mut best, exponent);
        }
        for halvings in 2..8 {
            let (centre, step) = (best.0.exponent, 0.5f64.powi(halvings));
            consider(&mut best, centre - step);
            consider(&mut best, centre + step);
        }
        best.0
    }
}

/// The slope and intercept of weighted least squares over `(weight, x, y)`.
fn non_negative_line(rows: impl Iterator<Item = (f64, f64, f64)>) -> (f64, f64) {
    let [mut w, mut wx, mut wy, mut wxx, mut wxy] = [0.0; 5];
    for (weight, x, y) in rows {
        w += weight;
        wx += weight * x;
        wy += weight * y;
        wxx += weight * x * x;
        wxy += weight * x * y;
    }
    let variance = wxx - wx * (wx / w);
    let slope = (wxy - wx * (wy / w)) / variance;
    let intercept = (wy - slope * wx) / w;
    if variance <= 1e-9 * wxx || slope <= 0.0 {
        (0.0, wy / w)
    } else if intercept < 0.0 {
        (wxy / wxx, 0.0)
    } else {
        (slope, intercept)
    }
}

/// What a regression says of one size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Guess {
    pub seconds: f64,
    pub spread: f64,
    /// Whether it rests on more timings than a bad start can spoil.
    pub trusted: bool,
}

/// How a point differs from the curve.
#[derive(Clone, Copy, Debug)]
struct Residual {
    log_size: f64,
    /// The logarithm of its ratio to the curve.
    error: f64,
    count: u64,
}

#[derive(Debug)]
pub(crate) struct Regression {
    pub curve: Curve,
    /// By size.
    residuals: Vec<Residual>,
    misfit: f64,
    trusted: bool,
}

impl Regression {
    /// From points that are oldest first. Fewer than three say too little.
    pub fn fit(mut points: Vec<Point>) -> Option<Self> {
        thin(&mut points, MOST_POINTS, |point| point.size);
        let n = points.len();
        if n < 3 {
            return None;
        }
        points.sort_by(|a, b| a.size.total_cmp(&b.size));
        let curve = Curve::fit(&points);
        let residuals: Vec<_> = (points.iter())
            .map(|p| Residual {
                log_size: p.size.ln(),
                error: (p.seconds / curve.at(p.size)).ln(),
                count: p.count,
            })
            .collect();
        let mut errors: Vec<f64> = residuals.iter().map(|r| r.error.abs()).collect();
        errors.sort_by(f64::total_cmp);
        // Few points are easy to fit, so a good fit to them proves little.
        let doubt = 0.02 + 0.15 / ((n - 2) * (n - 2)) as f64;
        let timings: u64 = points.iter().map(|p| p.count.min(CALIBRATED)).sum();
        Some(Self {
            curve,
            residuals,
            misfit: errors[(4 * n).div_ceil(5) - 1] + doubt,
            trusted: n > 3 || timings > CALIBRATED,
        })
    }

    /// How far `size` is outside the measured sizes, as a logarithm.
    pub fn beyond(&self, size: f64) -> f64 {
        let (first, last) = self.range();
        (first - size.ln()).max(size.ln() - last).max(0.0)
    }

    fn range(&self) -> (f64, f64) {
        let last = self.residuals.len() - 1;
        (self.residuals[0].log_size, self.residuals[last].log_size)
    }

    pub fn guess(&self, size: f64) -> Option<Guess> {
        let (first, last) = self.range();
        let sloped = last - first >= LN_2;
        let beyond = self.beyond(size);
        if beyond > if sloped { REACH } else { SHORT_REACH }.ln() {
            return None;
        }
        let (distance, bias) = self.neighbourhood(size.ln());
        Some(Guess {
            seconds: self.curve.at(size) * bias.exp(),
            spread: self.misfit.max(bias.abs()) + 0.01 * distance + 0.15 * beyond,
            trusted: self.trusted,
        })
    }

    /// The distance to the nearest point, and the median residual of those nearby. That follows
    /// what no curve does, such as the step where data outgrows a cache.
    fn neighbourhood(&self, log_size: f64) -> (f64, f64) {
        let distance = |point: &Residual| (point.log_size - log_size).abs();
        let after = (self.residuals).partition_point(|point| point.log_size < log_size);
        let around = after.saturating_sub(WITNESSES)..self.residuals.len().min(after + WITNESSES);
        let mut near = self.residuals[around].to_vec();
        near.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
        let (mut errors, mut timings) = (Vec::new(), 0);
        for point in &near {
            if errors.len() >= 3 && (timings >= WITNESSES || distance(point) > LN_2) {
                break;
            }
            errors.push(point.error);
            timings += point.count.min(3) as usize;
        }
        errors.sort_by(f64::total_cmp);
        (distance(&near[0]), errors[(errors.len() - 1) / 2])
    }
}
