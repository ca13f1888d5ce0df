//! Functions, statements and variables.
//!
//! A variable has one type, which holds all that is assigned to it. Passes over the function widen
//! those types until one changes nothing, and only that last pass's code and errors count.

use std::sync::Arc;

use anabranch_kernel::Type as Scalar;
use anabranch_kernel::syntax::{self, Callee, Expr, Kind, LocalId, Operator, Pattern, Range};

use super::accumulators::Repeats;
use super::tree::{self, Action, Mention, Node, Statement};
use super::types::{Class, Facts, Number, Origin, Role, Type};
use super::{Program, Result, Scope, Value, library};

/// Types only widen, but a pass takes a new one only one assignment back round a loop.
const MOST_PASSES: usize = 1000;
/// A float32 sum of so many terms keeps most of its digits.
const SHORT_LOOP: u128 = 1024;

/// The code of `function` and the type of its result.
pub(super) fn function(
    program: &mut Program,
    function: &tree::Function,
    arguments: &[Type],
    is_kernel: bool,
) -> Result<(syntax::Function, Type)> {
    let mut scope = Scope {
        program,
        function,
        arguments: Vec::new(),
        types: vec![None; function.variables.len() + 1],
        locals: Vec::new(),
        error: None,
        assignments: Vec::new(),
        repeats: Repeats::Once,
        effects: 0,
        line: function.line,
    };
    if arguments.len() != function.parameters.len() {
        let (name, takes, given) = (&function.name, function.parameters.len(), arguments.len());
        return scope.fail(format!("`{name}` takes {takes} arguments, not {given}"));
    }
    for _ in 0..MOST_PASSES {
        let before = scope.types.clone();
        scope.spend(before.len())?;
        let code = scope.pass(arguments, is_kernel);
        if scope.types == before {
            scope.review_accumulators();
            let result = scope.types.pop().flatten().unwrap_or(Type::None);
            return scope.error.map_or(Ok((code, result.unknown())), Err);
        }
    }
    scope.fail("the types of this function's variables never settle: cast them")
}

impl Scope<'_> {
    fn pass(&mut self, arguments: &[Type], is_kernel: bool) -> syntax::Function {
        let function = self.function;
        (self.locals, self.error, self.line) = (Vec::new(), None, function.line);
        self.assignments = vec![Vec::new(); self.types.len()];
        for variable in &function.variables {
            LocalId::new(&mut self.locals, &variable.name, variable.reassigned);
        }
        for _ in &function.variables {
            LocalId::new(&mut self.locals, "is_assigned", true);
        }
        let parameters = self.parameters(arguments, is_kernel);
        let body = self.statements(&function.body);
        self.line = function.line;
        let mut statements = self.hoisted();
        statements.push(body);
        let value = match self.types.last() {
            Some(Some(result)) => self.after_the_end(result.clone()),
            _ => self.nothing(Type::None).expr,
        };
        syntax::Function {
            name: function.name.clone(),
            identity: format!("{function:p}"),
            file: function.file.clone(),
            line: function.line,
            generics: 0,
            barriers_anywhere: false,
            locals: std::mem::take(&mut self.locals),
            parameters,
            result: syntax::Type::Unknown,
            body: self.after(statements, value),
        }
    }

    fn parameters(&mut self, types: &[Type], is_kernel: bool) -> Vec<(Pattern, syntax::Type)> {
        let (function, mut parameters) = (self.function, Vec::new());
        self.arguments.clear();
        for (position, (name, ty)) in function.parameters.iter().zip(types).enumerate() {
            if let Type::Array(array) = ty
                && let Origin::Argument(first) = array.origin
                && is_kernel
                && first != position
            {
                self.arguments.push(self.arguments[first].clone());
                continue;
            }
            let local = LocalId::new(&mut self.locals, name, false);
            parameters.push((Pattern::Bind(local), syntax::Type::Unknown));
            let (expr, ty) = (self.expr(Kind::Local(local)), ty.clone());
            self.arguments.push(Value { expr, ty });
        }
        parameters
    }

    /// Starts the variables that no assignment can.
    fn hoisted(&mut self) -> Vec<Expr> {
        let (function, mut statements) = (self.function, Vec::new());
        for (index, variable) in function.variables.iter().enumerate() {
            let ty = self.types[index].as_ref().and_then(Type::stored);
            if let Some(ty) = ty.filter(|_| variable.hoisted) {
                statements.push(self.expr(Kind::Let(Pattern::Bind(LocalId(index)), ty, None)));
            }
            if variable.checked {
                statements.push(self.declare(self.flag(index), self.constant(Scalar::Bool, 0)));
            }
        }
        statements
    }

    /// The translation ends every path with a `return`, so this only has to have the right type.
    fn after_the_end(&mut self, result: Type) -> Expr {
        let local = LocalId::new(&mut self.locals, "result", false);
        let ty = result.stored().unwrap_or(syntax::Type::UNIT);
        let zero = self.expr(Kind::Let(Pattern::Bind(local), ty, None));
        self.after(vec![zero], self.expr(Kind::Local(local)))
    }

    fn flag(&self, variable: usize) -> LocalId {
        LocalId(self.function.variables.len() + variable)
    }

    /// An error skips its statement only, since later ones may give the type that it lacks.
    fn statements(&mut self, list: &[Statement]) -> Expr {
        let mut statements = Vec::new();
        for statement in list {
            self.line = statement.line;
            if let Err(error) = self.statement(&statement.kind, &mut statements) {
                self.error.get_or_insert(error);
            }
        }
        self.after(statements, self.nothing(Type::None).expr)
    }

    /// The body of a loop.
    fn repeated(&mut self, body: &[Statement], repeats: Repeats) -> Expr {
        let outer = self.repeats;
        self.repeats = outer.max(repeats);
        let body = self.statements(body);
        self.repeats = outer;
        body
    }

    pub(super) fn statement(&mut self, action: &Action, code: &mut Vec<Expr>) -> Result<()> {
        let line = self.line;
        let kind = match action {
            Action::Assign(target, node) => {
                let value = self.value(node)?;
                self.note_assignment(target.variable, node, &value.ty);
                return self.assign(target, value, code);
            }
            Action::Store {
                array,
                index,
                value,
            } => {
                let (value, array) = (self.value(value)?, self.value(array)?);
                let index = self.value(index)?;
                return self.store(array, index, value, code);
            }
            Action::Evaluate(value) => return self.value(value).map(|value| code.push(value.expr)),
            Action::If(test, then, otherwise) => {
                let test = self.test(test);
                let (then, otherwise) = (self.statements(then), self.statements(otherwise));
                self.branch(test, then, otherwise).kind
            }
            Action::While(test, body) => Kind::Loop {
                label: None,
                condition: Some(self.test(test).boxed()),
                body: self.repeated(body, Repeats::Often).boxed(),
            },
            Action::For(counter, range, body) => self.for_loop(counter, range, body, code)?,
            Action::Break => Kind::Break(None, None),
            Action::Continue => Kind::Continue(None),
            Action::Return(node, leaves) => {
                let (value, slot) = (self.value(node)?, self.types.len() - 1);
                self.note_assignment(slot, node, &value.ty);
                if value.ty.stored().is_none() {
                    return self.fail("a function cannot return an array: pass it as an argument");
                }
                let mut ty = self.widen(slot, &value.ty, "the result")?;
                if let (Type::Widening(number), true) = (&ty, leaves) {
                    ty = Type::Number(*number, Facts::of(*number));
                    self.types[slot] = Some(ty.clone());
                }
                Kind::Return(Some(self.coerce(value, &ty)?.expr.boxed()))
            }
            Action::Assert(test, text) => Kind::Assert(self.condition(test)?.boxed(), text.clone()),
        };
        code.push(Expr::new(line, kind));
        Ok(())
    }

    /// A condition whose failure must not hide the assignments that it guards.
    fn test(&mut self, test: &Node) -> Expr {
        self.condition(test).unwrap_or_else(|error| {
            self.error.get_or_insert(error);
            self.constant(Scalar::Bool, 0)
        })
    }

    fn widen(&mut self, slot: usize, new: &Type, subject: &str) -> Result<Type> {
        let old = self.types[slot].as_ref().unwrap_or(new);
        match old.join(new) {
            Some(ty) => Ok(self.types[slot].insert(ty).clone()),
            None => self.fail(format!(
                "{subject} is {new} here, but {old} on another path"
            )),
        }
    }

    fn assign(&mut self, target: &Mention, value: Value, code: &mut Vec<Expr>) -> Result<()> {
        let (index, local) = (target.variable, LocalId(target.variable));
        let variable = &self.function.variables[index];
        let name = &variable.name;
        if value.ty.stored().is_none() && (variable.reassigned || variable.hoisted) {
            return self.fail(format!(
                "which array `{name}` is cannot depend on a branch or a loop: choose an index or \
                 a value instead"
            ));
        }
        if !variable.reassigned {
            self.types[index] = None;
        }
        let ty = self.widen(index, &value.ty, &format!("`{name}`"))?;
        let value = self.coerce(value, &ty)?.expr;
        let set = |local, value: Expr| {
            let target = self.expr(Kind::Local(local)).boxed();
            self.expr(Kind::Assign(None, target, value.boxed()))
        };
        code.push(match target.first && !variable.hoisted {
            true => self.declare(local, value),
            false => set(local, value),
        });
        if variable.checked {
            code.push(set(self.flag(index), self.constant(Scalar::Bool, 1)));
        }
        Ok(())
    }

    pub(super) fn variable(&mut self, mention: &Mention) -> Result {
        let index = mention.variable;
        let variable = &self.function.variables[index];
        let unassigned = format!("`{}` is used before it is assigned", variable.name);
        let Some(ty) = &self.types[index] else {
            return self.fail(unassigned);
        };
        let (mut expr, mut ty) = (self.expr(Kind::Local(LocalId(index))), ty.clone());
        if variable.checked {
            let check = self.assert(self.expr(Kind::Local(self.flag(index))), unassigned);
            (expr, ty) = (self.after(vec![check], expr), ty.unknown());
        }
        Ok(Value { expr, ty })
    }

    /// An argument of `range`.
    pub(super) fn bound(&mut self, value: Value) -> Result {
        if self.number(&value, "`range`")?.class() > Class::Integer {
            return self.fail(format!("`range` takes integers, not {}", value.ty));
        }
        self.convert(value, Number::INT)
    }

    fn for_loop(
        &mut self,
        counter: &Mention,
        range: &[Node; 3],
        body: &[Statement],
        code: &mut Vec<Expr>,
    ) -> Result<Kind> {
        let mut bound = |node| {
            let value = self.value(node)?;
            let value = self.bound(value)?;
            // The body may assign to a variable that is a bound.
            Ok(self.copy(value, code))
        };
        let (start, stop, step) = (bound(&range[0])?, bound(&range[1])?, bound(&range[2])?);
        let local = LocalId::new(&mut self.locals, "counter", false);
        let mut value = self.expr(Kind::Local(local));
        let mut facts = start.facts().unknown();
        let ends = [start.facts(), stop.facts()];
        // A window such as `range(i - r, i + r)` is short, and `range(n)` may not be.
        let is_open = |end: &Facts| end.known.is_none() && end.role >= Role::Length;
        let repeats = match ends.map(|end| end.known) {
            [Some(a), Some(b)] if a.abs_diff(b) <= SHORT_LOOP => Repeats::InLoop,
            [None, None] if !ends.iter().any(is_open) => Repeats::InLoop,
            _ => Repeats::Often,
        };
        facts.role = (ends[0].role.max(ends[1].role)).min(Role::Position);
        let (start, end, step) = if step.facts().is_natural() {
            let step = self.cast(step.expr, Scalar::U64);
            (start.expr, stop.expr, Some(step))
        } else {
            let falls = step.facts().known.is_some();
            facts.least = stop.facts().least.filter(|_| falls).map(|stop| stop + 1);
            let trips = [start.expr.clone(), stop.expr, step.expr.clone()];
            let trips = self.library::<library::range_length>(trips);
            let offset = self.infix(Operator::Multiply, self.cast(value, Scalar::I64), step.expr);
            value = self.infix(Operator::Add, start.expr, offset);
            (self.constant(Scalar::U64, 0), trips, None)
        };
        let mut first = Vec::new();
        let value = Value::number(value, Number::INT).with_facts(facts);
        self.assign(counter, value, &mut first)?;
        let body = self.repeated(body, repeats);
        Ok(Kind::For {
            label: None,
            counter: Pattern::Bind(local),
            range: Box::new(Range {
                start,
                end,
                inclusive: false,
                reversed: false,
                step,
            }),
            body: self.after(first, body).boxed(),
        })
    }

    pub(super) fn call(&mut self, callee: &Arc<tree::Function>, arguments: Vec<Value>) -> Result {
        let (code, types): (Vec<_>, Vec<_>) = arguments.into_iter().map(|a| (a.expr, a.ty)).unzip();
        self.effects += 1;
        let key = (Arc::as_ptr(callee), types);
        if !self.program.calls.contains_key(&key) {
            let made = function(self.program, callee, &key.1, false).map(|(tree, result)| {
                let source = syntax::Source(Arc::new(move || tree.clone()));
                (Callee::Device(source), result)
            });
            self.program.calls.insert(key.clone(), made);
        }
        let (source, ty) = self.program.calls[&key].clone()?;
        let expr = self.invoke(source, code);
        Ok(Value { expr, ty })
    }
}
