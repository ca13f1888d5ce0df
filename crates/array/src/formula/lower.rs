//! Writes the IR of a formula.
//!
//! Each array is a parameter with the formula's number of axes, the fastest last. A counted one is
//! instead a number for its offset and one for each stride. The numbers follow the arrays.

use anabranch_base::{Class, ElementType};
use anabranch_kernel::ir::{
    self, ArrayId, Binary, Builder, Comparison, Id, Maths, NumPy, Operation, Place, Statement,
    Unary, ValueId,
};
use anabranch_kernel::{ParameterType, PartType, Signature, Type};

use super::{Formula, Step, Term};
use crate::op::Op;

/// The real and the imaginary part. A real number is its own second part, and a `float16` is an `F32`.
pub type Parts = [ValueId; 2];

/// A builder, with short names for what formulas use most.
pub struct Lowering(pub Builder);

pub(super) fn lower(formula: &Formula) -> ir::Kernel {
    let (axes, mut parameters, mut positions) = (formula.axes, Vec::new(), Vec::new());
    for &(element, step) in &formula.arrays {
        positions.push(parameters.len());
        match step {
            Step::Counted => parameters.extend((0..=axes).map(|_| ParameterType::Scalar(element))),
            _ => parameters.push(ParameterType::Array {
                element,
                axes,
                unit_stride: (step == Step::Adjacent).then_some(axes - 1),
            }),
        }
    }
    let first_number = parameters.len();
    parameters.extend(formula.numbers.iter().copied().map(ParameterType::Scalar));
    let grouped = false;
    let signature = Signature {
        parameters,
        grouped,
    };
    let mut l = Lowering(Builder::new("fused", signature));
    let ids = Vec::from_iter((0..axes as u8).rev().map(|d| l.0.id(Id::Global, d)));
    let place = |l: &mut Lowering, array: usize, part: usize| -> Place {
        let mut indices = ids.clone();
        if formula.arrays[array].1 == Step::Same {
            indices[axes - 1] = l.0.u64(0);
        }
        let stored = formula.arrays[..array]
            .iter()
            .filter(|a| a.1 != Step::Counted);
        l.0.place(ArrayId(stored.count() as u32), &indices, part as u8)
    };

    let mut values: Vec<(Parts, ElementType)> = Vec::new();
    for &term in &formula.terms {
        let value = |term: u16| values[usize::from(term)];
        values.push(match term {
            Term::Load(array) => match formula.arrays[usize::from(array)] {
                (element, Step::Counted) => {
                    ([l.count(positions[usize::from(array)], &ids); 2], element)
                }
                (element, _) => l.read(element, |l, part| {
                    let place = place(l, array.into(), part);
                    l.0.load_from(place)
                }),
            },
            Term::Number(number) => l.read(formula.numbers[usize::from(number)], |l, part| {
                l.0.parameter(first_number + usize::from(number), part as u8)
            }),
            Term::Cast(to, from) => (l.convert(value(from).0, value(from).1, to), to),
            Term::Apply(op, element, operands) => {
                l.apply(op, element, operands.map(|operand| value(operand).0))
            }
        });
    }
    for &(array, term) in &formula.stores {
        let (parts, element) = values[usize::from(term)];
        for (part, mut value) in parts.into_iter().enumerate().take(element.parts()) {
            if element == ElementType::F16 {
                value = l.half_bits(value);
            }
            let place = place(&mut l, array.into(), part);
            l.0.push(Statement::Store(place, value));
        }
    }
    l.0.finish().expect("a formula's types agree")
}

impl Lowering {
    /// NumPy's operation on numbers of one type, and the type of its result. It ignores the operands that
    /// it does not take.
    pub fn apply(
        &mut self,
        op: Op,
        element: ElementType,
        operands: [Parts; 3],
    ) -> (Parts, ElementType) {
        let result = match element.class() {
            Class::Complex => self.complex(op, operands),
            _ => [self.real(op, operands.map(|parts| parts[0])); 2],
        };
        match op.result(element) {
            ElementType::F16 => ([self.round_to_half(result[0]); 2], ElementType::F16),
            element => (result, element),
        }
    }

    fn read(
        &mut self,
        element: ElementType,
        mut part: impl FnMut(&mut Self, usize) -> ValueId,
    ) -> (Parts, ElementType) {
        let first = part(self, 0);
        let parts = match element {
            ElementType::F16 => [self.half_of_bits(first); 2],
            _ if element.is_complex() => [first, part(self, 1)],
            _ => [first; 2],
        };
        (parts, element)
    }

    fn count(&mut self, position: usize, ids: &[ValueId]) -> ValueId {
        let offset = self.0.parameter(position, 0);
        (position + 1..).zip(ids).fold(offset, |sum, (at, &id)| {
            let (id, stride) = (self.cast(id, Type::I64), self.0.parameter(at, 0));
            let step = self.times(id, stride);
            self.plus(sum, step)
        })
    }

    /// NumPy's `astype`.
    pub fn convert(&mut self, parts: Parts, from: ElementType, to: ElementType) -> Parts {
        match to {
            ElementType::Bool => {
                let [a, b] = parts.map(|part| self.cast(part, Type::Bool));
                [self.or(a, b); 2]
            }
            ElementType::F16 => {
                let wide = self.cast(parts[0], Type::F64);
                [self.round_to_half(wide); 2]
            }
            _ if to.is_complex() && from.is_complex() => parts.map(|it| self.cast(it, to.part())),
            _ if to.is_complex() => [
                self.cast(parts[0], to.part()),
                self.0.constant(to.part(), 0),
            ],
            _ => [self.cast(parts[0], to.part()); 2],
        }
    }

    pub(super) fn cast(&mut self, value: ValueId, to: Type) -> ValueId {
        match self.0.type_of(value) == to {
            true => value,
            false => NumPy(&mut self.0).cast(value, to),
        }
    }

    pub(super) fn reinterpret(&mut self, value: ValueId, to: Type) -> ValueId {
        self.0.define(to, Operation::Reinterpret(value))
    }

    /// `number` in the type of `other`.
    pub(super) fn like(&mut self, other: ValueId, number: f64) -> ValueId {
        let ty = self.0.type_of(other);
        let bits = match ty {
            Type::F64 => number.to_bits(),
            Type::F32 => (number as f32).to_bits().into(),
            _ => number as i64 as u64,
        };
        self.0.constant(ty, bits)
    }

    pub(super) fn unary(&mut self, operation: Unary, a: ValueId) -> ValueId {
        (self.0).define(self.0.type_of(a), Operation::Unary(operation, a))
    }

    /// An operation on a value and a constant.
    pub(super) fn with(&mut self, operation: Binary, a: ValueId, number: f64) -> ValueId {
        let b = self.like(a, number);
        self.0.binary(operation, a, b)
    }

    /// A comparison of a value with a constant.
    pub(super) fn is(&mut self, a: ValueId, comparison: Comparison, number: f64) -> ValueId {
        let b = self.like(a, number);
        self.0.compare(comparison, a, b)
    }

    pub(super) fn maths(&mut self, name: &str, a: ValueId, b: ValueId) -> ValueId {
        let function = Maths::named(name).expect("the compiler has it");
        (self.0).define(self.0.type_of(a), Operation::Maths(function, a, b))
    }

    pub(super) fn plus(&mut self, a: ValueId, b: ValueId) -> ValueId {
        self.0.binary(Binary::Add, a, b)
    }

    pub(super) fn minus(&mut self, a: ValueId, b: ValueId) -> ValueId {
        self.0.binary(Binary::Subtract, a, b)
    }

    pub(super) fn times(&mut self, a: ValueId, b: ValueId) -> ValueId {
        self.0.binary(Binary::Multiply, a, b)
    }

    pub(super) fn multiply_add(&mut self, a: ValueId, b: ValueId, c: ValueId) -> ValueId {
        (self.0).define(self.0.type_of(a), Operation::MulAdd(a, b, c))
    }

    pub(super) fn over(&mut self, a: ValueId, b: ValueId) -> ValueId {
        self.0.binary(Binary::Divide, a, b)
    }

    pub(super) fn and(&mut self, a: ValueId, b: ValueId) -> ValueId {
        self.0.binary(Binary::And, a, b)
    }

    pub(super) fn or(&mut self, a: ValueId, b: ValueId) -> ValueId {
        self.0.binary(Binary::Or, a, b)
    }
}
