//! Helper functions for atomics. All rest on the target's atomics on integers.

use super::dialects::Gpu;
use crate::Type;
use crate::emit::scalar::binary;
use crate::emit::text::{Text, put};
use crate::ir::{Atomic, Binary};

/// An [`Atomic`] without its operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
    Exchange,
    CompareExchange,
}

impl From<Atomic> for Kind {
    fn from(atomic: Atomic) -> Self {
        match atomic {
            Atomic::Add => Self::Add,
            Atomic::Min => Self::Min,
            Atomic::Max => Self::Max,
            Atomic::And => Self::And,
            Atomic::Or => Self::Or,
            Atomic::Xor => Self::Xor,
            Atomic::Exchange => Self::Exchange,
            Atomic::CompareExchange(_) => Self::CompareExchange,
        }
    }
}

/// A function of a pointer and an operand, and for a compare-exchange then the expected value.
/// In sorted order, each comes after the one that it calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Helper {
    derived: bool,
    ty: Type,
    kind: Kind,
    shared: bool,
}

impl Helper {
    pub fn new(kind: Kind, ty: Type, shared: bool) -> Self {
        // CUDA has no other atomics on signed 64-bit integers.
        let ordered = matches!(kind, Kind::Min | Kind::Max);
        Self {
            derived: ty.is_float() || (ty.is_signed() && !ordered),
            ty,
            kind,
            shared,
        }
    }

    pub fn name(self) -> String {
        let space = if self.shared { "shared" } else { "global" };
        format!("{space}{:?}_{}", self.kind, self.ty)
    }

    /// The helper on unsigned integers that this one calls.
    pub fn base(self) -> Option<Self> {
        let kind = match self.arithmetic() {
            Some(_) => Kind::CompareExchange,
            None => self.kind,
        };
        (self.derived).then(|| Self::new(kind, self.ty.unsigned(), self.shared))
    }

    /// The operation on floats, if it cannot be done on their bits.
    fn arithmetic(self) -> Option<Binary> {
        match self.kind {
            _ if !self.ty.is_float() => None,
            Kind::Add => Some(Binary::Add),
            Kind::Min => Some(Binary::Min),
            Kind::Max => Some(Binary::Max),
            _ => None,
        }
    }

    pub fn define(self, dialect: &Gpu, text: &mut Text) {
        let Self { ty, kind, .. } = self;
        let space = match self.shared {
            true => dialect.shared_pointer,
            false => dialect.global_pointer,
        };
        let compares = kind == Kind::CompareExchange;
        let expected = compares.then(|| format!(", {ty} expected"));
        let (helper, name, expected) = (dialect.helper, self.name(), expected.unwrap_or_default());
        put!(
            text,
            "{helper}{ty} {name}({space}{ty} *p, {ty} v{expected}) {{"
        );

        let native = dialect.atomics[usize::from(ty.size() == 8)];
        let bits = ty.unsigned();
        let to_bits = |value| dialect.scalar.reinterpret(ty, bits, value);
        let from_bits = |value: &str| dialect.scalar.reinterpret(bits, ty, value);
        let call =
            |base: Self, operands| format!("{}(({space}{bits} *)p, {operands})", base.name());
        match (self.base(), self.arithmetic()) {
            (None, _) => {
                let expression = match kind {
                    Kind::Add => native.add,
                    Kind::Min => native.min,
                    Kind::Max => native.max,
                    Kind::And => native.and,
                    Kind::Or => native.or,
                    Kind::Xor => native.xor,
                    Kind::Exchange => native.exchange,
                    Kind::CompareExchange => native.compare_exchange,
                };
                put!(text, "return {expression};");
            }
            (Some(base), None) => {
                let operands = match compares {
                    true => format!("{}, {}", to_bits("v"), to_bits("expected")),
                    false => to_bits("v"),
                };
                put!(text, "return {};", from_bits(&call(base, operands)));
            }
            (Some(base), Some(operation)) => {
                if let (Kind::Add, Some(statement)) = (kind, native.float_add) {
                    text.line(statement);
                }
                // The first guess is zero, since a plain load would race with other atomics.
                let (old, next) = (from_bits("guess"), binary(operation, ty, "old", "v"));
                let exchange = call(base, format!("{}, guess", to_bits("next")));
                put!(
                    text,
                    "for ({bits} guess = 0;;) {{
                       const {ty} old = {old};
                       const {ty} next = {next};
                       const {bits} found = {exchange};
                       if (found == guess) return old;
                       guess = found;
                     }}"
                );
            }
        }
        text.line("}");
    }
}
