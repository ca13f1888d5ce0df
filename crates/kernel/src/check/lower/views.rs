//! Views: the elements of an array that lie on a regular lattice.
//!
//! Every array, row and element that a kernel names is a [`View`]. Taking a view writes only the
//! arithmetic of its indices, and an access through one is an ordinary access to its array.

use std::rc::Rc;

use super::slots::{Placeholder, Snapshot};
use super::{Flow, Lowering};
use crate::ir::{ArrayId, Atomic, Binary, Operation, Space, Statement, ValueId};
use crate::{ElementType, Line, ParameterType, PartType, Type};

/// An index, a step or a length, as a `U64` that wraps. Only a `Value` has a scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Constant(u64),
    Value(ValueId),
    /// The length of an argument's axis.
    Length(ArrayId, u8),
}

impl Amount {
    pub const ZERO: Self = Self::Constant(0);
    pub const ONE: Self = Self::Constant(1);

    pub fn constant(self) -> Option<u64> {
        match self {
            Self::Constant(constant) => Some(constant),
            _ => None,
        }
    }
}

/// What a view's origin and steps are indices of.
#[derive(Clone, Debug)]
pub enum Base {
    Array(ArrayId),
    /// The elements of another view in row-major order, along one axis.
    Flat(Rc<View>),
    /// What a variable held, where that depends on the path taken.
    Held(Snapshot),
}

#[derive(Clone, Debug)]
pub struct Axis {
    pub length: Amount,
    /// How far one step along it moves along each axis of the base.
    pub steps: Vec<Amount>,
    /// The axis of the base that it is the whole of. The base's own check then serves for it.
    pub whole: Option<usize>,
    /// The length that its type states.
    pub stated: Option<usize>,
}

/// Some elements of an array. With no axes it is one element, or one part of a complex one.
#[derive(Clone, Debug)]
pub struct View {
    pub base: Base,
    pub element: ElementType,
    /// The index of its first element along each axis of the base.
    pub origin: Vec<Amount>,
    pub axes: Vec<Axis>,
    pub part: Option<u8>,
    /// Where it was last indexed, which is where a bad index is reported.
    pub line: Line,
}

impl View {
    /// Whether it is one real number.
    pub fn is_single(&self) -> bool {
        self.axes.is_empty() && (self.part.is_some() || !self.element.is_complex())
    }

    /// The array that it is of, unless that is chosen as the kernel runs.
    pub fn array(&self) -> Option<ArrayId> {
        match &self.base {
            Base::Array(array) => Some(*array),
            Base::Flat(inner) => inner.array(),
            Base::Held(_) => None,
        }
    }

    /// Whether it is all of its base, with the axes in their order.
    pub fn is_whole(&self) -> bool {
        (self.axes.iter().map(|axis| axis.whole)).eq((0..self.origin.len()).map(Some))
    }
}

/// What is done to one real number in memory.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    Load,
    Store(ValueId),
    Atomic(Atomic, ValueId),
}

impl Lowering {
    pub fn space(&self, array: ArrayId) -> &Space {
        &self.builder.program.arrays[array.index()].space
    }

    /// Any integer as an amount.
    pub fn amount(&mut self, value: ValueId) -> Amount {
        let value = self.cast(value, Type::U64);
        (self.constants.get(&value)).map_or(Amount::Value(value), |c| Amount::Constant(c.bits))
    }

    pub fn computed(&mut self, amount: Amount) -> ValueId {
        match amount {
            Amount::Constant(constant) => self.constant(Type::U64, constant),
            Amount::Value(value) => value,
            Amount::Length(array, axis) => self.define(Type::U64, Operation::Length(array, axis)),
        }
    }

    /// Integer arithmetic that writes nothing where an operand decides the result.
    pub fn reckon(&mut self, operation: Binary, a: Amount, b: Amount) -> Amount {
        match (operation, a, b) {
            (Binary::Multiply, Amount::ZERO, _) | (Binary::Multiply, _, Amount::ZERO) => {
                Amount::ZERO
            }
            (Binary::Add, Amount::ZERO, other) | (Binary::Multiply, Amount::ONE, other) => other,
            (Binary::Add | Binary::Subtract, other, Amount::ZERO)
            | (Binary::Multiply | Binary::Divide, other, Amount::ONE) => other,
            _ => {
                let (a, b) = (self.computed(a), self.computed(b));
                let result = self.binary(operation, a, b);
                self.amount(result)
            }
        }
    }

    /// Adds `count` times `steps` to `indices`.
    pub fn advance(&mut self, indices: &mut [Amount], count: Amount, steps: &[Amount]) {
        for (index, &step) in indices.iter_mut().zip(steps) {
            let distance = self.reckon(Binary::Multiply, count, step);
            *index = self.reckon(Binary::Add, *index, distance);
        }
    }

    /// The number of elements of this shape.
    pub fn product(&mut self, lengths: impl IntoIterator<Item = Amount>) -> Amount {
        (lengths.into_iter()).fold(Amount::ONE, |n, m| self.reckon(Binary::Multiply, n, m))
    }

    /// All of a base whose axes have these lengths.
    pub fn all_of(&self, base: Base, element: ElementType, lengths: &[Amount]) -> View {
        let axis = |(axis, &length): (usize, &Amount)| Axis {
            length,
            steps: Vec::from_iter((0..lengths.len()).map(|k| Amount::Constant((k == axis).into()))),
            whole: Some(axis),
            stated: None,
        };
        View {
            base,
            element,
            origin: vec![Amount::ZERO; lengths.len()],
            axes: lengths.iter().enumerate().map(axis).collect(),
            part: None,
            line: self.builder.line.clone(),
        }
    }

    pub fn whole(&self, id: ArrayId) -> View {
        let array = &self.builder.program.arrays[id.index()];
        let lengths: Vec<_> = match &array.space {
            Space::Shared(shape) | Space::Local(shape) => {
                shape.iter().map(|&n| Amount::Constant(n as u64)).collect()
            }
            Space::Parameter(at) => match self.builder.program.signature.parameters[*at] {
                ParameterType::Array { axes, .. } => {
                    (0..axes as u8).map(|k| Amount::Length(id, k)).collect()
                }
                ParameterType::Scalar(_) => Vec::new(),
            },
        };
        self.all_of(Base::Array(id), array.element, &lengths)
    }

    /// All elements of `view` along one axis.
    pub fn flattened(&mut self, view: View) -> View {
        if view.axes.len() == 1 {
            return view;
        }
        let length = self.product(view.axes.iter().map(|axis| axis.length));
        let element = view.element;
        let mut flat = self.all_of(Base::Flat(view.into()), element, &[length]);
        flat.axes[0].whole = None;
        flat
    }

    /// Whether `view` is of a local array, as far as that is known yet.
    pub fn is_local(&self, view: &View) -> bool {
        match &view.base {
            Base::Array(array) => matches!(self.space(*array), Space::Local(_)),
            Base::Flat(inner) => self.is_local(inner),
            Base::Held(snapshot) => self.slots.has_held_local(*snapshot),
        }
    }

    /// Moves the origin of `view` by `count` steps along `axis`.
    fn shift(&mut self, view: &mut View, axis: usize, count: Amount) {
        self.variable_indices += usize::from(count.constant().is_none() && self.is_local(view));
        self.advance(&mut view.origin, count, &view.axes[axis].steps);
    }

    /// What errors call `view`.
    pub fn describe(&self, view: &View) -> String {
        let name = match &view.base {
            Base::Array(array) => &self.builder.program.arrays[array.index()].name,
            Base::Flat(inner) => return self.describe(inner),
            Base::Held(snapshot) => self.slots.name(snapshot.slot),
        };
        match view.is_whole() {
            true => name.to_owned(),
            false => format!("{name}[...]"),
        }
    }

    /// Faults unless `index` is within `axis` of `view`.
    pub fn bound(&mut self, view: &View, axis: usize, index: Amount) {
        let length = view.axes[axis].length;
        if !matches!((index, length), (Amount::Constant(i), Amount::Constant(n)) if i < n) {
            let (index, length) = (self.computed(index), self.computed(length));
            let name = self.describe(view);
            self.builder.bound(index, length, &name);
        }
    }

    /// Drops `axis` of `view`, at an `index` that is known to be within it.
    pub fn select(&mut self, mut view: View, axis: usize, index: Amount) -> View {
        self.shift(&mut view, axis, index);
        view.axes.remove(axis);
        view.line = self.builder.line.clone();
        view
    }

    /// The same for any index, which is checked no later than the next access.
    pub fn subscript(&mut self, view: View, axis: usize, index: Amount) -> View {
        match (&view.base, view.axes[axis].whole) {
            (Base::Array(_), Some(_)) => {}
            (Base::Held(_), Some(_)) => self.defer(Placeholder::Bound(view.clone(), axis, index)),
            _ => self.bound(&view, axis, index),
        }
        self.select(view, axis, index)
    }

    /// Keeps `length` elements along `axis`, which are `step` apart from `start` on.
    pub fn slice(
        &mut self,
        mut view: View,
        axis: usize,
        [start, length, step]: [Amount; 3],
    ) -> View {
        if (start, length, step) == (Amount::ZERO, view.axes[axis].length, Amount::ONE) {
            return view;
        }
        self.shift(&mut view, axis, start);
        let mut steps = vec![Amount::ZERO; view.origin.len()];
        self.advance(&mut steps, step, &view.axes[axis].steps);
        view.axes[axis] = Axis::new(length, steps);
        view
    }

    /// Accesses a view that is a single number, and gives the value that was there unless it stores.
    pub fn access(&mut self, view: &View, access: Access) -> Flow<Option<ValueId>> {
        let line = std::mem::replace(&mut self.builder.line, view.line.clone());
        let found = self.access_base(view, access)?;
        if !matches!(access, Access::Load) {
            self.oldest_written = self
                .oldest_written
                .min(view.array().map_or(0, ArrayId::index));
        }
        self.builder.line = line;
        Ok(found)
    }

    fn access_base(&mut self, view: &View, access: Access) -> Flow<Option<ValueId>> {
        match &view.base {
            Base::Array(array) => self.access_array(*array, view, access),
            Base::Flat(inner) => {
                let (mut inner, mut rest) = (View::clone(inner), view.origin[0]);
                // What is left for the first axis is beyond it if the index was beyond the end.
                for axis in (0..inner.axes.len()).rev() {
                    let (mut index, length) = (rest, inner.axes[axis].length);
                    if axis > 0 {
                        index = self.reckon(Binary::Remainder, rest, length);
                        rest = self.reckon(Binary::Divide, rest, length);
                    }
                    inner = self.select(inner, axis, index);
                }
                inner.part = view.part;
                self.access_base(&inner, access)
            }
            Base::Held(_) => {
                let found = (!matches!(access, Access::Store(_))).then(|| {
                    let zero = self.constant(view.element.part(), 0);
                    self.builder.declare(zero)
                });
                self.defer(Placeholder::Access(view.clone(), access, found));
                Ok(found.map(|found| self.builder.get(found)))
            }
        }
    }

    fn access_array(
        &mut self,
        array: ArrayId,
        view: &View,
        access: Access,
    ) -> Flow<Option<ValueId>> {
        let indices: Vec<_> = view.origin.iter().map(|&i| self.computed(i)).collect();
        let place = (self.builder).place(array, &indices, view.part.unwrap_or(0));
        Ok(match access {
            Access::Load => Some(self.builder.load_from(place)),
            Access::Store(value) => {
                self.builder.push(Statement::Store(place, value));
                None
            }
            Access::Atomic(..) if matches!(self.space(array), Space::Local(_)) => {
                return self.refuse_private_atomic();
            }
            Access::Atomic(operation, operand) => {
                Some(self.builder.atomic_at(operation, place, operand))
            }
        })
    }
}

impl Axis {
    /// An axis that needs a check of its own.
    pub fn new(length: Amount, steps: Vec<Amount>) -> Self {
        Self {
            length,
            steps,
            whole: None,
            stated: None,
        }
    }
}
