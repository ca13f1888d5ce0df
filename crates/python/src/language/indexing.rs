//! What is in brackets: elements, rows, slices and fields.

use anabranch_kernel::syntax::{Expr, Kind};

use super::types::{Form, Number, Type};
use super::views::Change;
use super::{Result, Scope, Value};

/// What a subscript stands for.
pub(super) enum Place {
    /// An array of numbers or an expression, and an index from the start for each of its axes.
    Element(Value, Vec<Value>),
    /// A view or a record.
    View(Value),
    /// A part of a tuple.
    Part(Value),
}

impl Scope<'_> {
    /// `whole[a][b]`, with as many indices as the user wrote.
    pub(super) fn subscript(&mut self, whole: Value, indices: &[Value]) -> Result {
        self.block(|this, before| {
            let place = this.locate(whole, indices, before)?;
            this.read(place, before)
        })
    }

    pub(super) fn read(&mut self, place: Place, before: &mut Vec<Expr>) -> Result {
        match place {
            Place::Element(array, indices) => self.element(array, &indices, before),
            Place::View(value) | Place::Part(value) => Ok(value),
        }
    }

    pub(super) fn locate(
        &mut self,
        whole: Value,
        mut indices: &[Value],
        before: &mut Vec<Expr>,
    ) -> Result<Place> {
        let mut place = Place::View(whole);
        while let [first, rest @ ..] = indices {
            let whole = self.read(place, before)?;
            indices = rest;
            place = match (&whole.ty, &first.ty) {
                (Type::Compound(Form::Records(..), _), Type::Text(name, _)) => {
                    match self.field_named(&whole, name, before) {
                        Some(field) => field,
                        None => return self.fail(format!("the record has no field `{name}`")),
                    }
                }
                (Type::Compound(Form::Records(_, 0), _), Type::Number(..)) => {
                    let fields = self.members(whole, before);
                    field_place(self.part(self.tuple(fields), first.clone(), before)?)
                }
                (ty, Type::Text(name, _)) if ty.axes() == 0 || ty.element().is_some() => {
                    return self.fail(format!(
                        "{ty} has no field `{name}` that can be indexed or changed"
                    ));
                }
                (ty, _) if ty.parts().is_some() => {
                    Place::Part(self.part(whole, first.clone(), before)?)
                }
                (ty, _) if ty.shape().is_some() => {
                    let (axes, whole) = (ty.axes(), self.reusable(whole, before));
                    let mut entries = self.parts(first.clone(), before);
                    // `a[i][j]` is one access, and makes no row.
                    while let [next, rest @ ..] = indices
                        && entries.iter().chain([next]).all(is_number)
                        && entries.len() < axes
                    {
                        entries.push(self.reusable(next.clone(), before));
                        indices = rest;
                    }
                    self.select(whole, entries, before)?
                }
                (ty, Type::Tuple(none)) if none.is_empty() && ty.as_number().is_some() => {
                    Place::Part(whole)
                }
                (other, _) => return self.fail(format!("{other} cannot be indexed")),
            };
        }
        Ok(place)
    }

    /// The field of a record, of an array of records or of a named tuple.
    pub(super) fn field_named(
        &mut self,
        whole: &Value,
        name: &str,
        before: &mut Vec<Expr>,
    ) -> Option<Place> {
        let (names, place): (_, fn(Value) -> Place) = match &whole.ty {
            Type::Compound(Form::Records(names, _), _) => (names, field_place),
            Type::Compound(Form::Named(_, names), _) => (names, Place::Part),
            _ => return None,
        };
        let position = names.iter().position(|field| field == name)?;
        Some(place(
            self.members(whole.clone(), before).swap_remove(position),
        ))
    }

    /// `whole[entries]`, by NumPy's rules for basic indexing.
    fn select(
        &mut self,
        mut whole: Value,
        entries: Vec<Value>,
        before: &mut Vec<Expr>,
    ) -> Result<Place> {
        let is_ellipsis = |one: &&Value| matches!(one.ty, Type::Compound(Form::Ellipsis, _));
        let used = entries
            .iter()
            .filter(|one| one.ty != Type::None && !is_ellipsis(one));
        let (lengths, used) = (self.lengths(&whole, before), used.count());
        if used > lengths.len() {
            let array = &whole.ty;
            return self.fail(format!(
                "{array} takes at most an index for each axis, and is given {used}"
            ));
        } else if entries.iter().filter(is_ellipsis).count() > 1 {
            return self.fail("an index has at most one `...`");
        }
        if used == lengths.len() && entries.iter().all(is_number) && whole.ty.element().is_some() {
            let mut indices = Vec::new();
            for (entry, length) in entries.into_iter().zip(lengths) {
                let index = self.index(entry, before)?;
                indices.push(self.wrapped(&index, length));
            }
            return Ok(Place::Element(whole, indices));
        }
        let (skipped, mut axis) = (lengths.len() - used, 0);
        let mut lengths = lengths.into_iter();
        for entry in entries {
            let change = match &entry.ty {
                Type::None => Some(Change::Insert(axis, self.integer(1))),
                Type::Compound(Form::Ellipsis, _) => {
                    axis += lengths.by_ref().take(skipped).count();
                    continue;
                }
                ty => {
                    let length = lengths.next().expect("the entries have been counted");
                    match ty {
                        Type::Compound(Form::Slice, _) => {
                            self.slice(axis, entry, length, before)?
                        }
                        _ => {
                            let index = self.index(entry, before)?;
                            let index = self.wrapped(&index, length);
                            Some(Change::Index(axis, self.keep(index, before)))
                        }
                    }
                }
            };
            axis += usize::from(!matches!(change, Some(Change::Index(..))));
            if let Some(change) = change {
                whole = self.changed(whole, &change, before)?;
            }
        }
        Ok(Place::View(whole))
    }

    /// One index, as 64 bits that can be used any number of times.
    pub(super) fn index(&mut self, index: Value, before: &mut Vec<Expr>) -> Result {
        if index.ty.axes() > 0 {
            let index = &index.ty;
            return self.fail(format!(
                "an index is an integer or a slice, not {index}: write a loop over its elements"
            ));
        } else if !index.ty.as_number().is_some_and(Number::is_integer) {
            return self.fail(format!(
                "an index is an integer, not {}: cast it with `int`",
                index.ty
            ));
        }
        let index = self.convert(index, Number::INT)?;
        Ok(self.keep(index, before))
    }

    /// Counted from the start. One that is out of bounds either way stays as it is, for the error.
    pub(super) fn wrapped(&self, index: &Value, length: Value) -> Value {
        match index.facts().is_natural() {
            true => index.clone(),
            false => Value::int(
                self.native("from_end", [index.expr.clone(), length.expr]),
                0,
            ),
        }
    }

    /// The number or the record at `indices`, in any kind of array.
    pub(super) fn element(
        &mut self,
        whole: Value,
        indices: &[Value],
        before: &mut Vec<Expr>,
    ) -> Result {
        match whole.ty.clone() {
            Type::Compound(Form::Lazy(operation, rules, element), _) => {
                let mut operands = self.members(whole, before);
                let indices: Vec<_> = indices
                    .iter()
                    .map(|i| self.keep(i.clone(), before))
                    .collect();
                for operand in operands.iter_mut().filter(|one| one.ty.axes() > 0) {
                    *operand = self.element(operand.clone(), &indices, before)?;
                }
                let value = self.compute(&operation, rules, operands)?;
                match *element {
                    Type::Number(number, _) => self.convert(value, number),
                    _ => Ok(value),
                }
            }
            Type::Array(_) => Ok(self.load(whole, indices)),
            _ => indices.iter().cloned().try_fold(whole, |records, index| {
                let index = self.keep(index, before);
                self.changed(records, &Change::Index(0, index), before)
            }),
        }
    }

    /// An element of a plain array or view.
    pub(super) fn load(&self, array: Value, indices: &[Value]) -> Value {
        let number = array.ty.element().expect("an array holds numbers");
        let element = self.element_of(array.expr, indices);
        Value::number(self.decoded(element, number.element), number)
    }

    pub(super) fn element_of(&self, array: Expr, indices: &[Value]) -> Expr {
        let indices = Kind::Tuple(indices.iter().map(|index| index.expr.clone()).collect());
        self.expr(Kind::Index(array.boxed(), self.expr(indices).boxed()))
    }
}

fn is_number(value: &Value) -> bool {
    value.ty.as_number().is_some()
}

/// A field that is one number is read at once, as in NumPy.
fn field_place(field: Value) -> Place {
    match is_number(&field) {
        true => Place::Element(field, Vec::new()),
        false => Place::View(field),
    }
}
