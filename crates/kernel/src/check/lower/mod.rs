//! Turns a typed tree into IR.
//!
//! Tuples, complex numbers, references and views exist only here, as the shape of an [`Item`].

mod arrays;
mod ballot;
mod builtins;
mod choices;
mod control;
mod formulas;
mod items;
mod loops;
pub(super) mod methods;
mod operators;
mod places;
mod ranges;
mod slots;
mod summaries;
mod values;
mod views;

use std::collections::{HashMap, HashSet};

use super::limits::{MAX_STEPS, MAX_VALUES};
use super::{Error, aliases, infer};
use crate::ir::{ArrayId, Builder, Program, Statement, ValueId};
use crate::syntax::{Callee, Expr, Function, Kind, Local, Pattern, Type};
use crate::{Constant, ParameterType, Signature};
use control::Target;
use items::Item;
use slots::Slots;
use views::Base;

/// The program of `function`, whose types are complete, and whether it chooses among arrays.
pub fn lower(function: &Function, signature: &Signature) -> Result<(Program, bool), Error> {
    let names = (function.parameters.iter().enumerate())
        .map(|(position, (pattern, _))| match pattern {
            Pattern::Bind(local) => function.locals[local.0].name.clone(),
            _ => format!("_{position}"),
        })
        .collect();
    let mut lowering = Lowering {
        builder: Builder::with_names(&function.name, signature.clone(), names),
        constants: HashMap::new(),
        tables: HashMap::new(),
        prologue: Vec::new(),
        unnamed: HashSet::new(),
        dynamic: None,
        ballots: None,
        arguments: Vec::new(),
        slots: Slots::default(),
        frame: Frame::default(),
        in_library: false,
        variable_indices: 0,
        oldest_written: usize::MAX,
        steps: 0,
    };
    lowering.builder.program.whole_runs = !function.barriers_anywhere;
    lowering.arguments = lowering.parameters(signature);
    if let Err(Stop::Error(error)) = lowering.inline(function, lowering.arguments.clone()) {
        return Err(error);
    }
    if let Err(Stop::Error(error)) = lowering.expand_choices() {
        return Err(error);
    }
    let mut program = lowering.builder.program;
    program.body.splice(0..0, lowering.prologue);
    if let Some((bytes, arrays)) = lowering.dynamic {
        program = aliases::overlay(program, &arrays, bytes)?;
    }
    Ok((program, lowering.slots.has_branched))
}

/// Why an expression has no value.
enum Stop {
    /// Control never reaches its end, so nothing more goes into the current block.
    Left,
    Error(Error),
}

type Flow<T = Item> = Result<T, Stop>;

struct Lowering {
    builder: Builder,
    /// The values that are known now, which decide dimensions and unrolling.
    constants: HashMap<ValueId, Constant>,
    /// The local array of each constant array, by its type and contents.
    tables: HashMap<(String, Vec<Constant>), Item>,
    /// Fills `tables` and clears `ballots`, once for each item rather than at each use.
    prologue: Vec<Statement>,
    /// The shared arrays that no variable refers to yet.
    unnamed: HashSet<ArrayId>,
    /// The size in bytes of the group's dynamic memory, and its array for each type of element.
    dynamic: Option<(usize, Vec<ArrayId>)>,
    /// The shared words that all ballots use.
    ballots: Option<ArrayId>,
    /// The kernel's own.
    arguments: Vec<Item>,
    slots: Slots,
    frame: Frame,
    /// In the source of a built-in function nothing is fused, and the line stays the user's.
    in_library: bool,
    /// How often a local array has had an index that is not a constant.
    variable_indices: usize,
    /// The lowest id of an array that may have been written since this was last reset.
    oldest_written: usize,
    /// The expressions so far, unrolled, and the parts of the tuples and arrays that they copy.
    steps: usize,
}

/// The state of one inlined call.
#[derive(Default)]
struct Frame {
    locals: Vec<(Local, Option<Item>)>,
    /// What a jump can leave, starting with the function.
    targets: Vec<Target>,
}

impl Lowering {
    fn error<T>(&self, message: impl Into<String>) -> Flow<T> {
        Err(Stop::Error(Error {
            line: self.builder.line.clone(),
            message: message.into(),
        }))
    }

    fn spend(&mut self, steps: usize) -> Flow<()> {
        self.steps += steps;
        if self.steps > MAX_STEPS || self.builder.program.values.len() > MAX_VALUES {
            return self.error("the kernel is too large: use loops, and pass arrays by reference");
        }
        Ok(())
    }

    fn parameters(&mut self, signature: &Signature) -> Vec<Item> {
        let mut arrays = (0..).map(ArrayId);
        let argument = |(position, parameter): (usize, &ParameterType)| match parameter {
            ParameterType::Scalar(element) => {
                let parts = (0..element.parts() as u8).map(|p| self.builder.parameter(position, p));
                Item::number(parts)
            }
            ParameterType::Array { .. } => {
                let array = arrays.next().expect("the range has no end");
                Item::Reference(Item::View(self.whole(array)).into())
            }
        };
        signature
            .parameters
            .iter()
            .enumerate()
            .map(argument)
            .collect()
    }

    fn inline(&mut self, function: &Function, arguments: Vec<Item>) -> Flow {
        let frame = Frame {
            locals: function.locals.iter().map(|l| (l.clone(), None)).collect(),
            targets: Vec::new(),
        };
        let outer = std::mem::replace(&mut self.frame, frame);
        let line = self.builder.line.clone();
        if !self.in_library {
            self.builder.line = function.start();
        }
        let result = self.leavable(None, &function.result, |this| {
            for ((pattern, ty), argument) in function.parameters.iter().zip(arguments) {
                this.bind(pattern, argument, ty, false)?;
            }
            this.value(&function.body)
        });
        (self.frame, self.builder.line) = (outer, line);
        result
    }

    /// Inlines the source of a built-in function.
    fn library(&mut self, function: Function, arguments: Vec<Item>) -> Flow {
        let types: Vec<Type> = arguments.iter().map(|a| self.number_type(a)).collect();
        let function = infer::infer(function, &types).or_else(|error| self.error(error.message))?;
        let outer = std::mem::replace(&mut self.in_library, true);
        let result = self.inline(&function, arguments);
        self.in_library = outer;
        result
    }

    /// Starts the variables of `pattern`. With `unset`, their first assignment is still to come.
    fn bind(&mut self, pattern: &Pattern, item: Item, ty: &Type, unset: bool) -> Flow<()> {
        match pattern {
            Pattern::Ignore => {}
            Pattern::Bind(id) => {
                let Local { name, mutable } = self.frame.locals[id.0].0.clone();
                self.name_shared(&item, &name);
                self.frame.locals[id.0].1 = Some(self.keep(item, ty, &name, mutable || unset)?);
            }
            Pattern::Tuple(patterns) | Pattern::Array(patterns) => {
                let parts = self.parts(item)?.into_iter().zip(ty.inner().iter().cycle());
                for (pattern, (part, ty)) in patterns.iter().zip(parts) {
                    self.bind(pattern, part, ty, unset)?;
                }
            }
        }
        Ok(())
    }

    /// Runs `lower` with errors and sites on `line`.
    fn at<T>(&mut self, line: u32, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.builder.line.line;
        if !self.in_library {
            self.builder.line.line = line;
        }
        let result = lower(self);
        self.builder.line.line = outer;
        result
    }

    /// What `expr` stands for, without reading it if it is a variable or an element.
    fn place(&mut self, expr: &Expr) -> Flow {
        self.at(expr.line, |this| this.expression(expr))
    }

    fn value(&mut self, expr: &Expr) -> Flow {
        let place = self.place(expr)?;
        self.at(expr.line, |this| match expr.ty {
            Type::Array(_, 1..) => this.refuse_array_value(),
            _ => this.read(place),
        })
    }

    /// The value of `expr`, or of what it refers to.
    fn operand(&mut self, expr: &Expr) -> Flow {
        let place = self.target(expr)?;
        self.at(expr.line, |this| this.read(place))
    }

    /// The place of `expr`, or what that refers to.
    fn target(&mut self, expr: &Expr) -> Flow {
        let place = self.place(expr)?;
        self.at(expr.line, |this| this.referent(place))
    }

    /// The value of an expression that must be one real number or `bool`.
    fn scalar(&mut self, expr: &Expr) -> Flow<ValueId> {
        match self.operand(expr)? {
            Item::Value(value) => Ok(value),
            _ => self.error(format!("expected a real number, found `{}`", expr.ty)),
        }
    }

    fn values(&mut self, list: &[Expr]) -> Flow<Vec<Item>> {
        list.iter().map(|expr| self.value(expr)).collect()
    }

    fn expression(&mut self, expr: &Expr) -> Flow {
        self.spend(1)?;
        Ok(match &expr.kind {
            Kind::Integer(value) => self.integer(i128::from(*value), &expr.ty)?.into(),
            Kind::Float(digits) => self.float(digits, &expr.ty)?.into(),
            Kind::Constant(constant) => self.constant(constant.ty, constant.bits).into(),
            Kind::Local(local) => match self.frame.locals[local.0].1.clone() {
                Some(item) => self.spend(item.size()).map(|()| item)?,
                None => return self.error("this variable is used before it is declared"),
            },
            Kind::Tuple(parts) | Kind::Array(parts) => Item::Parts(self.values(parts)?),
            Kind::Repeat(element, length) => {
                let element = self.value(element)?;
                self.repeat(element, *length)?
            }
            Kind::Field(whole, field) => {
                let whole = self.place(whole)?;
                self.field(whole, *field)?
            }
            Kind::Index(array, index) => {
                let item = self.place(array)?;
                self.index(item, &array.ty, index)?
            }
            Kind::Reference(target) => self.reference(target)?,
            Kind::MutableReference(target) => {
                let place = self.writable(target)?;
                Item::Reference(self.referent(place)?.into())
            }
            Kind::Dereference(reference) => self.target(reference)?,
            Kind::Negate(operand) => self.negation(operand)?,
            Kind::Not(operand) => self.complement(operand)?.into(),
            Kind::Binary(operator, left, right) => self.infix(*operator, left, right)?,
            Kind::Cast(value) => {
                let value = self.operand(value)?;
                self.convert(value, &expr.ty)?
            }
            Kind::Call {
                callee,
                types,
                arguments,
            } => match callee {
                Callee::Builtin(name) => self.builtin(name, &types[0], arguments, &expr.ty)?,
                Callee::Inline(function) => {
                    let arguments = self.values(arguments)?;
                    self.inline(function, arguments)?
                }
                Callee::Device(_) | Callee::Refused(_) => {
                    unreachable!("inference inlines or refuses every other call")
                }
            },
            Kind::Let(pattern, ty, value) => {
                let item = match value {
                    Some(value) => self.value(value)?,
                    None => self.zero(ty)?,
                };
                self.bind(pattern, item, ty, value.is_none())?;
                Item::UNIT
            }
            Kind::Assign(None, target, value) => {
                let value = self.value(value)?;
                self.assign(target, value)?;
                Item::UNIT
            }
            Kind::Assign(Some(operator), target, value) => {
                self.update(*operator, target, value)?;
                Item::UNIT
            }
            Kind::Assert(condition, failure) => {
                let condition = self.scalar(condition)?;
                self.builder.check(condition, failure);
                Item::UNIT
            }
            _ => self.control(expr)?,
        })
    }

    /// A shared array takes the name of the first variable that refers to it.
    fn name_shared(&mut self, item: &Item, name: &str) {
        match item {
            Item::Reference(target) => self.name_shared(target, name),
            Item::View(view) => {
                if let Base::Array(array) = view.base
                    && self.unnamed.remove(&array)
                {
                    self.builder.program.arrays[array.index()].name = name.to_owned();
                }
            }
            _ => {}
        }
    }
}
