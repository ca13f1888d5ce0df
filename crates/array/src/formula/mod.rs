//! What a fused kernel computes for one item, and its translation to the kernel compiler's IR.
//!
//! A formula says nothing of sizes, offsets or the values of numbers, so one kernel serves a whole loop.

mod complex;
mod half;
mod lower;
mod real;

use std::fmt;
use std::sync::{Arc, OnceLock};

use anabranch_base::ElementType;
use anabranch_devices::tiered::Tiered;
use rustc_hash::FxHashMap;

use crate::op::Op;
pub use lower::{Lowering, Parts};

/// One value of an item. Operands are the positions of earlier terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// The element of the array at this position.
    Load(u16),
    /// The number at this position.
    Number(u16),
    Cast(ElementType, u16),
    /// Computes in this type. Operands that it does not take are 0.
    Apply(Op, ElementType, [u16; 3]),
}

/// How an array's elements follow each other along the fastest axis of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Adjacent,
    Same,
    Strided,
    /// It has no memory, and each element is its own offset.
    Counted,
}

impl Step {
    #[inline]
    pub fn of(element: ElementType, length: usize, stride: isize) -> Self {
        match stride {
            _ if stride == element.size() as isize || length == 1 => Self::Adjacent,
            0 => Self::Same,
            _ => Self::Strided,
        }
    }
}

/// An item loads all that it needs before it stores anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Formula {
    /// 1 or 3, for the launch and for each array.
    pub axes: usize,
    pub arrays: Vec<(ElementType, Step)>,
    pub numbers: Vec<ElementType>,
    pub terms: Vec<Term>,
    /// An array, and the term that goes there.
    pub stores: Vec<(u16, u16)>,
}

/// A formula, with its code once that is needed.
pub struct Kernel {
    pub formula: Formula,
    /// In additions, for one item.
    pub cost: u32,
    code: OnceLock<Arc<Tiered>>,
}

impl Kernel {
    #[inline]
    pub fn code(&self) -> &Arc<Tiered> {
        (self.code).get_or_init(|| Tiered::new(lower::lower(&self.formula)).into())
    }

    /// A guess at the time that the interpreter takes.
    #[inline]
    pub fn interpreted_nanos(&self, items: usize) -> u64 {
        let steps = u64::from(self.cost) + self.formula.arrays.len() as u64;
        100 + steps * (50 + items as u64 / 8)
    }
}

/// Each formula's one kernel.
#[derive(Default)]
pub struct Kernels(pub FxHashMap<Formula, Arc<Kernel>>);

impl Kernels {
    /// A program that never repeats itself must not have all its kernels kept.
    const MOST: usize = 2048;

    pub fn get(&mut self, formula: &Formula) -> Arc<Kernel> {
        if let Some(kernel) = self.0.get(formula) {
            return kernel.clone();
        } else if self.0.len() == Self::MOST {
            self.0.clear();
        }
        let cost = |term: &Term| match *term {
            Term::Apply(op, element, _) => op.cost(element),
            Term::Cast(..) => 1,
            _ => 0,
        };
        let kernel = Arc::new(Kernel {
            formula: formula.clone(),
            cost: formula.terms.iter().map(cost).sum(),
            code: OnceLock::new(),
        });
        self.0.insert(formula.clone(), kernel.clone());
        kernel
    }
}

/// Its operations, each once with its count.
impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut counts: Vec<(Op, usize)> = Vec::new();
        for term in &self.terms {
            if let Term::Apply(op, ..) = *term {
                match counts.iter_mut().find(|known| known.0 == op) {
                    Some(known) => known.1 += 1,
                    None => counts.push((op, 1)),
                }
            }
        }
        let words = counts.iter().map(|&(op, count)| match count {
            1 => op.name().to_owned(),
            _ => format!("{} ×{count}", op.name()),
        });
        let is_fill = !self.terms.iter().any(|term| matches!(term, Term::Load(_)));
        match counts.is_empty() {
            true => f.write_str(if is_fill { "fill" } else { "copy" }),
            false => f.write_str(&Vec::from_iter(words).join(", ")),
        }
    }
}
