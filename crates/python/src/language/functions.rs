//! A function for one list of argument types.
//!
//! A variable has one type, which holds all that is assigned to it. Passes over the function widen
//! those types until one changes nothing, and only that last pass's code and errors count.

use anabranch_kernel::syntax::{self, Expr, Kind, LocalId, Pattern};

use super::accumulators::Repeats;
use super::calls::Call;
use super::lazy::Memory;
use super::types::{Origin, Origins, Rules, Type};
use super::variables::Variables;
use super::{MOST_STEPS, Program, Result, Scope, Value};

/// Types only widen, but a pass takes a new one only one assignment back round a loop.
const MOST_PASSES: usize = 1000;

/// What its caller has to know of a function.
#[derive(Clone)]
pub(super) struct Outcome {
    pub result: Type,
    pub has_effects: bool,
    pub written: Origins,
    /// Whether it waits for other items, which may have written anything.
    pub waits: bool,
}

/// By NumPy's rules the arms of a test of integers are promoted together, even if the integers are
/// known. So a program's function has such tests decided only if it is not valid otherwise.
pub(super) fn specialise(
    program: &mut Program,
    call: &Call,
    is_kernel: bool,
) -> Result<(syntax::Function, Outcome)> {
    if call.rules == Rules::NumPy && call.place.is_none() {
        match attempt(program, call, is_kernel, false) {
            Err(_) if program.steps <= MOST_STEPS => {}
            made => return made,
        }
    }
    attempt(program, call, is_kernel, true)
}

fn attempt(
    program: &mut Program,
    call: &Call,
    is_kernel: bool,
    decides: bool,
) -> Result<(syntax::Function, Outcome)> {
    let function = &*call.function.0;
    let mut scope = Scope {
        program,
        call,
        function,
        rules: call.rules,
        decides,
        arguments: Vec::new(),
        variables: Variables::new(function),
        locals: Vec::new(),
        error: None,
        assignments: Vec::new(),
        repeats: Repeats::Once,
        effects: 0,
        memory: Memory::default(),
        is_dead: false,
        unrolls: false,
        site: 0,
        line: function.line,
    };
    let (name, takes, given) = (&function.name, function.parameters.len(), call.types.len());
    if takes != given {
        return scope.fail(format!("`{name}` takes {takes} arguments, not {given}"));
    }
    for _ in 0..MOST_PASSES {
        let before = scope.variables.types.clone();
        scope.spend(before.len())?;
        let code = scope.pass(is_kernel);
        if scope.variables.types == before {
            scope.review_accumulators();
            let outcome = Outcome {
                result: scope.variables.result().cloned().unwrap_or(Type::None),
                has_effects: scope.effects > 0,
                written: scope.memory.written(),
                waits: scope.memory.has_waited(),
            };
            return scope.error.map_or(Ok((code, outcome)), Err);
        }
    }
    scope.fail("the types of this function's variables never settle: cast them")
}

impl Scope<'_> {
    fn pass(&mut self, is_kernel: bool) -> syntax::Function {
        let function = self.function;
        (self.error, self.effects, self.is_dead) = (None, 0, false);
        self.memory = Memory::default();
        self.assignments = vec![Vec::new(); function.variables.len() + 1];
        self.go_to(function.line);
        self.start_variables();
        let parameters = self.parameters(is_kernel);
        let mut body = Vec::new();
        self.statements(&function.body, &mut body);
        self.go_to(function.line);
        let mut statements = self.hoisted();
        statements.append(&mut body);
        let value = self.after_the_end();
        syntax::Function {
            name: function.name.clone(),
            // Recursion has been ruled out, and a function of the package may be open twice.
            identity: format!("{function:p} {}", self.program.open.len()),
            file: self.place().file,
            line: self.line,
            generics: 0,
            locals: std::mem::take(&mut self.locals),
            parameters,
            result: syntax::Type::Unknown,
            body: self.after(statements, value),
            barriers_anywhere: self.rules == Rules::Numba,
        }
    }

    fn parameters(&mut self, is_kernel: bool) -> Vec<(Pattern, syntax::Type)> {
        let (function, mut parameters) = (self.function, Vec::new());
        self.arguments.clear();
        let types = self.call.types.iter().enumerate();
        for (name, (position, ty)) in function.parameters.iter().zip(types) {
            if is_kernel && let Some(first) = repeated(position, ty) {
                self.arguments.push(self.arguments[first].clone());
                continue;
            }
            let local = LocalId::new(&mut self.locals, name, false);
            parameters.push((Pattern::Bind(local), syntax::Type::Unknown));
            let (expr, ty) = (self.expr(Kind::Local(local)), ty.clone());
            self.arguments.push(match is_kernel {
                true => self.received(expr, ty),
                false => Value { expr, ty },
            });
        }
        parameters
    }

    /// The kernel's parameter at `position`, from any of its functions.
    pub(super) fn argument(&self, position: usize) -> Value {
        let types = &self.program.arguments;
        let ty = types[position].clone();
        let earlier = types
            .iter()
            .take(repeated(position, &ty).unwrap_or(position));
        let earlier = (earlier.enumerate()).filter(|&(at, ty)| repeated(at, ty).is_none());
        let mut expr = self.native("argument", [self.count(earlier.count())]);
        expr.ty = match &ty {
            Type::Array(array) => {
                let (element, axes) = (Box::new(array.element.into()), array.shape.len().max(1));
                syntax::Type::Reference(syntax::Type::Array(element, axes).into())
            }
            other => other.stored(),
        };
        self.received(expr, ty)
    }

    /// The value of one of the kernel's parameters.
    fn received(&self, expr: Expr, ty: Type) -> Value {
        let expr = match &ty {
            Type::Number(number, _) => self.decoded(expr, number.element),
            Type::Array(array) if array.shape.is_empty() => {
                self.native("index_axis", [expr, self.count(0), self.integer(0).expr])
            }
            _ => expr,
        };
        Value { expr, ty }
    }

    /// The translation ends every path with a `return`, so this only has to have the right type.
    fn after_the_end(&mut self) -> Expr {
        let Some(ty) = self.variables.result().map(Type::stored) else {
            return self.nothing(Type::None).expr;
        };
        let local = LocalId::new(&mut self.locals, "result", false);
        let zero = self.expr(Kind::Let(Pattern::Bind(local), ty, None));
        self.after(vec![zero], self.expr(Kind::Local(local)))
    }
}

/// The earlier position of a kernel's argument that is given twice.
fn repeated(position: usize, ty: &Type) -> Option<usize> {
    match ty.origins().first() {
        Some(&Origin::Argument(first)) if first != position => Some(first),
        _ => None,
    }
}
