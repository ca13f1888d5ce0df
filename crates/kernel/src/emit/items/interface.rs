//! The arguments of an entry function, which the emitter and the launchers both take from here.

use crate::ParameterType;
use crate::ir::{Program, SiteId};
use crate::launch::{Fault, REPORTED_AXES};

/// One argument: a pointer to device memory, or else a 64-bit integer. An array or a scalar is
/// named by the position of its parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// Points to a [`Report`].
    Report,
    /// Points to the first element of an array.
    Array(usize),
    /// The length of an array's axis.
    Length(usize, usize),
    /// The stride of an array's axis, in elements and of any sign.
    Stride(usize, usize),
    /// The bits of one part of a scalar, as in a [`Constant`](crate::Constant).
    Scalar(usize, usize),
    /// The word at this index of [`Dispatch::words`](super::Dispatch::words).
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

/// The entry function's arguments, in order.
pub fn slots(program: &Program) -> Vec<Slot> {
    let mut slots = vec![Slot::Report];
    slots.extend((0..GRID_WORDS.len()).map(Slot::Grid));
    for (position, parameter) in program.signature.parameters.iter().enumerate() {
        match *parameter {
            ParameterType::Scalar(element) => {
                slots.extend((0..element.parts()).map(|part| Slot::Scalar(position, part)));
            }
            ParameterType::Array {
                axes, unit_stride, ..
            } => {
                slots.push(Slot::Array(position));
                slots.extend((0..axes).map(|axis| Slot::Length(position, axis)));
                let strided = (0..axes).filter(|&axis| Some(axis) != unit_stride);
                slots.extend(strided.map(|axis| Slot::Stride(position, axis)));
            }
        }
    }
    slots
}

impl Slot {
    /// Its name in the source.
    pub(super) fn name(self) -> String {
        match self {
            Self::Report => "report".into(),
            Self::Array(position) => format!("p{position}"),
            Self::Length(position, axis) => format!("p{position}_length{axis}"),
            Self::Stride(position, axis) => format!("p{position}_stride{axis}"),
            Self::Scalar(position, part) => format!("p{position}_part{part}"),
            Self::Grid(word) => GRID_WORDS[word].into(),
        }
    }
}

/// Where the first item to fault says so, on a little-endian device. It starts as zeros.
///
/// The item claims the first word, by exchanging in its site plus one, and then writes its indices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Report(pub [u64; 1 + REPORTED_AXES]);

impl Report {
    /// The fault, if there was one.
    pub fn fault(self) -> Option<Fault> {
        let [claim, index @ ..] = self.0;
        let site = SiteId((claim as u32).checked_sub(1)?);
        Some(Fault { site, index })
    }
}
