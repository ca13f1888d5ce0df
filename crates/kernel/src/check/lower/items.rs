//! Values and places of every type: keeping, reading, writing and indexing them.

use super::{Flow, Lowering};
use crate::check::limits::MAX_ELEMENTS;
use crate::ir::{ArrayId, Place, Space, Statement, ValueId, VariableId};
use crate::launch::MAX_AXES;
use crate::syntax::{Expr, Type};
use crate::{Constant, ElementType, Line, ParameterType, Type as Scalar};

/// A longer `[x; n]` is stored by a loop.
const MAX_UNROLLED_FILL: usize = 16;

/// What an expression stands for. It is a *value* if it holds no variable or memory, other than
/// behind a reference.
#[derive(Clone, Debug)]
pub enum Item {
    Value(ValueId),
    Variable(VariableId),
    Memory(Memory),
    /// A tuple, a complex number, or an array that is not in memory.
    Parts(Vec<Item>),
    /// An array with this value in each element.
    Repeat(Box<Item>, usize),
    Reference(Box<Item>),
}

/// An array, one of its rows or elements, or one part of a complex element.
#[derive(Clone, Debug)]
pub struct Memory {
    pub array: ArrayId,
    /// For its first axes.
    pub indices: Vec<ValueId>,
    pub part: Option<u8>,
    /// Where it was last indexed, which is where a bad index is reported.
    pub line: Line,
}

impl Memory {
    pub fn whole(array: ArrayId, line: &Line) -> Self {
        Self {
            array,
            indices: Vec::new(),
            part: None,
            line: line.clone(),
        }
    }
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

    /// What this refers to, or else itself.
    pub fn target(self) -> Self {
        match self {
            Self::Reference(target) => *target,
            other => other,
        }
    }

    /// How many items it holds once it is taken apart, and at least one.
    pub fn size(&self) -> usize {
        match self {
            Self::Parts(parts) => parts.iter().map(Self::size).sum::<usize>().max(1),
            Self::Repeat(element, length) => element.size().saturating_mul(*length).max(1),
            Self::Reference(target) => target.size(),
            Self::Value(_) | Self::Variable(_) | Self::Memory(_) => 1,
        }
    }

    /// The single values of a value, in order.
    pub fn flatten(&self) -> Vec<ValueId> {
        match self {
            Self::Value(value) => vec![*value],
            Self::Parts(parts) => parts.iter().flat_map(Self::flatten).collect(),
            Self::Repeat(element, length) => element.flatten().repeat(*length),
            Self::Variable(_) | Self::Memory(_) | Self::Reference(_) => Vec::new(),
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
    pub fn space(&self, array: ArrayId) -> &Space {
        &self.builder.program.arrays[array.index()].space
    }

    /// The axes that `memory` has no index for, and their lengths if those are fixed.
    pub fn open_axes(&self, memory: &Memory) -> Vec<(u8, Option<usize>)> {
        let lengths: Vec<_> = match self.space(memory.array) {
            Space::Shared(shape) | Space::Local(shape) => shape.iter().map(|n| Some(*n)).collect(),
            Space::Parameter(at) => match self.builder.program.signature.parameters[*at] {
                ParameterType::Array { axes, .. } => vec![None; axes],
                ParameterType::Scalar(_) => Vec::new(),
            },
        };
        (0..).zip(lengths).skip(memory.indices.len()).collect()
    }

    /// The IR's place for `memory`, if that is a single value.
    pub fn single_place(&mut self, memory: &Memory) -> Option<Place> {
        let is_complex = self.builder.program.arrays[memory.array.index()]
            .element
            .is_complex();
        if !self.open_axes(memory).is_empty() || (is_complex && memory.part.is_none()) {
            return None;
        }
        let line = std::mem::replace(&mut self.builder.line, memory.line.clone());
        let place = (self.builder).place(memory.array, &memory.indices, memory.part.unwrap_or(0));
        self.builder.line = line;
        Some(place)
    }

    pub fn new_array(
        &mut self,
        name: &str,
        element: ElementType,
        shape: Vec<usize>,
        space: fn(Vec<usize>) -> Space,
    ) -> Flow<Memory> {
        let count = shape.iter().try_fold(1_usize, |n, &m| n.checked_mul(m));
        if shape.len() > MAX_AXES || !count.is_some_and(|n| (1..=MAX_ELEMENTS).contains(&n)) {
            return self.error(format!(
                "an array made in a kernel has at most {MAX_AXES} axes and from 1 to \
                 {MAX_ELEMENTS} elements, and this has the shape {shape:?}: pass it as an argument"
            ));
        }
        let array = self.builder.array(name, element, space(shape));
        Ok(Memory::whole(array, &self.builder.line))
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
            _ => return self.refuse_choice(),
        })
    }

    fn refuse_choice<T>(&self) -> Flow<T> {
        self.error(
            "what a reference refers to cannot be chosen or changed as the kernel runs: choose an \
             index or a value instead",
        )
    }

    /// Gives a value of type `ty` the storage that a variable needs.
    pub fn keep(&mut self, value: Item, ty: &Type, name: &str, mutable: bool) -> Flow {
        if let Some((element, shape)) = layout(ty) {
            let array = Item::Memory(self.new_array(name, element, shape, Space::Local)?);
            self.write(array.clone(), value)?;
            return Ok(array);
        }
        Ok(match value {
            Item::Value(value) if mutable => Item::Variable(self.builder.declare(value)),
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
        let memory = match whole {
            Item::Parts(parts) => return Ok(parts),
            Item::Repeat(element, length) => return Ok(vec![*element; length]),
            Item::Memory(memory) => memory,
            _ => return self.error("this value cannot be taken apart"),
        };
        match self.open_axes(&memory).first() {
            None => {
                let part = |part| Memory {
                    part: Some(part),
                    ..memory.clone()
                };
                Ok([0, 1].map(part).map(Item::Memory).into())
            }
            Some(&(_, Some(length))) => Ok((0..length as u64)
                .map(|index| {
                    let index = self.constant(Scalar::U64, index);
                    self.row(memory.clone(), index)
                })
                .collect()),
            Some((_, None)) => self.error("an argument's array cannot be copied whole: index it"),
        }
    }

    pub fn read(&mut self, item: Item) -> Flow {
        if let Item::Memory(memory) = &item
            && let Some(place) = self.single_place(memory)
        {
            return Ok(self.builder.load_from(place).into());
        }
        Ok(match item {
            Item::Variable(variable) => self.builder.get(variable).into(),
            Item::Memory(_) | Item::Parts(_) => {
                let parts = self.parts(item)?.into_iter().map(|part| self.read(part));
                Item::Parts(parts.collect::<Flow<_>>()?)
            }
            value => value,
        })
    }

    pub fn write(&mut self, target: Item, value: Item) -> Flow<()> {
        match (target, value) {
            (Item::Variable(variable), Item::Value(value)) => self.builder.set(variable, value),
            (Item::Memory(memory), Item::Value(value)) => match self.single_place(&memory) {
                Some(place) => self.builder.push(Statement::Store(place, value)),
                None => return self.error("this is not one element: give each axis an index"),
            },
            (Item::Memory(memory), Item::Repeat(element, length)) if length > MAX_UNROLLED_FILL => {
                self.fill(memory, *element, length)?;
            }
            (Item::Reference(_), _) => return self.refuse_choice(),
            (target @ (Item::Parts(_) | Item::Memory(_)), value) => {
                for (target, value) in self.parts(target)?.into_iter().zip(self.parts(value)?) {
                    self.write(target, value)?;
                }
            }
            _ => return self.error("this cannot be assigned to: keep it in a `let mut` first"),
        }
        Ok(())
    }

    fn fill(&mut self, memory: Memory, element: Item, length: usize) -> Flow<()> {
        let [start, end] = [0, length as u64].map(|bound| self.constant(Scalar::U64, bound));
        self.count_up(start, end, |this, index| {
            let target = this.row(memory, index);
            this.write(target, element)
        })
    }

    fn row(&mut self, mut memory: Memory, index: ValueId) -> Item {
        memory.indices.push(self.cast(index, Scalar::U64));
        memory.line = self.builder.line.clone();
        Item::Memory(memory)
    }

    pub fn index(&mut self, mut item: Item, mut ty: &Type, index: &Expr) -> Flow {
        for index in self.operand(index)?.flatten() {
            if let Type::Reference(target) = ty {
                ty = target;
            }
            let element = ty.inner().first().unwrap_or(ty);
            item = self.element(item.target(), element, index)?;
            ty = element;
        }
        Ok(item)
    }

    fn element(&mut self, array: Item, element: &Type, index: ValueId) -> Flow {
        let known = self.known(index);
        let position = known.and_then(|index| usize::try_from(index).ok());
        let length = match array {
            Item::Memory(memory) => {
                let is_local = matches!(self.space(memory.array), Space::Local(_));
                self.variable_indices += usize::from(is_local && known.is_none());
                return Ok(self.row(memory, index));
            }
            Item::Parts(mut parts) if position.is_some_and(|at| at < parts.len()) => {
                return Ok(parts.swap_remove(position.unwrap_or(0)));
            }
            Item::Parts(ref parts) => parts.len(),
            Item::Repeat(_, length) => length,
            _ => return self.error("this is not an array"),
        };
        let ty = Type::Fixed(element.clone().into(), length);
        if layout(&ty).is_none() {
            return self.error(
                "only an array of numbers can take an index that is not a constant within its \
                 bounds: use an array of arrays, or one array for each part",
            );
        }
        let array = self.table(array, &ty)?;
        self.element(array, element, index)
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
