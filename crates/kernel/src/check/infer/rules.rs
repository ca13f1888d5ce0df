//! Typing rules that depend on what kind of type an operand has, and wait until that is known.

use super::table::Class;
use super::{Error, Inference};
use crate::syntax::{Field, Type};

pub enum Rule {
    /// `+`, `-`, `*` or `/`, where a complex number may meet a real one, and an array a number.
    Arithmetic {
        left: Type,
        right: Type,
        result: Type,
    },
    /// A call of a built-in function, whose `Self` is `owner`.
    Builtin {
        name: &'static str,
        owner: Type,
        arguments: Vec<Type>,
        result: Type,
    },
    /// A part of a tuple or of a complex number.
    Part {
        whole: Type,
        field: Field,
        result: Type,
    },
    /// The argument of `from`. `rustc` may type a literal there by searching the implementations of
    /// `From`, so it must have its type from elsewhere.
    Converted { from: Type, to: Type },
}

impl Inference {
    /// Applies `rule` now if that is possible, and otherwise later.
    pub fn require(&mut self, rule: Rule) -> Result<(), Error> {
        if !self.apply(&rule)? {
            self.waiting.push((self.line.clone(), rule));
        }
        Ok(())
    }

    /// Applies the waiting rules until none of the rest can be.
    pub fn settle(&mut self) -> Result<(), Error> {
        let mut progress = !self.waiting.is_empty();
        while std::mem::take(&mut progress) {
            self.spend(self.waiting.len())?;
            for (line, rule) in std::mem::take(&mut self.waiting) {
                let current = std::mem::replace(&mut self.line, line);
                let applied = self.apply(&rule)?;
                let line = std::mem::replace(&mut self.line, current);
                match applied {
                    true => progress = true,
                    false => self.waiting.push((line, rule)),
                }
            }
        }
        Ok(())
    }

    pub fn refuse_untyped_conversions(&mut self) -> Result<(), Error> {
        let is_conversion = |(_, rule): &&(_, Rule)| matches!(rule, Rule::Converted { .. });
        let Some((line, _)) = self.waiting.iter().find(is_conversion) else {
            return Ok(());
        };
        self.line = line.clone();
        self.error("`from` needs a value of a known type: give the literal a suffix, or use `as`")
    }

    fn apply(&mut self, rule: &Rule) -> Result<bool, Error> {
        match rule {
            Rule::Arithmetic {
                left,
                right,
                result,
            } => self.arithmetic(left, right, result),
            Rule::Builtin {
                name,
                owner,
                arguments,
                result,
            } => self.builtin(name, owner, arguments, result),
            Rule::Part {
                whole,
                field,
                result,
            } => self.part(whole, *field, result),
            Rule::Converted { from, to } => self.conversion(from, to),
        }
    }

    fn conversion(&mut self, from: &Type, to: &Type) -> Result<bool, Error> {
        if self.table.class(from).is_some() {
            return Ok(false);
        }
        // A complex number is made from its own part alone.
        match (self.table.target(from), self.table.target(to)) {
            (real @ Type::Scalar(_), Type::Complex(part)) => self.expect(&part, &real)?,
            (Type::Complex(_), Type::Complex(_)) => self.expect(to, from)?,
            _ => {}
        }
        Ok(true)
    }

    fn part(&mut self, whole: &Type, field: Field, result: &Type) -> Result<bool, Error> {
        let part = match (self.table.target(whole), field) {
            (open, _) if self.table.class(&open) == Some(Class::Any) => return Ok(false),
            (Type::Tuple(parts), Field::Position(at)) if at < parts.len() => parts[at].clone(),
            (Type::Complex(part), Field::Real | Field::Imaginary) => *part,
            (other, _) => {
                return self.error(format!("{} has no such part", self.table.describe(&other)));
            }
        };
        self.expect(result, &part).map(|()| true)
    }

    fn arithmetic(&mut self, left: &Type, right: &Type, result: &Type) -> Result<bool, Error> {
        let (left, right) = (self.table.target(left), self.table.target(right));
        if [&left, &right]
            .map(|ty| self.table.class(ty))
            .contains(&Some(Class::Any))
        {
            return Ok(false);
        }
        let elements = |ty: &Type| match ty {
            Type::Array(element, axes) => ((**element).clone(), Some(*axes)),
            number => (number.clone(), None),
        };
        let ((a, left_axes), (b, right_axes)) = (elements(&left), elements(&right));
        if let Some(axes) = left_axes.max(right_axes) {
            let element = self.fresh();
            self.expect(result, &Type::Array(element.clone().into(), axes))?;
            let rule = Rule::Arithmetic {
                left: a,
                right: b,
                result: element,
            };
            return self.require(rule).map(|()| true);
        }
        let part = |ty: &Type| match ty {
            Type::Complex(part) => (**part).clone(),
            real => real.clone(),
        };
        self.expect(&part(&left), &part(&right))?;
        let wider = match right {
            Type::Complex(_) => right,
            _ => left,
        };
        self.expect(result, &wider).map(|()| true)
    }
}
