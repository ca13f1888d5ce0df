//! Python's meaning for kernels.
//!
//! The package turns a function's syntax into a [`tree`] whose names are resolved. For one list of
//! argument types, [`specialise`] gives every value the type that NumPy 2 or Numba would, and spells
//! out each conversion, slice and array expression in the kernel crate's tree, which has Rust's meaning.

mod accumulators;
mod arrays;
mod attributes;
mod builtins;
mod calls;
mod comparisons;
mod conversions;
mod expressions;
mod functions;
mod indexing;
mod items;
mod lazy;
mod library;
mod maths;
mod numbers;
mod operators;
mod overlap;
mod overloads;
mod rounding;
mod statements;
mod stores;
pub mod tree;
mod tuples;
pub mod types;
mod variables;
mod views;
pub mod watched;
mod widening;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anabranch_kernel::check::on_large_stack;
use anabranch_kernel::syntax::{self, Callee, Expr, Kind, Local, LocalId, Pattern};
use anabranch_kernel::{Constant, ElementType, Line, Type as Scalar};

pub use accumulators::Warning;
use accumulators::{Assignment, Repeats, Source};
pub use anabranch_kernel::check::Error;
use calls::{Call, Callable};
pub use overloads::Bodies;
use types::{Class, Facts, Number, Origin, Role, Rules, Type};
use variables::Variables;

type Result<T = Value> = std::result::Result<T, Error>;

/// The most parts of a tuple, counted at all of its levels.
const MOST_PARTS: usize = 4096;
/// The most work for one kernel. The package bounds its size, but each function takes several passes
/// for each list of types that it is called with.
const MOST_STEPS: usize = 2_000_000;

/// A function for one list of argument types.
pub struct Specialised {
    pub function: syntax::Function,
    pub result: Type,
    /// The positions of the arrays that it stores to.
    pub written: BTreeSet<usize>,
    /// Whether it depends on [`Setting::shared_bytes`].
    pub shares_bytes: bool,
    pub warnings: Vec<Warning>,
}

/// What a kernel's meaning depends on, beside the types of its arguments.
#[derive(Clone, Copy, Default)]
pub struct Setting {
    /// Whether a length may be beyond 32-bit integers.
    pub has_huge_array: bool,
    /// The size of the group's dynamic block.
    pub shared_bytes: usize,
}

/// An array whose origin is an earlier position is that same array, and takes no parameter. One with
/// no axes is passed with one, of length 1. The result counts only if `bodies` then wants none.
pub fn specialise(
    function: &Arc<tree::Function>,
    arguments: &[Type],
    setting: Setting,
    bodies: &mut Bodies,
) -> Result<Specialised> {
    let (made, now, shares_bytes, warnings) = on_large_stack(|| {
        let mut program = Program {
            setting,
            arguments: arguments.to_vec(),
            bodies: bodies.clone(),
            ..Program::default()
        };
        let call = Call::new(function, arguments.to_vec(), Rules::NumPy);
        let made = functions::specialise(&mut program, &call, true);
        (made, program.bodies, program.shares_bytes, program.warnings)
    });
    *bodies = now;
    let (function, outcome) = made?;
    let position = |origin: &Origin| match origin {
        Origin::Argument(position) => Some(*position),
        _ => None,
    };
    Ok(Specialised {
        function,
        result: outcome.result,
        written: outcome.written.iter().filter_map(position).collect(),
        shares_bytes,
        warnings,
    })
}

/// What the functions of one kernel share.
#[derive(Default)]
struct Program {
    setting: Setting,
    shares_bytes: bool,
    /// The kernel's own.
    arguments: Vec<Type>,
    /// Each pass over a caller meets the same calls again, and the same mistakes in them.
    calls: HashMap<Call, Result<Callable>>,
    bodies: Bodies,
    /// The calls that lead to the function in hand.
    open: Vec<Call>,
    /// The parameters that each function's result is computed from.
    results: HashMap<*const tree::Function, Vec<Source>>,
    warnings: Vec<Warning>,
    steps: usize,
}

/// The state of one function, for one list of argument types.
struct Scope<'a> {
    program: &'a mut Program,
    call: &'a Call,
    function: &'a tree::Function,
    rules: Rules,
    /// Whether a test of known integers leaves an arm out.
    decides: bool,
    arguments: Vec<Value>,
    variables: Variables,
    /// The variables, then whether each is assigned, then parameters and temporaries.
    locals: Vec<Local>,
    /// The first of this pass.
    error: Option<Error>,
    /// Those of this pass, for each variable and then for the result.
    assignments: Vec<Vec<Assignment>>,
    repeats: Repeats,
    /// How many expressions and statements that may have an effect have been met.
    effects: usize,
    memory: lazy::Memory,
    /// Whether no path leads here, once the tests that the types decide are left out.
    is_dead: bool,
    /// Whether a loop is about to go over a tuple whose parts have no common type.
    unrolls: bool,
    /// The node that is being translated, by its address.
    site: usize,
    line: u32,
}

/// An expression of the kernel crate, and what it is in Python.
#[derive(Clone)]
struct Value {
    expr: Expr,
    ty: Type,
}

impl Value {
    fn number(expr: Expr, number: Number) -> Self {
        let ty = Type::Number(number, Facts::of(number));
        Self { expr, ty }
    }

    /// A Python `int`.
    fn int(expr: Expr, least: impl Into<Option<i128>>) -> Self {
        Self::number(expr, Number::INT).with_facts(Facts::at_least(least))
    }

    fn known(&self) -> Option<i128> {
        self.ty.known()
    }

    fn facts(&self) -> Facts {
        match self.ty {
            Type::Number(_, facts) => facts,
            _ => Facts::default(),
        }
    }

    fn in_role(self, role: Role) -> Self {
        let mut facts = self.facts();
        facts.role = facts.role.max(role);
        self.with_facts(facts)
    }

    fn with_facts(mut self, new: Facts) -> Self {
        if let Type::Number(number, facts) = &mut self.ty
            && number.class() < Class::Float
        {
            *facts = Facts {
                least: new.least.max(facts.least),
                ..new
            };
        }
        self
    }
}

impl Scope<'_> {
    fn fail<T>(&self, message: impl Into<String>) -> Result<T> {
        Err(Error {
            line: self.place(),
            message: message.into(),
        })
    }

    /// The user's line. For one of the package's functions it is that of the call.
    fn place(&self) -> Line {
        self.call.place.clone().unwrap_or_else(|| Line {
            file: self.function.file.clone(),
            line: self.line,
        })
    }

    fn go_to(&mut self, line: u32) {
        self.line = self.call.place.as_ref().map_or(line, |place| place.line);
    }

    fn spend(&mut self, steps: usize) -> Result<()> {
        self.program.steps += steps;
        match self.program.steps > MOST_STEPS {
            true => self.fail("the kernel is too large: use loops, and arrays in place of tuples"),
            false => Ok(()),
        }
    }

    fn expr(&self, kind: Kind) -> Expr {
        Expr::new(self.line, kind)
    }

    fn constant(&self, ty: Scalar, bits: u64) -> Expr {
        self.expr(Kind::Constant(Constant::new(ty, bits)))
    }

    /// A Python `int`.
    fn integer(&self, value: i128) -> Value {
        Value {
            expr: self.constant(Scalar::I64, value as u64),
            ty: Type::Number(Number::INT, Facts::exactly(value)),
        }
    }

    /// A Python `bool` that the types decide.
    fn decided(&self, holds: bool) -> Value {
        Value {
            expr: self.constant(Scalar::Bool, holds.into()),
            ty: Type::Number(Number::BOOL, Facts::exactly(holds.into())),
        }
    }

    /// An axis or a dimension, as the kernel crate's built-in functions take it.
    fn count(&self, value: usize) -> Expr {
        self.constant(Scalar::U64, value as u64)
    }

    fn cast(&self, expr: Expr, to: impl Into<ElementType>) -> Expr {
        Expr::typed(self.line, Kind::Cast(expr.boxed()), to.into().into())
    }

    fn infix(&self, operator: syntax::Operator, left: Expr, right: Expr) -> Expr {
        self.expr(Kind::Binary(operator, left.boxed(), right.boxed()))
    }

    fn field(&self, whole: Expr, field: syntax::Field) -> Expr {
        self.expr(Kind::Field(whole.boxed(), field))
    }

    fn branch(&self, condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        let otherwise = Some(otherwise.boxed());
        self.expr(Kind::If(condition.boxed(), then.boxed(), otherwise))
    }

    fn assert(&self, condition: Expr, failure: impl Into<String>) -> Expr {
        self.expr(Kind::Assert(condition.boxed(), failure.into()))
    }

    fn invoke(&self, callee: Callee, arguments: impl Into<Vec<Expr>>) -> Expr {
        self.expr(Kind::Call {
            callee,
            types: Vec::new(),
            arguments: arguments.into(),
        })
    }

    /// A function or a method of the kernel language, by its name in Rust.
    fn native(&self, name: &'static str, arguments: impl Into<Vec<Expr>>) -> Expr {
        self.invoke(Callee::Builtin(name), arguments)
    }

    /// `value` after `statements`. Alone it gets no block, which would keep a product from fusing.
    fn after(&self, statements: Vec<Expr>, value: Expr) -> Expr {
        match statements.is_empty() {
            true => value,
            false => self.expr(Kind::Block {
                label: None,
                statements,
                value: Some(value.boxed()),
            }),
        }
    }

    fn assign_to(&self, target: Expr, value: Expr) -> Expr {
        self.expr(Kind::Assign(None, target.boxed(), value.boxed()))
    }

    /// Computes `value` in `before`, so that the result can be used any number of times.
    fn keep(&mut self, value: Value, before: &mut Vec<Expr>) -> Value {
        match value.expr.kind {
            Kind::Local(_) => value,
            _ => self.copy(value, before),
        }
    }

    /// Likewise, and later assignments do not change the result.
    fn copy(&mut self, value: Value, before: &mut Vec<Expr>) -> Value {
        if let Kind::Constant(_) = value.expr.kind {
            return value;
        }
        let local = LocalId::new(&mut self.locals, "temporary", false);
        before.push(self.declare(local, value.expr));
        Value {
            expr: self.expr(Kind::Local(local)),
            ty: value.ty,
        }
    }

    fn declare(&self, local: LocalId, value: Expr) -> Expr {
        let (pattern, value) = (Pattern::Bind(local), Some(value.boxed()));
        self.expr(Kind::Let(pattern, syntax::Type::Unknown, value))
    }

    /// Runs `build` with a list for [`Self::keep`], and puts that before its result.
    fn block(&mut self, build: impl FnOnce(&mut Self, &mut Vec<Expr>) -> Result) -> Result {
        let mut before = Vec::new();
        let Value { expr, ty } = build(self, &mut before)?;
        let expr = self.after(before, expr);
        Ok(Value { expr, ty })
    }

    fn nothing(&self, ty: Type) -> Value {
        let expr = self.expr(Kind::Tuple(Vec::new()));
        Value { expr, ty }
    }
}
