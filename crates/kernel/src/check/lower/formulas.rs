//! Operations on whole views, which become loops.
//!
//! `ndarray` gives `&a * 2.0` an array of its own. A kernel has no memory for that, so it keeps the
//! [`Formula`], and computes each element where it is stored or summed.

use super::views::{Amount, Axis, View};
use super::{Flow, Item, Lowering};
use crate::Type as Scalar;
use crate::ir::{Binary, Comparison, Operation, Unary};
use crate::syntax::{Callee, Expr, Kind, Operator, Type};

const SHAPES_DIFFER: &str = "the arrays have different shapes";

struct Formula {
    shape: Vec<Amount>,
    node: Node,
}

enum Node {
    Number(Item),
    View(View),
    Negate(Box<Formula>),
    Apply(Operator, Box<[Formula; 2]>),
    /// With the type of its elements.
    Dot(Type, Box<[Formula; 2]>),
}

impl Formula {
    /// The views that it reads, and whether each is read only at the element being computed.
    fn leaves<'a>(&'a self, in_step: bool, found: &mut Vec<(&'a View, bool)>) {
        match &self.node {
            Node::Number(_) => {}
            Node::View(view) => found.push((view, in_step)),
            Node::Negate(operand) => operand.leaves(in_step, found),
            Node::Apply(_, pair) => pair.iter().for_each(|side| side.leaves(in_step, found)),
            Node::Dot(_, pair) => pair.iter().for_each(|side| side.leaves(false, found)),
        }
    }

    /// Whether Rust would have computed it into memory of its own.
    fn is_computed(&self) -> bool {
        !matches!(self.node, Node::Number(_) | Node::View(_))
    }
}

/// The number of axes of an array that is not of a fixed length.
pub fn axes_of(ty: &Type) -> Option<usize> {
    match ty.target() {
        Type::Array(_, axes) => Some(*axes),
        _ => None,
    }
}

impl Lowering {
    pub fn refuse_array_value<T>(&self) -> Flow<T> {
        self.error(
            "a kernel has no memory for a whole array that is computed or copied: store it with \
             `assign` or `+=`, reduce it with `sum` or `dot`, or take a `view()`",
        )
    }

    fn formula(&mut self, expr: &Expr) -> Flow<Formula> {
        if axes_of(&expr.ty).is_none() {
            let (shape, node) = (Vec::new(), Node::Number(self.operand(expr)?));
            return Ok(Formula { shape, node });
        }
        self.at(expr.line, |this| match &expr.kind {
            Kind::Reference(inner) if axes_of(&inner.ty).is_some() => this.formula(inner),
            Kind::Negate(operand) => {
                let operand = this.formula(operand)?;
                let (shape, node) = (operand.shape.clone(), Node::Negate(operand.into()));
                Ok(Formula { shape, node })
            }
            Kind::Binary(operator, left, right) => {
                let pair = this.pair(left, right)?;
                let shape = this.broadcast(&pair[0].shape, &pair[1].shape);
                let node = Node::Apply(*operator, pair.into());
                Ok(Formula { shape, node })
            }
            Kind::Call {
                callee: Callee::Builtin("dot"),
                arguments,
                ..
            } => this.dot(arguments),
            _ => {
                let view = this.receiver(expr, false)?;
                let axes = &view.axes[..axes_of(&expr.ty).unwrap_or(0)];
                let shape = axes.iter().map(|axis| axis.length).collect();
                Ok(Formula {
                    shape,
                    node: Node::View(view),
                })
            }
        })
    }

    fn pair(&mut self, left: &Expr, right: &Expr) -> Flow<[Formula; 2]> {
        let left = self.formula(left)?;
        let arrays = self.builder.program.arrays.len();
        let before = std::mem::replace(&mut self.oldest_written, usize::MAX);
        let right = self.formula(right)?;
        if left.is_computed() && self.oldest_written < arrays {
            return self.error(
                "an array may change here before the arithmetic on the left has read it: compute \
                 this operand first, in a `let`",
            );
        }
        self.oldest_written = self.oldest_written.min(before);
        Ok([left, right])
    }

    fn dot(&mut self, arguments: &[Expr]) -> Flow<Formula> {
        let pair = self.pair(&arguments[0], &arguments[1])?;
        let (Some((&columns, outer)), Some((&rows, inner))) =
            (pair[0].shape.split_last(), pair[1].shape.split_first())
        else {
            return self.error("`dot` takes two arrays: multiply a number with `*`");
        };
        self.require_equal(columns, rows);
        let (shape, ty) = (
            [outer, inner].concat(),
            arguments[0].ty.target().inner()[0].clone(),
        );
        Ok(Formula {
            shape,
            node: Node::Dot(ty, pair.into()),
        })
    }

    fn require_equal(&mut self, a: Amount, b: Amount) {
        if a != b {
            self.require(a, Comparison::Equal, b, SHAPES_DIFFER);
        }
    }

    /// The last axes line up. One that is missing, or whose length is the constant 1, stretches.
    fn broadcast(&mut self, a: &[Amount], b: &[Amount]) -> Vec<Amount> {
        let (longer, shorter) = if a.len() < b.len() { (b, a) } else { (a, b) };
        let mut shape = longer.to_vec();
        for (length, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
            match (*length, other) {
                (_, Amount::ONE) => {}
                (Amount::ONE, _) => *length = other,
                _ => {
                    self.require_equal(*length, other);
                    // A loop of a constant length can be unrolled.
                    *length = other.constant().map_or(*length, Amount::Constant);
                }
            }
        }
        shape
    }

    /// The value at `index`, of which `formula` takes the last axes.
    fn evaluate(&mut self, formula: &Formula, index: &[Amount]) -> Flow {
        let own = formula
            .shape
            .iter()
            .zip(&index[index.len() - formula.shape.len()..]);
        let index =
            Vec::from_iter(own.map(|(&n, &i)| if n == Amount::ONE { Amount::ZERO } else { i }));
        match &formula.node {
            Node::Number(number) => Ok(number.clone()),
            Node::View(view) => {
                let element = self.within(view, &index);
                self.read(element)
            }
            Node::Negate(operand) => {
                let parts = self.evaluate(operand, &index)?.flatten().into_iter();
                Ok(Item::number(
                    parts.map(|part| self.unary(Unary::Negate, part)),
                ))
            }
            Node::Apply(operator, pair) => {
                let (a, b) = (
                    self.evaluate(&pair[0], &index)?,
                    self.evaluate(&pair[1], &index)?,
                );
                self.apply(*operator, a, b)
            }
            Node::Dot(ty, pair) => {
                let (outer, inner) = index.split_at(pair[0].shape.len() - 1);
                let lengths = [pair[0].shape[outer.len()], pair[1].shape[0]];
                let length = lengths[usize::from(lengths[1].constant().is_some())];
                self.accumulate(ty, &[length], &|this, sum, k| {
                    let a = this.evaluate(&pair[0], &[outer, k].concat())?;
                    let b = this.evaluate(&pair[1], &[k, inner].concat())?;
                    this.multiply_add(a, b, sum)
                })
            }
        }
    }

    fn multiply_add(&mut self, a: Item, b: Item, sum: Item) -> Flow {
        if let (&Item::Value(a), &Item::Value(b), &Item::Value(sum)) = (&a, &b, &sum)
            && self.type_of(a).is_float()
        {
            return Ok(self
                .define(self.type_of(a), Operation::MulAdd(a, b, sum))
                .into());
        }
        let product = self.apply(Operator::Multiply, a, b)?;
        self.apply(Operator::Add, sum, product)
    }

    fn within(&mut self, view: &View, index: &[Amount]) -> Item {
        Item::View((index.iter()).fold(view.clone(), |view, &i| self.select(view, 0, i)))
    }

    /// Runs `body` on each index of `shape`, in row-major order. `start` has those of the outer loops.
    fn for_each(
        &mut self,
        shape: &[Amount],
        start: &[Amount],
        body: &dyn Fn(&mut Self, &[Amount]) -> Flow<()>,
    ) -> Flow<()> {
        let Some(&length) = shape.get(start.len()) else {
            return body(self, start);
        };
        self.count_up(length, |this, i| {
            this.for_each(shape, &[start, &[i]].concat(), body)
        })
    }

    /// A total that starts from zero, and that `add` updates for each index of `shape`.
    fn accumulate(
        &mut self,
        ty: &Type,
        shape: &[Amount],
        add: &dyn Fn(&mut Self, Item, &[Amount]) -> Flow,
    ) -> Flow {
        let zero = self.zero(ty)?;
        let total = self.keep(zero, ty, "sum", true)?;
        self.for_each(shape, &[], &|this, index| {
            let old = this.read(total.clone())?;
            let new = add(this, old, index)?;
            this.write(total.clone(), new)
        })?;
        self.read(total)
    }

    /// `sum`, `dot`, `fill`, `assign` or `copy_from_slice`, which gives a `result`.
    pub fn whole_method(&mut self, name: &str, arguments: &[Expr], result: &Type) -> Flow {
        match name {
            "sum" => {
                let terms = self.formula(&arguments[0])?;
                self.accumulate(result, &terms.shape, &|this, sum, index| {
                    let term = this.evaluate(&terms, index)?;
                    this.apply(Operator::Add, sum, term)
                })
            }
            "dot" if axes_of(result).is_some() => self.refuse_array_value(),
            "dot" => {
                let product = self.dot(arguments)?;
                self.evaluate(&product, &[])
            }
            _ => self
                .store_all(name, None, &arguments[0], &arguments[1])
                .map(|()| Item::UNIT),
        }
    }

    /// Stores `value` in each element of `target`, or combines it with that by `operator`.
    pub fn store_all(
        &mut self,
        name: &str,
        operator: Option<Operator>,
        target: &Expr,
        value: &Expr,
    ) -> Flow<()> {
        let view = self.receiver(target, true)?;
        let axes = &view.axes[..axes_of(&target.ty).unwrap_or(1)];
        let mut shape = Vec::from_iter(axes.iter().map(|axis| axis.length));
        let value = match name {
            "copy_from_slice" => {
                let view = self.receiver(value, false)?;
                Formula {
                    shape: vec![view.axes[0].length],
                    node: Node::View(view),
                }
            }
            _ => self.formula(value)?,
        };
        if value.shape.len() > shape.len() {
            return self.error("this has more axes than the array that it is stored in: index it");
        }
        for (length, &other) in shape.iter_mut().rev().zip(value.shape.iter().rev()) {
            if other != Amount::ONE || name == "copy_from_slice" {
                self.require_equal(*length, other);
                *length = other.constant().map_or(*length, Amount::Constant);
            }
        }
        if value.is_computed() {
            self.require_no_overlap(&view, &value)?;
        }
        self.for_each(&shape, &[], &|this, index| {
            let (target, mut new) = (this.within(&view, index), this.evaluate(&value, index)?);
            if let Some(operator) = operator {
                let old = this.read(target.clone())?;
                new = this.apply(operator, old, new)?;
            }
            this.write(target, new)
        })
    }

    /// Rust lets the formula in `a.assign(&formula)` read `a`, since it is computed first. Here that
    /// works only if each element is read for the one that replaces it.
    fn require_no_overlap(&mut self, target: &View, value: &Formula) -> Flow<()> {
        let (mut leaves, written) = (Vec::new(), self.placement(target.clone())?);
        value.leaves(true, &mut leaves);
        for (leaf, in_step) in leaves {
            if leaf
                .array()
                .zip(target.array())
                .is_some_and(|(a, b)| a != b)
            {
                continue;
            }
            let mut leaf = leaf.clone();
            let still = Axis::new(Amount::ONE, vec![Amount::ZERO; leaf.origin.len()]);
            let missing = target.axes.len().saturating_sub(leaf.axes.len());
            leaf.axes.splice(0..0, vec![still.clone(); missing]);
            leaf.axes
                .iter_mut()
                .filter(|axis| axis.length == Amount::ONE)
                .for_each(|axis| *axis = still.clone());
            let read = self.placement(leaf)?;
            let mut is_same = self.constant(Scalar::Bool, in_step.into());
            for (&a, &b) in read.iter().zip(&written).skip(1) {
                let equal = self.compare(Comparison::Equal, a, b);
                is_same = self.binary(Binary::And, is_same, equal);
            }
            let is_other = self.compare(Comparison::NotEqual, read[0], written[0]);
            let is_safe = self.binary(Binary::Or, is_other, is_same);
            let failure = "an array is given a value that depends on its other elements: compute \
                           that into another array first";
            self.builder.check(is_safe, failure);
        }
        Ok(())
    }
}
