//! What each operation computes in one lane.
//!
//! To keep this crate quick to compile, types share a loop where their sign makes no difference, and
//! operations that are rare or that no vector unit has are compiled only for the baseline.

use anabranch_kernel::Type::{self, *};
use anabranch_kernel::ir::{Binary, Comparison, Unary};
use fearless_simd::{Fallback, Simd};

use crate::loops::{self, Function, Lane, Mover, function, mover};
use crate::mask::Mask;

pub type Loop = &'static dyn Function;

/// The loops for one instruction set. The types are ones that a valid kernel has.
pub trait Instructions: Sync {
    fn unary(&self, operation: Unary, ty: Type) -> Loop;
    fn binary(&self, operation: Binary, ty: Type) -> Loop;
    fn compare(&self, comparison: Comparison, ty: Type) -> Loop;
    /// Of floats, or of `U64`s.
    fn mul_add(&self, ty: Type) -> Loop;
    /// `a * b - c` on floats, rounded once.
    fn mul_subtract(&self, ty: Type) -> Loop;
    fn select(&self, ty: Type) -> Loop;
    fn cast(&self, from: Type, to: Type) -> Loop;
    fn mover(&self, ty: Type) -> &'static dyn Mover;

    /// # Safety
    /// As for [`loops::split`].
    #[allow(unsafe_code)]
    unsafe fn split(&self, condition: *const u8, when: bool, from: &mut Mask, to: &mut Mask);
}

pub fn instructions<S: Simd>(simd: S) -> &'static dyn Instructions {
    // The token has no size, so nothing is allocated and nothing leaks.
    Box::leak(Box::new(Set(simd)))
}

struct Set<S>(S);

const BASELINE: Fallback = Fallback::new();

/// Calls `$function` of the Rust type that stands for `$ty`, which is one of those listed.
macro_rules! for_type {
    ($ty:expr, $simd:expr, [$($variant:ident)*], $function:ident $arguments:tt) => {
        match $ty {
            $($variant => for_type!(@ $variant, $simd, $function $arguments),)*
            #[allow(unreachable_patterns, reason = "for some lists")]
            other => unreachable!("{} has no {other}", stringify!($function)),
        }
    };
    (@ Bool, $($rest:tt)*) => { for_type!(@@ u8, $($rest)*) };
    (@ U8, $($rest:tt)*) => { for_type!(@@ u8, $($rest)*) };
    (@ U32, $($rest:tt)*) => { for_type!(@@ u32, $($rest)*) };
    (@ U64, $($rest:tt)*) => { for_type!(@@ u64, $($rest)*) };
    (@ I32, $($rest:tt)*) => { for_type!(@@ i32, $($rest)*) };
    (@ I64, $($rest:tt)*) => { for_type!(@@ i64, $($rest)*) };
    (@ F32, $($rest:tt)*) => { for_type!(@@ f32, $($rest)*) };
    (@ F64, $($rest:tt)*) => { for_type!(@@ f64, $($rest)*) };
    (@ I8, $simd:expr, $($rest:tt)*) => { for_type!(@@ i8, BASELINE, $($rest)*) };
    (@ I16, $simd:expr, $($rest:tt)*) => { for_type!(@@ i16, BASELINE, $($rest)*) };
    (@ U16, $simd:expr, $($rest:tt)*) => { for_type!(@@ u16, BASELINE, $($rest)*) };
    (@@ $rust:ty, $simd:expr, $function:ident ($($argument:expr),*)) => {
        <$rust>::$function($simd, $($argument),*)
    };
}

impl<S: Simd> Instructions for Set<S> {
    fn unary(&self, operation: Unary, ty: Type) -> Loop {
        match operation {
            _ if ty.is_float() => for_type!(ty, self.0, [F32 F64], unary(operation)),
            Unary::Not if ty == Bool => one(self.0, |a: u8| u8::from(a == 0)),
            Unary::Abs => for_type!(ty, self.0, [I8 I16 I32 I64], absolute()),
            _ => for_type!(ty.unsigned(), self.0, [U8 U16 U32 U64], invert(operation)),
        }
    }

    fn binary(&self, operation: Binary, ty: Type) -> Loop {
        use Binary::*;
        match operation {
            _ if ty.is_float() => for_type!(ty, self.0, [F32 F64], binary(operation)),
            FromEnd => two(self.0, |a: u64, b| match a.wrapping_add(b) {
                sum if sum < b => sum,
                _ => a,
            }),
            Divide | Remainder | FloorDivide | Modulo => {
                for_type!(ty, BASELINE, [I8 I16 I32 I64 U8 U16 U32 U64], divide(operation))
            }
            Min | Max | ShiftRight => {
                for_type!(ty, self.0, [I8 I16 I32 I64 U8 U16 U32 U64], with_sign(operation))
            }
            _ => for_type!(ty.unsigned(), self.0, [U8 U16 U32 U64], signless(operation)),
        }
    }

    fn compare(&self, comparison: Comparison, ty: Type) -> Loop {
        for_type!(ty, self.0, [Bool I8 I16 I32 I64 U8 U16 U32 U64 F32 F64], compare(comparison))
    }

    fn mul_add(&self, ty: Type) -> Loop {
        match ty {
            F32 => function(self.0, f32::mul_add),
            F64 => function(self.0, f64::mul_add),
            _ => function(self.0, |a: u64, b, c| a.wrapping_mul(b).wrapping_add(c)),
        }
    }

    fn mul_subtract(&self, ty: Type) -> Loop {
        match ty {
            F32 => function(self.0, |a: f32, b, c: f32| a.mul_add(b, -c)),
            _ => function(self.0, |a: f64, b, c: f64| a.mul_add(b, -c)),
        }
    }

    fn select(&self, ty: Type) -> Loop {
        for_type!(ty.unsigned(), self.0, [U8 U16 U32 U64], select())
    }

    fn cast(&self, from: Type, to: Type) -> Loop {
        match from.is_float() {
            true if to.is_integer() => for_type!(from, self.0, [F32 F64], truncate(to)),
            _ => for_type!(from, self.0, [Bool I8 I16 I32 I64 U8 U16 U32 U64 F32 F64], cast(to)),
        }
    }

    fn mover(&self, ty: Type) -> &'static dyn Mover {
        for_type!(ty.unsigned(), self.0, [U8 U16 U32 U64], mover())
    }

    #[allow(unsafe_code)]
    unsafe fn split(&self, condition: *const u8, when: bool, from: &mut Mask, to: &mut Mask) {
        // SAFETY: the caller promises the same.
        unsafe { loops::split(self.0, condition, when, from, to) }
    }
}

fn one<A: Lane, R: Lane>(
    simd: impl Simd,
    compute: impl Fn(A) -> R + Copy + Sync + 'static,
) -> Loop {
    function(simd, move |a, (), ()| compute(a))
}

fn two<A: Lane, R: Lane>(
    simd: impl Simd,
    compute: impl Fn(A, A) -> R + Copy + Sync + 'static,
) -> Loop {
    function(simd, move |a, b, ()| compute(a, b))
}

/// Gives each of some types the same functions, in which `Self` is that type.
macro_rules! functions {
    ($name:ident for $types:tt { $(fn $function:ident $parameters:tt -> $result:ty $body:block)* }) => {
        trait $name {
            $(fn $function $parameters -> $result;)*
        }
        functions!(@ $name $types { $(fn $function $parameters -> $result $body)* });
    };
    (@ $name:ident [$($ty:ty),*] $items:tt) => {
        $(#[allow(clippy::unnecessary_cast, reason = "the other types need it")] impl $name for $ty $items)*
    };
}

functions!(Number for [i8, i16, i32, i64, u8, u16, u32, u64, f32, f64] {
    fn compare(simd: impl Simd, comparison: Comparison) -> Loop {
        match comparison {
            Comparison::Equal => two(simd, |a: Self, b| u8::from(a == b)),
            Comparison::NotEqual => two(simd, |a: Self, b| u8::from(a != b)),
            Comparison::Less => two(simd, |a: Self, b| u8::from(a < b)),
            Comparison::LessOrEqual => two(simd, |a: Self, b| u8::from(a <= b)),
        }
    }

    fn cast(simd: impl Simd, to: Type) -> Loop {
        match to {
            F32 => one(simd, |a: Self| a as f32),
            F64 => one(simd, |a: Self| a as f64),
            I64 | U64 => one(simd, |a: Self| a as u64),
            I32 | U32 => one(simd, |a: Self| a as u32),
            I16 | U16 => one(BASELINE, |a: Self| a as u16),
            I8 | U8 | Bool => one(BASELINE, |a: Self| a as u8),
        }
    }
});

functions!(Float for [f32, f64] {
    fn unary(simd: impl Simd, operation: Unary) -> Loop {
        match operation {
            Unary::Negate => one(simd, |a: Self| -a),
            Unary::Abs => one(simd, Self::abs),
            Unary::Sqrt => one(simd, Self::sqrt),
            Unary::Floor => one(simd, Self::floor),
            Unary::Ceil => one(simd, Self::ceil),
            Unary::Truncate => one(simd, Self::trunc),
            Unary::RoundEven => one(simd, Self::round_ties_even),
            Unary::Not => unreachable!("it is not for floats"),
        }
    }

    fn binary(simd: impl Simd, operation: Binary) -> Loop {
        match operation {
            Binary::Add => two(simd, |a: Self, b| a + b),
            Binary::Subtract => two(simd, |a: Self, b| a - b),
            Binary::Multiply => two(simd, |a: Self, b| a * b),
            Binary::Divide => two(simd, |a: Self, b| a / b),
            Binary::Min => two(simd, |a: Self, b| if (b < a) | a.is_nan() { b } else { a }),
            Binary::Max => two(simd, |a: Self, b| if (b > a) | a.is_nan() { b } else { a }),
            _ => unreachable!("{operation:?} is not for floats"),
        }
    }

    fn truncate(simd: impl Simd, to: Type) -> Loop {
        match to {
            I8 => one(BASELINE, |a: Self| a as i8),
            I16 => one(BASELINE, |a: Self| a as i16),
            I32 => one(BASELINE, |a: Self| a as i32),
            I64 => one(BASELINE, |a: Self| a as i64),
            _ => Self::cast(simd, to),
        }
    }
});

functions!(Integer for [i8, i16, i32, i64, u8, u16, u32, u64] {
    fn with_sign(simd: impl Simd, operation: Binary) -> Loop {
        match operation {
            Binary::Min => two(simd, <Self as Ord>::min),
            Binary::Max => two(simd, <Self as Ord>::max),
            _ => two(simd, |a: Self, b| a.wrapping_shr(b as u32)),
        }
    }

    fn divide(simd: impl Simd, operation: Binary) -> Loop {
        // The quotient and the remainder, and whether rounding down differs from truncating.
        let divide = |a: Self, b: Self| match b {
            0 => (0, 0, false),
            _ => {
                let rest = a.wrapping_rem(b);
                (a.wrapping_div(b), rest, rest != 0 && (rest > 0) != (b > 0))
            }
        };
        match operation {
            Binary::Divide => two(simd, move |a, b| divide(a, b).0),
            Binary::Remainder => two(simd, move |a, b| divide(a, b).1),
            Binary::FloorDivide => two(simd, move |a, b| {
                let (quotient, _, differs) = divide(a, b);
                quotient - Self::from(differs)
            }),
            _ => two(simd, move |a, b| {
                let (_, rest, differs) = divide(a, b);
                if differs { rest + b } else { rest }
            }),
        }
    }
});

functions!(Signed for [i8, i16, i32, i64] {
    fn absolute(simd: impl Simd) -> Loop {
        one(simd, Self::wrapping_abs)
    }
});

functions!(Bits for [u8, u16, u32, u64] {
    fn invert(simd: impl Simd, operation: Unary) -> Loop {
        match operation {
            Unary::Negate => one(simd, Self::wrapping_neg),
            _ => one(simd, |a: Self| !a),
        }
    }

    fn signless(simd: impl Simd, operation: Binary) -> Loop {
        match operation {
            Binary::Add => two(simd, Self::wrapping_add),
            Binary::Subtract => two(simd, Self::wrapping_sub),
            Binary::Multiply => two(simd, Self::wrapping_mul),
            Binary::And => two(simd, |a: Self, b| a & b),
            Binary::Or => two(simd, |a: Self, b| a | b),
            Binary::Xor => two(simd, |a: Self, b| a ^ b),
            Binary::ShiftLeft => two(simd, |a: Self, b| a.wrapping_shl(b as u32)),
            _ => unreachable!("{operation:?} depends on the sign"),
        }
    }

    fn select(simd: impl Simd) -> Loop {
        function(simd, |test: u8, a: Self, b| std::hint::select_unpredictable(test != 0, a, b))
    }

    fn mover(simd: impl Simd) -> &'static dyn Mover {
        mover::<_, Self>(simd)
    }
});
