//! From a call's features to the numbers that the layers see.

use serde::{Deserialize, Serialize};

use super::maths::log2;

/// Being a multiple of a greater power of two makes no difference to vectors or caches.
const MOST_ALIGNMENT: u32 = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Feature {
    pub name: String,
    /// Well above this size the feature's scale is logarithmic, and below it linear.
    pub unit: f32,
    /// How many octaves beyond its training data the network is still of some use.
    pub reach: f32,
}

impl Feature {
    pub fn octaves(&self, value: f64) -> f32 {
        let size = log2(1.0 + value.abs() / f64::from(self.unit)) as f32;
        if value < 0.0 { -size } else { size }
    }
}

/// `(form(feature) − centre) · scale`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    pub feature: usize,
    pub form: Form,
    pub centre: f32,
    pub scale: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Form {
    Raw,
    Octaves,
    /// How often 2 divides it.
    Alignment,
    /// 1 for this value, and else 0.
    Equals(f32),
}

impl Input {
    pub fn of(&self, values: &[f64], octaves: &[f32]) -> f32 {
        let value = values[self.feature];
        let formed = match self.form {
            Form::Raw => value as f32,
            Form::Octaves => octaves[self.feature],
            Form::Alignment => (value.abs() as u64).trailing_zeros().min(MOST_ALIGNMENT) as f32,
            Form::Equals(wanted) => f32::from(value as f32 == wanted),
        };
        (formed - self.centre) * self.scale
    }
}
