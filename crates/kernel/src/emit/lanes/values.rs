//! Defines values, and names them in the form that each use needs.

use super::super::text::{Text, put};
use super::classify::Class;
use super::outline::inputs;
use super::vector::{self, Condition, held, map, zip};
use super::{C, Walker};
use crate::Type;
use crate::ir::{Binary, Comparison, Operation, Unary, ValueId};

impl Walker<'_> {
    pub(super) fn type_of(&self, value: ValueId) -> Type {
        self.kernel.values[value.index()]
    }

    /// The C types and names that hold something called `name`.
    pub(super) fn slots(&self, name: &str, ty: Type, class: Class) -> Vec<(String, String)> {
        match (class, ty) {
            (Class::Varying, Type::Bool) => vec![("u32".into(), name.into())],
            (Class::Varying, _) => {
                let slot = |name| (format!("{}v", held(ty)), name);
                let names = self.each_part(ty, |lane| format!("{name}_{lane}"));
                names.into_iter().map(slot).collect()
            }
            _ => vec![(ty.to_string(), name.into())],
        }
    }

    pub(super) fn value_slots(&self, value: ValueId) -> Vec<(String, String)> {
        self.slots(
            &self.name(value),
            self.type_of(value),
            self.classes.of(value),
        )
    }

    /// A uniform value, lane 0 of a linear one, or the set of lanes of a varying `Bool`.
    pub(super) fn name(&self, value: ValueId) -> String {
        let name = self.names[value.index()].clone();
        name.unwrap_or_else(|| format!("v{}", value.index()))
    }

    /// The lanes in which a `Bool` is true. It may hold bits that are no lane's.
    pub(super) fn lane_set(&self, value: ValueId) -> String {
        match self.classes.of(value) {
            Class::Uniform => format!("(-(u32){})", self.name(value)),
            _ => self.name(value),
        }
    }

    /// Any value as registers.
    pub(super) fn parts(&self, value: ValueId) -> Vec<String> {
        let (ty, name) = (self.type_of(value), self.name(value));
        match self.classes.of(value) {
            Class::Uniform => self.splat(ty, &name),
            Class::Linear(step) => self.each_part(ty, |first| {
                let lanes = (first..first + self.part_lanes(ty)).map(|lane| lane as u64);
                let offsets: Vec<_> = lanes
                    .map(|lane| format!("{}u", step.wrapping_mul(lane)))
                    .collect();
                format!(
                    "(({ty}v)(splat_u64({name}) + (u64v){{{}}}))",
                    offsets.join(", ")
                )
            }),
            Class::Bent => unreachable!("a value that is needed as registers is not bent"),
            Class::Varying if ty == Type::Bool => self.zero_or_one(value, ty),
            Class::Varying => self.each_part(ty, |lane| format!("{name}_{lane}")),
        }
    }

    /// Lets a loop over `lane` read `values`, by [`in_lane`](Self::in_lane), within this C block.
    pub(super) fn spread(&mut self, mut values: Vec<ValueId>) {
        values.sort();
        values.dedup();
        for value in values {
            let ty = self.type_of(value);
            if self.classes.of(value) == Class::Varying && ty != Type::Bool {
                let (name, parts) = (self.name(value), self.parts(value).join(", "));
                put!(self.text, "{}s {name}s = {{{{{parts}}}}};", held(ty));
            }
        }
    }

    pub(super) fn in_lane(&self, value: ValueId, lane: &str) -> String {
        let (ty, name) = (self.type_of(value), self.name(value));
        match self.classes.of(value) {
            Class::Uniform => name,
            Class::Linear(_) | Class::Bent if lane == "0" => name,
            Class::Bent => self.bent_in_lane(value, lane),
            Class::Linear(1) if ty == Type::U64 => format!("({name} + {lane})"),
            Class::Linear(step) => format!("(({ty})((u64){name} + (u64){lane} * {step}u))"),
            Class::Varying if ty == Type::Bool => format!("({name} >> {lane} & 1)"),
            Class::Varying => format!("(({ty}){name}s.lane[{lane}])"),
        }
    }

    /// Defines a varying value from registers. For a `Bool`, all but 0 is true.
    pub(super) fn define_from_parts(&mut self, value: ValueId, parts: Vec<String>) {
        match self.type_of(value) {
            Type::Bool => {
                let zero = self.splat(Type::U32, "0");
                let test = vector::compare(Comparison::NotEqual, Type::U32, &parts, &zero);
                self.define_from_condition(value, test, None);
            }
            _ => self.declare(value, parts),
        }
    }

    pub(super) fn declare(&mut self, value: ValueId, sources: Vec<String>) {
        for ((ty, name), source) in self.value_slots(value).into_iter().zip(sources) {
            put!(self.text, "{ty} {name} = {source};");
        }
    }

    pub(super) fn define(&mut self, value: ValueId, operation: Operation) {
        let ty = self.type_of(value);
        let name = match operation {
            _ if self.define_foreseen(value) => return,
            _ if self.classes.of(value) == Class::Bent => {
                return self.define_bent(value, operation);
            }
            Operation::Constant(constant) => C.constant(constant),
            Operation::Parameter { position, part } => format!("p{position}_{part}"),
            Operation::Id(id, dimension) => self.id(id, dimension),
            Operation::WorkDim => "dimensions".into(),
            Operation::Length(array, axis) => {
                self.arrays[array.index()].lengths[usize::from(axis)].clone()
            }
            Operation::Get(variable) => {
                let slots = self.variable_slots(variable).into_iter();
                return self.declare(value, slots.map(|(_, name)| name).collect());
            }
            _ if self.classes.of(value) != Class::Varying => {
                let scalar = C.expression(self.kernel, ty, operation, &|v| self.name(v));
                return self.declare(value, Vec::from_iter(scalar));
            }
            _ if ty == Type::Bool => return self.define_bool(value, operation),
            _ => {
                let parts = self.compute(ty, operation);
                return self.declare(value, parts);
            }
        };
        self.names[value.index()] = Some(name);
    }

    /// A varying number.
    fn compute(&mut self, ty: Type, operation: Operation) -> Vec<String> {
        match operation {
            Operation::Unary(unary, a) => self.unary(unary, ty, &self.parts(a)),
            Operation::Binary(Binary::Divide | Binary::Remainder, _, b)
                if ty.is_integer() && !self.is_plain_divisor(b) =>
            {
                self.lane_by_lane(ty, operation)
            }
            Operation::Binary(Binary::FloorDivide | Binary::Modulo, _, b)
                if ty.is_signed() || !self.is_plain_divisor(b) =>
            {
                self.lane_by_lane(ty, operation)
            }
            Operation::Binary(op, a, b) => self.binary(op, ty, &self.parts(a), &self.parts(b)),
            Operation::MulAdd(a, b, c) => {
                let factors = zip(&self.parts(a), &self.parts(b), |a, b| format!("{a}, {b}"));
                zip(&factors, &self.parts(c), |factors, c| {
                    format!("fma_{ty}({factors}, {c})")
                })
            }
            Operation::Select(condition, then, otherwise) => {
                if let Some(name) = self.extreme(condition, then, otherwise) {
                    let call = |a: &str, b: &str| format!("{name}_{ty}({a}, {b})");
                    return zip(&self.parts(then), &self.parts(otherwise), call);
                }
                let condition = self.condition(condition, ty);
                vector::select(ty, &condition, &self.parts(then), &self.parts(otherwise))
            }
            Operation::Cast(a) if self.type_of(a) == Type::Bool => self.zero_or_one(a, ty),
            Operation::Cast(a) if ty.is_float() && self.classes.of(a) == Class::Linear(1) => {
                self.consecutive_floats(a, ty)
            }
            Operation::Cast(a) => self.cast(self.type_of(a), ty, self.parts(a)),
            Operation::Reinterpret(a) => map(&self.parts(a), |a| format!("({ty}v){a}")),
            _ => unreachable!("{operation:?} gives no varying number"),
        }
    }

    /// Recognises `if a < b { a } else { b }` and its mirror image, which AVX2 does in one step.
    fn extreme(&self, condition: ValueId, a: ValueId, b: ValueId) -> Option<&'static str> {
        let Operation::Compare(Comparison::Less, low, high) = self.outline.operation(condition)?
        else {
            return None;
        };
        match (low, high) {
            _ if !self.type_of(a).is_float() => None,
            pair if pair == (a, b) => Some("lesser"),
            pair if pair == (b, a) => Some("greater"),
            _ => None,
        }
    }

    /// Only AVX-512 converts vectors of 64-bit integers, but an id nearly always fits in 32 bits.
    fn consecutive_floats(&mut self, value: ValueId, ty: Type) -> Vec<String> {
        let (start, result) = (self.name(value), self.fresh("t"));
        let names = self.each_part(ty, |lane| format!("{result}_{lane}"));
        let assign = |text: &mut Text, parts: Vec<String>| {
            for (name, part) in names.iter().zip(parts) {
                put!(text, "{name} = {part};");
            }
        };
        put!(self.text, "{ty}v {};", names.join(", "));
        put!(self.text, "if (LIKELY(all_below({start}, 1u << 31))) {{");
        let small = self.each_part(Type::I32, |first| {
            let lanes = first..first + self.part_lanes(Type::I32);
            let lanes: Vec<_> = lanes.map(|lane| lane.to_string()).collect();
            format!("(splat_i32({start}) + (i32v){{{}}})", lanes.join(", "))
        });
        let parts = self.cast(Type::I32, ty, small);
        assign(&mut self.text, parts);
        self.text.line("} else {");
        let parts = self.cast(self.type_of(value), ty, self.parts(value));
        assign(&mut self.text, parts);
        self.text.line("}");
        names
    }

    /// Whether it is a literal other than 0 and -1, so that C's operators are defined, and fast.
    fn is_plain_divisor(&self, value: ValueId) -> bool {
        let minus_one = self.type_of(value).mask();
        self.classes.constants[value.index()].is_some_and(|bits| bits != 0 && bits != minus_one)
    }

    fn lane_by_lane(&mut self, ty: Type, operation: Operation) -> Vec<String> {
        let result = self.open_lane_loop(Some(ty), inputs(operation));
        let scalar = C.expression(self.kernel, ty, operation, &|v| self.in_lane(v, "lane"));
        put!(
            self.text,
            "{result}.lane[lane] = {};",
            scalar.expect("it has operands")
        );
        self.close_lane_loop(ty, &result)
    }

    /// Starts a loop over each `lane` that is on. Returns the name of a union for its results.
    pub(super) fn open_lane_loop(&mut self, result: Option<Type>, read: Vec<ValueId>) -> String {
        let name = self.fresh("t");
        if let Some(ty) = result {
            put!(self.text, "{}s {name} = {{0}};", held(ty));
        }
        self.text.line("{");
        self.spread(read);
        self.text
            .line("for (u32 todo = on; todo; todo &= todo - 1) {");
        self.text.line("const int lane = __builtin_ctz(todo);");
        name
    }

    /// Ends that loop, and returns the parts of its results.
    pub(super) fn close_lane_loop(&mut self, ty: Type, result: &str) -> Vec<String> {
        self.text.line("}");
        self.text.line("}");
        self.each_part(ty, |lane| {
            format!("{result}.part[{}]", lane / self.part_lanes(ty))
        })
    }

    fn zero_or_one(&self, value: ValueId, ty: Type) -> Vec<String> {
        let condition = self.condition(value, ty);
        vector::select(ty, &condition, &self.splat(ty, "1"), &self.splat(ty, "0"))
    }

    /// A `Bool` as a condition on values of type `ty`.
    pub(super) fn condition(&self, value: ValueId, ty: Type) -> Condition {
        match &self.conditions[value.index()] {
            Some(condition) if condition.bits == 8 * held(ty).size() => condition.clone(),
            _ => self.unpack(&self.lane_set(value), ty),
        }
    }

    fn define_bool(&mut self, value: ValueId, operation: Operation) {
        if let Operation::Compare(comparison, a, b) = operation
            && let Some(set) = self.compare_linear(comparison, a, b)
        {
            return self.declare(value, vec![set]);
        }
        let (symbol, a, b) = match operation {
            Operation::Compare(comparison, a, b) if self.type_of(a) != Type::Bool => {
                let (ty, a, b) = (self.type_of(a), self.parts(a), self.parts(b));
                let test = vector::compare(comparison, ty, &a, &b);
                return self.define_from_condition(value, test, None);
            }
            Operation::Select(condition, then, otherwise) => {
                let [c, a, b] = [condition, then, otherwise].map(|v| self.lane_set(v));
                return self.declare(value, vec![format!("({c} & {a}) | (~{c} & {b})")]);
            }
            Operation::Unary(Unary::Not, a) => ("~", a, a),
            Operation::Binary(Binary::And, a, b) => ("&", a, b),
            Operation::Binary(Binary::Or, a, b) => ("|", a, b),
            Operation::Compare(Comparison::Equal, a, b) => ("^ ~", a, b),
            Operation::Binary(_, a, b) | Operation::Compare(_, a, b) => ("^", a, b),
            _ => unreachable!("{operation:?} gives no varying bool"),
        };
        let logic = |a: &str, b: &str| match operation {
            Operation::Unary(..) => format!("{symbol}{a}"),
            _ => format!("{a} {symbol} {b}"),
        };
        let set = logic(&self.lane_set(a), &self.lane_set(b));
        match (&self.conditions[a.index()], &self.conditions[b.index()]) {
            (Some(a), Some(b)) if a.bits == b.bits => {
                let (bits, parts) = (a.bits, zip(&a.parts, &b.parts, logic));
                // GCC turns a complement of comparisons into a blend, so that set is made apart.
                let complement = matches!(operation, Operation::Unary(..)).then_some(set);
                self.define_from_condition(value, Condition { bits, parts }, complement);
            }
            _ => self.declare(value, vec![set]),
        }
    }

    /// Defines the set of lanes, and keeps the condition for selects. The C compiler drops
    /// whichever is not used.
    fn define_from_condition(
        &mut self,
        value: ValueId,
        mut condition: Condition,
        set: Option<String>,
    ) {
        for (p, part) in condition.parts.iter_mut().enumerate() {
            let name = format!("k{}_{p}", value.index());
            put!(self.text, "const k{} {name} = {part};", condition.bits);
            *part = name;
        }
        self.declare(value, vec![set.unwrap_or_else(|| self.pack(&condition))]);
        // A barrier keeps only the set.
        let life = self.outline.values[value.index()];
        if !self
            .flow
            .barriers
            .iter()
            .any(|&barrier| life.spans(barrier))
        {
            self.conditions[value.index()] = Some(condition);
        }
    }

    /// Compares consecutive numbers with a uniform one by scalar arithmetic alone.
    fn compare_linear(&self, comparison: Comparison, a: ValueId, b: ValueId) -> Option<String> {
        let (linear, uniform, swapped) = match (self.classes.of(a), self.classes.of(b)) {
            (Class::Linear(1), Class::Uniform) => (a, b, false),
            (Class::Uniform, Class::Linear(1)) => (b, a, true),
            _ => return None,
        };
        let [start, n] = [linear, uniform].map(|value| match self.type_of(value).is_signed() {
            true => format!("(u64){} ^ (u64)1 << 63", self.name(value)),
            false => self.name(value),
        });
        let test = match (comparison, swapped) {
            (Comparison::Equal, _) => "only_at",
            (Comparison::NotEqual, _) => "~only_at",
            (Comparison::Less, false) => "below",
            (Comparison::LessOrEqual, false) => "up_to",
            (Comparison::Less, true) => "~up_to",
            (Comparison::LessOrEqual, true) => "~below",
        };
        Some(format!("{test}({start}, {n})"))
    }
}
