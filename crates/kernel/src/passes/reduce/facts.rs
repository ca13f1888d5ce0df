//! Finds which items can meet at an element of an array.

use std::collections::HashMap;

use crate::Type;
use crate::ir::{
    ArrayId, Binary, Comparison, Id, Operation, Place, Program, Statement, Unary, ValueId, walk,
};

/// Some of the six ids that name an item: a bit for each group id, and then for each local id.
pub type Ids = u8;
pub const LOCAL: Ids = 0b111_000;

/// A constant below this is positive in any type of index.
const SMALL: u64 = 1 << 31;

#[derive(Clone, Copy, Default)]
struct Fact {
    /// It is the same for all items.
    is_same: bool,
    constant: Option<u64>,
    /// It tells whether some number is NaN.
    is_nan_test: bool,
    is_natural: bool,
    /// It counts the combinations of its `pins` one by one, times the number of those of these ids.
    /// So a size of the launch is a multiple with no pins.
    multiple_of: Option<Ids>,
    /// The ids in which items agree if they agree in this number.
    pins: Ids,
    /// The ids in which items agree if this `Bool` is false for all of them, and if it is true.
    pins_when: [Ids; 2],
}

pub struct Facts {
    facts: Vec<Fact>,
    /// For each value, the first that is computed in the same way, even if that is out of scope.
    firsts: Vec<ValueId>,
}

/// What is known of all the loads and stores of one array.
pub struct Accesses {
    pub axes: usize,
    /// The ids in which items agree if they touch the same element.
    pub pins: Ids,
    /// Whether all items use the same indices.
    pub is_fixed: bool,
    /// Whether they do, and indices that are computed differently are different.
    pub are_apart: bool,
}

/// A condition, and what it is in the arm of a branch.
type Guard = (ValueId, bool);

impl Facts {
    pub fn of(program: &Program) -> Self {
        let mut all = Self {
            facts: vec![Fact::default(); program.values.len()],
            firsts: (0..program.values.len() as u32).map(ValueId).collect(),
        };
        let (written, mut computed, mut loaded) =
            (program.written(), HashMap::new(), HashMap::new());
        walk(&program.body, &mut |statement| match *statement {
            Statement::Let(_, Operation::Get(_)) => {}
            Statement::Let(value, mut operation) => {
                let ty = program.values[value.index()];
                all.facts[value.index()] = all.derive(operation, ty);
                operation.visit_operands(|operand| *operand = all.first(*operand));
                all.firsts[value.index()] = *computed.entry((ty, operation)).or_insert(value);
            }
            Statement::Load(value, ref place) if !written[place.array.index()] => {
                let element = (place.array, all.indices(place), place.part);
                all.firsts[value.index()] = *loaded.entry(element).or_insert(value);
            }
            _ => {}
        });
        all
    }

    pub fn first(&self, value: ValueId) -> ValueId {
        self.firsts[value.index()]
    }

    /// Equal for places whose indices are computed in the same way.
    pub fn indices(&self, place: &Place) -> Vec<ValueId> {
        place.indices.iter().map(|&at| self.first(at)).collect()
    }

    pub fn is_same(&self, value: ValueId) -> bool {
        self.facts[value.index()].is_same
    }

    pub fn is_constant(&self, value: ValueId) -> bool {
        self.facts[value.index()].constant.is_some()
    }

    pub fn is_nan_test(&self, value: ValueId) -> bool {
        self.facts[value.index()].is_nan_test
    }

    /// In doubt it pins nothing, since a needless copy costs only time. Ids are taken not to wrap.
    fn derive(&self, mut operation: Operation, ty: Type) -> Fact {
        use Binary::{Add, And, FromEnd, Multiply, Or, Subtract};
        let (of, mut fact) = (|value: ValueId| self.facts[value.index()], Fact::default());
        fact.is_same = true;
        operation.visit_operands(|operand| fact.is_same &= of(*operand).is_same);
        // What one operand pins, if the other is the same for all items.
        let lone = |a, b| match (of(a), of(b)) {
            (one, other) | (other, one) if other.is_same => one.pins,
            _ => 0,
        };
        let is_small = |value| matches!(of(value).constant, Some(1..SMALL));
        match operation {
            Operation::Constant(constant) => fact.constant = Some(constant.bits),
            Operation::Id(id, d) => {
                let ids = match id {
                    Id::Global | Id::GlobalSize => 0b001_001 << d,
                    Id::Group | Id::NumGroups => 0b000_001 << d,
                    Id::Local | Id::LocalSize => 0b001_000 << d,
                };
                fact.is_same = !matches!(id, Id::Global | Id::Group | Id::Local);
                fact.is_natural = true;
                (fact.pins, fact.multiple_of) = match fact.is_same {
                    true => (0, Some(ids)),
                    false => (ids, Some(0)),
                };
            }
            Operation::Cast(a) if ty.is_integer() && ty.size() >= 4 => {
                fact = of(a);
                fact.constant = None;
            }
            Operation::Binary(Add, a, b) => match (of(a), of(b)) {
                // As in `group * size + item`.
                (high, low) | (low, high)
                    if low.multiple_of == Some(0)
                        && high.multiple_of == Some(low.pins)
                        && high.pins != 0
                        && high.pins & low.pins == 0 =>
                {
                    fact = low;
                    fact.pins |= high.pins;
                }
                _ => {
                    fact.pins = lone(a, b);
                    fact.is_natural = [a, b].iter().all(|&x| of(x).is_natural || is_small(x));
                }
            },
            Operation::Binary(Multiply, a, b) => {
                if let (Some(x), Some(y)) = (of(a).multiple_of, of(b).multiple_of)
                    && x & y == 0
                    && (of(a).is_same || of(b).is_same)
                {
                    (fact.pins, fact.multiple_of) = (lone(a, b), Some(x | y));
                } else if is_small(a) || is_small(b) {
                    fact.pins = lone(a, b);
                }
                fact.is_natural = [a, b].iter().all(|&x| of(x).is_natural || is_small(x));
            }
            Operation::Binary(Subtract, a, b) => fact.pins = lone(a, b),
            Operation::Binary(FromEnd, a, _) if of(a).is_natural && !fact.is_same => fact = of(a),
            Operation::Compare(_, a, b) if a == b => fact.is_nan_test = true,
            Operation::Compare(Comparison::Equal, a, b) => fact.pins_when[1] = lone(a, b),
            Operation::Compare(Comparison::NotEqual, a, b) => fact.pins_when[0] = lone(a, b),
            Operation::Unary(Unary::Not, a) => {
                fact.pins_when = [1, 0].map(|truth| of(a).pins_when[truth]);
                fact.is_nan_test = of(a).is_nan_test;
            }
            Operation::Binary(logic @ (And | Or), a, b) => {
                let truth = usize::from(logic == And);
                fact.pins_when[truth] = of(a).pins_when[truth] | of(b).pins_when[truth];
            }
            _ => {}
        }
        fact
    }

    /// Those of `array`, if the kernel both loads from it and stores to it.
    pub fn updates_of(&self, program: &Program, array: ArrayId) -> Option<Accesses> {
        let (mut places, mut kinds, mut common) = (Vec::new(), [false; 2], None::<Vec<Guard>>);
        self.guarded(&program.body, &mut Vec::new(), &mut |statement, guards| {
            if let Some(place) = statement.place().filter(|place| place.array == array) {
                places.push(self.indices(place));
                kinds[0] |= matches!(statement, Statement::Load(..));
                kinds[1] |= matches!(statement, Statement::Store(..));
                (common.get_or_insert_with(|| guards.to_vec())).retain(|one| guards.contains(one));
            }
        });
        let (first, guards) = (places.first().filter(|_| kinds == [true; 2])?, common?);
        let of = |value: ValueId| self.facts[value.index()];
        let alike =
            (0..first.len()).filter(|&axis| places.iter().all(|at| at[axis] == first[axis]));
        let by_guards =
            (guards.iter()).map(|&(test, truth)| of(test).pins_when[usize::from(truth)]);
        let pins = alike
            .clone()
            .map(|axis| of(first[axis]).pins)
            .chain(by_guards);
        let is_fixed = places.iter().flatten().all(|&at| of(at).is_same);
        let are_constant = places.iter().flatten().all(|&at| self.is_constant(at));
        Some(Accesses {
            axes: first.len(),
            pins: pins.fold(0, |all, pins| all | pins),
            is_fixed,
            are_apart: is_fixed && (are_constant || alike.count() == first.len()),
        })
    }

    /// Calls `visit` on each statement, with the branches that lead to it.
    fn guarded(
        &self,
        block: &[Statement],
        guards: &mut Vec<Guard>,
        visit: &mut impl FnMut(&Statement, &[Guard]),
    ) {
        for statement in block {
            visit(statement, guards);
            for (inner, truth) in statement.blocks().zip([true, false]) {
                let outer = guards.len();
                if let Statement::If { condition, .. } = *statement {
                    guards.push((self.first(condition), truth));
                }
                self.guarded(inner, guards, visit);
                guards.truncate(outer);
            }
        }
    }
}
