//! The arguments of an entry function, which the emitter and the launchers both take from here.

use super::Language;
use crate::ParameterType;
use crate::ir::{Program, SiteId};
use crate::launch::{Fault, REPORTED_AXES};

/// One of the 64-bit integers that an entry function takes after its pointers. An array or a scalar
/// is named by the position of its parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// The one at this index of [`Report::guards`].
    Guards(usize),
    /// In OpenCL, which takes no pointer into a buffer: the bytes from its start to an array's first
    /// element.
    Offset(usize),
    /// The length of an array's axis.
    Length(usize, usize),
    /// The stride of an array's axis, in elements and of any sign.
    Stride(usize, usize),
    /// The bits of one part of a scalar, as in a [`Constant`](crate::Constant).
    Scalar(usize, usize),
    /// The one at this index of [`Dispatch::words`](super::Dispatch::words).
    Grid(usize),
}

/// The names of [`Dispatch::words`](super::Dispatch::words) in the source.
pub(super) const GRID_WORDS: [&str; 10] = [
    "dimensions",
    "extent0",
    "extent1",
    "extent2",
    "size0",
    "size1",
    "size2",
    "first0",
    "first1",
    "first2",
];

/// The entry function's words, in order.
pub fn words(program: &Program, language: Language) -> Vec<Word> {
    let mut words = vec![Word::Guards(0), Word::Guards(1)];
    words.extend((0..GRID_WORDS.len()).map(Word::Grid));
    for (position, parameter) in program.signature.parameters.iter().enumerate() {
        match *parameter {
            ParameterType::Scalar(element) => {
                words.extend((0..element.parts()).map(|part| Word::Scalar(position, part)));
            }
            ParameterType::Array {
                axes, unit_stride, ..
            } => {
                words.extend((language == Language::OpenCl).then_some(Word::Offset(position)));
                words.extend((0..axes).map(|axis| Word::Length(position, axis)));
                let strided = (0..axes).filter(|&axis| Some(axis) != unit_stride);
                words.extend(strided.map(|axis| Word::Stride(position, axis)));
            }
        }
    }
    words
}

/// The name in the source of the pointer to the array at `position`.
pub(super) fn pointer_name(position: usize) -> String {
    format!("p{position}")
}

impl Word {
    /// Its name in the source.
    pub(super) fn name(self) -> String {
        match self {
            Self::Guards(word) => format!("guards{word}"),
            Self::Offset(position) => format!("p{position}_offset"),
            Self::Length(position, axis) => format!("p{position}_length{axis}"),
            Self::Stride(position, axis) => format!("p{position}_stride{axis}"),
            Self::Scalar(position, part) => format!("p{position}_part{part}"),
            Self::Grid(word) => GRID_WORDS[word].into(),
        }
    }
}

pub(super) const SLOT_BITS: usize = 12;
const SLOTS_IN_A_WORD: usize = 64 / SLOT_BITS;

/// Where the first item to fault says so, on a little-endian device. It starts as zeros.
///
/// The item claims the first word, by exchanging in its site plus one, and then writes its indices.
///
/// Reports lie in a table, whose first is only a flag that any other has been claimed. A launch names
/// its own, and as its *guards* those of earlier launches whose results it uses. If a guard has been
/// claimed, it claims its own and does nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Report(pub [u64; 1 + REPORTED_AXES]);

impl Report {
    /// How many a table holds.
    pub const SLOTS: usize = 1 << SLOT_BITS;
    /// The most guards of a launch.
    pub const MOST_GUARDS: usize = 2 * SLOTS_IN_A_WORD - 1;

    /// The [`Word::Guards`] of a launch, from its own slot and then those of its guards.
    pub fn guards(slots: impl IntoIterator<Item = u16>) -> [u64; 2] {
        let mut words = [0; 2];
        for (position, slot) in slots.into_iter().enumerate() {
            let shift = SLOT_BITS * (position % SLOTS_IN_A_WORD);
            words[position / SLOTS_IN_A_WORD] |= u64::from(slot) << shift;
        }
        words
    }

    /// The fault, if there was one.
    pub fn fault(self) -> Option<Fault> {
        let [claim, index @ ..] = self.0;
        let site = SiteId((claim as u32).checked_sub(1)?);
        Some(Fault { site, index })
    }
}
