//! The arrays that a kernel makes, and the lengths of any.

use std::sync::Arc;

use anabranch_kernel::rust::__private::builtin;
use anabranch_kernel::syntax::{self, Expr, Kind};
use anabranch_kernel::{ElementType, PartType, Type as Scalar};

use super::calls::within;
use super::types::{Array, Form, Number, Origin, Role, Rules, Type};
use super::views::Change;
use super::{Result, Scope, Value};
use crate::values;

impl Scope<'_> {
    /// Of any kind of array. `whole` can be computed any number of times, and so can they.
    pub(super) fn lengths(&mut self, whole: &Value, before: &mut Vec<Expr>) -> Vec<Value> {
        let Type::Compound(..) = &whole.ty else {
            let shape = whole.ty.shape().unwrap_or_default().into_iter().enumerate();
            return shape
                .map(|(axis, known)| self.length(whole, axis, known))
                .collect();
        };
        let members = self.members(whole.clone(), before);
        let first = members.iter().find(|member| member.ty.shape().is_some());
        let mut lengths = first.map_or(Vec::new(), |first| self.lengths(first, before));
        lengths.truncate(whole.ty.axes());
        lengths
    }

    fn length(&self, array: &Value, axis: usize, known: Option<usize>) -> Value {
        if let Some(length) = known {
            return self.integer(length as i128).in_role(Role::Length);
        }
        let shape = self.native("shape", [array.expr.clone()]).boxed();
        let length = self.expr(Kind::Index(shape, self.count(axis).boxed()));
        let length = Value::int(self.cast(length, Scalar::I64), 0);
        length.in_role(match self.program.setting.has_huge_array {
            true => Role::HugeLength,
            false => Role::Length,
        })
    }

    pub(super) fn product(&mut self, factors: &[Value]) -> Result {
        let Some((first, rest)) = factors.split_first() else {
            return Ok(self.integer(1));
        };
        (rest.iter()).try_fold(first.clone(), |all, next| {
            self.binary("*", all, next.clone())
        })
    }

    pub(super) fn table(
        &self,
        element: ElementType,
        shape: &[usize],
        values: &[values::Scalar],
    ) -> Value {
        let elements = values.iter().map(|value| self.literal(value)).collect();
        let expr = self.expr(Kind::Reference(self.nested(elements, shape).boxed()));
        fixed(expr, element, shape, Origin::Constant)
    }

    /// An array of `elements`, which are in row-major order.
    fn nested(&self, mut rows: Vec<Expr>, shape: &[usize]) -> Expr {
        for &length in shape.iter().rev() {
            let row = |row: &[Expr]| self.expr(Kind::Array(row.to_vec()));
            rows = rows.chunks(length).map(row).collect();
        }
        rows.remove(0)
    }

    /// A local array of the numbers in a tuple, or in tuples of tuples.
    pub(super) fn array_of(&mut self, whole: Value, dtype: Option<Number>) -> Result {
        self.block(|this, before| {
            let (mut level, mut shape) = (vec![whole], Vec::new());
            while let Some(length) = level[0].ty.parts().map(<[_]>::len) {
                let is_alike = |one: &Value| one.ty.parts().map(<[_]>::len) == Some(length);
                if length == 0 || !level.iter().all(is_alike) {
                    return this.fail("the rows of an array have one length, which is not 0");
                }
                shape.push(length);
                level = level
                    .into_iter()
                    .flat_map(|row| this.members(row, before))
                    .collect();
            }
            let mut common = Number::BOOL;
            for one in &level {
                common = common.promote(Number::numpy(this.number(one, "an array")?.element));
            }
            let element = dtype.unwrap_or(common).element;
            let elements = level.into_iter().map(|one| this.encoded(one, element));
            let elements = elements.collect::<Result<_>>()?;
            let expr = this.expr(Kind::MutableReference(
                this.nested(elements, &shape).boxed(),
            ));
            let origin = this.made(Origin::Local(this.site));
            Ok(fixed(expr, element, &shape, origin))
        })
    }

    /// `shared_array` or `local_array`.
    pub(super) fn new_array(&mut self, name: &str, shape: &Value, dtype: &Value) -> Result {
        let lengths = shape.ty.parts().unwrap_or(std::slice::from_ref(&shape.ty));
        if name == "shared_array" && matches!(lengths, [only] if only.known() == Some(0)) {
            return self.block(|this, before| this.dynamic_array(&dtype.ty, before));
        }
        let length = |ty: &Type| {
            let known = ty
                .known()
                .filter(|_| ty.as_number().is_some_and(Number::is_integer));
            usize::try_from(known?).ok().filter(|&length| length > 0)
        };
        let shape = lengths.iter().map(length).collect::<Option<Vec<_>>>();
        let Some(shape) = shape.filter(|shape| !shape.is_empty()) else {
            return self.fail(format!("`{name}` needs a shape of positive constants"));
        };
        self.array_with(name, &shape, &dtype.ty)
    }

    /// The dtype of a record is a named tuple, with the dtype, shape and place of each field.
    fn array_with(&mut self, name: &str, shape: &[usize], dtype: &Type) -> Result {
        if let Some((names, fields)) = record_fields(dtype) {
            let (site, mut arrays) = (self.site, Vec::new());
            for (position, field) in fields.iter().enumerate() {
                let own = field.members()[1].members().iter().filter_map(Type::known);
                let shape: Vec<_> = shape
                    .iter()
                    .copied()
                    .chain(own.map(|n| n as usize))
                    .collect();
                self.site = within(site, position);
                arrays.push(self.array_with(name, &shape, &field.members()[0])?);
            }
            return Ok(self.compound(Form::Records(names, shape.len()), arrays));
        }
        let element = self.element_named(dtype)?;
        if name == "local_array" {
            return self.local_array(element, shape);
        }
        let nest = |ty: syntax::Type, &length: &usize| syntax::Type::Fixed(ty.into(), length);
        let ty = shape.iter().rev().fold(element.into(), nest);
        let expr = builtin(self.line, "shared", Some(ty), Vec::new());
        Ok(fixed(expr, element, shape, Origin::Shared(self.site)))
    }

    pub(super) fn local_array(&mut self, element: ElementType, shape: &[usize]) -> Result {
        let zero = match element {
            ElementType::F16 => self.constant(element.part(), 0),
            _ => self.encoded(self.integer(0), element)?,
        };
        let repeat = |row: Expr, &length: &usize| self.expr(Kind::Repeat(row.boxed(), length));
        let expr = self.expr(Kind::MutableReference(
            shape.iter().rev().fold(zero, repeat).boxed(),
        ));
        let origin = self.made(Origin::Local(self.site));
        Ok(fixed(expr, element, shape, origin))
    }

    fn element_named(&self, dtype: &Type) -> Result<ElementType> {
        match dtype {
            Type::Dtype(number) => Ok(number.element),
            other => self.fail(format!(
                "an array needs a dtype such as `np.float32`, not {other}"
            )),
        }
    }

    fn dynamic_array(&mut self, dtype: &Type, before: &mut Vec<Expr>) -> Result {
        let bytes = self.program.setting.shared_bytes;
        if let Some((names, fields)) = record_fields(dtype) {
            let mut arrays = Vec::new();
            for field in fields {
                let [dtype, shape, offset, size] = field.members() else {
                    continue;
                };
                let [offset, size] = [offset, size].map(|n| n.known().unwrap_or(1));
                let own = self.element_named(dtype)?.size() as i128;
                if shape.size() > 0 || offset % own != 0 || size % own != 0 {
                    return self.fail("in dynamic shared memory, each field is one aligned number");
                }
                let all = self.dynamic_array(dtype, before)?;
                let all = self.keep(all, before);
                let slice =
                    [offset / own, bytes as i128 / size, size / own].map(|n| self.integer(n));
                arrays.push(self.changed(all, &Change::Slice(0, slice), before)?);
            }
            return Ok(self.compound(Form::Records(names, 1), arrays));
        }
        let element = self.element_named(dtype)?;
        self.program.shares_bytes = true;
        if bytes == 0 && self.rules == Rules::NumPy {
            return self.fail(
                "a `shared_array` of length 0 takes its size from the launch: give that \
                 `.options(shared_bytes=...)`",
            );
        }
        let expr = builtin(
            self.line,
            "dynamic_shared",
            Some(element.into()),
            vec![self.count(bytes)],
        );
        let mut array = fixed(expr, element, &[bytes / element.size()], Origin::Dynamic);
        array.ty = array.ty.with_views();
        Ok(array)
    }
}

fn record_fields(dtype: &Type) -> Option<(Arc<[String]>, &[Type])> {
    match dtype {
        Type::Compound(Form::Named(class, names), fields) if &**class == "record dtype" => {
            Some((names.clone(), fields))
        }
        _ => None,
    }
}

fn fixed(expr: Expr, element: ElementType, shape: &[usize], origin: Origin) -> Value {
    let ty = Type::Array(Array {
        element,
        shape: shape.iter().copied().map(Some).collect(),
        origins: [origin].into(),
        is_fixed: true,
    });
    Value { expr, ty }
}
