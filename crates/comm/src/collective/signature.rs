//! What the members of a collective have to agree on.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::operator::OpCode;
use crate::array::Form;

/// The fingerprint of a call. It is the description itself, so that a mismatch can show both sides.
#[derive(Serialize, Deserialize)]
pub(super) enum Signature {
    Barrier,
    Group(String),
    Layout,
    Compare,
    Broadcast { root: usize },
    Scatter { root: usize, cut: Cut },
    Gather { root: usize, cut: Cut },
    Halos { cut: Cut, widths: Vec<usize> },
    AllGather(Joining),
    AllToAll { split: usize, concat: usize },
    AllReduce(OpCode, Form),
    ReduceScatter(OpCode, Form),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Cut {
    Slabs,
    Own,
    Layout {
        digest: u64,
        shape: Option<Vec<usize>>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Joining {
    Concat(usize),
    NewAxis(usize),
    MetaShape(Vec<usize>),
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Barrier => write!(f, "barrier"),
            Self::Group(grouping) => write!(f, "group with {grouping}"),
            Self::Layout => write!(f, "layout"),
            Self::Compare => write!(f, "a comparison of submitted tasks"),
            Self::Broadcast { root } => write!(f, "broadcast from root {root}"),
            Self::Scatter { root, cut } => write!(f, "scatter from root {root} by {cut}"),
            Self::Gather { root, cut } => write!(f, "gather to root {root} by {cut}"),
            Self::Halos { cut, widths } => {
                write!(f, "exchange_halos of widths {widths:?} by {cut}")
            }
            Self::AllGather(Joining::Concat(axis)) => write!(f, "all_gather along axis {axis}"),
            Self::AllGather(Joining::NewAxis(axis)) => write!(f, "all_gather on a new axis {axis}"),
            Self::AllGather(Joining::MetaShape(shape)) => {
                write!(f, "all_gather to the meta shape {shape:?}")
            }
            Self::AllToAll { split, concat } => {
                write!(
                    f,
                    "all_to_all that splits axis {split} and joins axis {concat}"
                )
            }
            Self::AllReduce(op, form) => write!(f, "all_reduce ({op}) of {form}"),
            Self::ReduceScatter(op, form) => write!(f, "reduce_scatter ({op}) of {form}"),
        }
    }
}

impl fmt::Display for Cut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Slabs => write!(f, "slabs"),
            Self::Own => write!(f, "each rank's bounds"),
            Self::Layout { digest, shape } => {
                write!(f, "layout {:08x}", digest >> 32)?;
                (shape.iter()).try_for_each(|shape| write!(f, " of the shape {shape:?}"))
            }
        }
    }
}
