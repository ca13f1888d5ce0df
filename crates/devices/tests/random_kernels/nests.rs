//! Random loop nests, with the indices of real ones: shifted, wrapped and clamped counters. They meet
//! the range analysis, lane loops, bends and tiles, which wild indices seldom do.

use anabranch_kernel::Signature;
use anabranch_kernel::Type::{self, *};
use anabranch_kernel::ir::Binary::*;
use anabranch_kernel::ir::Comparison::*;
use anabranch_kernel::ir::{ArrayId, Builder, Id, Operation, ValueId, VariableId};
use anabranch_kernel::launch::Grid;

use crate::data::Input;
use crate::random::Random;
use crate::shorthand::Shorthand;
use crate::statements::Case;

const INPUT: ArrayId = ArrayId(0);
const OUTPUT: ArrayId = ArrayId(1);
/// Has a row for each item, and in it an element for each variable.
const RESULTS: ArrayId = ArrayId(2);
const VARIABLES: usize = 2;

struct Nest {
    b: Builder,
    random: Random,
    ty: Type,
    side: i64,
    /// The id if there are several items, and then the counters from the outermost in.
    counters: Vec<ValueId>,
    is_serial: bool,
    variables: Vec<VariableId>,
}

/// One item runs the whole nest, or else each row has an item, which stores only to that row.
pub fn case(seed: u64) -> Case {
    let mut random = Random(seed);
    let (ty, side) = (
        random.pick(&[F32, F32, F64, I32, I64, U8]),
        random.pick(&[9, 20, 41, 70]),
    );
    let is_serial = !random.one_in(3);
    let inputs = [side, side, VARIABLES].map(|columns| Input::Array {
        element: ty.into(),
        shape: vec![side, columns],
        step: 1,
    });
    let parameters = inputs.iter().map(Input::parameter).collect();
    let mut b = Builder::new(
        "nest",
        Signature {
            parameters,
            grouped: false,
        },
    );
    let id = b.id(Id::Global, 0);
    let counters = Vec::from_iter((!is_serial).then(|| b.cast(id, I64)));
    let mut nest = Nest {
        b,
        random,
        ty,
        side: side as i64,
        counters,
        is_serial,
        variables: Vec::new(),
    };
    for _ in 0..VARIABLES {
        let first = nest.b.constant(ty, nest.random.bits(ty));
        nest.variables.push(nest.b.declare(first));
    }
    nest.count();
    for (position, variable) in (0..).zip(nest.variables) {
        let (column, result) = (nest.b.u64(position), nest.b.get(variable));
        nest.b.store(RESULTS, &[id, column], result);
    }
    let items = [if is_serial { 1 } else { side as u64 }, 1, 1];
    Case {
        kernel: nest.b.finish().unwrap(),
        grid: Grid::Items {
            dimensions: 1,
            items,
        },
        inputs: inputs.into(),
    }
}

impl Nest {
    fn integer(&mut self, number: i64) -> ValueId {
        self.b.constant(I64, number as u64)
    }

    /// Runs `write` on a builder that a method of [`Shorthand`] has lent.
    fn inside(&mut self, b: &mut Builder, write: impl FnOnce(&mut Self)) {
        std::mem::swap(&mut self.b, b);
        write(self);
        std::mem::swap(&mut self.b, b);
    }

    fn count(&mut self) {
        let start = match self.counters.last() {
            Some(&outer) if self.random.one_in(4) => self.b.binary(Max, outer, self.counters[0]),
            _ => self.integer(2),
        };
        let short = if self.random.one_in(12) { -1 } else { 2 };
        let end = self.integer(self.side - short);
        let mut b = self.b.clone();
        b.count(start, end, |b, counter, _| {
            self.inside(b, |nest| {
                nest.counters.push(counter);
                let goes_deeper = nest.counters.len() < nest.random.pick(&[2, 2, 2, 3]);
                for _ in 0..nest.random.below(2) + usize::from(!goes_deeper) {
                    nest.statement();
                }
                if goes_deeper {
                    nest.count();
                }
                nest.counters.pop();
            });
        });
        self.b = b;
    }

    fn statement(&mut self) {
        let (term, variable) = (self.term(), self.random.pick(&self.variables));
        let (total, kind) = (self.b.get(variable), self.random.below(9));
        let combined = match kind {
            0 => self.b.binary(Add, total, term),
            1 => self
                .b
                .binary(self.random.pick(&[Min, Max, Subtract]), total, term),
            2 => {
                let (low, high) = self.random.pick(&[(total, term), (term, total)]);
                let is_better = self.b.compare(Less, low, high);
                self.b.select(is_better, term, total)
            }
            3 => {
                let (other, mut b) = (self.term(), self.b.clone());
                let holds = b.compare(Less, term, other);
                b.when(holds, |b| self.inside(b, Self::statement));
                return self.b = b;
            }
            _ => {
                let place = self.place(OUTPUT);
                return self.b.store(OUTPUT, &place, term);
            }
        };
        self.b.set(variable, combined);
    }

    fn term(&mut self) -> ValueId {
        let array = self.random.pick(&[INPUT, INPUT, OUTPUT]);
        let place = self.place(array);
        let element = self.b.load(array, &place);
        match self.random.below(6) {
            0 => {
                let other = self.term();
                self.b
                    .binary(self.random.pick(&[Add, Multiply, Min]), element, other)
            }
            // Zeros of both signs, of which the first must win.
            1 => {
                let zero = self.b.constant(self.ty, 0);
                self.b.binary(Multiply, element, zero)
            }
            _ => element,
        }
    }

    fn place(&mut self, array: ArrayId) -> [ValueId; 2] {
        let [first, last] = [self.counters[0], self.counters[self.counters.len() - 1]];
        let [mut row, mut column] = [first, last];
        if self.random.one_in(4) {
            [row, column] = [(); 2].map(|()| self.random.pick(&self.counters));
        }
        let row = if array == OUTPUT && !self.is_serial {
            first
        } else {
            self.index(row)
        };
        [row, self.index(column)].map(|index| self.b.cast(index, U64))
    }

    fn index(&mut self, counter: ValueId) -> ValueId {
        let (side, last, zero) = (
            self.integer(self.side),
            self.integer(self.side - 1),
            self.integer(0),
        );
        let [near, far] = [2, 9].map(|most| self.random.below(2 * most + 1) as i64 - most as i64);
        let [near, far] = [near, far].map(|shift| {
            let shift = self.integer(shift);
            self.b.binary(Add, counter, shift)
        });
        match self.random.below(16) {
            0 => self.b.binary(Modulo, far, side),
            1 => {
                let before = self.b.binary(Min, far, last);
                self.b.binary(FromEnd, before, side)
            }
            2 => {
                let raised = self.b.binary(Max, far, zero);
                self.b.binary(Min, raised, last)
            }
            3 => {
                let (natural, fits) = (self.b.cast(far, U64), self.b.cast(side, U64));
                let is_inside = self.b.compare(Less, natural, fits);
                self.b.define(I64, Operation::Select(is_inside, far, zero))
            }
            4 => self.b.binary(Subtract, last, counter),
            5 | 6 if self.is_serial => near,
            _ => counter,
        }
    }
}
