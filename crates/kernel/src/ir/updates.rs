//! What a kernel does with the values that its arrays have before it stores to them.

use std::collections::{HashMap, HashSet};

use super::{ArrayId, Binary, Id, Operation, Place, Program, Space, Statement, ValueId, walk};

/// How a value differs among the items of a launch.
#[derive(Clone, Copy, PartialEq)]
enum Spread {
    Same,
    /// No two items along this dimension have the same.
    Distinct(u8),
    Other,
}

/// What is known of one value.
#[derive(Clone, Copy)]
struct Facts<'a> {
    spread: Spread,
    /// It is like `flags[k] | 1`: a choice between this element and values that all items share.
    choice_of: Option<(ArrayId, &'a [ValueId])>,
}

/// The stores that may lose another item's update of the same element.
#[derive(Clone, Debug, Default)]
pub struct Updates {
    /// The array and the value of each.
    stores: HashSet<(ArrayId, ValueId)>,
    /// Those whose element is the same for all items.
    fixed: HashSet<(ArrayId, ValueId)>,
    /// For each dimension, whether two items along it may meet at one of the stores.
    may_meet: [bool; 3],
}

impl Updates {
    /// Finds those of `program`. One that may build a lock from its atomics has none.
    pub fn of(program: &Program) -> Self {
        let mut updates = Self::default();
        if program.may_lock() {
            return updates;
        }
        let (facts, mut loaded) = (facts(program), HashMap::<_, HashSet<_>>::new());
        walk(&program.body, &mut |statement| {
            if let Statement::Load(_, place) = statement
                && !matches!(program.arrays[place.array.index()].space, Space::Local(_))
            {
                loaded
                    .entry(place.array)
                    .or_default()
                    .insert(&place.indices);
            }
        });
        let mut first_indices = HashMap::new();
        walk(&program.body, &mut |statement| {
            if let Statement::Store(Place { array, indices, .. }, value) = statement
                && let stored = facts[value.index()]
                && let Some(read_at) = loaded.get(array)
                && stored.spread != Spread::Same
                && stored.choice_of != Some((*array, indices))
            {
                updates.stores.insert((*array, *value));
                if (indices.iter()).all(|index| facts[index.index()].spread == Spread::Same) {
                    updates.fixed.insert((*array, *value));
                }
                let is_alike = *first_indices.entry(*array).or_insert(indices) == indices
                    && read_at.iter().all(|&read| read == indices);
                for (dimension, may_meet) in (0..).zip(&mut updates.may_meet) {
                    let separates = |index: &ValueId| {
                        facts[index.index()].spread == Spread::Distinct(dimension)
                    };
                    *may_meet |= !(is_alike && indices.iter().any(separates));
                }
            }
        });
        updates
    }

    /// Whether two items of a launch of this size may meet at one of the stores.
    #[inline]
    pub fn may_meet(&self, size: [u64; 3]) -> bool {
        (0..3).any(|dimension| self.may_meet[dimension] && size[dimension] > 1)
    }

    /// Those whose element is the same for all items, if there are any.
    pub(crate) fn of_fixed_elements(&self) -> Option<Self> {
        let stores = self.fixed.clone();
        (!stores.is_empty()).then(|| Self {
            stores,
            ..self.clone()
        })
    }

    /// Whether the store of `value` to `array` is one of them.
    pub(crate) fn has(&self, array: ArrayId, value: ValueId) -> bool {
        self.stores.contains(&(array, value))
    }
}

fn facts(program: &Program) -> Vec<Facts<'_>> {
    let unknown = Facts {
        spread: Spread::Other,
        choice_of: None,
    };
    let mut facts = vec![unknown; program.values.len()];
    walk(&program.body, &mut |statement| match *statement {
        Statement::Let(value, mut operation) => {
            let (ty, mut varying) = (program.values[value.index()], Vec::new());
            operation.visit_operands(|operand| {
                let Facts { spread, choice_of } = facts[operand.index()];
                varying.extend((spread != Spread::Same).then_some(choice_of));
            });
            varying.dedup();
            facts[value.index()] = Facts {
                spread: match spread(operation, |operand| facts[operand.index()].spread) {
                    // Rounding and narrowing bring different numbers together.
                    Spread::Distinct(_) if !ty.is_integer() || ty.size() < 4 => Spread::Other,
                    spread => spread,
                },
                choice_of: match varying[..] {
                    [only] if chooses(operation) => only,
                    _ => None,
                },
            };
        }
        Statement::Load(value, ref place) => {
            facts[value.index()].choice_of = Some((place.array, &place.indices[..]));
        }
        _ => {}
    });
    facts
}

fn chooses(operation: Operation) -> bool {
    matches!(
        operation,
        Operation::Binary(Binary::Or | Binary::And | Binary::Min | Binary::Max, ..)
            | Operation::Compare(..)
            | Operation::Select(..)
            | Operation::Cast(_)
    )
}

/// Integers that wrap, and a factor of zero, are left to the checker.
fn spread(mut operation: Operation, of: impl Fn(ValueId) -> Spread) -> Spread {
    match operation {
        Operation::Id(Id::Global, dimension) => Spread::Distinct(dimension),
        Operation::Id(Id::Local | Id::Group, _) | Operation::Get(_) => Spread::Other,
        Operation::Cast(a) => of(a),
        Operation::Binary(Binary::Add | Binary::Subtract | Binary::Multiply, a, b) => {
            match (of(a), of(b)) {
                (Spread::Same, other) | (other, Spread::Same) => other,
                _ => Spread::Other,
            }
        }
        Operation::Binary(Binary::FromEnd, a, b) if of(b) == Spread::Same => of(a),
        Operation::Select(_, a, b) if of(a) == of(b) && of(a) != Spread::Same => of(a),
        _ => {
            let mut is_same = true;
            operation.visit_operands(|operand| is_same &= of(*operand) == Spread::Same);
            if is_same { Spread::Same } else { Spread::Other }
        }
    }
}

impl Program {
    /// For each parameter, whether an item may read an element of it that it has not stored itself.
    pub fn needs_old_values(&self) -> Vec<bool> {
        let mut needed = vec![false; self.signature.parameters.len()];
        self.find_first_reads(&self.body, &mut HashSet::new(), &mut needed);
        needed
    }

    /// `stored` has the places that every path to `block` has stored to.
    fn find_first_reads<'a>(
        &self,
        block: &'a [Statement],
        stored: &mut HashSet<(ArrayId, &'a [ValueId], u8)>,
        needed: &mut [bool],
    ) {
        let key = |place: &'a Place| (place.array, &place.indices[..], place.part);
        let mut added = Vec::new();
        for statement in block {
            match statement {
                Statement::Store(place, _) if stored.insert(key(place)) => added.push(key(place)),
                Statement::Load(_, place) | Statement::Atomic { place, .. } => {
                    if let Space::Parameter(position) = self.arrays[place.array.index()].space {
                        needed[position] |= !stored.contains(&key(place));
                    }
                }
                _ => (statement.blocks())
                    .for_each(|inner| self.find_first_reads(inner, stored, needed)),
            }
        }
        for place in added {
            stored.remove(&place);
        }
    }
}
