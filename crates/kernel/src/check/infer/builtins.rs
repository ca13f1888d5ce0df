//! The types that built-in functions take and give. Whether a method suits its receiver, such as
//! `exp` an integer, is decided when it is lowered.

use super::rules::Rule;
use super::table::Class;
use super::{BOOL, Error, Inference, USIZE, gives_view};
use crate::Type as Scalar;
use crate::syntax::Type;

const U32: Type = Type::Scalar(Scalar::U32);

/// The parameters and the result.
pub type Signature = (Vec<Type>, Type);

impl Inference {
    /// Types a call, or says that too little is known for that yet.
    pub fn builtin(
        &mut self,
        name: &str,
        owner: &Type,
        arguments: &[Type],
        result: &Type,
    ) -> Result<bool, Error> {
        if gives_view(name) {
            return self.view(name, owner, arguments, result);
        }
        let signature = match self.function_signature(name, owner)? {
            Some(signature) => Some(signature),
            None if name == "from_bits" => self.unsigned(owner).map(|b| (vec![b], owner.clone())),
            None => {
                let Some(receiver) = arguments.first() else {
                    let owner = self.table.describe(owner);
                    return self.error(format!("{owner} has no `{name}` in kernels"));
                };
                self.expect(owner, &self.table.target(receiver))?;
                let receiver = self.table.target(owner);
                let is_open = |ty| self.table.class(&self.table.target(ty)) == Some(Class::Any);
                match self.array_signature(name, &receiver, arguments) {
                    Some(_)
                        if matches!(name, "assign" | "dot") && arguments.iter().any(is_open) =>
                    {
                        None
                    }
                    Some((more, gives)) => Some(([vec![receiver], more].concat(), gives)),
                    None => self.method_signature(name, &receiver),
                }
            }
        };
        let Some((parameters, gives)) = signature else {
            return Ok(false);
        };
        if parameters.len() != arguments.len() {
            return self.error(format!(
                "`{name}` takes {} arguments, and is given {}",
                parameters.len(),
                arguments.len()
            ));
        }
        for (parameter, argument) in parameters.iter().zip(arguments) {
            self.expect(parameter, &self.table.target(argument))?;
        }
        if name == "from" {
            let (from, to) = (parameters[0].clone(), gives.clone());
            self.require(Rule::Converted { from, to })?;
        }
        self.expect(result, &gives).map(|()| true)
    }

    /// For what has no receiver.
    fn function_signature(&mut self, name: &str, owner: &Type) -> Result<Option<Signature>, Error> {
        let own = || owner.clone();
        Ok(Some(match name {
            "global_id" | "local_id" | "group_id" | "global_size" | "local_size" | "num_groups" => {
                (vec![USIZE], USIZE)
            }
            "work_dim" | "lane_id" => (vec![], USIZE),
            "barrier" | "fence" => (vec![], Type::UNIT),
            "shared" => (vec![], Type::Reference(own().into())),
            "dynamic_shared" => (
                vec![USIZE],
                Type::Reference(Type::Array(own().into(), 1).into()),
            ),
            "argument" => (vec![USIZE], own()),
            "swap" => (vec![own(); 2], Type::UNIT),
            "ballot" => (vec![BOOL], U32),
            "shuffle" => (vec![own(), USIZE], own()),
            "atomic_add" | "atomic_min" | "atomic_max" | "atomic_and" | "atomic_or"
            | "atomic_xor" | "atomic_exchange" => (vec![own(); 2], own()),
            "atomic_compare_exchange" => (vec![own(); 3], own()),
            "ZERO" | "ONE" | "I" | "MIN" | "MAX" | "PI" | "EPSILON" | "MIN_POSITIVE"
            | "INFINITY" | "NEG_INFINITY" | "NAN" => (vec![], own()),
            "BITS" => (vec![], U32),
            "of" | "from" => (vec![self.fresh()], own()),
            "new" | "from_polar" | "cis" => {
                let part = self.fresh();
                self.expect(owner, &Type::Complex(part.clone().into()))?;
                (vec![part; if name == "cis" { 1 } else { 2 }], own())
            }
            _ => return Ok(None),
        }))
    }

    /// `None` while too little is known of the receiver.
    fn method_signature(&self, name: &str, receiver: &Type) -> Option<Signature> {
        if self.table.class(receiver) == Some(Class::Any) {
            return None;
        }
        let own = || receiver.clone();
        let axes = match receiver {
            Type::Array(_, axes) => *axes,
            _ => 1,
        };
        let (more, gives) = match (name, receiver) {
            ("abs" | "norm" | "norm_sqr" | "arg", Type::Complex(part)) => (vec![], *part.clone()),
            ("shape", _) => (
                vec![],
                Type::Reference(Type::Fixed(USIZE.into(), axes).into()),
            ),
            ("placement", _) => {
                let axes = self.table.resolve(receiver).axes().1.len();
                (
                    vec![],
                    Type::Tuple(vec![Type::Scalar(Scalar::I64); axes + 2]),
                )
            }
            ("dim", _) if axes > 1 => (vec![], Type::Tuple(vec![USIZE; axes])),
            ("len" | "ndim" | "nrows" | "ncols" | "dim", _) => (vec![], USIZE),
            ("to_bits" | "unsigned_abs", _) => (vec![], self.unsigned(receiver)?),
            ("abs_diff", _) => (vec![own()], self.unsigned(receiver)?),
            ("is_multiple_of", _) => (vec![own()], BOOL),
            _ if name.starts_with("is_") => (vec![], BOOL),
            ("count_ones" | "leading_zeros" | "trailing_zeros", _) => (vec![], U32),
            ("pow" | "rotate_left" | "rotate_right" | "wrapping_shl" | "wrapping_shr", _) => {
                (vec![U32], own())
            }
            ("powi", _) => (vec![Type::Scalar(Scalar::I32)], own()),
            ("sin_cos", _) => (vec![], Type::Tuple(vec![own(); 2])),
            ("mul_add" | "clamp", _) => (vec![own(); 2], own()),
            (
                "min" | "max" | "copysign" | "powf" | "hypot" | "atan2" | "rem_euclid"
                | "div_euclid" | "div_ceil" | "wrapping_add" | "wrapping_sub" | "wrapping_mul"
                | "saturating_add" | "saturating_sub" | "floor_divide" | "modulo" | "from_end",
                _,
            ) => (vec![own()], own()),
            _ => (vec![], own()),
        };
        Some(([vec![own()], more].concat(), gives))
    }

    /// The unsigned integer of a number's size, once that is known.
    fn unsigned(&self, ty: &Type) -> Option<Type> {
        match self.table.outer(ty) {
            Type::Scalar(ty) => Some(Type::Scalar(ty.unsigned())),
            Type::Variable(_) => None,
            other => Some(other),
        }
    }
}
