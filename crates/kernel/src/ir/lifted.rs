//! What a loop that was lifted out of a sequential program promises, and what it asks for.

use super::{ArrayId, Binary, Builder, Comparison, Label, Place, Program, Statement, any};

/// Such a program is for one item on the CPU, where a failed check ends the call at once. So its accesses
/// are all marked as proven, and the checks that guard them are statements which come before them.
///
/// It leaves by a *stop*: a block with no branches, which stores its results in the first array and ends in a
/// check of `false`. An array with no elements still has room for one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lifted {
    /// The loop whose turns are shared among threads. Without one, a failed check has to leave memory as
    /// running the statements in order would.
    pub parallel: Option<Label>,
    /// Loops, and the arrays of which no turn touches an element that another stores.
    pub independent: Vec<(Label, Vec<ArrayId>)>,
    /// The loops whose sums and products of floats may be taken in any order.
    pub reordered: Vec<Label>,
    /// How many turns some loops are likely to make. Only speed depends on it.
    pub turns: Vec<(Label, u64)>,
    /// The arrays that stand for all of memory, and whose lengths mean nothing.
    pub flat: Vec<ArrayId>,
}

impl Lifted {
    /// The first arrays are its runner's, and their lengths mean nothing.
    const OWN_ARRAYS: usize = 2;

    /// Whether the turns of a loop never meet in `array`.
    pub fn is_independent(&self, label: Label, array: ArrayId) -> bool {
        (self.independent.iter()).any(|(known, arrays)| *known == label && arrays.contains(&array))
    }
}

impl Program {
    /// Whether `block` has a check that no later access may be moved above.
    pub(crate) fn is_guarded_by(&self, block: &[Statement]) -> bool {
        self.lifted.is_some() && any(block, Statement::is_check)
    }

    /// Whether `block` has a check at which memory has to be as its statements in order leave it.
    pub(crate) fn may_show_memory(&self, block: &[Statement]) -> bool {
        self.lifted
            .as_ref()
            .is_some_and(|lifted| match lifted.parallel {
                Some(_) => any(block, Statement::is_in_stop),
                None => any(block, Statement::is_check),
            })
    }

    /// Whether a load from `array` can be moved above its checks, once it is [clamped](Builder::clamp).
    pub(crate) fn can_clamp(&self, array: ArrayId) -> bool {
        let is_own = array.index() < Lifted::OWN_ARRAYS;
        (self.lifted.as_ref()).is_some_and(|lifted| !is_own && !lifted.flat.contains(&array))
    }
}

impl Builder {
    /// Keeps `place` within its array, or at the start of an empty one.
    pub(crate) fn clamp(&mut self, place: &mut Place) {
        let lengths = Vec::from_iter(
            (0..place.indices.len() as u8).map(|axis| self.length(place.array, axis)),
        );
        let (zero, one) = (self.u64(0), self.u64(1));
        let shortest = (lengths.iter()).fold(one, |least, &length| {
            self.binary(Binary::Min, least, length)
        });
        let is_empty = self.compare(Comparison::Equal, shortest, zero);
        for (index, length) in place.indices.iter_mut().zip(lengths) {
            let last = self.binary(Binary::Subtract, length, one);
            let last = self.select(is_empty, zero, last);
            *index = self.binary(Binary::Min, *index, last);
        }
    }
}

impl Statement {
    /// Whether it stores one of a stop's results.
    pub(crate) fn is_in_stop(&self) -> bool {
        matches!(self, Self::Store(place, _) if place.array == ArrayId(0))
    }

    pub(crate) fn is_check(&self) -> bool {
        matches!(self, Self::Check(..) | Self::Bound { .. })
    }
}
