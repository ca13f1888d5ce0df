//! From stored numbers to what they mean: CF's missing values and packing.

use super::{Kind, Value, Variable};
use crate::error::Fault;

const ATTRIBUTES: [&str; 9] = [
    "_FillValue",
    "missing_value",
    "valid_min",
    "valid_max",
    "valid_range",
    "actual_range",
    "scale_factor",
    "add_offset",
    "_Unsigned",
];

impl Variable {
    /// The description of its values as they are read: unpacked, and with no marks for missing ones.
    #[must_use]
    pub fn unpacked(&self) -> Self {
        let (mut plain, packing) = (self.clone(), Packing::of(self));
        if packing.is_packed() || packing.wrap != 0.0 {
            plain.kind = Kind::F64;
        }
        // NetCDF-4 keeps its settings for storage in names that start so.
        (plain.attributes).retain(|name| !ATTRIBUTES.contains(&name) && !name.starts_with('_'));
        plain
    }
}

/// Every value is compared with each.
const MOST_MARKS: usize = 32;

pub(super) struct Packing {
    missing: Vec<f64>,
    /// What a negative stored number lacks, in a signed type that is marked as unsigned.
    wrap: f64,
    valid_stored: [f64; 2],
    valid_unpacked: [f64; 2],
    scale: f64,
    offset: f64,
}

impl Packing {
    pub fn of(variable: &Variable) -> Self {
        let (attributes, kind) = (&variable.attributes, variable.kind);
        let is_unsigned =
            (attributes.text("_Unsigned")).is_some_and(|t| t.eq_ignore_ascii_case("true"));
        let everything = [f64::NEG_INFINITY, f64::INFINITY];
        // One that cannot be read must not pass for one that is absent.
        let number_or = |name, absent| match attributes.get(name) {
            Some(_) => attributes.number(name).unwrap_or(f64::NAN),
            None => absent,
        };
        let mut packing = Self {
            missing: attributes.numbers("_FillValue"),
            wrap: match kind {
                Kind::I8 if is_unsigned => 256.0,
                Kind::I16 if is_unsigned => 65_536.0,
                Kind::I32 if is_unsigned => 4_294_967_296.0,
                _ => 0.0,
            },
            valid_stored: everything,
            valid_unpacked: everything,
            scale: number_or("scale_factor", 1.0),
            offset: number_or("add_offset", 0.0),
        };
        // Bytes have too few values to spare one unasked.
        if packing.missing.is_empty() && !matches!(kind, Kind::I8 | Kind::U8) && !is_unsigned {
            packing.missing.push(kind.default_fill());
        }
        packing.missing.extend(attributes.numbers("missing_value"));
        // Files often give the mark of a `float` as a `double`.
        let as_stored = |packing: &Self, number: f64| match kind {
            Kind::F32 => f64::from(number as f32),
            _ => packing.unsigned(number),
        };
        packing.missing = Vec::from_iter(packing.missing.iter().map(|&m| as_stored(&packing, m)));

        let limits = [
            ("valid_range", 0, 0),
            ("valid_range", 1, 1),
            ("valid_min", 0, 0),
            ("valid_max", 0, 1),
        ];
        for (name, position, end) in limits {
            let Some(Value::Numbers(given_as, numbers)) = attributes.get(name) else {
                continue;
            };
            let Some(&limit) = numbers.get(position) else {
                continue;
            };
            if given_as.is_float() && !kind.is_float() && packing.is_packed() {
                // Packing may have rounded a value that was at the limit to one beyond it.
                packing.valid_unpacked[end] = limit + packing.scale.abs() * [-1.0, 1.0][end];
            } else {
                packing.valid_stored[end] = as_stored(&packing, limit);
            }
        }
        packing
    }

    /// Refuses what would turn every value into nonsense, or take too long.
    pub fn check(&self, name: &str) -> Result<(), Fault> {
        if self.missing.len() > MOST_MARKS {
            let cause = format!("{name:?} has over {MOST_MARKS} marks for missing values");
            return Err(Fault::new(cause));
        } else if !(self.scale.is_finite() && self.offset.is_finite()) {
            let cause = format!("the scale_factor or add_offset of {name:?} is not a number");
            return Err(Fault::malformed(cause));
        }
        Ok(())
    }

    fn is_packed(&self) -> bool {
        self.scale != 1.0 || self.offset != 0.0
    }

    #[inline]
    fn unsigned(&self, stored: f64) -> f64 {
        if stored < 0.0 {
            stored + self.wrap
        } else {
            stored
        }
    }

    /// NaN if it is missing.
    #[inline]
    pub fn unpack(&self, stored: f64) -> f64 {
        let stored = self.unsigned(stored);
        let value = stored * self.scale + self.offset;
        let is_outside = |x: f64, [low, high]: [f64; 2]| (x < low) | (x > high);
        let mut is_missing =
            is_outside(stored, self.valid_stored) | is_outside(value, self.valid_unpacked);
        for &mark in &self.missing {
            is_missing |= stored == mark;
        }
        if is_missing { f64::NAN } else { value }
    }
}
