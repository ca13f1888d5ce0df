//! Statements: branches and loops under a mask, variables, checks and barriers.

use super::super::text::put;
use super::Walker;
use super::classify::Class;
use super::outline::Outline;
use super::polls::Counting;
use super::vector::{self, Condition, held};
use crate::Type;
use crate::ir::{Label, SiteId, Statement, ValueId, VariableId, walk};

/// Where the walk is.
#[derive(Default)]
pub(super) struct Flow {
    /// The position of each barrier.
    pub barriers: Vec<usize>,
    /// How many statements have been started.
    steps: usize,
    scopes: Vec<Scope>,
    /// Where in the frame a waiting run keeps its values, which is after all else.
    kept_at: Option<u64>,
}

/// A block, a loop, or one arm of a branch on which lanes differ.
struct Scope {
    label: Option<Label>,
    /// The C label of its end.
    end: String,
    /// The C variable that holds the lanes waiting at its end, unless all lanes keep together.
    waiting: Option<String>,
    /// Whether lanes may leave it for somewhere beyond its end.
    leaks: bool,
    /// `on` as a condition, in a loop that keeps one. Making it anew takes several instructions.
    on: Option<Condition>,
}

#[derive(Clone, Copy)]
enum Opening {
    Block,
    Loop(Counting),
    Arm,
}

impl Flow {
    pub fn new(outline: &Outline) -> Self {
        Self {
            barriers: outline.barriers(),
            ..Self::default()
        }
    }

    /// Goes past a statement that is printed in another way.
    pub fn pass_over(&mut self, statement: &Statement) {
        walk(std::slice::from_ref(statement), &mut |_| self.steps += 1);
    }

    /// Prepares to walk `block` again, which has just been walked.
    pub fn rewind(&mut self, block: &[Statement]) {
        walk(block, &mut |_| self.steps -= 1);
    }
}

/// Where a branch that does nothing else leaves to, and whether it does so if its condition holds.
pub(super) fn lone_exit(then: &[Statement], otherwise: &[Statement]) -> Option<(Label, bool)> {
    match (then, otherwise) {
        (&[Statement::Exit(label)], []) => Some((label, true)),
        ([], &[Statement::Exit(label)]) => Some((label, false)),
        _ => None,
    }
}

impl Walker<'_> {
    pub(super) fn block(&mut self, block: &[Statement]) {
        for statement in block {
            let step = &self.outline.steps[self.flow.steps];
            self.flow.steps += 1;
            match *statement {
                Statement::Let(value, operation) => self.define(value, operation),
                Statement::Declare(variable, value) => {
                    let sources = self.as_variable(variable, value);
                    for ((ty, name), source) in self.variable_slots(variable).iter().zip(sources) {
                        put!(self.text, "{ty} {name} = {source};");
                    }
                }
                Statement::Set(variable, value) => {
                    let blend = self.classes.must_blend(self.outline, step, variable);
                    self.set(variable, value, blend);
                }
                Statement::Load(value, ref place) => self.load(value, place),
                Statement::Store(ref place, value) => self.store(place, value),
                Statement::Atomic {
                    old,
                    ref place,
                    operation,
                    operand,
                } => self.atomic(old, place, operation, operand),
                Statement::Check(condition, site) => self.check(condition, site),
                Statement::Bound {
                    index,
                    length,
                    site,
                } => self.bound(index, length, site),
                Statement::If {
                    condition,
                    ref then,
                    ref otherwise,
                } => self.branch(condition, then, otherwise),
                Statement::Block(label, ref body) => self.labelled(Opening::Block, label, body),
                Statement::Loop(label, ref body) => {
                    if let Some(found) = self.lane_loops.and_then(|loops| loops.get(&label)) {
                        self.lane_loop(found, body);
                        continue;
                    }
                    self.declare_tiles(body);
                    let counting = self.begin_counting(label, body);
                    self.labelled(Opening::Loop(counting), label, body);
                }
                Statement::Exit(label) => self.exit(label),
                Statement::Barrier(_) => self.barrier(step.position),
                Statement::Fence => self.text.line("__atomic_thread_fence(__ATOMIC_SEQ_CST);"),
                Statement::Shuffle { .. } => unreachable!("shuffles have been lowered"),
            }
        }
    }

    /// The C types and names that hold a variable.
    pub(super) fn variable_slots(&self, variable: VariableId) -> Vec<(String, String)> {
        let x = variable.index();
        self.slots(
            &format!("x{x}"),
            self.kernel.variables[x],
            self.classes.variables[x],
        )
    }

    /// `value` in the form in which `variable` is held.
    fn as_variable(&self, variable: VariableId, value: ValueId) -> Vec<String> {
        match (
            self.classes.variables[variable.index()],
            self.type_of(value),
        ) {
            (Class::Varying, Type::Bool) => vec![self.lane_set(value)],
            (Class::Varying, _) => self.parts(value),
            _ => vec![self.name(value)],
        }
    }

    fn set(&mut self, variable: VariableId, value: ValueId, blend: bool) {
        let ty = self.type_of(value);
        let names: Vec<_> = (self.variable_slots(variable).into_iter())
            .map(|slot| slot.1)
            .collect();
        let mut sources = self.as_variable(variable, value);
        if blend && ty == Type::Bool {
            sources = vec![format!("(on & {}) | (~on & {})", sources[0], names[0])];
        } else if blend {
            let kept = self.flow.scopes.last().and_then(|scope| scope.on.clone());
            let kept = kept.filter(|on| on.bits == 8 * held(ty).size());
            let on = kept.unwrap_or_else(|| self.unpack("on", ty));
            sources = vector::select(ty, &on, &sources, &names);
        }
        for (name, source) in names.iter().zip(sources) {
            put!(self.text, "{name} = {source};");
        }
    }

    fn check(&mut self, condition: ValueId, site: SiteId) {
        let failed = match self.classes.of(condition) {
            Class::Uniform => format!("!{}", self.name(condition)),
            _ => format!("on & ~{}", self.name(condition)),
        };
        put!(
            self.text,
            "if (!LIKELY(!({failed}))) {}",
            self.stop(site, Vec::new())
        );
    }

    fn branch(&mut self, condition: ValueId, then: &[Statement], otherwise: &[Statement]) {
        let test = self.name(condition);
        if self.classes.of(condition) == Class::Uniform {
            put!(self.text, "if ({test}) {{");
            self.block(then);
            if !otherwise.is_empty() {
                self.text.line("} else {");
                self.block(otherwise);
            }
            return self.text.line("}");
        }
        // Lanes leave a loop at unpredictable times, so doing that takes no jump.
        if let Some((label, if_true)) = lone_exit(then, otherwise) {
            let (leaving, staying) = if if_true { ("", "~") } else { ("~", "") };
            self.flow.steps += 1;
            self.park(label, &format!("{leaving}{test}"));
            if let Some(on) = self.flow.scopes.last().and_then(|scope| scope.on.clone()) {
                let ty = if on.bits == 32 { Type::U32 } else { Type::U64 };
                for (on, test) in on.parts.iter().zip(self.condition(condition, ty).parts) {
                    put!(self.text, "{on} &= {staying}{test};");
                }
            }
            return self.skip_if_none_on();
        }
        let waiting = self.fresh("waiting");
        put!(self.text, "u32 {waiting} = on & ~{test};");
        put!(self.text, "on &= {test};");
        let mut leaks = self.scope(Opening::Arm, None, Some(&waiting), then);
        if !otherwise.is_empty() {
            put!(
                self.text,
                "{{ const u32 done = on; on = {waiting}; {waiting} = done; }}"
            );
            leaks |= self.scope(Opening::Arm, None, Some(&waiting), otherwise);
        }
        self.reunite(&waiting, leaks);
    }

    fn labelled(&mut self, opening: Opening, label: Label, body: &[Statement]) {
        if self.classes.divergent.contains(&label) {
            let waiting = self.fresh("waiting");
            put!(self.text, "u32 {waiting} = 0;");
            let leaks = self.scope(opening, Some(label), Some(&waiting), body);
            self.reunite(&waiting, leaks);
        } else {
            self.scope(opening, Some(label), None, body);
        }
    }

    /// Prints `body` and the label of its end. Returns whether it leaks.
    fn scope(
        &mut self,
        opening: Opening,
        label: Option<Label>,
        waiting: Option<&str>,
        body: &[Statement],
    ) -> bool {
        let end = self.fresh("end");
        let on = label.and(waiting).and_then(|_| self.keep_on(body));
        self.flow.scopes.push(Scope {
            on,
            label,
            end: end.clone(),
            waiting: waiting.map(String::from),
            leaks: false,
        });
        self.text.line(match opening {
            Opening::Block => "{",
            Opening::Loop(_) => "for (;;) {",
            Opening::Arm => "if (on) {",
        });
        self.block(body);
        if let Opening::Loop(Counting::EachTurn) = opening {
            self.count_turns("1");
        }
        self.text.line("}");
        put!(self.text, "{end}:;");
        if let Opening::Loop(counting) = opening {
            self.end_counting(counting);
        }
        self.flow.scopes.pop().is_some_and(|scope| scope.leaks)
    }

    /// Declares `on` as a condition, if lanes leave `body` only by its own lone exits.
    fn keep_on(&mut self, body: &[Statement]) -> Option<Condition> {
        let mut blended = None;
        for statement in body {
            match statement {
                Statement::If {
                    then, otherwise, ..
                } if lone_exit(then, otherwise).is_some() => {}
                Statement::If { .. }
                | Statement::Block(..)
                | Statement::Loop(..)
                | Statement::Barrier(_) => return None,
                Statement::Set(variable, _) => {
                    let first = &self.outline.steps[self.flow.steps];
                    let ty = self.kernel.variables[variable.index()];
                    if ty != Type::Bool && self.classes.must_blend(self.outline, first, *variable) {
                        blended = Some(ty);
                    }
                }
                _ => {}
            }
        }
        let mut on = self.unpack("on", blended?);
        for part in &mut on.parts {
            let name = self.fresh("on");
            put!(self.text, "k{} {name} = {part};", on.bits);
            *part = name;
        }
        Some(on)
    }

    fn reunite(&mut self, waiting: &str, leaks: bool) {
        put!(self.text, "on |= {waiting};");
        if leaks {
            self.skip_if_none_on();
        }
    }

    fn exit(&mut self, label: Label) {
        let (target, left) = self.scopes_from(label);
        if left.iter().any(|scope| scope.waiting.is_some()) {
            self.park(label, "on");
            self.skip_if_none_on();
        } else {
            let jump = format!("goto {};", target.end);
            self.text.line(jump);
        }
    }

    /// Turns `lanes` off until the end of `label`.
    fn park(&mut self, label: Label, lanes: &str) {
        let (target, left) = self.scopes_from(label);
        left.iter_mut().for_each(|scope| scope.leaks = true);
        let waiting = target.waiting.clone().expect("the label is divergent");
        put!(self.text, "{waiting} |= on & {lanes};");
        put!(self.text, "on &= ~{lanes};");
    }

    /// Goes to the nearest place where lanes may be waiting.
    fn skip_if_none_on(&mut self) {
        let scope = self.flow.scopes.iter().rfind(|s| s.waiting.is_some());
        let end = &scope.expect("lanes that are off wait somewhere").end;
        put!(self.text, "if (!on) goto {end};");
    }

    /// The scope of `label`, and those inside it.
    fn scopes_from(&mut self, label: Label) -> (&mut Scope, &mut [Scope]) {
        let scopes = &mut self.flow.scopes;
        let target = scopes.iter().position(|scope| scope.label == Some(label));
        let from = target.and_then(|target| scopes[target..].split_first_mut());
        from.expect("an exit is inside its label")
    }

    /// Keeps all that is still needed in the frame, lets the other runs catch up, and goes on.
    fn barrier(&mut self, position: usize) {
        let sets = self.flow.scopes.iter().filter_map(|s| s.waiting.clone());
        let mut kept: Vec<_> = (sets.chain(["on".into()]).map(|set| ("u32".into(), set))).collect();
        for (v, life) in self.outline.values.iter().enumerate() {
            if life.spans(position) && self.names[v].is_none() {
                kept.extend(self.value_slots(ValueId(v as u32)));
            }
        }
        for (x, life) in self.outline.variables.iter().enumerate() {
            if life.spans(position) {
                kept.extend(self.variable_slots(VariableId(x as u32)));
            }
        }
        let number = self.flow.barriers.partition_point(|&p| p <= position);
        let fields: String = kept
            .iter()
            .map(|(ty, name)| format!("{ty} {name}; "))
            .collect();
        // A run waits at one barrier at a time, so all barriers use the same bytes.
        let start = *self.flow.kept_at.get_or_insert(self.plan.frame_bytes);
        let bytes = (kept.len() * self.width).next_multiple_of(64) as u64;
        self.plan.frame_bytes = self.plan.frame_bytes.max(start.saturating_add(bytes));
        let saved = format!("AT(struct kept{number}, frame + {start}u)");
        put!(self.text, "struct kept{number} {{ {fields}}};");
        for (_, name) in &kept {
            put!(self.text, "{saved}->{name} = {name};");
        }
        put!(self.text, "*place = {number}, waiting = 1;");
        self.text.line("goto next;");
        put!(self.text, "resume{number}:");
        for (_, name) in &kept {
            put!(self.text, "{name} = {saved}->{name};");
        }
    }
}
