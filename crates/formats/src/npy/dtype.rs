//! NumPy's numeric element types, and their conversion to double precision.

use anabranch_base::{Class, ElementType};
use half::f16;
use num_complex::Complex64;

use crate::error::{Fault, quote};

#[derive(Clone, Copy)]
pub(super) struct Dtype {
    pub element: ElementType,
    big_endian: bool,
}

impl Dtype {
    /// Parses a type string such as `<f8`.
    pub fn parse(descr: &str) -> Result<Self, Fault> {
        let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
        let found = ElementType::ALL.iter().find(|&&e| code_of(e) == code);
        let element = *found.ok_or_else(|| refusal(descr, code))?;
        let big_endian =
            descr.starts_with('>') || (cfg!(target_endian = "big") && !descr.starts_with('<'));
        Ok(Self {
            element,
            big_endian,
        })
    }

    /// The value of one entry.
    pub fn decode(self, bytes: &[u8]) -> Complex64 {
        match self.element.class() {
            Class::Bool => f64::from(bytes[0] != 0).into(),
            Class::Integer if self.element.is_signed() => {
                let spare = 64 - 8 * bytes.len();
                (((self.bits(bytes) << spare) as i64 >> spare) as f64).into()
            }
            Class::Integer => (self.bits(bytes) as f64).into(),
            Class::Float => self.float(bytes).into(),
            Class::Complex => {
                let (re, im) = bytes.split_at(bytes.len() / 2);
                Complex64::new(self.float(re), self.float(im))
            }
        }
    }

    fn bits(self, bytes: &[u8]) -> u64 {
        let append = |bits: u64, &byte: &u8| (bits << 8) | u64::from(byte);
        match self.big_endian {
            true => bytes.iter().fold(0, append),
            false => bytes.iter().rfold(0, append),
        }
    }

    fn float(self, bytes: &[u8]) -> f64 {
        match bytes.len() {
            8 => f64::from_bits(self.bits(&bytes[..8])),
            4 => f32::from_bits(self.bits(bytes) as u32).into(),
            _ => f16::from_bits(self.bits(bytes) as u16).into(),
        }
    }
}

fn code_of(element: ElementType) -> String {
    let letter = match element.class() {
        Class::Bool => 'b',
        Class::Integer if element.is_signed() => 'i',
        Class::Integer => 'u',
        Class::Float => 'f',
        Class::Complex => 'c',
    };
    format!("{letter}{}", element.size())
}

fn refusal(descr: &str, code: &str) -> Fault {
    let what = match code.as_bytes() {
        b"f12" | b"f16" | b"c24" | b"c32" => "is a long double, whose bits differ between machines",
        [b'O', ..] => "holds pickled Python objects",
        _ => "is not a numeric type",
    };
    Fault::new(format!(
        "the dtype {} {what}; convert the array with astype(float) or astype(complex)",
        quote(descr.as_bytes())
    ))
}
