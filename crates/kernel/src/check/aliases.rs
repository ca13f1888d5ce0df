//! Gives shared arrays of different types the same bytes.
//!
//! The IR has no casts of memory. So the bytes are one array of the narrowest type in use, and an
//! access to a wider number is made of several, with the lowest bits first.

use super::Error;
use crate::ir::{
    ArrayId, Atomic, Binary, Builder, Comparison, Operation, Place, Program, Space, Statement,
    ValueId, walk,
};
use crate::{PartType, Type};

/// Makes `arrays`, which have one axis each, into names for one block of `bytes`.
pub fn overlay(program: Program, arrays: &[ArrayId], bytes: usize) -> Result<Program, Error> {
    let (mut used, mut atomics) = (Vec::new(), Vec::new());
    walk(&program.body, &mut |statement| {
        if let Statement::Load(_, place)
        | Statement::Store(place, _)
        | Statement::Atomic { place, .. } = statement
            && arrays.contains(&place.array)
        {
            if !used.contains(&place.array) {
                used.push(place.array);
            }
            atomics.extend(matches!(statement, Statement::Atomic { .. }).then_some(place));
        }
    });
    let part = |array: ArrayId| program.arrays[array.index()].element.part();
    let narrowest = used
        .iter()
        .map(|&array| part(array))
        .min_by_key(|ty| ty.size());
    let Some(narrowest) = narrowest.filter(|_| used.len() > 1) else {
        return Ok(program);
    };
    if let Some(place) = (atomics.iter()).find(|place| part(place.array).size() > narrowest.size())
    {
        return Err(Error {
            line: program.sites[place.site.index()].line.clone(),
            message: format!(
                "an atomic on `{}` cannot use dynamic shared memory that is also used as the \
                 narrower `{narrowest}`: give one of the two a shared array of a fixed size",
                part(place.array)
            ),
        });
    }
    let (mut builder, unit) = (Builder::resume(program), narrowest.unsigned());
    let shape = vec![(bytes / unit.size()).max(1)];
    let block = builder.array("dynamic shared memory", unit, Space::Shared(shape));
    let (overlay, body) = (
        Overlay { block, unit, bytes },
        std::mem::take(&mut builder.program.body),
    );
    builder.program.body = builder.rewrite(body, &mut |b, mut statement| match statement
        .place_mut()
        .filter(|p| used.contains(&p.array))
        .cloned()
    {
        Some(place) => overlay.access(b, statement, &place),
        None => b.push(statement),
    });
    Ok(builder.program)
}

struct Overlay {
    block: ArrayId,
    unit: Type,
    bytes: usize,
}

impl Overlay {
    fn access(&self, b: &mut Builder, statement: Statement, place: &Place) {
        b.line = b.program.sites[place.site.index()].line.clone();
        let array = b.program.arrays[place.array.index()].clone();
        let (ty, length) = (array.element.part(), self.bytes / array.element.size());
        let length = b.u64(length as u64);
        b.bound(place.indices[0], length, &array.name);
        let (units, scale) = (
            ty.size() / self.unit.size(),
            array.element.size() / self.unit.size(),
        );
        let scale = b.u64(scale as u64);
        let first = b.binary(Binary::Multiply, place.indices[0], scale);
        let piece = |b: &mut Builder, k: usize| {
            let offset = b.u64((usize::from(place.part) * units + k) as u64);
            let index = b.binary(Binary::Add, first, offset);
            let shift = b.constant(ty.unsigned(), (8 * self.unit.size() * k) as u64);
            (b.place(self.block, &[index], 0), shift)
        };
        match statement {
            Statement::Load(result, _) => {
                let mut bits = b.constant(ty.unsigned(), 0);
                for k in 0..units {
                    let (place, shift) = piece(b, k);
                    let unit = b.load_from(place);
                    let unit = b.define(ty.unsigned(), Operation::Cast(unit));
                    let shifted = b.binary(Binary::ShiftLeft, unit, shift);
                    bits = b.binary(Binary::Or, bits, shifted);
                }
                let operation = from_bits(b, bits, ty);
                b.push(Statement::Let(result, operation));
            }
            Statement::Store(_, value) => {
                let bits = to_bits(b, value);
                for k in 0..units {
                    let (place, shift) = piece(b, k);
                    let shifted = b.binary(Binary::ShiftRight, bits, shift);
                    let unit = b.define(self.unit, Operation::Cast(shifted));
                    b.push(Statement::Store(place, unit));
                }
            }
            Statement::Atomic {
                old,
                operation,
                operand,
                ..
            } => {
                let (place, _) = piece(b, 0);
                let bits = atomic(b, operation, place, operand);
                let operation = from_bits(b, bits, ty);
                b.push(Statement::Let(old, operation));
            }
            other => b.push(other),
        }
    }
}

/// An atomic on a place that holds the bits of the operand's type. Gives the bits that it found.
fn atomic(b: &mut Builder, operation: Atomic, place: Place, operand: ValueId) -> ValueId {
    let (ty, bits) = (b.type_of(operand), to_bits(b, operand));
    let combine = match operation {
        Atomic::CompareExchange(expected) => {
            let expected = to_bits(b, expected);
            return b.atomic_at(Atomic::CompareExchange(expected), place, bits);
        }
        Atomic::Add if ty.is_float() => Binary::Add,
        Atomic::Min if ty != ty.unsigned() => Binary::Min,
        Atomic::Max if ty != ty.unsigned() => Binary::Max,
        _ => return b.atomic_at(operation, place, bits),
    };
    let zero = b.constant(ty.unsigned(), 0);
    let (guess, label) = (b.declare(zero), b.new_label());
    let outer = std::mem::take(&mut b.program.body);
    let expected = b.get(guess);
    let old = from_bits(b, expected, ty);
    let old = b.define(ty, old);
    let new = b.binary(combine, old, operand);
    let new = to_bits(b, new);
    let found = b.atomic_at(Atomic::CompareExchange(expected), place, new);
    b.set(guess, found);
    let is_done = b.define(
        Type::Bool,
        Operation::Compare(Comparison::Equal, found, expected),
    );
    b.exit_if(is_done, label);
    let body = std::mem::replace(&mut b.program.body, outer);
    b.push(Statement::Loop(label, body));
    b.get(guess)
}

fn to_bits(b: &mut Builder, value: ValueId) -> ValueId {
    let ty = b.type_of(value);
    match ty.is_float() {
        true => b.define(ty.unsigned(), Operation::Reinterpret(value)),
        false => b.define(ty.unsigned(), Operation::Cast(value)),
    }
}

fn from_bits(b: &mut Builder, bits: ValueId, ty: Type) -> Operation {
    match ty {
        Type::Bool => Operation::Compare(Comparison::NotEqual, bits, b.constant(Type::U8, 0)),
        Type::F32 | Type::F64 => Operation::Reinterpret(bits),
        _ => Operation::Cast(bits),
    }
}
