//! Statements. A test that the types decide leaves only the arm that is taken.

use anabranch_kernel::Type as Scalar;
use anabranch_kernel::syntax::{Expr, Kind, LocalId, Operator, Pattern, Range};

use super::accumulators::Repeats;
use super::calls::within;
use super::tree::{Action, Mention, Node, Statement, Term};
use super::types::{Class, Facts, Number, Role, Rules, Type};
use super::{Result, Scope, Value, library};

/// A float32 sum of so many terms keeps most of its digits.
const SHORT_LOOP: u128 = 1024;

impl Scope<'_> {
    /// An error skips its statement only, since later ones may give the type that it lacks.
    pub(super) fn statements(&mut self, list: &[Statement], code: &mut Vec<Expr>) {
        for statement in list {
            if self.is_dead {
                break;
            }
            self.go_to(statement.line);
            if let Err(error) = self.statement(&statement.kind, code) {
                self.error.get_or_insert(error);
            }
        }
    }

    /// What `build` writes, as a block that may not run, and whether control cannot pass its end.
    fn arm(&mut self, build: impl FnOnce(&mut Self, &mut Vec<Expr>)) -> (Expr, bool) {
        let (mut code, line) = (Vec::new(), self.line);
        self.variables.depth += 1;
        build(self, &mut code);
        self.variables.depth -= 1;
        self.line = line;
        let block = self.after(code, self.nothing(Type::None).expr);
        (block, std::mem::take(&mut self.is_dead))
    }

    /// What `build` writes for one round of a loop.
    fn repeated<T>(&mut self, repeats: Repeats, build: impl FnOnce(&mut Self) -> T) -> T {
        let (outer, start) = (self.repeats, self.memory.start_loop());
        self.repeats = outer.max(repeats);
        self.variables.loops += 1;
        let made = build(self);
        self.variables.loops -= 1;
        self.repeats = outer;
        if let Err(error) = self.end_loop(start) {
            self.error.get_or_insert(error);
        }
        made
    }

    pub(super) fn statement(&mut self, action: &Action, code: &mut Vec<Expr>) -> Result<()> {
        use Action::{Break, Continue, End, Raise, Return};
        let line = self.line;
        let kind = self.action(action, code);
        self.is_dead |= matches!(action, Break | Continue | Return(..) | Raise(_) | End);
        code.extend(kind?.map(|kind| Expr::new(line, kind)));
        Ok(())
    }

    /// Writes to `code`, and may give one more statement.
    fn action(&mut self, action: &Action, code: &mut Vec<Expr>) -> Result<Option<Kind>> {
        Ok(Some(match action {
            Action::Assign(target, node) => {
                let mut value = self.value(node)?;
                self.note_assignment(target.variable, node, &value.ty);
                if !self.function.traits.is_library {
                    self.site = std::ptr::from_ref(target).addr();
                    value = self.computed_now(value, code)?;
                }
                return self.assign(target, value, code).map(|()| None);
            }
            Action::Store {
                array,
                index,
                value,
                updates,
            } => {
                let [value, array, index] = self.each_value([value, array, index])?;
                match *updates && value.ty.shape().is_some() && !value.ty.is_expression() {
                    true => code.push(value.expr),
                    false => self.store(array, index, value, code)?,
                }
                return Ok(None);
            }
            Action::Evaluate(node) => {
                let value = match &node.kind {
                    Term::Call(callee, given) => {
                        let arguments = self.values(given)?;
                        self.call(callee, arguments, true)?
                    }
                    _ => self.value(node)?,
                };
                code.push(value.expr);
                return Ok(None);
            }
            Action::If(test, then, otherwise) => {
                let test = self.test(test);
                if let Some(known) = test.known() {
                    self.statements(if known != 0 { then } else { otherwise }, code);
                    return Ok(None);
                }
                let (then, leaves) = self.arm(|this, code| this.statements(then, code));
                let (otherwise, both) = self.arm(|this, code| this.statements(otherwise, code));
                self.is_dead = leaves && both;
                self.branch(test.expr, then, otherwise).kind
            }
            Action::While(test, body) => self.repeated(Repeats::Often, |this| {
                let test = this.test(test);
                let body = if test.known() == Some(0) {
                    &[]
                } else {
                    &body[..]
                };
                this.effects += 1;
                Kind::Loop {
                    label: None,
                    condition: Some(test.expr.boxed()),
                    body: this.arm(|this, code| this.statements(body, code)).0.boxed(),
                }
            }),
            Action::For(counter, range, body) => self.for_loop(counter, range, body, code)?,
            Action::Break => Kind::Break(None, None),
            Action::Continue => Kind::Continue(None),
            Action::Return(node, leaves) => {
                let mut value = self.value(node)?;
                self.note_assignment(self.function.variables.len(), node, &value.ty);
                if self.call.discards {
                    code.push(std::mem::replace(&mut value, self.nothing(Type::None)).expr);
                }
                self.leave(value, *leaves)?
            }
            Action::End => self.leave(self.nothing(Type::None), false)?,
            Action::Assert(test, text) => {
                let test = self.condition(test)?;
                self.effects += usize::from(test.known() != Some(1));
                Kind::Assert(test.expr.boxed(), text.clone())
            }
            Action::Raise(text) => self.fault(text.clone()),
        }))
    }

    fn fault(&mut self, text: String) -> Kind {
        self.effects += 1;
        self.assert(self.decided(false).expr, text).kind
    }

    /// With whether the value leaves the language.
    fn leave(&mut self, value: Value, leaves: bool) -> Result<Kind> {
        // Numba lets a function return `None` on some paths, and fails where that is used.
        if value.ty == Type::None && self.rules == Rules::Numba {
            let name = &self.function.name;
            return Ok(match self.variables.result() {
                Some(_) => self.fault(format!("`{name}` has ended without returning a value")),
                None => Kind::Return(Some(value.expr.boxed())),
            });
        }
        let slot = self.function.variables.len();
        let mut ty = self.widen(slot, &value.ty.with_views(), "the result")?;
        if let (Type::Widening(number), true) = (&ty, leaves) {
            ty = Type::Number(*number, Facts::of(*number));
            self.variables.types[slot] = Some(ty.clone());
        }
        Ok(Kind::Return(Some(self.coerce(value, &ty)?.expr.boxed())))
    }

    /// A condition whose failure must not hide the assignments that it guards.
    fn test(&mut self, test: &Node) -> Value {
        self.condition(test).unwrap_or_else(|error| {
            self.error.get_or_insert(error);
            Value::number(self.decided(false).expr, Number::BOOL)
        })
    }

    /// An argument of `range`. Numba cuts a float short.
    pub(super) fn bound(&mut self, value: Value) -> Result {
        let most = match self.rules {
            Rules::NumPy => Class::Integer,
            Rules::Numba => Class::Float,
        };
        if self.number(&value, "`range`")?.class() > most {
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
        self.unrolls = false;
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
        let copies = match (ends.map(|end| end.known), self.unrolls) {
            ([Some(a), Some(b)], true) if a <= b => Some(a..b),
            ([Some(a), Some(b)], true) => Some(b + 1..a + 1),
            _ => None,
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
            (self.count(0), trips, None)
        };
        let value = Value::number(value, Number::INT).with_facts(facts);
        let body = self.repeated(repeats, |this| match copies {
            Some(copies) => this.unrolled(counter, &value, copies, body),
            None => this.round_of(counter, value, body),
        });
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
            body: body.boxed(),
        })
    }

    fn round_of(&mut self, counter: &Mention, value: Value, body: &[Statement]) -> Expr {
        let round = |this: &mut Self, code: &mut Vec<Expr>| {
            if let Err(error) = this.assign(counter, value, code) {
                this.error.get_or_insert(error);
            }
            this.statements(body, code);
        };
        self.arm(round).0
    }

    /// A body with a copy for each value of the counter, in which that value is known.
    fn unrolled(
        &mut self,
        counter: &Mention,
        value: &Value,
        copies: std::ops::Range<i128>,
        body: &[Statement],
    ) -> Expr {
        let (outer, mut code) = (self.variables.copy, Vec::new());
        for count in copies {
            self.variables.copy = within(outer, count as usize);
            let known = self.integer(count);
            let is_now = self.infix(Operator::Equal, value.expr.clone(), known.expr.clone());
            let round = self.round_of(counter, known, body);
            code.push(self.expr(Kind::If(is_now.boxed(), round.boxed(), None)));
        }
        self.variables.copy = outer;
        self.after(code, self.nothing(Type::None).expr)
    }
}
