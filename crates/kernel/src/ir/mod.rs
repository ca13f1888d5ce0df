//! The intermediate representation: one function for one item, typed, structured and flat.
//!
//! Calls are inlined, and tuples and complex numbers are taken apart.
//! Every operation is defined for every input, so all back ends give the same bits, except
//! for the payload and sign of a NaN.
//!
//! A *value* is computed once, by the statement that defines it, and is visible to the rest of that
//! block and the blocks inside it. A *variable* has the same scope and can be set again.
//!
//! # Faults
//!
//! An item that fails a check records a [`Fault`](crate::launch::Fault) and goes on: its load or
//! atomic gives zero, and its store does nothing. It leaves any loop without a barrier at the next
//! iteration at the latest. It still reaches every barrier, and its whole group leaves a loop with
//! a barrier together. Items that have not started may never start. After a fault the contents of
//! written arrays are unspecified, but nothing outside them is ever touched.

mod builder;
mod counted;
mod lanes;
mod lifted;
mod numpy;
mod operands;
mod operation;
mod races;
pub(crate) mod uniformity;
mod updates;
mod validate;

use std::collections::HashMap;

pub use builder::Builder;
pub use counted::Counted;
pub use lifted::Lifted;
pub use numpy::NumPy;
pub use operands::walk_mut;
pub use operation::{Atomic, Binary, Comparison, Id, Maths, Operation, Unary};
pub use updates::Updates;
pub use validate::{Invalid, Kernel};

use crate::{ElementType, Line, Signature, Type};

macro_rules! indices {
    ($(#[doc = $doc:literal] $name:ident,)*) => {$(
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl $name {
            /// Its position in its table.
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

indices! {
    /// An index into [`Program::values`].
    ValueId,
    /// An index into [`Program::variables`].
    VariableId,
    /// An index into [`Program::arrays`].
    ArrayId,
    /// An index into [`Program::sites`].
    SiteId,
    /// Names one [`Statement::Block`] or [`Statement::Loop`]. No two have the same.
    Label,
}

/// A kernel that has not been validated. Back ends take a [`Kernel`].
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    /// The user's name for it, which may be any text.
    pub name: String,
    /// What it is specialised on.
    pub signature: Signature,
    /// The user's name for each parameter.
    pub parameter_names: Vec<String>,
    /// The array parameters, in their order, then the shared and local arrays.
    pub arrays: Vec<Array>,
    /// The type of each value.
    pub values: Vec<Type>,
    /// The type of each variable.
    pub variables: Vec<Type>,
    /// What errors say of each access, check and barrier.
    pub sites: Vec<Site>,
    /// Whether a launch that shuffles must have groups of a multiple of
    /// [`SHUFFLE_WIDTH`](crate::launch::SHUFFLE_WIDTH) items.
    pub whole_runs: bool,
    /// What else is known of its launches.
    pub assumptions: Assumptions,
    /// Set if it is a loop of a sequential program, and not a kernel.
    pub lifted: Option<Lifted>,
    /// An item is done when it leaves this.
    pub body: Vec<Statement>,
}

/// What the code of a [finished](crate::passes::finish) kernel is made for. By default that is any launch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assumptions {
    /// The size of every group.
    pub group_size: Option<[u64; 3]>,
    /// How many dimensions the launches name.
    pub dimensions: Option<u8>,
    /// Whether all global sizes, and all offsets into arrays, are below [`Self::SMALL`].
    pub is_small: bool,
    /// Whether so few items are neighbours that lanes of items would idle. Only speed depends on it.
    pub is_narrow: bool,
    /// The counted loops that make only a few turns. Likewise.
    pub short_loops: Vec<Label>,
}

impl Assumptions {
    /// Twice this fits an `I32`.
    pub const SMALL: u64 = 1 << 30;
}

impl Program {
    /// The bits of each value that is a literal.
    pub(crate) fn constants(&self) -> HashMap<ValueId, u64> {
        let mut constants = HashMap::new();
        walk(&self.body, &mut |statement| {
            if let Statement::Let(value, Operation::Constant(constant)) = *statement {
                constants.insert(value, constant.bits);
            }
        });
        constants
    }

    /// For each array, whether any statement may change it.
    pub fn written(&self) -> Vec<bool> {
        let mut written = vec![false; self.arrays.len()];
        walk(&self.body, &mut |statement| {
            if let Statement::Store(place, _) | Statement::Atomic { place, .. } = statement {
                written[place.array.index()] = true;
            }
        });
        written
    }
}

/// Something that can be indexed.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// The user's name for it.
    pub name: String,
    /// What it holds. A `Bool` is a byte, 0 or 1.
    pub element: ElementType,
    /// Where it lives.
    pub space: Space,
    /// Its maker vouches that no load from it races with a change. So the items of a group that load
    /// one element together get one value, and a barrier may depend on that.
    pub is_uniform: bool,
}

/// Where an array lives. Fixed shapes are in row-major order, and not empty.
#[derive(Clone, Debug, PartialEq)]
pub enum Space {
    /// The parameter at this position.
    Parameter(usize),
    /// One for each group, with unspecified contents at first.
    Shared(Vec<usize>),
    /// One for each item. The front end stores every element before it loads any.
    Local(Vec<usize>),
}

/// A statement that can fail, or that a checker may have to name.
#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    /// Where the user wrote it.
    pub line: Line,
    /// What it is.
    pub kind: SiteKind,
}

/// What a [`Site`] is.
#[derive(Clone, Debug, PartialEq)]
pub enum SiteKind {
    /// An access to this array.
    Access(ArrayId),
    /// A check, and what its failure means, such as "integer division by zero".
    Check(String),
    /// A test of an index into the view that has this name.
    Bound(String),
    /// A barrier or a shuffle.
    Barrier,
}

/// One part of one element. Each index is checked against its axis, as an unsigned number.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// The array.
    pub array: ArrayId,
    /// A `U64` for each axis.
    pub indices: Vec<ValueId>,
    /// 1 for the imaginary part of a complex element, and otherwise 0.
    pub part: u8,
    /// For errors.
    pub site: SiteId,
    /// A bit for each axis whose index needs no check, in the launches that the program is for.
    /// Only the last passes set them, such as [`finish`](crate::passes::finish).
    pub proven: u64,
}

impl Place {
    /// Each axis whose index has to be checked, and that index.
    pub fn checked(&self) -> impl Iterator<Item = (usize, ValueId)> {
        let all = self.indices.iter().copied().enumerate();
        all.filter(|(axis, _)| self.proven >> axis & 1 == 0)
    }
}

/// One step of an item.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Statement {
    /// Defines a value, with no other effect.
    Let(ValueId, Operation),
    /// Starts a variable's scope, and gives it its first value.
    Declare(VariableId, ValueId),
    /// Gives a variable another value.
    Set(VariableId, ValueId),
    /// Defines a value from memory.
    Load(ValueId, Place),
    /// Writes a value to memory.
    Store(Place, ValueId),
    /// Combines `operand` into a 32- or 64-bit place that is not local, indivisibly and in relaxed
    /// order. Defines `old`.
    Atomic {
        old: ValueId,
        place: Place,
        operation: Atomic,
        operand: ValueId,
    },
    /// Faults unless the `Bool` is true.
    Check(ValueId, SiteId),
    /// Faults unless `index < length`. Both are `U64`.
    Bound {
        index: ValueId,
        length: ValueId,
        site: SiteId,
    },
    /// Runs one of two blocks.
    If {
        condition: ValueId,
        then: Vec<Statement>,
        otherwise: Vec<Statement>,
    },
    /// Runs once, unless it is left sooner. `continue` and `return` leave one of these.
    Block(Label, Vec<Statement>),
    /// Runs again and again until it is left.
    Loop(Label, Vec<Statement>),
    /// Leaves an enclosing block or loop. It is the last statement of its own block.
    Exit(Label),
    /// Waits for the whole group, and makes its earlier writes, to any array, visible to the group.
    /// All items of a group reach it together or not at all.
    Barrier(SiteId),
    /// Keeps this item's earlier accesses before its later ones, as other items see them.
    Fence,
    /// Defines `result` as the `value` of another item: number `lane` (a `U64`, modulo the width)
    /// of this item's run of [`SHUFFLE_WIDTH`](crate::launch::SHUFFLE_WIDTH) items. It is reached as
    /// a barrier is, but orders no memory. A lane beyond the group's end gives zero.
    Shuffle {
        result: ValueId,
        value: ValueId,
        lane: ValueId,
        site: SiteId,
    },
}

/// Whether a statement of `block`, or one inside those, passes `test`.
pub fn any(block: &[Statement], test: impl Fn(&Statement) -> bool) -> bool {
    let mut found = false;
    walk(block, &mut |statement| found |= test(statement));
    found
}

/// Calls `visit` on each statement of `block`, and after each on those inside it.
pub fn walk<'a>(block: &'a [Statement], visit: &mut impl FnMut(&'a Statement)) {
    for statement in block {
        visit(statement);
        statement.blocks().for_each(|inner| walk(inner, visit));
    }
}
