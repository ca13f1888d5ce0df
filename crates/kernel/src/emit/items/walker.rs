//! Prints a kernel's statements for one item in each thread.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::atomics::Helper;
use super::dialects::Gpu;
use super::dispatch::{THREADS, order};
use super::interface::{Word, pointer_name, words};
use super::lockstep::{Lockstep, can_fault};
use super::memory::Memory;
use super::{Language, reports};
use crate::Type;
use crate::emit::scalar::stored;
use crate::emit::text::{Text, put};
use crate::emit::{Source, entry_name};
use crate::ir::{
    ArrayId, Atomic, Binary, Counted, Id, Kernel, Label, Operation, Place, SiteId, Space,
    Statement, Unary, ValueId, VariableId, walk,
};
use crate::launch::{MAX_GROUP_SIZE, REPORTED_AXES, SHUFFLE_WIDTH};

/// The whole source of `kernel`, which has no shuffle unless `dialect` has.
pub(super) fn print(kernel: &Kernel, language: Language, dialect: &Gpu) -> Source {
    let entry_name = entry_name(&kernel.name);
    let mut operations = vec![None; kernel.values.len()];
    walk(&kernel.body, &mut |statement| {
        if let &Statement::Let(value, operation) = statement {
            operations[value.index()] = Some(operation);
        }
    });
    let mut walker = Walker {
        kernel,
        dialect,
        memory: Memory {
            kernel,
            dialect,
            operations: &operations,
        },
        volatile: kernel.volatile_loads(),
        lockstep: Lockstep::default(),
        hoisted: HashSet::new(),
        first_values: HashMap::new(),
        order: order(kernel),
        text: Text::default(),
        atomics: BTreeSet::from([reports::claim()]),
        shuffles: false,
    };
    let words = words(kernel, language);
    walker.signature(&entry_name, &words, language == Language::OpenCl);
    walker.prologue(&words);
    walker.body(&kernel.body);
    walker.text.line("}");
    let (preamble, helpers) = (dialect.scalar.preamble, walker.helpers());
    let text = format!("{preamble}\n{helpers}\n{}", walker.text.finish());
    Source { entry_name, text }
}

pub(super) fn name(value: ValueId) -> String {
    format!("v{}", value.0)
}

pub(super) struct Walker<'a> {
    kernel: &'a Kernel,
    pub dialect: &'a Gpu,
    memory: Memory<'a>,
    /// For each value, whether it is a load that must be made exactly once.
    volatile: Vec<bool>,
    pub lockstep: Lockstep,
    /// The values and variables that were declared ahead of their definitions.
    pub hoisted: HashSet<String>,
    first_values: HashMap<VariableId, ValueId>,
    order: [usize; 3],
    /// The entry function.
    pub text: Text,
    /// The helpers that it calls so far.
    atomics: BTreeSet<Helper>,
    shuffles: bool,
}

impl<'a> Walker<'a> {
    fn arrays(&self) -> impl Iterator<Item = (ArrayId, &'a Space)> + use<'a> {
        let spaces = self.kernel.arrays.iter().map(|array| &array.space);
        (0..).map(ArrayId).zip(spaces)
    }

    pub fn type_of(&self, value: ValueId) -> Type {
        self.kernel.values[value.index()]
    }

    fn helpers(&self) -> String {
        let mut text = Text::default();
        for atomic in &self.atomics {
            atomic.define(self.dialect, &mut text);
        }
        let helper = self.dialect.helper;
        if let (true, Some(shuffle)) = (self.shuffles, self.dialect.shuffle) {
            put!(text, "{helper}u32 shuffle32(u32 v, u32 lane) {{");
            put!(text, "return {shuffle};");
            text.line("}");
        }
        reports::define(self.dialect, &mut text);
        text.finish()
    }

    fn signature(&mut self, entry_name: &str, words: &[Word], in_struct: bool) {
        let threads = match self.kernel.signature.grouped {
            true => (self.kernel.assumptions.group_size)
                .map_or(MAX_GROUP_SIZE, |size| size.iter().product()),
            false => THREADS,
        };
        let entry = self.dialect.entry.replace("THREADS", &threads.to_string());
        let mut parameters = vec![format!("{}u64 *reports", self.dialect.global_pointer)];
        for position in 0..self.kernel.signature.parameters.len() {
            let found = (self.arrays()).find(|(_, space)| **space == Space::Parameter(position));
            parameters.extend(found.map(|(array, _)| self.memory.declaration(array)));
        }
        let declared = words.iter().map(|word| match word {
            Word::Stride(..) => format!("i64 {}", word.name()),
            _ => format!("u64 {}", word.name()),
        });
        if in_struct {
            put!(
                self.text,
                "typedef struct {{ u64 at[{}]; }} Words;",
                words.len()
            );
            parameters.push("Words words".into());
        } else {
            let all = Vec::from_iter(declared.clone());
            parameters.extend(all.chunks(6).map(|line| line.join(", ")));
        }
        let parameters = parameters.join(",\n    ");
        (self.text).line(format!("{entry}{entry_name}(\n    {parameters}) {{"));
        for (index, word) in declared.enumerate().filter(|_| in_struct) {
            put!(self.text, "const {word} = words.at[{index}];");
        }
    }

    /// Declares the arrays and the ids. Ids are numbered by the hardware's dimensions.
    fn prologue(&mut self, words: &[Word]) {
        for (array, space) in self.arrays() {
            let &Space::Parameter(position) = space else {
                put!(self.text, "{};", self.memory.declaration(array));
                continue;
            };
            if words.contains(&Word::Offset(position)) {
                let (name, offset) = (pointer_name(position), Word::Offset(position).name());
                put!(self.text, "{name} += {offset} / sizeof *{name};");
            }
        }
        self.text.line(reports::check_guards());
        let assumptions = &self.kernel.assumptions;
        let ty = if assumptions.is_small {
            Type::U32
        } else {
            Type::U64
        };
        let mut beyond = Vec::new();
        for d in 0..3 {
            let (mut local, group) = (self.dialect.local_id[d], self.dialect.group_id[d]);
            let size = assumptions.group_size.map(|size| size[d]);
            local = if size == Some(1) { "0" } else { local };
            let size = size.map_or(format!("({ty})size{d}"), |size| size.to_string());
            put!(
                self.text,
                "const {ty} local{d} = {local}, group{d} = ({ty})first{d} + {group};
                 const {ty} global{d} = group{d} * {size} + local{d};"
            );
            // Only the first dimension of a group is longer than its items need.
            if d == 0
                || assumptions
                    .dimensions
                    .is_none_or(|named| self.order[d] < named.into())
            {
                beyond.push(format!("global{d} >= ({ty})extent{d}"));
            }
        }
        if !self.kernel.signature.grouped {
            put!(self.text, "if ({}) return;", beyond.join(" || "));
        }
        self.text.line("bool faulted = false;");
    }

    pub fn use_atomic(&mut self, helper: Helper) -> String {
        self.atomics.insert(helper);
        self.atomics.extend(helper.base());
        helper.name()
    }

    /// Prints statements that hold no barrier.
    pub fn block(&mut self, block: &[Statement]) {
        for statement in block {
            self.statement(statement);
        }
    }

    pub fn statement(&mut self, statement: &Statement) {
        match statement {
            &Statement::Let(value, operation) => {
                let expression = self.expression(self.type_of(value), operation);
                self.define(value, &expression);
            }
            &Statement::Declare(variable, value) => {
                self.first_values.insert(variable, value);
                self.assign(
                    self.type_of(value),
                    &format!("x{}", variable.0),
                    &name(value),
                );
            }
            &Statement::Set(variable, value) => {
                put!(self.text, "x{} = {};", variable.0, name(value));
            }
            Statement::Load(value, place) => {
                let mut element = self.memory.element(place);
                if self.volatile[value.index()] {
                    let (space, ty) = (
                        self.memory.pointer(place.array),
                        stored(self.type_of(*value)),
                    );
                    element = format!("*(volatile {space}{ty} *)&{element}");
                }
                self.fetch(*value, place, &element);
            }
            Statement::Store(place, value) => {
                let element = self.memory.element(place);
                self.access(place, &format!("{element} = {}", name(*value)));
            }
            Statement::Atomic {
                old,
                place,
                operation,
                operand,
            } => {
                let call = self.atomic(place, *operation, *operand);
                self.fetch(*old, place, &call);
            }
            &Statement::Check(condition, site) => {
                put!(self.text, "if (!{}) {};", name(condition), fail(site, &[]));
            }
            &Statement::Bound {
                index,
                length,
                site,
            } => {
                let (i, n) = (name(index), name(length));
                put!(
                    self.text,
                    "if ({i} >= {n}) {};",
                    fail(site, &[index, length])
                );
            }
            Statement::If {
                condition,
                then,
                otherwise,
            } => {
                put!(self.text, "if ({}) {{", name(*condition));
                self.block(then);
                if !otherwise.is_empty() {
                    self.text.line("} else {");
                    self.block(otherwise);
                }
                self.text.line("}");
            }
            Statement::Block(label, body) => {
                self.text.line("{");
                self.block(body);
                put!(self.text, "}} end{}:;", label.0);
            }
            Statement::Loop(label, body) => {
                if let Some((Counted { counter, start, .. }, end)) = self.unrolled(*label, body) {
                    // Clang drops the pragma from a loop that a `goto` leaves.
                    put!(
                        self.text,
                        "#pragma unroll\nwhile (x{} < {end}) {{",
                        counter.0
                    );
                    self.block(&body[..start - 1]);
                    self.block(&body[start..]);
                } else {
                    self.text.lines("for (;;) {\nif (faulted) break;");
                    self.block(body);
                }
                put!(self.text, "}} end{}:;", label.0);
            }
            &Statement::Exit(label) => match self.lockstep.exit(label) {
                Some(exit) => self.text.line(exit),
                None => put!(self.text, "goto end{};", label.0),
            },
            Statement::Barrier(_) => put!(self.text, "{};", self.dialect.barrier),
            Statement::Fence => put!(self.text, "{};", self.dialect.fence),
            &Statement::Shuffle {
                result,
                value,
                lane,
                ..
            } => {
                let expression = self.shuffle(value, lane);
                self.define(result, &expression);
            }
        }
    }

    /// A loop and its end, if it is the short inner one of a tile. Compilers often leave those rolled,
    /// and then counting and addressing take as long as the arithmetic.
    fn unrolled(&self, label: Label, body: &[Statement]) -> Option<(Counted, u64)> {
        const MOST_TURNS: u64 = 32;
        const MOST_STATEMENTS: u64 = 4000;
        let constant = |value: ValueId| match self.memory.operations[value.index()]? {
            Operation::Constant(constant) if constant.bits < 1 << 7 => Some(constant.bits),
            _ => None,
        };
        let counted = Counted::of(label, body)?;
        let (first, end) = (
            constant(*self.first_values.get(&counted.counter)?)?,
            constant(counted.end)?,
        );
        let turns = end
            .checked_sub(first)?
            .checked_div(constant(counted.step)?)?;
        let (mut size, mut is_plain) = (0, true);
        walk(body, &mut |statement| {
            size += 1;
            is_plain &= !matches!(statement, Statement::Loop(..)) && !can_fault(statement);
        });
        (is_plain && turns <= MOST_TURNS && turns * size <= MOST_STATEMENTS)
            .then_some((counted, end))
    }

    fn define(&mut self, value: ValueId, expression: &str) {
        self.assign(self.type_of(value), &name(value), expression);
    }

    /// Gives `name` its first value.
    fn assign(&mut self, ty: Type, name: &str, expression: &str) {
        match self.hoisted.contains(name) {
            true => put!(self.text, "{name} = {expression};"),
            false => put!(self.text, "{ty} {name} = {expression};"),
        }
    }

    /// Runs `action` if `place` is in bounds, and otherwise faults.
    fn access(&mut self, place: &Place, action: &str) {
        if place.checked().next().is_none() {
            return put!(self.text, "{action};");
        }
        put!(self.text, "if ({}) {action};", self.memory.in_bounds(place));
        put!(self.text, "else {};", fail(place.site, &place.indices));
    }

    /// Defines `value` by an `expression` that accesses `place`.
    fn fetch(&mut self, value: ValueId, place: &Place, expression: &str) {
        self.define(value, "0");
        self.access(place, &format!("{} = {expression}", name(value)));
    }

    fn atomic(&mut self, place: &Place, operation: Atomic, operand: ValueId) -> String {
        let ty = self.type_of(operand);
        let shared = matches!(
            self.kernel.arrays[place.array.index()].space,
            Space::Shared(_)
        );
        let space = self.memory.pointer(place.array);
        let helper = self.use_atomic(Helper::new(operation.into(), ty, shared));
        let operands = match operation {
            Atomic::CompareExchange(expected) => format!("{}, {}", name(operand), name(expected)),
            _ => name(operand),
        };
        let element = self.memory.element(place);
        format!("{helper}(({space}{ty} *)&{element}, {operands})")
    }

    /// The hardware moves 32 bits at a time.
    fn shuffle(&mut self, value: ValueId, lane: ValueId) -> String {
        self.shuffles = true;
        let (ty, scalar) = (self.type_of(value), &self.dialect.scalar);
        let bits = scalar.reinterpret(ty, stored(ty).unsigned(), &name(value));
        let lane = format!("(u32){} % {SHUFFLE_WIDTH}", name(lane));
        let low = format!("shuffle32((u32){bits}, {lane})");
        let moved = match ty.size() {
            8 => format!("((u64)shuffle32((u32)({bits} >> 32), {lane}) << 32 | {low})"),
            _ => low,
        };
        scalar.reinterpret(ty.unsigned(), ty, &moved)
    }

    fn expression(&self, ty: Type, operation: Operation) -> String {
        let scalar = &self.dialect.scalar;
        let rounded = self.dialect.rounded.filter(|_| ty == Type::F32);
        match (operation, rounded) {
            (Operation::Parameter { position, part }, _) => {
                let word = Word::Scalar(position, part.into());
                scalar.reinterpret(Type::U64, ty, &word.name())
            }
            (Operation::Get(variable), _) => format!("x{}", variable.0),
            (Operation::Id(id, dimension), _) => self.id(id, dimension.into()),
            (Operation::WorkDim, _) => "dimensions".into(),
            (Operation::Length(array, axis), _) => self.memory.length(array, axis.into()),
            (Operation::Binary(Binary::Divide, a, b), Some([divide, _])) => {
                format!("{divide}({}, {})", name(a), name(b))
            }
            (Operation::Unary(Unary::Sqrt, a), Some([_, sqrt])) => format!("{sqrt}({})", name(a)),
            _ => (scalar.expression(self.kernel, ty, operation, &name))
                .expect("the other operations are handled above"),
        }
    }

    fn id(&self, id: Id, dimension: usize) -> String {
        // The order is an exchange of two dimensions, and so its own inverse.
        let d = self.order[dimension];
        match (id, self.kernel.signature.grouped) {
            (Id::Global, _) | (Id::Group, false) => format!("global{d}"),
            (Id::NumGroups, _) | (Id::GlobalSize, false) => format!("extent{d}"),
            (Id::Local, false) => "0".into(),
            (Id::LocalSize, false) => "1".into(),
            (Id::Local, true) => format!("local{d}"),
            (Id::Group, true) => format!("group{d}"),
            (Id::LocalSize, true) => format!("size{d}"),
            (Id::GlobalSize, true) => format!("extent{d} * size{d}"),
        }
    }
}

/// Records a fault at `site`.
fn fail(site: SiteId, indices: &[ValueId]) -> String {
    let index = |axis| indices.get(axis).map_or("0".into(), |&index| name(index));
    let indices: Vec<String> = (0..REPORTED_AXES).map(index).collect();
    format!(
        "faulted = fail(reports, guards0, {}, {})",
        site.0,
        indices.join(", ")
    )
}
