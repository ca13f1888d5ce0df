//! Variables and their types.
//!
//! The package joins the assignments that one use can see. But it cannot tell which tests the types
//! decide, so in `if low is None: low = 0` it joins two that never meet. Here an assignment that is
//! sure to replace all earlier values starts a new version of its variable, with a type of its own.

use std::collections::HashMap;

use anabranch_kernel::Type as Scalar;
use anabranch_kernel::syntax::{Expr, Kind, LocalId, Pattern};

use super::calls::within;
use super::tree::{Function, Mention};
use super::types::{Origin, Type};
use super::{Result, Scope, Value};

pub(super) struct Variables {
    /// What has been found so far for each variable, for the result and for each version.
    pub types: Vec<Option<Type>>,
    /// The slot in `types` of each version, by its assignment and by `copy`.
    versions: HashMap<usize, usize>,
    current: Vec<Version>,
    /// How many branches and loops are open, and how many of them are loops.
    pub depth: usize,
    pub loops: usize,
    /// Which copy of the bodies of unrolled loops this is, or 0 outside those.
    pub copy: usize,
    /// In how many loops each local array is made.
    made: HashMap<Origin, usize>,
}

#[derive(Clone, Copy)]
struct Version {
    slot: usize,
    local: LocalId,
    /// That of the block which has it.
    depth: usize,
    is_assigned: bool,
    /// When it got its first value, as [`super::lazy::Memory`] counts.
    since: usize,
}

impl Variables {
    pub fn new(function: &Function) -> Self {
        Self {
            types: vec![None; function.variables.len() + 1],
            versions: HashMap::new(),
            current: Vec::new(),
            depth: 0,
            loops: 0,
            copy: 0,
            made: HashMap::new(),
        }
    }

    pub fn result(&self) -> Option<&Type> {
        self.types[self.current.len()].as_ref()
    }

    /// That of its latest version.
    pub fn type_of(&self, variable: usize) -> Option<&Type> {
        self.types[self.current[variable].slot].as_ref()
    }
}

impl Scope<'_> {
    pub(super) fn start_variables(&mut self) {
        let variables = &self.function.variables;
        self.locals.clear();
        self.variables.current.clear();
        for (slot, variable) in variables.iter().enumerate() {
            self.variables.current.push(Version {
                slot,
                local: LocalId::new(&mut self.locals, &variable.name, variable.reassigned),
                depth: 0,
                is_assigned: !variable.checked,
                since: 0,
            });
        }
        for _ in variables {
            LocalId::new(&mut self.locals, "is_assigned", true);
        }
    }

    /// Starts the variables that no assignment can.
    pub(super) fn hoisted(&mut self) -> Vec<Expr> {
        let (function, mut statements) = (self.function, Vec::new());
        for (index, variable) in function.variables.iter().enumerate() {
            let ty = self.variables.types[index].as_ref().map(Type::stored);
            if let Some(ty) = ty.filter(|_| variable.hoisted) {
                statements.push(self.expr(Kind::Let(Pattern::Bind(LocalId(index)), ty, None)));
            }
            if variable.checked {
                statements.push(self.declare(self.flag(index), self.constant(Scalar::Bool, 0)));
            }
        }
        statements
    }

    fn flag(&self, variable: usize) -> LocalId {
        LocalId(self.function.variables.len() + variable)
    }

    /// Notes that a local array is made here.
    pub(super) fn made(&mut self, origin: Origin) -> Origin {
        self.variables.made.insert(origin, self.variables.loops);
        origin
    }

    /// The type that `slot` has once it holds `new` too.
    pub(super) fn widen(&mut self, slot: usize, new: &Type, subject: &str) -> Result<Type> {
        let old = self.variables.types[slot].as_ref().unwrap_or(new);
        match old.join(new, self.rules) {
            Some(ty) => Ok(self.variables.types[slot].insert(ty).clone()),
            None if old.unread().is_empty() && new.unread().is_empty() => self.fail(format!(
                "{subject} is {new} here, but {old} on another path"
            )),
            None => self.fail(format!(
                "{subject} is an array expression on one path and something else on another: store \
                 it in an array, as in `a[:] = ...` or `a += ...`"
            )),
        }
    }

    pub(super) fn assign(
        &mut self,
        target: &Mention,
        value: Value,
        code: &mut Vec<Expr>,
    ) -> Result<()> {
        let (index, depth) = (target.variable, self.variables.depth);
        let variable = &self.function.variables[index];
        let name = &variable.name;
        self.refuse_to_carry(index, &value.ty)?;
        let is_first = target.first && !variable.hoisted;
        let starts = is_first || self.variables.current[index].depth == depth;
        if starts {
            self.start_version(target, is_first);
        }
        let Version { slot, local, .. } = self.variables.current[index];
        if !variable.reassigned && self.variables.copy == 0 {
            self.variables.types[slot] = None;
        }
        let new = match variable.reassigned || !starts {
            true => value.ty.with_views(),
            false => value.ty.clone(),
        };
        let ty = self.widen(slot, &new, &format!("`{name}`"))?;
        let value = self.coerce(value, &ty)?.expr;
        code.push(match starts {
            true => self.declare(local, value),
            false => self.assign_to(self.expr(Kind::Local(local)), value),
        });
        if !self.variables.current[index].is_assigned {
            let flag = self.expr(Kind::Local(self.flag(index)));
            code.push(self.assign_to(flag, self.constant(Scalar::Bool, 1)));
        }
        Ok(())
    }

    fn start_version(&mut self, target: &Mention, is_first: bool) {
        let (index, all) = (target.variable, &mut self.variables);
        let variable = &self.function.variables[index];
        let (mut slot, mut local) = (index, LocalId(index));
        if !is_first || all.copy != 0 {
            let key = within(std::ptr::from_ref(target).addr(), all.copy);
            slot = *all.versions.entry(key).or_insert(all.types.len());
            all.types.resize(all.types.len().max(slot + 1), None);
            local = LocalId::new(&mut self.locals, &variable.name, variable.reassigned);
        }
        all.current[index] = Version {
            slot,
            local,
            depth: all.depth,
            is_assigned: true,
            since: self.memory.now(),
        };
    }

    /// Each round of a loop makes its local array in the same memory.
    fn refuse_to_carry(&self, variable: usize, ty: &Type) -> Result<()> {
        let variable = &self.function.variables[variable];
        let Some(depth) = variable.carried else {
            return Ok(());
        };
        let is_new = |origin| self.variables.made.get(origin) >= Some(&depth);
        if ty.origins().iter().any(is_new) {
            let name = &variable.name;
            return self.fail(format!(
                "`{name}` is a new array in each round of a loop, and cannot outlast its round: \
                 make the array before the loop, and assign to `{name}[:]`"
            ));
        }
        Ok(())
    }

    pub(super) fn variable(&mut self, mention: &Mention) -> Result {
        let index = mention.variable;
        let name = &self.function.variables[index].name;
        let unassigned = format!("`{name}` is used before it is assigned");
        let version = self.variables.current[index];
        let Some(mut ty) = self.variables.types[version.slot].clone() else {
            return self.fail(unassigned);
        };
        self.read_later(&ty, version.since)?;
        let mut expr = self.expr(Kind::Local(version.local));
        if !version.is_assigned {
            let check = self.assert(self.expr(Kind::Local(self.flag(index))), unassigned);
            (expr, ty) = (self.after(vec![check], expr), ty.unknown());
        }
        Ok(Value { expr, ty })
    }
}
