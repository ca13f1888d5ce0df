//! Values and places of every type: keeping, reading, writing and indexing them.

use super::slots::{Slot, can_be_chosen};
use super::views::{Access, Amount, View};
use super::{Flow, Lowering};
use crate::check::limits::MAX_ELEMENTS;
use crate::ir::{Space, ValueId, VariableId};
use crate::launch::MAX_AXES;
use crate::syntax::{Expr, Type};
use crate::{Constant, ElementType};

/// A longer `[x; n]` is stored by a loop.
const MAX_UNROLLED_FILL: usize = 16;

/// What an expression stands for. It is a *value* if it holds no variable or memory, other than
/// behind a reference.
#[derive(Clone, Debug)]
pub enum Item {
    Value(ValueId),
    Variable(VariableId),
    View(View),
    /// A tuple, a complex number, or an array that is not in memory.
    Parts(Vec<Item>),
    /// An array with this value in each element.
    Repeat(Box<Item>, usize),
    Reference(Box<Item>),
    /// A variable that holds a reference.
    Slot(Slot),
    /// What a reference is before it has a value.
    Unset,
}

impl Item {
    pub const UNIT: Self = Self::Parts(Vec::new());

    /// A real number from one part, or a complex one from two.
    pub fn number(parts: impl IntoIterator<Item = ValueId>) -> Self {
        let parts = Vec::from_iter(parts);
        match parts[..] {
            [real] => real.into(),
            _ => Self::Parts(parts.into_iter().map(Self::Value).collect()),
        }
    }

    /// Whether it holds only values, and no reference.
    pub fn is_value(&self) -> bool {
        match self {
            Self::Parts(parts) => parts.iter().all(Self::is_value),
            Self::Repeat(element, _) => element.is_value(),
            other => matches!(other, Self::Value(_)),
        }
    }

    /// Calls `visit` on each slot that it holds or refers to.
    pub fn visit_slots(&self, visit: &mut impl FnMut(Slot)) {
        match self {
            Self::Slot(slot) => visit(*slot),
            Self::Parts(parts) => parts.iter().for_each(|part| part.visit_slots(visit)),
            Self::Repeat(inner, _) | Self::Reference(inner) => inner.visit_slots(visit),
            Self::Value(_) | Self::Variable(_) | Self::View(_) | Self::Unset => {}
        }
    }

    /// How many items it holds once it is taken apart, and at least one.
    pub fn size(&self) -> usize {
        match self {
            Self::Parts(parts) => parts.iter().map(Self::size).sum::<usize>().max(1),
            Self::Repeat(element, length) => element.size().saturating_mul(*length).max(1),
            Self::Reference(target) => target.size(),
            _ => 1,
        }
    }

    /// The single values of a value, in order.
    pub fn flatten(&self) -> Vec<ValueId> {
        match self {
            Self::Value(value) => vec![*value],
            Self::Parts(parts) => parts.iter().flat_map(Self::flatten).collect(),
            Self::Repeat(element, length) => element.flatten().repeat(*length),
            _ => Vec::new(),
        }
    }
}

impl From<ValueId> for Item {
    fn from(value: ValueId) -> Self {
        Self::Value(value)
    }
}

/// The elements and the shape of nested arrays of numbers.
pub fn layout(ty: &Type) -> Option<(ElementType, Vec<usize>)> {
    let Type::Fixed(inner, length) = ty else {
        return None;
    };
    let (element, shape) = match inner.element() {
        Some(element) => (element, Vec::new()),
        None => layout(inner)?,
    };
    Some((element, [vec![*length], shape].concat()))
}

impl Lowering {
    pub fn new_array(
        &mut self,
        name: &str,
        element: ElementType,
        shape: Vec<usize>,
        space: fn(Vec<usize>) -> Space,
    ) -> Flow<View> {
        let count = shape.iter().try_fold(1_usize, |n, &m| n.checked_mul(m));
        if shape.len() > MAX_AXES || !count.is_some_and(|n| (1..=MAX_ELEMENTS).contains(&n)) {
            return self.error(format!(
                "an array made in a kernel has at most {MAX_AXES} axes and from 1 to \
                 {MAX_ELEMENTS} elements, and this has the shape {shape:?}: pass it as an argument"
            ));
        }
        let array = self.builder.array(name, element, space(shape));
        Ok(self.whole(array))
    }

    /// `[element; length]`, which takes no room until it is taken apart.
    pub fn repeat(&mut self, element: Item, length: usize) -> Flow {
        let array = Item::Repeat(element.into(), length);
        // An element may be complex.
        if length > MAX_ELEMENTS || array.size() > 2 * MAX_ELEMENTS {
            return self.error(format!(
                "an array made in a kernel has at most {MAX_ELEMENTS} elements: pass it as an argument"
            ));
        }
        self.spend(array.size()).map(|()| array)
    }

    pub fn zero(&mut self, ty: &Type) -> Flow {
        Ok(match ty {
            Type::Scalar(ty) => self.constant(*ty, 0).into(),
            Type::Complex(part) => Item::Parts(vec![self.zero(part)?; 2]),
            Type::Tuple(parts) => {
                Item::Parts(parts.iter().map(|ty| self.zero(ty)).collect::<Flow<_>>()?)
            }
            Type::Fixed(element, length) => {
                let element = self.zero(element)?;
                self.repeat(element, *length)?
            }
            Type::Reference(_) => Item::Unset,
            _ => return self.error("an array of any shape cannot be copied: take a view of it"),
        })
    }

    /// Gives a value of type `ty` the storage that a variable needs.
    pub fn keep(&mut self, value: Item, ty: &Type, name: &str, mutable: bool) -> Flow {
        if let Some((element, shape)) = layout(ty) {
            let array = Item::View(self.new_array(name, element, shape, Space::Local)?);
            self.write(array.clone(), value)?;
            return Ok(array);
        }
        Ok(match value {
            Item::Value(value) if mutable => Item::Variable(self.builder.declare(value)),
            Item::Unset => Item::Slot(self.new_slot(name, ty.target())),
            Item::Reference(target) if mutable && can_be_chosen(&target, ty.target()) => {
                let slot = self.new_slot(name, ty.target());
                self.assign_slot(slot, *target)?;
                Item::Slot(slot)
            }
            Item::Parts(_) | Item::Repeat(..) => {
                let parts = self
                    .parts(value)?
                    .into_iter()
                    .zip(ty.inner().iter().cycle());
                let parts = parts.map(|(part, ty)| self.keep(part, ty, name, mutable));
                Item::Parts(parts.collect::<Flow<_>>()?)
            }
            other => other,
        })
    }

    /// The parts of a tuple or of a complex number, or the elements of an array of fixed length.
    pub fn parts(&mut self, whole: Item) -> Flow<Vec<Item>> {
        let view = match whole {
            Item::Parts(parts) => return Ok(parts),
            Item::Repeat(element, length) => return Ok(vec![*element; length]),
            Item::View(view) => view,
            _ => return self.error("this value cannot be taken apart"),
        };
        let Some(axis) = view.axes.first() else {
            let part = |part| View {
                part: Some(part),
                ..view.clone()
            };
            return Ok([0, 1].map(part).map(Item::View).into());
        };
        let Some(length) = axis.length.constant().or(axis.stated.map(|n| n as u64)) else {
            return self.error("an argument's array cannot be copied whole: index it");
        };
        self.spend(length as usize)?;
        let row = |index| Item::View(self.subscript(view.clone(), 0, Amount::Constant(index)));
        Ok((0..length).map(row).collect())
    }

    pub fn read(&mut self, item: Item) -> Flow {
        Ok(match item {
            Item::Variable(variable) => self.builder.get(variable).into(),
            Item::Slot(_) => Item::Reference(self.referent(item)?.into()),
            Item::View(view) if view.is_single() => Item::number(self.access(&view, Access::Load)?),
            Item::View(_) | Item::Parts(_) => {
                let parts = self.parts(item)?.into_iter().map(|part| self.read(part));
                Item::Parts(parts.collect::<Flow<_>>()?)
            }
            value => value,
        })
    }

    pub fn write(&mut self, target: Item, value: Item) -> Flow<()> {
        match (target, value) {
            (Item::Variable(variable), Item::Value(value)) => self.builder.set(variable, value),
            (Item::View(view), Item::Value(value)) if view.is_single() => {
                self.access(&view, Access::Store(value))?;
            }
            (Item::View(_), Item::Value(_)) => {
                return self.error("this is not one element: give each axis an index");
            }
            (Item::View(view), Item::Repeat(element, length)) if length > MAX_UNROLLED_FILL => {
                self.fill(view, *element, length)?;
            }
            (Item::Slot(slot), Item::Reference(target)) => self.assign_slot(slot, *target)?,
            (Item::Slot(_), Item::Unset) => {}
            (Item::Reference(_), _) => return self.refuse_choice(),
            (target @ (Item::Parts(_) | Item::View(_)), value) => {
                for (target, value) in self.parts(target)?.into_iter().zip(self.parts(value)?) {
                    self.write(target, value)?;
                }
            }
            _ => return self.error("this cannot be assigned to: keep it in a `let mut` first"),
        }
        Ok(())
    }

    fn fill(&mut self, view: View, element: Item, length: usize) -> Flow<()> {
        self.count_up(Amount::Constant(length as u64), |this, index| {
            let target = this.select(view.clone(), 0, index);
            this.write(Item::View(target), element.clone())
        })
    }

    fn row(&mut self, view: View, index: ValueId) -> Item {
        let index = self.amount(index);
        Item::View(self.subscript(view, 0, index))
    }

    pub fn index(&mut self, item: Item, mut ty: &Type, index: &Expr) -> Flow {
        let mut item = self.referent(item)?;
        for index in self.operand(index)?.flatten() {
            ty = ty.target().inner().first().unwrap_or(ty);
            item = self.referent(item)?;
            item = self.element(item, ty, index)?;
        }
        Ok(item)
    }

    /// An array of type `ty` as a view, for which a value is put in memory.
    pub fn view(&mut self, array: Item, ty: &Type) -> Flow<View> {
        let length = match array {
            Item::View(view) => return Ok(view),
            Item::Parts(ref parts) => parts.len(),
            Item::Repeat(_, length) => length,
            _ => return self.error("this is not an array"),
        };
        let ty = Type::Fixed(ty.inner()[0].clone().into(), length);
        if layout(&ty).is_none() {
            return self.error(
                "only an array of numbers can be sliced, or take an index that is not a constant \
                 within its bounds: use an array of arrays, or one array for each part",
            );
        }
        let array = self.table(array, &ty)?;
        self.view(array, &ty)
    }

    fn element(&mut self, array: Item, element: &Type, index: ValueId) -> Flow {
        let position = self
            .known(index)
            .and_then(|index| usize::try_from(index).ok());
        match array {
            Item::Parts(mut parts) if position.is_some_and(|at| at < parts.len()) => {
                Ok(parts.swap_remove(position.unwrap_or(0)))
            }
            array => {
                let view = self.view(array, &Type::Array(element.clone().into(), 1))?;
                Ok(self.row(view, index))
            }
        }
    }

    /// Puts an array's value in memory, so that it can take any index.
    fn table(&mut self, value: Item, ty: &Type) -> Flow {
        let Item::Parts(_) = value else {
            return self.keep(value, ty, "temporary", false);
        };
        let known = |value| self.constants.get(&value).copied();
        let Some(contents) = value.flatten().into_iter().map(known).collect() else {
            return self.keep(value, ty, "temporary", false);
        };
        let key: (String, Vec<Constant>) = (ty.to_string(), contents);
        if let Some(table) = self.tables.get(&key) {
            return Ok(table.clone());
        }
        std::mem::swap(&mut self.builder.program.body, &mut self.prologue);
        let value = self.restated(&value);
        let table = self.keep(value, ty, "constant", false);
        std::mem::swap(&mut self.builder.program.body, &mut self.prologue);
        Ok(self.tables.entry(key).or_insert(table?).clone())
    }

    /// A constant value, defined again in the current block.
    fn restated(&mut self, value: &Item) -> Item {
        match value {
            Item::Value(value) => {
                let Constant { ty, bits } = self.constants[value];
                self.constant(ty, bits).into()
            }
            Item::Parts(parts) => Item::Parts(parts.iter().map(|p| self.restated(p)).collect()),
            Item::Repeat(element, length) => Item::Repeat(self.restated(element).into(), *length),
            other => other.clone(),
        }
    }
}
