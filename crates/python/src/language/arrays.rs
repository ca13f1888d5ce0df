//! Making, indexing and changing arrays, and indexing tuples.

use anabranch_kernel::rust::__private::builtin;
use anabranch_kernel::syntax::{self, Expr, Kind, Operator};
use anabranch_kernel::{ElementType, Type as Scalar};

use super::types::{Array, Facts, Number, Origin, Role, Type};
use super::{Result, Scope, Value, library};
use crate::values;

/// An element of an array.
struct Place {
    /// Right for any indices.
    general: Expr,
    /// A condition, and a form that is right when it holds. Wrapping an index hides from the
    /// compiler that neighbouring items touch neighbouring elements, and this form does not.
    direct: Option<(Expr, Expr)>,
}

impl Scope<'_> {
    /// `array` can be computed any number of times.
    pub(super) fn length(&self, array: &Value, ty: &Array, axis: usize) -> Value {
        if let Some(length) = ty.shape[axis] {
            return self.integer(length as i128).in_role(Role::Length);
        }
        let shape = self.native("shape", [array.expr.clone()]).boxed();
        let axis = self.constant(Scalar::U64, axis as u64).boxed();
        let length = self.cast(self.expr(Kind::Index(shape, axis)), Scalar::I64);
        let length = Value::number(length, Number::INT).with_facts(Facts::at_least(0));
        length.in_role(match self.program.has_huge_array {
            true => Role::HugeLength,
            false => Role::Length,
        })
    }

    pub(super) fn table(
        &self,
        element: ElementType,
        shape: &[usize],
        values: &[values::Scalar],
    ) -> Value {
        let mut rows: Vec<_> = values.iter().map(|value| self.literal(value)).collect();
        for &length in shape.iter().rev() {
            let row = |row: &[Expr]| self.expr(Kind::Array(row.to_vec()));
            rows = rows.chunks(length).map(row).collect();
        }
        let expr = self.expr(Kind::Reference(rows.remove(0).boxed()));
        fixed(expr, element, shape, Origin::Constant)
    }

    /// `shared_array` or `local_array`.
    pub(super) fn new_array(&mut self, name: &str, shape: &Value, dtype: &Value) -> Result {
        let lengths = match &shape.ty {
            Type::Tuple(lengths) => &lengths[..],
            one => std::slice::from_ref(one),
        };
        let length = |ty: &Type| match ty {
            Type::Number(_, facts) => usize::try_from(facts.known?).ok().filter(|&n| n > 0),
            _ => None,
        };
        let shape = lengths.iter().map(length).collect::<Option<Vec<_>>>();
        let Some(shape) = shape.filter(|shape| !shape.is_empty()) else {
            return self.fail(format!("`{name}` needs a shape of positive constants"));
        };
        let Type::Dtype(number) = dtype.ty else {
            return self.fail(format!("`{name}` needs a dtype, not {}", dtype.ty));
        };
        let inside_out = shape.iter().rev();
        let expr = if name == "shared_array" {
            let nest = |ty: syntax::Type, &length: &usize| syntax::Type::Fixed(ty.into(), length);
            let ty = inside_out.fold(number.element.into(), nest);
            builtin(self.line, "shared", Some(ty), Vec::new())
        } else {
            let zero = self.convert(self.integer(0), number)?.expr;
            let repeat = |row: Expr, &length: &usize| self.expr(Kind::Repeat(row.boxed(), length));
            let zeros = inside_out.fold(zero, repeat);
            self.expr(Kind::MutableReference(zeros.boxed()))
        };
        Ok(fixed(expr, number.element, &shape, Origin::Made))
    }

    /// `whole[a][b]`, with as many indices as the user wrote.
    pub(super) fn subscript(&mut self, whole: Value, indices: &[Value]) -> Result {
        let [first, rest @ ..] = indices else {
            return Ok(whole);
        };
        self.block(|this, before| match whole.ty.clone() {
            Type::Tuple(_) => {
                let parts = this.parts(whole, before);
                let index = this.index(first.clone(), before)?;
                let part = this.part(parts, &index, before)?;
                this.subscript(part, rest)
            }
            Type::Array(array) => {
                let Place { general, direct } = this.place(whole, &array, indices, before)?;
                let expr = match direct {
                    Some((holds, direct)) => this.branch(holds, direct, general),
                    None => general,
                };
                Ok(Value::number(expr, Number::numpy(array.element)))
            }
            other => this.fail(format!("{other} cannot be indexed")),
        })
    }

    /// For an index that is not a constant, the parts become an array.
    fn part(&mut self, mut parts: Vec<Value>, index: &Value, before: &mut Vec<Expr>) -> Result {
        let count = parts.len() as i128;
        if let Some(known) = index.facts().known {
            return match (-count..count).contains(&known) {
                true => Ok(parts.swap_remove(known.rem_euclid(count) as usize)),
                false => self.fail(format!("a tuple of {count} has no index {known}")),
            };
        }
        match Type::common(parts.iter().map(|part| &part.ty)) {
            Some(ty @ Type::Widening(_)) => {
                let word = Value::number(self.integer(0).expr, Number::INT).ty;
                let pair = |part| {
                    let expr = self.coerce(part, &ty)?.expr;
                    let ty = Type::Tuple(vec![word.clone(); 2]);
                    Ok(Value { expr, ty })
                };
                let pairs = parts.into_iter().map(pair).collect::<Result<_>>()?;
                let expr = self.part(pairs, index, before)?.expr;
                Ok(Value { expr, ty })
            }
            Some(ty @ Type::Number(..)) => {
                let elements = parts.into_iter().map(|p| Ok(self.coerce(p, &ty)?.expr));
                let elements = Kind::Array(elements.collect::<Result<_>>()?);
                let index = self.wrapped(index, self.integer(count));
                let expr = self.expr(Kind::Index(self.expr(elements).boxed(), index.boxed()));
                Ok(Value { expr, ty })
            }
            Some(Type::Tuple(types)) => {
                let rows: Vec<_> = parts.into_iter().map(|p| self.parts(p, before)).collect();
                let column = |at: usize| {
                    let column = rows.iter().map(|row| row[at].clone()).collect();
                    self.part(column, index, before)
                };
                let chosen = (0..types.len()).map(column).collect::<Result<Vec<_>>>()?;
                Ok(self.tuple(chosen))
            }
            _ => self.fail("only a tuple of numbers takes an index that is not a constant"),
        }
    }

    /// One index, as 64 bits that can be used any number of times.
    fn index(&mut self, index: Value, before: &mut Vec<Expr>) -> Result {
        if !index.ty.as_number().is_some_and(Number::is_integer) {
            return self.fail(format!("an index is an integer, not {}", index.ty));
        }
        let index = self.convert(index, Number::INT)?;
        Ok(self.keep(index, before))
    }

    fn wrapped(&self, index: &Value, length: Value) -> Expr {
        match index.facts().is_natural() {
            true => index.expr.clone(),
            false => self.library::<library::from_the_end>([index.expr.clone(), length.expr]),
        }
    }

    fn place(
        &mut self,
        array: Value,
        ty: &Array,
        given: &[Value],
        before: &mut Vec<Expr>,
    ) -> Result<Place> {
        let (array, mut indices) = (self.keep(array, before), Vec::new());
        for index in given {
            for part in self.parts(index.clone(), before) {
                indices.push(self.index(part, before)?);
            }
        }
        if indices.len() != ty.shape.len() {
            let (array, count) = (&array.ty, indices.len());
            return self.fail(format!(
                "{array} takes an index for each axis, and is given {count}"
            ));
        }
        let (mut general, mut direct, mut signs) = (Vec::new(), Vec::new(), Vec::new());
        for (axis, index) in indices.into_iter().enumerate() {
            general.push(self.wrapped(&index, self.length(&array, ty, axis)));
            if index.facts().follows_id && !index.facts().is_natural() {
                signs.push(index.expr.clone());
                direct.push(index.expr);
            } else {
                direct.push(general[axis].clone());
            }
        }
        let element = |indices| {
            let indices = self.expr(Kind::Tuple(indices)).boxed();
            self.expr(Kind::Index(array.expr.clone().boxed(), indices))
        };
        let is_natural = |index| self.infix(Operator::GreaterOrEqual, index, self.integer(0).expr);
        let tests = signs.into_iter().map(is_natural);
        let holds = tests.reduce(|a, b| self.infix(Operator::BitAnd, a, b));
        Ok(Place {
            general: element(general),
            direct: holds.map(|holds| (holds, element(direct))),
        })
    }

    /// The type of an array that is about to change.
    fn written(&mut self, array: &Value, user: &str) -> Result<Array> {
        let Type::Array(ty) = array.ty.clone() else {
            return self.fail(format!("{user} needs an array, not {}", array.ty));
        };
        match ty.origin {
            Origin::Argument(position) => drop(self.program.written.insert(position)),
            Origin::Made => {}
            Origin::Constant => {
                return self.fail("a kernel cannot change a global array: pass it as an argument");
            }
        }
        Ok(ty)
    }

    /// `indices` is a tuple of what is in each pair of brackets.
    pub(super) fn store(
        &mut self,
        array: Value,
        indices: Value,
        value: Value,
        code: &mut Vec<Expr>,
    ) -> Result<()> {
        let ty = self.written(&array, "assigning to an element")?;
        let value = self.convert(value, Number::numpy(ty.element))?;
        let (value, indices) = (self.keep(value, code).expr, self.parts(indices, code));
        let Place { general, direct } = self.place(array, &ty, &indices, code)?;
        let set = |place: Expr| self.expr(Kind::Assign(None, place.boxed(), value.clone().boxed()));
        code.push(match direct {
            Some((holds, direct)) => self.branch(holds, set(direct), set(general)),
            None => set(general),
        });
        Ok(())
    }

    /// `operands` are the array, the index and one or two numbers.
    pub(super) fn atomic(&mut self, name: &'static str, operands: &[Value]) -> Result {
        self.effects += 1;
        let ty = self.written(&operands[0], "an atomic")?;
        let number = Number::numpy(ty.element);
        if number.element.is_complex() || number.element.size() < 4 {
            return self.fail(format!(
                "atomics take integers and floats of 32 or 64 bits, not {number}"
            ));
        }
        self.block(|this, before| {
            let place = this.place(operands[0].clone(), &ty, &operands[1..2], before)?;
            let mut arguments = vec![this.expr(Kind::MutableReference(place.general.boxed()))];
            for operand in &operands[2..] {
                arguments.push(this.convert(operand.clone(), number)?.expr);
            }
            Ok(Value::number(this.native(name, arguments), number))
        })
    }
}

fn fixed(expr: Expr, element: ElementType, shape: &[usize], origin: Origin) -> Value {
    let shape = shape.iter().copied().map(Some).collect();
    let ty = Type::Array(Array {
        element,
        shape,
        origin,
    });
    Value { expr, ty }
}
