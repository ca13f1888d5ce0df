//! Points of the unit sphere.

use std::ops::{Add, Mul, Sub};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Vector(pub [f64; 3]);

impl Vector {
    pub const ZERO: Self = Self([0.0; 3]);

    /// From degrees.
    pub fn at(latitude: f64, longitude: f64) -> Self {
        let (z, radius) = latitude.to_radians().sin_cos();
        let (y, x) = longitude.rem_euclid(360.0).to_radians().sin_cos();
        Self([radius * x, radius * y, z])
    }

    /// In degrees.
    pub fn longitude(self) -> f64 {
        self.0[1].atan2(self.0[0]).to_degrees()
    }

    /// The sine of the latitude.
    pub fn z(self) -> f64 {
        self.0[2]
    }

    pub fn is_finite(self) -> bool {
        self.dot(self).is_finite()
    }

    pub fn dot(self, Self(b): Self) -> f64 {
        self.0[0] * b[0] + self.0[1] * b[1] + self.0[2] * b[2]
    }

    pub fn cross(self, Self([x, y, z]): Self) -> Self {
        let Self([a, b, c]) = self;
        Self([b * z - c * y, c * x - a * z, a * y - b * x])
    }

    pub fn unit(self) -> Self {
        self * self.dot(self).sqrt().recip()
    }

    /// The chord's, which grows with the distance on the sphere.
    pub fn squared_distance(self, other: Self) -> f64 {
        (self - other).dot(self - other)
    }

    /// In radians.
    pub fn distance(self, other: Self) -> f64 {
        2.0 * (self.squared_distance(other).sqrt() / 2.0).min(1.0).asin()
    }
}

impl Add for Vector {
    type Output = Self;

    fn add(self, Self(b): Self) -> Self {
        Self([self.0[0] + b[0], self.0[1] + b[1], self.0[2] + b[2]])
    }
}

impl Sub for Vector {
    type Output = Self;

    fn sub(self, Self(b): Self) -> Self {
        Self([self.0[0] - b[0], self.0[1] - b[1], self.0[2] - b[2]])
    }
}

impl Mul<f64> for Vector {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self([self.0[0] * factor, self.0[1] * factor, self.0[2] * factor])
    }
}

/// The same direction in degrees, from -180 to 180.
pub(crate) fn shortest_turn(degrees: f64) -> f64 {
    degrees - 360.0 * (degrees / 360.0).round()
}

/// Whether corners, in order around a cell, lie on one line but for rounding. Such a cell holds
/// nothing, and any number of them can lie on one another.
pub(crate) fn is_flat([a, b, c, d]: &[Vector; 4]) -> bool {
    let (rising, falling) = (*c - *a, *d - *b);
    let twice_area = rising.cross(falling);
    twice_area.dot(twice_area) <= 1e-28 * (rising.dot(rising) + falling.dot(falling))
}

/// Of a polygon with great circles for sides: positive if they run anticlockwise.
pub(crate) fn signed_area(corners: &[Vector]) -> f64 {
    let Some((&a, others)) = corners.split_first() else {
        return 0.0;
    };
    // Differences keep the digits of a small triangle.
    let triangle = |b: Vector, c: Vector| {
        2.0 * (a.dot((b - a).cross(c - a))).atan2(1.0 + a.dot(b) + b.dot(c) + c.dot(a))
    };
    others
        .windows(2)
        .map(|side| triangle(side[0], side[1]))
        .sum()
}

/// The area that two quadrilaterals share, of which `clip` is convex.
pub(crate) fn shared_area(subject: &[Vector; 4], clip: &[Vector; 4]) -> f64 {
    let turn = signed_area(clip).signum();
    let (mut inside, mut next) = (subject.to_vec(), Vec::with_capacity(8));
    for (side, &from) in clip.iter().enumerate() {
        let inward = from.cross(clip[(side + 1) % 4] - from) * turn;
        // The direction of so short a side is noise.
        if inward.dot(inward) < 1e-24 {
            continue;
        }
        for (corner, &a) in inside.iter().enumerate() {
            let b = inside[(corner + 1) % inside.len()];
            let (depth_a, depth_b) = (inward.dot(a - from), inward.dot(b - from));
            if depth_a >= 0.0 {
                next.push(a);
            }
            if (depth_a >= 0.0) != (depth_b >= 0.0) {
                next.push((a + (b - a) * (depth_a / (depth_a - depth_b))).unit());
            }
        }
        std::mem::swap(&mut inside, &mut next);
        next.clear();
    }
    signed_area(&inside).abs()
}
