//! Views of any kind of array. Records and expressions pass a change on to their arrays.

use anabranch_kernel::Type as Scalar;
use anabranch_kernel::syntax::{Expr, Operator};

use super::types::{Array, Form, Type};
use super::{Result, Scope, Value, library};

/// How a view differs from its array. Each value can be computed any number of times.
#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub(super) enum Change {
    /// Drops an axis.
    Index(usize, Value),
    /// Gives an axis a start, a length and a step.
    Slice(usize, [Value; 3]),
    /// Adds an axis of this length, along which nothing differs.
    Insert(usize, Value),
    /// Orders the first axes.
    Permute(Vec<usize>),
    /// Gives these lengths in place of so many first axes.
    Reshape(usize, Vec<Value>),
}

impl Change {
    /// Changes a list that has something for each axis.
    fn apply<T: Clone>(&self, list: &mut Vec<T>, new: impl Fn(&Value) -> T) {
        match self {
            Self::Index(axis, _) => drop(list.remove(*axis)),
            Self::Slice(axis, [_, length, _]) => list[*axis] = new(length),
            Self::Insert(axis, length) => list.insert(*axis, new(length)),
            Self::Reshape(axes, lengths) => drop(list.splice(..*axes, lengths.iter().map(new))),
            Self::Permute(axes) => {
                let first: Vec<_> = axes.iter().map(|&axis| list[axis].clone()).collect();
                list.splice(..axes.len(), first);
            }
        }
    }
}

/// The start, the length and the step of a slice of constants, as Python clamps them.
pub(super) fn known_slice(bounds: &[Type], length: usize) -> Option<(i128, i128, i128)> {
    let given = |ty: &Type, absent| match ty {
        Type::None => Some(absent),
        other => other
            .known()
            .map(|n| n.clamp(i64::MIN.into(), i64::MAX.into())),
    };
    let (length, step) = (
        length as i128,
        given(&bounds[2], 1).filter(|&step| step != 0)?,
    );
    let (low, far) = (-i128::from(step < 0), step.signum() << 64);
    let clamped = |n: i128| (if n < 0 { n + length } else { n }).clamp(low, length + low);
    let (start, stop) = (
        clamped(given(&bounds[0], -far)?),
        clamped(given(&bounds[1], far)?),
    );
    Some((
        start,
        ((stop - start + step - step.signum()) / step).max(0),
        step,
    ))
}

fn known_length(length: &Value) -> Option<usize> {
    length.known()?.try_into().ok()
}

impl Scope<'_> {
    /// `whole` can be computed any number of times, and so can the result.
    pub(super) fn changed(
        &mut self,
        whole: Value,
        change: &Change,
        before: &mut Vec<Expr>,
    ) -> Result {
        let view = match whole.ty.clone() {
            Type::Array(array) => self.changed_array(whole, array, change, before),
            Type::Compound(mut form, _) => {
                let mut members = self.members(whole.clone(), before);
                for member in members.iter_mut().filter(|one| one.ty.shape().is_some()) {
                    *member = self.changed(member.clone(), change, before)?;
                }
                if let Form::Records(_, axes) = &mut form {
                    let mut list = vec![(); *axes];
                    change.apply(&mut list, |_| ());
                    *axes = list.len();
                }
                self.compound(form, members)
            }
            other => return self.fail(format!("{other} is not an array")),
        };
        Ok(self.reusable(view, before))
    }

    fn changed_array(
        &mut self,
        whole: Value,
        mut array: Array,
        change: &Change,
        before: &mut Vec<Expr>,
    ) -> Value {
        let (mut lengths, expr) = (self.lengths(&whole, before), whole.expr);
        change.apply(&mut lengths, Value::clone);
        let unsigned = |length: &Value| self.cast(length.expr.clone(), Scalar::U64);
        let expr = match change {
            Change::Index(axis, index) => {
                self.native("index_axis", [expr, self.count(*axis), index.expr.clone()])
            }
            Change::Slice(axis, [start, length, step]) => {
                let (axis, start, step) =
                    (self.count(*axis), start.expr.clone(), step.expr.clone());
                self.native("slice_axis", [expr, axis, start, unsigned(length), step])
            }
            Change::Insert(axis, length) => {
                self.native("insert_axis", [expr, self.count(*axis), unsigned(length)])
            }
            Change::Reshape(..) => {
                let operands = [expr].into_iter().chain(lengths.iter().map(unsigned));
                self.native("reshaped", operands.collect::<Vec<_>>())
            }
            Change::Permute(first) => {
                let axes = first.iter().copied().chain(first.len()..array.shape.len());
                let operands = [expr].into_iter().chain(axes.map(|axis| self.count(axis)));
                self.native("permuted_axes", operands.collect::<Vec<_>>())
            }
        };
        array.shape = lengths.iter().map(known_length).collect();
        array.is_fixed = false;
        let ty = Type::Array(array);
        Value { expr, ty }
    }

    /// What a slice does to an axis of this length. `:` does nothing.
    pub(super) fn slice(
        &mut self,
        axis: usize,
        slice: Value,
        length: Value,
        before: &mut Vec<Expr>,
    ) -> Result<Option<Change>> {
        let types = slice.ty.members();
        if types.iter().all(|bound| *bound == Type::None) {
            return Ok(None);
        } else if let Some(length) = known_length(&length)
            && let Some((start, count, step)) = known_slice(types, length)
        {
            let known = [start, count, step].map(|n| self.integer(n));
            return Ok(Some(Change::Slice(axis, known)));
        }
        let mut given = Vec::new();
        for bound in self.members(slice, before) {
            given.push(
                (bound.ty != Type::None)
                    .then(|| self.index(bound, before))
                    .transpose()?,
            );
        }
        let step = given.pop().flatten().unwrap_or(self.integer(1));
        if step.facts().least < Some(1) {
            let moves = self.infix(Operator::NotEqual, step.expr.clone(), self.integer(0).expr);
            before.push(self.assert(moves, "a slice with a step of zero"));
        }
        let falls = self.compare("<", step.clone(), self.integer(0))?;
        let mut end = |at: usize| {
            let (length, falls) = (length.expr.clone(), falls.expr.clone());
            let expr = match &given[at] {
                Some(end) if end.facts().is_natural() && step.facts().is_natural() => {
                    let both = [end.expr.clone(), length].map(|one| self.cast(one, Scalar::U64));
                    self.cast(self.native("min", both), Scalar::I64)
                }
                Some(end) => self.library::<library::slice_end>([end.expr.clone(), length, falls]),
                None => {
                    let is_stop = self.decided(at == 1).expr;
                    self.library::<library::open_slice_end>([is_stop, length, falls])
                }
            };
            self.keep(Value::int(expr, None), before)
        };
        let (start, stop) = (end(0), end(1));
        let count = if step.known() == Some(1) {
            let distance = self.infix(Operator::Subtract, stop.expr, start.expr.clone());
            self.native("max", [distance, self.integer(0).expr])
        } else {
            let range = [start.expr.clone(), stop.expr, step.expr.clone()];
            self.cast(self.library::<library::range_length>(range), Scalar::I64)
        };
        let count = self.keep(Value::int(count, 0), before);
        Ok(Some(Change::Slice(axis, [start, count, step])))
    }

    /// `whole.transpose(*axes)`.
    pub(super) fn transposed(&mut self, whole: Value, axes: &[Value]) -> Result {
        let count = whole.ty.axes();
        let given: Vec<_> = match axes {
            [one] if one.ty.parts().is_some() => one.ty.members().iter().collect(),
            _ => axes.iter().map(|axis| &axis.ty).collect(),
        };
        let position = |axis: &&Type| match axis.known()? {
            known if known < 0 => usize::try_from(known + count as i128).ok(),
            known => usize::try_from(known).ok(),
        };
        let order: Vec<_> = match axes {
            [] => (0..count).rev().collect(),
            _ => given.iter().filter_map(position).collect(),
        };
        if given.len() > count || !(0..count).all(|axis| order.contains(&axis)) {
            return self.fail("`transpose` takes each axis once, as a constant");
        }
        self.block(|this, before| {
            let whole = this.reusable(whole, before);
            this.changed(whole, &Change::Permute(order), before)
        })
    }

    /// `whole.flat`.
    pub(super) fn flat(&mut self, whole: Value) -> Result {
        match whole.ty.axes() {
            1 => Ok(whole),
            _ => self.reshaped(whole, &[self.integer(-1)]),
        }
    }

    /// `whole.reshape(*shape)`.
    pub(super) fn reshaped(&mut self, whole: Value, shape: &[Value]) -> Result {
        self.block(|this, before| {
            let whole = this.reusable(whole, before);
            let mut given = Vec::new();
            for length in shape
                .iter()
                .flat_map(|one| this.parts(one.clone(), before))
                .collect::<Vec<_>>()
            {
                given.push(this.index(length, before)?);
            }
            let lengths = this.lengths(&whole, before);
            let size = this.product(&lengths)?;
            let size = this.keep(size, before);
            let lengths = this.new_lengths(given, &size, before)?;
            let change = Change::Reshape(whole.ty.axes(), lengths);
            this.changed(whole, &change, before)
        })
    }

    /// `given`, with what is left of `size` in place of a negative length.
    fn new_lengths(
        &mut self,
        mut given: Vec<Value>,
        size: &Value,
        before: &mut Vec<Expr>,
    ) -> Result<Vec<Value>> {
        const FAILURE: &str = "the new shape does not have as many elements as the array";
        let open = given
            .iter()
            .position(|length| length.known().is_some_and(|n| n < 0));
        if let ([_], Some(_)) = (&given[..], open) {
            return Ok(vec![size.clone()]);
        }
        let mut known: Vec<_> = given.iter().map(Value::known).collect();
        if let (Some(size), true) = (size.known(), known.iter().all(Option::is_some)) {
            let others = known.iter().flatten().filter(|&&length| length >= 0);
            let rest = others.fold(1_i128, |all, &length| all.saturating_mul(length));
            if let Some(open) = open {
                known[open] = size.checked_div(rest);
            }
            let all = known
                .iter()
                .try_fold(1_i128, |all, n| all.checked_mul(n.filter(|&n| n >= 0)?));
            return match all == Some(size) {
                true => Ok(known.iter().flatten().map(|&n| self.integer(n)).collect()),
                false => self.fail(FAILURE),
            };
        }
        // The number of negative lengths, and the product of the others.
        let mut tally = self.tuple([self.integer(0), self.integer(1)]).expr;
        for length in &given {
            tally = self.library::<library::tally_length>([tally, length.expr.clone()]);
        }
        let rest = self.library::<library::open_length>([tally, size.expr.clone()]);
        let rest = self.keep(Value::int(rest, None), before);
        let fits = self.infix(
            Operator::GreaterOrEqual,
            rest.expr.clone(),
            self.integer(0).expr,
        );
        before.push(self.assert(fits, FAILURE));
        for length in given
            .iter_mut()
            .filter(|length| !length.facts().is_natural())
        {
            let is_open = self.infix(Operator::Less, length.expr.clone(), self.integer(0).expr);
            let chosen = self.branch(is_open, rest.expr.clone(), length.expr.clone());
            *length = self.keep(Value::int(chosen, 0), before);
        }
        Ok(given)
    }
}
