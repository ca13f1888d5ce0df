//! The built-in functions that concern the launch, memory and other items.

use super::items::layout;
use super::views::{Access, Amount, Axis};
use super::{Flow, Item, Lowering};
use crate::Type as Scalar;
use crate::ir::{ArrayId, Atomic, Binary, Id, Operation, Space, Statement, ValueId};
use crate::launch::SHUFFLE_WIDTH;
use crate::syntax::{Expr, Kind, Type};

impl Lowering {
    /// A call whose `Self` is `owner`, and which gives a `result`.
    pub fn builtin(&mut self, name: &str, owner: &Type, arguments: &[Expr], result: &Type) -> Flow {
        if matches!(
            name,
            "barrier" | "shared" | "dynamic_shared" | "shuffle" | "ballot" | "lane_id"
        ) && !self.builder.program.signature.grouped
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
            "dynamic_shared" => self.dynamic_shared(owner, &arguments[0])?,
            "argument" => self.argument(&arguments[0], result)?,
            "ballot" => {
                let condition = self.scalar(&arguments[0])?;
                self.ballot(condition).into()
            }
            "shuffle" if owner.element().is_some() => {
                let parts = self.operand(&arguments[0])?.flatten();
                let lane = self.scalar(&arguments[1])?;
                Item::number(parts.iter().map(|&part| self.builder.shuffle(part, lane)))
            }
            _ if name.starts_with("atomic_") => self.atomic(name, owner, arguments)?,
            "swap" => self.swap(owner, arguments).map(|()| Item::UNIT)?,
            _ if owner.is_array() && !arguments.is_empty() && !matches!(name, "of" | "from") => {
                self.array_method(name, owner, arguments, result)?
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

    /// A reference to a reference is that reference, so only the syntax says what is swapped.
    fn swap(&mut self, ty: &Type, arguments: &[Expr]) -> Flow<()> {
        let (Kind::MutableReference(a), Kind::MutableReference(b)) =
            (&arguments[0].kind, &arguments[1].kind)
        else {
            return self.error("name the places to swap in the call, as in `swap(&mut a, &mut b)`");
        };
        let is_reference = |place: &Expr| matches!(place.ty, Type::Reference(_));
        if is_reference(a) != is_reference(b) || (matches!(ty, Type::Array(..)) && !is_reference(a))
        {
            return self
                .error("a reference cannot be swapped through another: return the two instead");
        }
        let (a, b) = (self.writable(a)?, self.writable(b)?);
        let (was_a, was_b) = (self.read(a.clone())?, self.read(b.clone())?);
        self.write(a, was_b)?;
        self.write(b, was_a)
    }

    fn shared(&mut self, ty: &Type) -> Flow {
        let Some((element, shape)) = layout(ty) else {
            return self.error(format!(
                "`{ty}` cannot be shared: use an array of numbers, as in `shared::<[f32; 64]>()`"
            ));
        };
        let next = ArrayId(self.builder.program.arrays.len() as u32);
        let array = self.new_array("shared", element, shape, Space::Shared)?;
        self.unnamed.insert(next);
        Ok(Item::Reference(Item::View(array).into()))
    }

    /// The group's one block of `bytes`, as an array of `ty`.
    fn dynamic_shared(&mut self, ty: &Type, bytes: &Expr) -> Flow {
        let bytes = self.scalar(bytes)?;
        let bytes = self
            .known(bytes)
            .and_then(|bytes| usize::try_from(bytes).ok());
        let (Some(element), Some(bytes)) = (ty.element(), bytes) else {
            return self.error("dynamic shared memory has a constant size, and holds numbers");
        };
        let (size, mut arrays) = self.dynamic.take().unwrap_or((bytes, Vec::new()));
        if size != bytes {
            return self.error("a kernel has one block of dynamic shared memory: give it one size");
        }
        let (length, known) = (bytes / element.size(), &self.builder.program.arrays);
        let array = match arrays
            .iter()
            .find(|array| known[array.index()].element == element)
        {
            Some(&array) => array,
            None => {
                // The launch refuses more than the device has.
                let space = Space::Shared(vec![length.max(1)]);
                let array = self.builder.array("shared", element, space);
                self.unnamed.insert(array);
                arrays.push(array);
                array
            }
        };
        self.dynamic = Some((size, arrays));
        let mut view = self.whole(array);
        if length == 0 {
            view.axes[0] = Axis::new(Amount::ZERO, vec![Amount::ONE]);
        }
        Ok(Item::Reference(Item::View(view).into()))
    }

    /// The kernel's own parameter at `position`, which is said to have type `ty`.
    fn argument(&mut self, position: &Expr, ty: &Type) -> Flow {
        let position = self.scalar(position)?;
        let position = self.known(position).and_then(|at| usize::try_from(at).ok());
        let parameters = &self.builder.program.signature.parameters;
        match position.filter(|&at| parameters.get(at).is_some_and(|&p| Type::from(p) == *ty)) {
            Some(position) => Ok(self.arguments[position].clone()),
            None => self.error(format!("the kernel has no such parameter of type `{ty}`")),
        }
    }

    fn atomic(&mut self, name: &str, ty: &Type, arguments: &[Expr]) -> Flow {
        let on_bits = matches!(name, "atomic_and" | "atomic_or" | "atomic_xor");
        if !matches!(ty, Type::Scalar(ty) if ty.size() >= 4 && !(on_bits && ty.is_float())) {
            let kinds = if on_bits {
                "an integer"
            } else {
                "an integer or a float"
            };
            return self.error(format!(
                "`{name}` does not take `{ty}`: use {kinds} of 32 or 64 bits"
            ));
        }
        let Item::View(element) = self.target(&arguments[0])? else {
            return self.refuse_private_atomic();
        };
        let first = self.scalar(&arguments[1])?;
        let (operation, operand) = match name {
            "atomic_add" => (Atomic::Add, first),
            "atomic_min" => (Atomic::Min, first),
            "atomic_max" => (Atomic::Max, first),
            "atomic_and" => (Atomic::And, first),
            "atomic_or" => (Atomic::Or, first),
            "atomic_xor" => (Atomic::Xor, first),
            "atomic_exchange" => (Atomic::Exchange, first),
            _ => (Atomic::CompareExchange(first), self.scalar(&arguments[2])?),
        };
        let old = self.access(&element, Access::Atomic(operation, operand))?;
        Ok(Item::number(old))
    }

    pub fn refuse_private_atomic<T>(&self) -> Flow<T> {
        self.error(
            "an atomic takes an element of an argument or of a shared array: no other item sees \
             this place, so assign to it",
        )
    }
}
