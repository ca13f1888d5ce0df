//! One number of any type.
#![allow(unsafe_code)]

use anabranch_base::{Class, ElementType, ElementType::*};
use anabranch_kernel::PartType;
use half::f16;

/// A number, as a kernel takes it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    /// Its type.
    pub element: ElementType,
    /// The low bits of each are those of a part, and the rest are zero.
    pub bits: [u64; 2],
}

impl Number {
    /// The number of this type that is nearest to `real + imaginary·i`. The type is no integer.
    #[inline]
    pub fn inexact(element: ElementType, real: f64, imaginary: f64) -> Self {
        let bits = [real, imaginary].map(|part| match element.real() {
            F64 => part.to_bits(),
            F32 => (part as f32).to_bits().into(),
            F16 => f16::from_f64(part).to_bits().into(),
            _ => (real != 0.0 || imaginary != 0.0).into(),
        });
        Self { element, bits }
    }

    /// `value` in this type, unless that is an integer which cannot hold it.
    #[inline]
    pub fn whole(element: ElementType, value: i128) -> Option<Self> {
        if element.class() != Class::Integer {
            return Some(Self::inexact(element, value as f64, 0.0));
        }
        let (lowest, highest) = element.part().limits();
        let bits = [value as u64 & element.part().mask(), 0];
        (lowest..=highest)
            .contains(&value)
            .then_some(Self { element, bits })
    }

    /// Its value, if it is real. A large integer is rounded.
    #[inline]
    pub fn real(self) -> Option<f64> {
        let ([bits, _], spare) = (self.bits, 64 - 8 * self.element.real().size());
        Some(match self.element {
            Complex32 | Complex64 => return None,
            F64 => f64::from_bits(bits),
            F32 => f32::from_bits(bits as u32).into(),
            F16 => f16::from_bits(bits as u16).into(),
            I8 | I16 | I32 | I64 => ((bits << spare).cast_signed() >> spare) as f64,
            _ => bits as f64,
        })
    }

    /// # Safety
    ///
    /// `address` is that of an element of this type, which nothing writes meanwhile.
    #[inline]
    pub unsafe fn read(element: ElementType, address: *const u8) -> Self {
        // SAFETY: the caller promises it.
        let bits = unsafe {
            match element {
                Complex64 => address.cast::<[u64; 2]>().read(),
                Complex32 => address.cast::<[u32; 2]>().read().map(u64::from),
                F64 | I64 | U64 => [address.cast::<u64>().read(), 0],
                F32 | I32 | U32 => [address.cast::<u32>().read().into(), 0],
                F16 | I16 | U16 => [address.cast::<u16>().read().into(), 0],
                I8 | U8 => [address.read().into(), 0],
                Bool => [(address.read() != 0).into(), 0],
            }
        };
        Self { element, bits }
    }

    /// # Safety
    ///
    /// `address` is that of an element of its type, which nothing else uses meanwhile.
    #[inline]
    pub unsafe fn write(self, address: *mut u8) {
        let [first, _] = self.bits;
        // SAFETY: the caller promises it.
        unsafe {
            match self.element {
                Complex64 => address.cast::<[u64; 2]>().write(self.bits),
                Complex32 => (address.cast::<[u32; 2]>()).write(self.bits.map(|part| part as u32)),
                F64 | I64 | U64 => address.cast::<u64>().write(first),
                F32 | I32 | U32 => address.cast::<u32>().write(first as u32),
                F16 | I16 | U16 => address.cast::<u16>().write(first as u16),
                I8 | U8 | Bool => address.write(first as u8),
            }
        }
    }
}
