//! Runs a small element-wise statement at once, with the kernel that a record of it alone would get.
#![allow(unsafe_code)]

use anabranch_base::ElementType;
use smallvec::SmallVec;

use super::Context;
use super::elementwise::{Spread, Spreads};
use crate::buffer::View;
use crate::formula::{Formula, Term};
use crate::layout::{Shape, collapse};
use crate::op::Op;
use crate::run::launch::{Access, call, kernel_axes};

/// What a kernel needs to know of an operand.
#[derive(Clone, Copy)]
enum Kind {
    Number(ElementType),
    /// The array at this position. The first is the target.
    Array(usize),
}

impl Context {
    /// The views are ready, and one that overlaps the target is the same.
    #[inline]
    pub(super) fn map_now(
        &mut self,
        op: Op,
        element: ElementType,
        spreads: Spreads,
        target: &View,
    ) {
        let mut arrays = SmallVec::<[(usize, Access); 4]>::new();
        let (mut kinds, mut numbers) = (
            SmallVec::<[Kind; 3]>::new(),
            SmallVec::<[[u64; 2]; 3]>::new(),
        );
        arrays.push((
            target.address().expose_provenance(),
            Access::of(0, target.layout.clone()),
        ));
        for spread in spreads {
            kinds.push(match spread {
                Spread::Number(number) => {
                    numbers.push(number.bits);
                    Kind::Number(number.element)
                }
                Spread::View(view, layout)
                    if view.shares_with(target) && layout.is_same(&target.layout) =>
                {
                    Kind::Array(0)
                }
                Spread::View(view, layout) => {
                    arrays.push((view.address().expose_provenance(), Access::of(0, layout)));
                    Kind::Array(arrays.len() - 1)
                }
            });
        }
        let mut shape = Shape::from_slice(&target.layout.shape);
        if shape.len() != 1 {
            if !target.layout.is_row_major() {
                let order = target.layout.order();
                shape = order.iter().map(|&axis| shape[axis]).collect();
                for (_, array) in &mut arrays {
                    array.strides = order.iter().map(|&axis| array.strides[axis]).collect();
                }
            }
            collapse(&mut shape, &mut arrays, |array| &mut array.1.strides);
        }

        let describe = |at: usize| (arrays[at].1.element, arrays[at].1.step(&shape));
        let byte = |kind: &Kind| match *kind {
            Kind::Number(element) => element as u64,
            Kind::Array(at) => {
                describe(at).0 as u64 | (describe(at).1 as u64) << 4 | (1 + at.min(1) as u64) << 6
            }
        };
        let head = [
            op as u64,
            element as u64,
            kernel_axes(&shape) as u64,
            byte(&Kind::Array(0)),
        ];
        let key = head
            .into_iter()
            .chain(kinds.iter().map(byte))
            .fold(1, |key, byte| key << 8 | byte);
        let kernel = self.direct.entry(key).or_insert_with(|| {
            let formula = Formula {
                axes: kernel_axes(&shape),
                arrays: (0..arrays.len()).map(describe).collect(),
                ..Formula::default()
            };
            self.kernels.get(&with_terms(formula, op, element, &kinds))
        });
        let folder = || Some(self.host.runtime().ok()?.cache_folder()?.into());
        self.tuning
            .compile
            .attend(kernel, target.layout.size(), folder);
        let arrays = arrays.iter().map(|(address, array)| (*address, array));
        // SAFETY: the formula was made from arrays like these, and only their context writes them.
        unsafe { call(kernel, &shape, arrays, numbers.into_iter()) }
    }
}

#[cold]
fn with_terms(mut formula: Formula, op: Op, element: ElementType, kinds: &[Kind]) -> Formula {
    let mut push = |term: Term, from: ElementType, to: ElementType| {
        formula.terms.push(term);
        let last = formula.terms.len() as u16 - 1;
        formula
            .terms
            .extend((from != to).then_some(Term::Cast(to, last)));
        formula.terms.len() as u16 - 1
    };
    let mut operands = [0; 3];
    for (position, (kind, operand)) in kinds.iter().zip(&mut operands).enumerate() {
        let (term, from) = match *kind {
            Kind::Array(at) => (Term::Load(at as u16), formula.arrays[at].0),
            Kind::Number(element) => {
                formula.numbers.push(element);
                (Term::Number(formula.numbers.len() as u16 - 1), element)
            }
        };
        *operand = push(term, from, op.operand(position, element));
    }
    let result = push(
        Term::Apply(op, element, operands),
        op.result(element),
        formula.arrays[0].0,
    );
    formula.stores.push((0, result));
    formula
}
