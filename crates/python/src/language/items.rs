//! The built-in functions that concern the launch and the other items.

use anabranch_kernel::rust::__private::builtin;
use anabranch_kernel::{ElementType, Type as Scalar};

use super::types::{Class, Facts, Number, Role, Type};
use super::{Result, Scope, Value};

/// What places an item in its launch, and the least value of each.
const IDS: &[(&str, i128)] = &[
    ("global_id", 0),
    ("local_id", 0),
    ("group_id", 0),
    ("global_size", 1),
    ("local_size", 1),
    ("num_groups", 1),
];

impl Scope<'_> {
    pub(super) fn of_launch(&mut self, name: &str, operands: &[Value]) -> Result {
        let count = |this: &Self, name, arguments: &[_], facts| {
            let expr = this.cast(this.native(name, arguments), Scalar::I64);
            Ok((Value::number(expr, Number::INT).with_facts(facts)).in_role(Role::Position))
        };
        let effect = |this: &mut Self, name| {
            this.effects += 1;
            let (expr, ty) = (this.native(name, []), Type::None);
            Ok(Value { expr, ty })
        };
        match (name, operands, IDS.iter().find(|id| id.0 == name)) {
            (_, [dimension], Some(&(name, least))) => {
                let Some(dimension @ 0..3) = dimension.facts().known else {
                    return self.fail("a dimension is a constant: write 0, 1 or 2");
                };
                count(
                    self,
                    name,
                    &[self.count(dimension as usize)],
                    Facts::at_least(least),
                )
            }
            ("work_dim", [], _) => count(self, "work_dim", &[], Facts::at_least(1)),
            ("lane_id", [], _) => count(self, "lane_id", &[], Facts::at_least(0)),
            ("barrier", [], _) => {
                self.memory.wait();
                effect(self, "barrier")
            }
            ("ballot", [condition], _) => {
                self.effects += 1;
                let holds = self.truth(condition.clone())?.expr;
                Ok(Value::number(
                    self.native("ballot", [holds]),
                    Number::numpy(Scalar::U32),
                ))
            }
            ("random_bits", [_, _], _) => self.random("random_bits", operands, None),
            ("random_uniform", [_, _, dtype], _) => {
                self.random("random_uniform", &operands[..2], Some(dtype))
            }
            ("random_normal", [_, _, dtype], _) => {
                self.random("random_normal", &operands[..2], Some(dtype))
            }
            ("fence", [], _) => effect(self, "fence"),
            ("shuffle", [value, lane], _) => {
                self.effects += 1;
                let number = self.number(value, "`shuffle`")?;
                if !self.number(lane, "`shuffle`")?.is_integer() {
                    return self.fail(format!("a lane is an integer, not {}", lane.ty));
                }
                let value = self.promote(value.clone(), number)?.expr;
                let arguments = [value, self.cast(self.wide(lane.clone()).expr, Scalar::U64)];
                Ok(Value::number(self.native("shuffle", arguments), number))
            }
            _ => self.maths(name, operands),
        }
    }

    /// `random_uniform` or `random_normal`, or with no `dtype` `random_bits`.
    fn random(&mut self, name: &'static str, key: &[Value], dtype: Option<&Value>) -> Result {
        let mut arguments = Vec::new();
        for part in key {
            if self.number(part, &format!("`{name}`"))?.class() > Class::Integer {
                return self.fail(format!(
                    "a seed and a counter are integers, not {}",
                    part.ty
                ));
            }
            arguments.push(self.cast(self.wide(part.clone()).expr, Scalar::U64));
        }
        let element = match dtype.map(|dtype| &dtype.ty) {
            None => {
                return Ok(Value::number(
                    self.native(name, arguments),
                    Number::numpy(Scalar::U64),
                ));
            }
            Some(Type::Dtype(number)) => number.element,
            Some(_) => ElementType::Bool,
        };
        if !matches!(element, ElementType::F32 | ElementType::F64) {
            return self.fail(format!("the dtype of `{name}` is float32 or float64"));
        }
        let expr = builtin(self.line, name, Some(element.into()), arguments);
        Ok(Value::number(expr, Number::numpy(element)))
    }
}
