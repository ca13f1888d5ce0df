//! Random nests of branches, loops and jumps, each written twice. One has barriers everywhere and
//! keeps views in variables. The other has no barriers, and keeps an offset for each view.

use anabranch_kernel::rust::random_bits;
use anabranch_kernel::syntax::Operator;
use anabranch_kernel::{Type as Scalar, check};

use crate::harness::{launch, one_group, signature};
use crate::trees::*;

/// The trace of each item's path, and a count that the group agrees on until a jump parts it.
const TRACE: &str = "a";
const COUNT: &str = "b";
/// A local array with a copy of this many elements of `x`, which start at the same number.
const COPY: &str = "c";
const COPIED: i32 = 4;

fn binary(a: impl IntoExpr, symbol: &str, b: impl IntoExpr) -> Expr {
    let operator = Operator::from_symbol(symbol).unwrap();
    node(Kind::Binary(operator, a.expr().boxed(), b.expr().boxed()))
}

fn me() -> Expr {
    cast(call!(local_id(node(Kind::Integer(0)))), Scalar::I64)
}

struct Writer {
    seed: u64,
    draws: u64,
    is_plain: bool,
    /// The enclosing loops and blocks, and whether each is a loop.
    labels: Vec<(String, bool)>,
}

impl Writer {
    fn below(&mut self, count: usize) -> usize {
        self.draws += 1;
        random_bits(self.seed, self.draws) as usize % count
    }

    /// From 0 to 2.
    fn small(&mut self) -> Expr {
        let source = match self.below(5) {
            0 => binary(TRACE, ">>", 3),
            1 => binary(me(), "+", COUNT),
            2 => at!("x", self.below(8) as i32),
            3 => COUNT.expr(),
            _ => 2.expr(),
        };
        call!(rem_euclid(source, 3))
    }

    fn view(&mut self) -> Expr {
        let (kind, other, start) = (self.below(5), ["p", "q"][self.below(2)], self.small());
        match (kind, self.is_plain) {
            (0, false) => call!(as_view("x")),
            (0, true) => 0.expr(),
            (1, false) => call!(slice_axis(COPY, 0, start, 1, 1)),
            (1, true) => binary(start, "+", COPIED),
            (2, false) => call!(index_axis(call!(reshaped("x", 4, 2)), 0, start)),
            (2, true) => binary(start, "*", 2),
            _ => other.expr(),
        }
    }

    fn block(&mut self, depth: usize) -> Expr {
        block(
            (0..1 + self.below(4))
                .map(|_| self.statement(depth))
                .collect(),
        )
    }

    fn labelled(&mut self, depth: usize, is_loop: bool) -> (Option<String>, Expr) {
        self.labels.push((format!("label{}", self.draws), is_loop));
        let body = self.block(depth - 1);
        (self.labels.pop().map(|(label, _)| label), body)
    }

    fn jump(&mut self) -> Expr {
        let (target, goes_on) = (self.below(self.labels.len() + 1), self.below(2) == 0);
        node(match self.labels.get(target).cloned() {
            Some((label, true)) if goes_on => Kind::Continue(Some(label)),
            Some((label, _)) => Kind::Break(Some(label), None),
            None => Kind::Return(None),
        })
    }

    fn statement(&mut self, depth: usize) -> Expr {
        let variable = ["p", "q"][self.below(2)];
        match self.below(if depth == 0 { 7 } else { 12 }) {
            0 | 1 if self.is_plain => block(Vec::new()),
            0 | 1 => call!(barrier()),
            2 => set(COUNT, binary(COUNT, "+", 1)),
            3 => set(variable, self.view()),
            4 => if_zero(self.small(), block(vec![self.jump()]), None),
            5 | 6 => {
                let found = if self.is_plain {
                    at!("x", variable)
                } else {
                    at!(variable, 0)
                };
                let trace = binary(binary(binary(TRACE, "*", 31), "+", COUNT), "^", found);
                block(vec![set(TRACE, trace), set(at!("y", me()), TRACE)])
            }
            7 | 8 => if_zero(
                self.small(),
                self.block(depth - 1),
                Some(self.block(depth - 1)),
            ),
            9 => {
                let (label, body) = self.labelled(depth, false);
                node(Kind::Block {
                    label,
                    statements: vec![body],
                    value: None,
                })
            }
            _ => {
                let (end, (name, body)) =
                    (binary(self.small(), "+", 1), self.labelled(depth, true));
                let mut the_loop = repeat(end, vec![body]);
                if let Kind::For { label, .. } = &mut the_loop.kind {
                    *label = name;
                }
                the_loop
            }
        }
    }
}

fn run(seed: u64, is_plain: bool) -> Vec<u64> {
    let mut writer = Writer {
        seed,
        draws: 0,
        is_plain,
        labels: Vec::new(),
    };
    let all = || {
        if is_plain {
            0.expr()
        } else {
            call!(as_view("x"))
        }
    };
    let copy = node(Kind::Array(
        (COPIED..2 * COPIED).map(|k| at!("x", k)).collect(),
    ));
    let starts = [
        (TRACE, binary(me(), "*", 77)),
        (COUNT, 0.expr()),
        (COPY, copy),
        ("p", all()),
        ("q", all()),
    ];
    let starts = starts.map(|(name, value)| declare(name, Some(value)));
    let body = starts.into_iter().chain((0..3).map(|_| writer.block(3)));
    let mut tree = function("kernel", 2, body.collect());
    tree.barriers_anywhere = true;
    let kernel = check::check(&tree, &signature::<i64, i64>(true));
    let kernel = kernel.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    let x = Vec::from_iter((0..8).map(|k| random_bits(seed, k << 32) as i64));
    let y = launch(&kernel, one_group(1 + seed % 6), &[0_i64; 6], &x);
    y.unwrap_or_else(|stop| panic!("seed {seed}: {stop:?}"))
}

#[test]
fn barriers_and_chosen_views_change_no_result() {
    let mut traced = 0;
    for seed in 0..200 {
        let expected = run(seed, true);
        assert_eq!(run(seed, false), expected, "seed {seed}");
        traced += usize::from(expected[0] != 0);
    }
    assert!(traced > 100, "{traced}");
}
