//! Expressions on the parts of varying values.

use super::super::scalar::saturation;
use super::super::text::put;
use super::{C, Walker};
use crate::ir::{Binary, Comparison, Unary};
use crate::{Constant, Type};

/// A `Bool` as the machine's comparisons give it, for each part of values of one size.
#[derive(Clone)]
pub(super) struct Condition {
    /// The bits in a lane: 32 or 64.
    pub bits: usize,
    pub parts: Vec<String>,
}

impl Condition {
    /// Applies a bitwise operator. The two are for lanes of one size.
    pub fn combine(&self, symbol: &str, other: &Self) -> Self {
        Self {
            bits: self.bits,
            parts: zip(&self.parts, &other.parts, |a, b| {
                format!("({a} {symbol} {b})")
            }),
        }
    }
}

/// The type of the lanes that hold `ty`. A narrow integer is extended, and `Bool` is 0 or 1.
pub(super) fn held(ty: Type) -> Type {
    match ty {
        Type::I8 | Type::I16 => Type::I32,
        Type::Bool | Type::U8 | Type::U16 => Type::U32,
        _ => ty,
    }
}

pub(super) fn map(a: &[String], each: impl Fn(&str) -> String) -> Vec<String> {
    a.iter().map(|a| each(a)).collect()
}

pub(super) fn zip(a: &[String], b: &[String], each: impl Fn(&str, &str) -> String) -> Vec<String> {
    a.iter().zip(b).map(|(a, b)| each(a, b)).collect()
}

pub(super) fn compare(comparison: Comparison, ty: Type, a: &[String], b: &[String]) -> Condition {
    let name = match comparison {
        Comparison::Equal => "equal",
        Comparison::NotEqual => "not_equal",
        Comparison::Less => "less",
        Comparison::LessOrEqual => "less_or_equal",
    };
    let ty = held(ty);
    Condition {
        bits: 8 * ty.size(),
        parts: zip(a, b, |a, b| format!("{name}_{ty}({a}, {b})")),
    }
}

/// `condition` is for lanes of the size that holds `ty`.
pub(super) fn select(ty: Type, condition: &Condition, a: &[String], b: &[String]) -> Vec<String> {
    let choices = zip(a, b, |a, b| format!("{a}, {b}"));
    zip(&condition.parts, &choices, |k, choices| {
        format!("select_{}({k}, {choices})", held(ty))
    })
}

/// Brings the result of 32-bit arithmetic back into the range of a narrow integer.
fn wrap(ty: Type, a: Vec<String>) -> Vec<String> {
    let spare = 8 * (held(ty).size() - ty.size());
    match spare {
        0 => a,
        _ => map(&a, |a| {
            format!("(({}v)((u32v){a} << {spare}) >> {spare})", held(ty))
        }),
    }
}

impl Walker<'_> {
    /// The lanes in each part of a value.
    pub(super) fn part_lanes(&self, ty: Type) -> usize {
        self.width / held(ty).size()
    }

    /// An expression for each part, given the number of its first lane.
    pub(super) fn each_part(&self, ty: Type, each: impl Fn(usize) -> String) -> Vec<String> {
        (0..self.lanes)
            .step_by(self.part_lanes(ty))
            .map(each)
            .collect()
    }

    pub(super) fn splat(&self, ty: Type, scalar: &str) -> Vec<String> {
        self.each_part(ty, |_| format!("splat_{}({scalar})", held(ty)))
    }

    /// The set of lanes in which `condition` holds.
    pub(super) fn pack(&self, Condition { bits, parts }: &Condition) -> String {
        let lanes = 8 * self.width / bits;
        let shifted = |(p, part)| format!("pack{bits}({part}) << {}", p * lanes);
        let sets: Vec<_> = parts.iter().enumerate().map(shifted).collect();
        format!("({})", sets.join(" | "))
    }

    /// A set of lanes as a condition on values of type `ty`.
    pub(super) fn unpack(&self, set: &str, ty: Type) -> Condition {
        let bits = 8 * held(ty).size();
        let parts = self.each_part(ty, |lane| format!("unpack{bits}({set} >> {lane})"));
        Condition { bits, parts }
    }

    /// `condition` for values of type `ty`.
    fn fit(&self, condition: Condition, ty: Type) -> Condition {
        match condition.bits == 8 * held(ty).size() {
            true => condition,
            false => self.unpack(&self.pack(&condition), ty),
        }
    }

    /// Gives the parts names, so that they can be used twice.
    pub(super) fn bind(&mut self, ty: Type, parts: Vec<String>) -> Vec<String> {
        let bind = |part| {
            let name = self.fresh("t");
            put!(self.text, "const {}v {name} = {part};", held(ty));
            name
        };
        parts.into_iter().map(bind).collect()
    }

    pub(super) fn unary(&self, unary: Unary, ty: Type, a: &[String]) -> Vec<String> {
        let (lane, bits) = (held(ty), held(ty).unsigned());
        let call = |name| map(a, |a| format!("{name}_{ty}({a})"));
        let negated = || wrap(ty, map(a, |a| format!("(({lane}v)-({bits}v){a})")));
        match unary {
            Unary::Negate if ty.is_float() => map(a, |a| format!("-{a}")),
            Unary::Negate => negated(),
            Unary::Not => wrap(ty, map(a, |a| format!("~{a}"))),
            Unary::Abs if ty.is_float() => {
                map(a, |a| format!("({ty}v)(({bits}v){a} & (({bits})-1 >> 1))"))
            }
            Unary::Abs => {
                let negative = compare(Comparison::Less, ty, a, &self.splat(ty, "0"));
                select(ty, &negative, &negated(), a)
            }
            Unary::Sqrt => call("sqrt"),
            Unary::Floor => call("floor"),
            Unary::Ceil => call("ceil"),
            Unary::Truncate => call("trunc"),
            Unary::RoundEven => call("rint"),
        }
    }

    /// An integer divisor is neither 0 nor -1 in any lane, and has no sign if it is to round down.
    pub(super) fn binary(
        &self,
        operator: Binary,
        ty: Type,
        a: &[String],
        b: &[String],
    ) -> Vec<String> {
        let (lane, bits) = (held(ty), held(ty).unsigned());
        let plain = |symbol| zip(a, b, |a, b| format!("({a} {symbol} {b})"));
        let wrapping = |symbol, b| {
            let each =
                |a: &str, b: &str| format!("(({lane}v)(({bits}v){a} {symbol} ({bits}v){b}))");
            wrap(ty, zip(a, b, each))
        };
        let arithmetic = |symbol| match ty.is_float() {
            true => plain(symbol),
            false => wrapping(symbol, b),
        };
        let pick = |better: Condition| match ty.is_float() {
            true => select(
                ty,
                &better.combine("|", &compare(Comparison::NotEqual, ty, a, a)),
                b,
                a,
            ),
            false => select(ty, &better, b, a),
        };
        let count = map(b, |b| format!("({b} & {})", 8 * ty.size() - 1));
        match operator {
            Binary::Add => arithmetic("+"),
            Binary::Subtract => arithmetic("-"),
            Binary::Multiply => arithmetic("*"),
            Binary::Divide | Binary::FloorDivide => plain("/"),
            Binary::Remainder | Binary::Modulo => plain("%"),
            Binary::FromEnd => {
                let (sum, unsigned) = (wrapping("+", b), |x| map(x, |x| format!("(u64v){x}")));
                let fits = compare(Comparison::Less, Type::U64, &unsigned(&sum), &unsigned(b));
                select(ty, &fits, &sum, a)
            }
            Binary::Min => pick(compare(Comparison::Less, ty, b, a)),
            Binary::Max => pick(compare(Comparison::Less, ty, a, b)),
            Binary::And => plain("&"),
            Binary::Or => plain("|"),
            Binary::Xor => plain("^"),
            Binary::ShiftLeft => wrapping("<<", &count),
            Binary::ShiftRight => zip(a, &count, |a, count| format!("({a} >> {count})")),
        }
    }

    /// Between numbers.
    pub(super) fn cast(&mut self, from: Type, to: Type, a: Vec<String>) -> Vec<String> {
        if !(from.is_float() && to.is_integer()) {
            return self.convert(from, to, a);
        }
        let splat = |limit: Constant| self.splat(limit.ty, &C.constant(limit));
        let [low, high, min, max] = saturation(from, to).map(splat);
        let (less, at_most) = (Comparison::Less, Comparison::LessOrEqual);
        let inside = compare(less, from, &low, &a).combine("&", &compare(less, from, &a, &high));
        let safe = select(from, &inside, &a, &self.splat(from, "0"));
        let converted = self.convert(from, to, safe);
        let under = self.fit(compare(at_most, from, &a, &low), to);
        let over = self.fit(compare(at_most, from, &high, &a), to);
        select(to, &over, &max, &select(to, &under, &min, &converted))
    }

    /// As a cast in C.
    fn convert(&mut self, from: Type, to: Type, a: Vec<String>) -> Vec<String> {
        let lane = held(to);
        let converted = match (held(from).size(), lane.size()) {
            (4, 8) => {
                let widen = |half: String| match from.is_float() && to.is_float() {
                    true => format!("to_double({half})"),
                    false => format!("CONVERT({half}, {lane}v)"),
                };
                let halves = |a| ["LOW", "HIGH"].map(|half| widen(format!("{half}({a})")));
                self.bind(from, a).iter().flat_map(halves).collect()
            }
            (8, 4) => {
                let halves = map(&a, |a| format!("CONVERT({a}, {lane}h)"));
                let join = |pair: &[String]| format!("JOIN({})", pair.join(", "));
                halves.chunks(2).map(join).collect()
            }
            _ => map(&a, |a| format!("CONVERT({a}, {lane}v)")),
        };
        wrap(to, converted)
    }
}
