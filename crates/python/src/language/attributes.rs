//! The attributes and methods of arrays, and the questions that a value's type answers.

use anabranch_kernel::syntax::Expr;
use anabranch_kernel::{ElementType, Type as Scalar};

use super::types::{Class, Form, Number, Operation, Origin, Rules, Type};
use super::{Result, Role, Scope, Value, library};

impl Scope<'_> {
    pub(super) fn of_any(&mut self, name: &str, operands: &[Value]) -> Result {
        let Some((first, rest)) = operands.split_first() else {
            return self.of_launch(name, operands);
        };
        let (whole, is_array) = (first.clone(), first.ty.shape().is_some());
        match (name, rest) {
            ("refuse", _) => self.fail(text(first)),
            ("nothing", []) if first.ty == Type::None => Ok(whole),
            ("nothing", []) => self.fail("a kernel returns nothing: store the result in an array"),
            ("ndim", []) if first.ty.parts().is_some() => Ok(self.integer(1)),
            ("ndim", []) => Ok(self.integer(first.ty.axes() as i128)),
            ("kind", []) => self
                .dtype_of(first)
                .map(|number| self.integer(kind(number))),
            ("type", []) => self
                .number(first, "`type`")
                .map(|n| self.nothing(Type::Dtype(n))),
            ("result_type", _) => {
                let mut all = self.dtype_of(first)?;
                for operand in rest {
                    all = all.promote(self.dtype_of(operand)?);
                }
                Ok(self.nothing(Type::Dtype(Number::numpy(all.element))))
            }
            ("isinstance", classes) => {
                let names = self.class_names(&first.ty);
                Ok(self.decided(classes.iter().any(|class| names.contains(&text(class)))))
            }
            ("tuple", []) if first.ty.parts().is_some() => self.block(|this, before| {
                let parts = this.members(whole, before);
                Ok(this.tuple(parts))
            }),
            ("as array", [dtype]) if is_array && dtype.ty == Type::None => Ok(whole),
            ("as array", [dtype])
                if is_array && self.dtype_of(dtype)?.element == self.dtype_of(first)?.element =>
            {
                Ok(whole)
            }
            ("as array", _) => self.builtin("array", operands),
            // What `:=` has assigned. Operands before it must keep their earlier values.
            ("assigned", []) => {
                self.effects += 1;
                Ok(whole)
            }
            ("least", _) => match operands
                .iter()
                .map(Value::known)
                .collect::<Option<Vec<_>>>()
            {
                Some(known) if self.unrolls => {
                    Ok(self.integer(known.into_iter().fold(i128::MAX, i128::min)))
                }
                _ => self.extreme_of_all("min", operands),
            },
            ("range length", [stop, step]) => {
                let known = [first, stop, step].map(Value::known);
                if let [Some(start), Some(stop), Some(step)] = known
                    && step != 0
                {
                    let count = (stop - start + step - step.signum()) / step;
                    return Ok(self.integer(count.clamp(0, i64::MAX.into())));
                }
                let range = [first, stop, step].map(|bound| bound.expr.clone());
                let length = self.library::<library::range_length>(range);
                Ok(Value::int(self.cast(length, Scalar::I64), 0))
            }
            ("array", [dtype]) if first.ty.parts().is_some() => match dtype.ty {
                Type::Dtype(number) => self.array_of(whole, Some(number)),
                _ => self.array_of(whole, None),
            },
            ("array", [dtype]) if is_array && dtype.ty == Type::None => self.copied(whole),
            ("array", [dtype]) if is_array => self.builtin("astype", &[whole, dtype.clone()]),
            ("words", []) => self.block(|this, before| {
                let mut words = Vec::new();
                this.words(whole, &mut words, before)?;
                Ok(this.tuple(words))
            }),
            ("count", []) => {
                let parts = first.ty.parts().unwrap_or_default();
                let has_one_type = Type::common(parts.iter(), self.rules).is_some();
                self.unrolls |= first.ty.parts().is_some() && !has_one_type;
                self.builtin("len", operands)
            }
            ("field", [name, advice]) if !first.ty.has_field(&text(name)) => {
                self.other_attribute(whole, &text(name), &text(advice))
            }
            ("field", [name, _]) => self.builtin(&format!(".{}", text(name)), &operands[..1]),
            (
                "astype",
                [
                    dtype @ Value {
                        ty: Type::Dtype(number),
                        ..
                    },
                ],
            ) => {
                let ty = Type::Dtype(Number::numpy(number.element));
                self.builtin(
                    "call",
                    &[
                        Value {
                            ty,
                            ..dtype.clone()
                        },
                        whole,
                    ],
                )
            }
            ("item", []) if first.ty.axes() == 0 => {
                let class = self.number(first, "`item`")?.class();
                self.construct(Number::python(class), whole)
            }
            ("copy", []) if is_array => self.copied(whole),
            ("flatten", []) if is_array => self.flat(whole).and_then(|flat| self.copied(flat)),
            (".flat" | "ravel", []) if is_array => self.flat(whole),
            ("reshape", [_, ..]) if is_array => self.reshaped(whole, rest),
            (".T" | "transpose", _) if is_array => self.transposed(whole, rest),
            (_, []) if name == "len" || name.starts_with('.') => self.block(|this, before| {
                let whole = this.reusable(whole, before);
                this.attribute(name, whole, before)
            }),
            _ if [
                "copy",
                "flatten",
                "ravel",
                "reshape",
                "transpose",
                "astype",
                "item",
                "array",
                "tuple",
            ]
            .contains(&name) =>
            {
                let types: Vec<_> = operands.iter().map(|one| one.ty.to_string()).collect();
                self.fail(format!("`{name}` does not take {}", types.join(" and ")))
            }
            _ => self.of_launch(name, operands),
        }
    }

    /// That of a number, of an array's elements, of a tuple's parts or of a dtype.
    fn dtype_of(&self, value: &Value) -> Result<Number> {
        let common = (value.ty.parts()).and_then(|parts| Type::common(parts.iter(), self.rules));
        match common.as_ref().unwrap_or(&value.ty) {
            Type::Dtype(number) => Ok(Number::numpy(number.element)),
            ty => ty
                .element()
                .map_or_else(|| self.number(value, "this function"), Ok),
        }
    }

    /// An expression that gives the same elements, which becomes an array if it gets a name.
    fn copied(&mut self, whole: Value) -> Result {
        let dtype = self.nothing(Type::Dtype(self.dtype_of(&whole)?));
        match whole.ty.axes() {
            0 => self.builtin("call", &[dtype, whole]),
            _ => self.lazy(Operation::Builtin("call".into()), vec![dtype, whole]),
        }
    }

    fn attribute(&mut self, name: &str, whole: Value, before: &mut Vec<Expr>) -> Result {
        // Python's own numbers have no dtype.
        let has_dtype = |number: &Number| {
            !number.weak || self.rules == Rules::Numba || self.function.traits.is_library
        };
        let element = whole.ty.element().filter(has_dtype);
        let has_shape = element.is_some() || whole.ty.shape().is_some();
        let mut lengths = match whole.ty.shape() {
            Some(_) => self.lengths(&whole, before),
            None => Vec::new(),
        };
        match (name, &whole.ty, element) {
            ("len", ty, _) if ty.parts().is_some() => Ok(self
                .integer(ty.members().len() as i128)
                .in_role(Role::Length)),
            ("len", ..) if !lengths.is_empty() => Ok(lengths.swap_remove(0)),
            (".type", Type::Dtype(_), _) => Ok(whole),
            (".itemsize", &Type::Dtype(number), _) | (".itemsize", _, Some(number)) => {
                Ok(self.integer(number.element.size() as i128))
            }
            (".dtype", _, Some(number)) => {
                Ok(self.nothing(Type::Dtype(Number::numpy(number.element))))
            }
            (".ndim", ..) if has_shape => Ok(self.integer(lengths.len() as i128)),
            (".shape", ..) if has_shape => Ok(self.tuple(lengths)),
            (".size", ..) if has_shape => self.product(&lengths),
            (".nbytes", _, Some(number)) => {
                lengths.push(self.integer(number.element.size() as i128));
                self.product(&lengths)
            }
            (".strides", Type::Array(array), _) => {
                let is_made = |origin: &Origin| origin.is_made();
                if !(array.is_fixed && array.origins.iter().all(is_made)) {
                    return self.fail(
                        "only a whole local or shared array has `strides` in a kernel: pass them \
                         as an argument",
                    );
                }
                lengths.push(self.integer(array.element.size() as i128));
                let strides = (1..lengths.len()).map(|axis| self.product(&lengths[axis..]));
                strides
                    .collect::<Result<Vec<_>>>()
                    .map(|strides| self.tuple(strides))
            }
            (_, other, _) => self.fail(format!("{other} has no `{name}`")),
        }
    }

    fn other_attribute(&mut self, whole: Value, name: &str, advice: &str) -> Result {
        match &whole.ty {
            Type::Compound(Form::Member(_), members) if name == "value" && members.len() > 1 => {
                self.block(|this, before| Ok(this.members(whole, before).remove(1)))
            }
            Type::Compound(Form::Records(names, _) | Form::Named(_, names), _) => {
                let (ty, names) = (&whole.ty, names.join(", "));
                self.fail(format!("{ty} has no `.{name}`: its fields are {names}"))
            }
            other => self.fail(format!("{other} has no `.{name}` in a kernel: {advice}")),
        }
    }

    /// The classes that a value of this type is an instance of, as `anabranch._builtins` names them.
    fn class_names(&self, ty: &Type) -> Vec<String> {
        let only = match ty {
            Type::Number(number, _) | Type::Widening(number) => {
                let (own, python) = (
                    Number::numpy(number.element),
                    Number::python(number.class()),
                );
                let name =
                    |number: Number| format!("{}{number}", if number.weak { "" } else { "np." });
                return match self.rules == Rules::Numba && own.element == python.element {
                    true => vec![name(own), name(python)],
                    false => vec![name(*number)],
                };
            }
            Type::None => "None",
            Type::Text(..) => "str",
            Type::Compound(Form::Slice, _) => "slice",
            Type::Compound(Form::Records(_, 0), _) => "record",
            ty if ty.shape().is_some() => "array",
            ty if ty.parts().is_some() => "tuple",
            _ => "object",
        };
        vec![only.to_owned()]
    }

    /// Spells `value` out for `anabranch._printing`, which explains the words.
    fn words(
        &mut self,
        value: Value,
        words: &mut Vec<Value>,
        before: &mut Vec<Expr>,
    ) -> Result<()> {
        let unsigned = Number::numpy(Scalar::U64);
        let head = |this: &Self, tag: u8, detail: u64| {
            Value::number(
                this.constant(Scalar::U64, detail << 8 | u64::from(tag)),
                unsigned,
            )
        };
        let value = self.wide(value);
        match &value.ty {
            Type::None => words.push(head(self, b'N', 0)),
            Type::Text(_, number) => words.push(head(self, b'S', *number)),
            Type::Number(number, _) => {
                let (number, tag) = (*number, b"buifc"[kind(*number) as usize]);
                words.push(head(self, tag, number.element.size() as u64));
                let value = self.keep(value, before);
                let parts = [".real", ".imag"].into_iter().take(number.element.parts());
                for part in parts {
                    let part = self.of_number(part, value.clone())?;
                    let word = match number.class() < Class::Float {
                        true => self.cast(part.expr, Scalar::U64),
                        false => self.native("to_bits", [self.cast(part.expr, ElementType::F64)]),
                    };
                    words.push(Value::number(word, unsigned));
                }
            }
            ty if ty.parts().is_some() => {
                words.push(head(self, b'T', ty.members().len() as u64));
                for part in self.members(value, before) {
                    self.words(part, words, before)?;
                }
            }
            other => {
                return self.fail(format!(
                    "`print` takes numbers, strings and tuples, not {other}: print its elements"
                ));
            }
        }
        Ok(())
    }
}

/// As `anabranch._intrinsics.kind` gives it.
fn kind(number: Number) -> i128 {
    match number.class() {
        Class::Bool => 0,
        Class::Integer => 2 - i128::from(number.is_unsigned()),
        Class::Float => 3,
        Class::Complex => 4,
    }
}

fn text(value: &Value) -> String {
    match &value.ty {
        Type::Text(text, _) => text.to_string(),
        other => other.to_string(),
    }
}
