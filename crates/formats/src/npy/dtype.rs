//! NumPy's numeric element types, and their conversion to double precision.

use num_complex::Complex64;

use crate::error::{Fault, quote};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
    Complex,
}

#[derive(Clone, Copy)]
pub(super) struct Dtype {
    kind: Kind,
    size: usize,
    big_endian: bool,
}

impl Dtype {
    /// Parses a type string such as `<f8`.
    pub fn parse(descr: &str) -> Result<Self, Fault> {
        let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
        let (kind, size) = match code.as_bytes() {
            b"b1" => (Kind::Bool, 1),
            [b'i', size @ (b'1' | b'2' | b'4' | b'8')] => (Kind::Signed, size - b'0'),
            [b'u', size @ (b'1' | b'2' | b'4' | b'8')] => (Kind::Unsigned, size - b'0'),
            [b'f', size @ (b'2' | b'4' | b'8')] => (Kind::Float, size - b'0'),
            b"c8" => (Kind::Complex, 8),
            b"c16" => (Kind::Complex, 16),
            _ => return Err(refusal(descr, code)),
        };
        let big_endian =
            descr.starts_with('>') || (cfg!(target_endian = "big") && !descr.starts_with('<'));
        Ok(Self {
            kind,
            size: size.into(),
            big_endian,
        })
    }

    /// The bytes in one entry.
    pub fn size(self) -> usize {
        self.size
    }

    pub fn is_complex(self) -> bool {
        self.kind == Kind::Complex
    }

    /// The value of one entry.
    pub fn decode(self, bytes: &[u8]) -> Complex64 {
        match self.kind {
            Kind::Bool => f64::from(bytes[0] != 0).into(),
            Kind::Unsigned => (self.bits(bytes) as f64).into(),
            Kind::Signed => {
                let spare = 64 - 8 * self.size;
                (((self.bits(bytes) << spare) as i64 >> spare) as f64).into()
            }
            Kind::Float => self.float(bytes).into(),
            Kind::Complex => {
                let (re, im) = bytes.split_at(self.size / 2);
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
            _ => from_half(self.bits(bytes) as u16),
        }
    }
}

fn refusal(descr: &str, code: &str) -> Fault {
    let what = match code.as_bytes() {
        b"f12" | b"f16" | b"c24" | b"c32" => "is a long double, whose bits differ between machines",
        [b'O', ..] => "holds pickled Python objects",
        _ => "is not a numeric type",
    };
    Fault::unsupported(format!(
        "the dtype {} {what}; convert the array with astype(float) or astype(complex)",
        quote(descr.as_bytes())
    ))
}

/// Widens an IEEE 754 half: a sign, five bits of exponent and ten of fraction.
fn from_half(bits: u16) -> f64 {
    let fraction = bits & 0x3ff;
    let magnitude = match (bits >> 10) & 0x1f {
        0x1f if fraction == 0 => f64::INFINITY,
        0x1f => f64::NAN,
        0 => f64::from(fraction) / f64::from(1 << 24),
        exponent => f64::from(0x400 | fraction) * f64::from(1 << exponent) / f64::from(1 << 25),
    };
    if bits >> 15 == 0 {
        magnitude
    } else {
        -magnitude
    }
}
