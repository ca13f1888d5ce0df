//! What a loop that was lifted out of a sequential program promises, and what it asks for.

use super::{ArrayId, Label, Program, Statement, any};

/// Such a program is for one item on the CPU, where a failed check ends the call at once. So its accesses
/// are all marked as proven, and the checks that guard them are statements which come before them.
///
/// It leaves by a *stop*: a block with no branches, which stores its results and ends in a check of `false`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lifted {
    /// The loop whose turns are shared among threads. Without one, a failed check has to leave memory as
    /// running the statements in order would.
    pub parallel: Option<Label>,
    /// Loops, and the arrays of which no turn touches an element that another stores.
    pub independent: Vec<(Label, Vec<ArrayId>)>,
    /// The loops whose sums and products of floats may be taken in any order.
    pub reordered: Vec<Label>,
    /// The arrays that stand for all of memory, and whose lengths mean nothing.
    pub flat: Vec<ArrayId>,
}

impl Lifted {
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
}

impl Statement {
    pub(crate) fn is_check(&self) -> bool {
        matches!(self, Self::Check(..) | Self::Bound { .. })
    }
}
