//! The built-in functions that concern the launch, memory and other items.

use super::items::layout;
use super::{Flow, Item, Lowering};
use crate::Type as Scalar;
use crate::ir::{Atomic, Binary, Comparison, Id, Operation, Space, Statement, ValueId};
use crate::launch::SHUFFLE_WIDTH;
use crate::syntax::{Expr, Type};

impl Lowering {
    /// A call whose `Self` is `owner`, and which gives a `result`.
    pub fn builtin(&mut self, name: &str, owner: &Type, arguments: &[Expr], result: &Type) -> Flow {
        if matches!(name, "barrier" | "shared" | "shuffle" | "lane_id")
            && !self.builder.program.signature.grouped
        {
            return self.error(format!(
                "`{name}` needs groups: launch the kernel with a number of groups and a group \
                 size, rather than over a number of items"
            ));
        }
        Ok(match name {
            "global_id" => self.id(Id::Global, &arguments[0])?.into(),
            "local_id" => self.id(Id::Local, &arguments[0])?.into(),
            "group_id" => self.id(Id::Group, &arguments[0])?.into(),
            "global_size" => self.id(Id::GlobalSize, &arguments[0])?.into(),
            "local_size" => self.id(Id::LocalSize, &arguments[0])?.into(),
            "num_groups" => self.id(Id::NumGroups, &arguments[0])?.into(),
            "work_dim" => self.define(Scalar::U64, Operation::WorkDim).into(),
            "lane_id" => {
                let item = self.builder.item_in_group();
                let mask = self.constant(Scalar::U64, SHUFFLE_WIDTH - 1);
                self.binary(Binary::And, item, mask).into()
            }
            "barrier" => {
                self.builder.barrier();
                Item::UNIT
            }
            "fence" => {
                self.builder.push(Statement::Fence);
                Item::UNIT
            }
            "shared" => self.shared(owner)?,
            "shuffle" if owner.element().is_some() => {
                let parts = self.operand(&arguments[0])?.flatten();
                let lane = self.scalar(&arguments[1])?;
                Item::number(parts.iter().map(|&part| self.builder.shuffle(part, lane)))
            }
            "atomic_add"
            | "atomic_min"
            | "atomic_max"
            | "atomic_exchange"
            | "atomic_compare_exchange" => self.atomic(name, owner, arguments)?.into(),
            _ if matches!(owner, Type::Array(..) | Type::Fixed(..)) && arguments.len() == 1 => {
                self.array_method(name, owner, &arguments[0])?
            }
            _ => self.method(name, owner, arguments, result)?,
        })
    }

    fn id(&mut self, id: Id, dimension: &Expr) -> Flow<ValueId> {
        let dimension = self.scalar(dimension)?;
        match self.known(dimension) {
            Some(dimension @ 0..3) => Ok(self.builder.id(id, dimension as u8)),
            _ => self.error("a dimension is a constant: write 0, 1 or 2"),
        }
    }

    fn shared(&mut self, ty: &Type) -> Flow {
        let Some((element, shape)) = layout(ty) else {
            return self.error(format!(
                "`{ty}` cannot be shared: use an array of numbers, as in `shared::<[f32; 64]>()`"
            ));
        };
        let array = self.new_array("shared", element, shape, Space::Shared)?;
        self.unnamed.insert(array.array);
        Ok(Item::Reference(Item::Memory(array).into()))
    }

    fn atomic(&mut self, name: &str, ty: &Type, arguments: &[Expr]) -> Flow<ValueId> {
        if !matches!(ty, Type::Scalar(ty) if ty.size() >= 4) {
            return self.error(format!(
                "`{name}` does not take `{ty}`: use an integer or a float of 32 or 64 bits"
            ));
        }
        let place = match self.place(&arguments[0])?.target() {
            Item::Memory(memory) if !matches!(self.space(memory.array), Space::Local(_)) => {
                self.single_place(&memory)
            }
            _ => None,
        };
        let Some(place) = place else {
            return self.error(format!(
                "`{name}` takes an element of an argument or of a shared array: no other item \
                 sees this place, so assign to it"
            ));
        };
        let first = self.scalar(&arguments[1])?;
        let (operation, operand) = match name {
            "atomic_add" => (Atomic::Add, first),
            "atomic_min" => (Atomic::Min, first),
            "atomic_max" => (Atomic::Max, first),
            "atomic_exchange" => (Atomic::Exchange, first),
            _ => (Atomic::CompareExchange(first), self.scalar(&arguments[2])?),
        };
        Ok(self.builder.atomic_at(operation, place, operand))
    }

    fn array_method(&mut self, name: &str, ty: &Type, array: &Expr) -> Flow {
        let axes = match ty {
            Type::Array(_, axes) => *axes,
            _ => 1,
        };
        let shape = match self.place(array)?.target() {
            Item::Memory(memory) => (self.open_axes(&memory).into_iter().take(axes))
                .map(|(axis, length)| match length {
                    Some(length) => self.constant(Scalar::U64, length as u64),
                    None => self.builder.length(memory.array, axis),
                })
                .collect(),
            Item::Repeat(_, length) => vec![self.constant(Scalar::U64, length as u64)],
            other => {
                let length = self.parts(other)?.len();
                vec![self.constant(Scalar::U64, length as u64)]
            }
        };
        let one = self.constant(Scalar::U64, 1);
        let length = (shape.iter()).fold(one, |n, &m| self.binary(Binary::Multiply, n, m));
        let lengths = Item::Parts(shape.iter().map(|&length| length.into()).collect());
        Ok(match (name, &shape[..]) {
            ("len", _) | ("dim", [_]) => length.into(),
            ("is_empty", _) => {
                let zero = self.constant(Scalar::U64, 0);
                self.compare(Comparison::Equal, length, zero).into()
            }
            ("ndim", _) => self.constant(Scalar::U64, axes as u64).into(),
            ("nrows", &[length, _]) | ("ncols", &[_, length]) => length.into(),
            ("dim", _) => lengths,
            ("shape", _) => Item::Reference(lengths.into()),
            _ => return self.error(format!("`{ty}` has no `{name}` in kernels: index it")),
        })
    }
}
