//! Collectives, and their gradients under both meanings of the loss.

use std::ops::Range;

use anabranch::Result;
use anabranch::ranks::{Communicator, Layout, Op, Shard};
use ndarray::{Array1, ArrayD, ArrayRefD, Axis, IxDyn, Slice, array};

use crate::shapes::{reshaped, resolve};
use crate::{Loss, Real, Variable, mistake, of_count, require_room};

/// What all ranks know about one collective's inputs.
struct Census {
    ranks: Communicator,
    /// Whether the input is more than a constant on any rank.
    watched: bool,
    /// Each input's length along the axis that is joined.
    lengths: Vec<usize>,
}

impl Census {
    fn own_range(&self) -> Range<usize> {
        let start = self.lengths[..self.ranks.rank()].iter().sum();
        start..start + self.lengths[self.ranks.rank()]
    }

    fn is_even(&self) -> bool {
        self.lengths.iter().all(|&len| len == self.lengths[0])
    }
}

impl<'t, E: Real> Variable<'t, E> {
    /// Also checks that the ranks' tapes mean the same by their losses.
    #[track_caller]
    fn census(&self, ranks: &Communicator, joined: Option<Axis>) -> Result<Census> {
        let loss = self.tape.loss;
        let len = joined.map_or(0, |axis| self.value.len_of(axis));
        let own = array![[loss as u64, self.step.is_some().into(), len as u64]];
        let all = ranks.all_gather(&own, 0)?;
        let rank_with = |loss: Loss| all.column(0).iter().position(|&other| other == loss as u64);
        if let (Some(shared), Some(summed)) = (rank_with(Loss::Shared), rank_with(Loss::Summed)) {
            let sides =
                format!("rank {shared} has a shared loss, but rank {summed} has summed ones");
            return Err(mistake(format!("ranks disagree: {sides}")));
        }
        Ok(Census {
            ranks: ranks.clone(),
            watched: all.column(1).sum() > 0,
            lengths: all.column(2).iter().map(|&len| len as usize).collect(),
        })
    }

    /// A collective whose pullback all its ranks run together.
    #[track_caller]
    fn joint(
        &self,
        census: Census,
        result: ArrayD<E>,
        pullback: impl Fn(&Census, &ArrayRefD<E>) -> Result<ArrayD<E>> + 'static,
    ) -> Self {
        let (result, together) = (self.tape.constant(result), Some(census.ranks.clone()));
        if !census.watched {
            return result;
        }
        let pullback = Box::new(move |_, gradient: &ArrayRefD<E>| pullback(&census, gradient));
        self.tape.push(result, vec![self.step], pullback, together)
    }

    /// As [`joint`](Self::joint), for a collective that needs no lengths.
    #[track_caller]
    fn collective(
        &self,
        ranks: &Communicator,
        result: ArrayD<E>,
        pullback: impl Fn(&Communicator, &ArrayRefD<E>) -> Result<ArrayD<E>> + 'static,
    ) -> Result<Self> {
        let census = self.census(ranks, None)?;
        Ok(self.joint(census, result, move |census, gradient| {
            pullback(&census.ranks, gradient)
        }))
    }

    /// As [`Communicator::all_gather`], for shards too.
    ///
    /// The gradient is this rank's part of its own for a shared loss, and of the ranks' sum otherwise.
    #[track_caller]
    pub fn all_gather(&self, ranks: &Communicator, axis: isize) -> Result<Self> {
        let loss = self.tape.loss;
        if let Some(meta_shape) = &self.meta_shape {
            let whole = ranks.all_gather(&shard(&self.value, meta_shape)?, 0)?;
            return self.collective(ranks, whole, move |ranks, gradient| match loss {
                Loss::Shared => piece(&ranks.shard(gradient)?),
                Loss::Summed => piece(&ranks.reduce_scatter(gradient, Op::Add)?),
            });
        }
        let whole = ranks.all_gather(&self.value, axis)?;
        let axis = resolve(axis, whole.ndim())?;
        let census = self.census(ranks, Some(axis))?;
        Ok(self.joint(census, whole, move |census, gradient| {
            let own = |all: &ArrayRefD<E>| copy(&all.slice_axis(axis, census.own_range().into()));
            match loss {
                Loss::Shared => own(gradient),
                Loss::Summed if census.is_even() => reduce_scatter_along(census, gradient, axis),
                Loss::Summed => own(&census.ranks.all_reduce(gradient, Op::Add)?.view()),
            }
        }))
    }

    /// As [`Communicator::all_gather_new_axis`].
    #[track_caller]
    pub fn all_gather_new_axis(&self, ranks: &Communicator, axis: isize) -> Result<Self> {
        let mut shape = self.shape().to_vec();
        shape.insert(resolve(axis, shape.len() + 1)?.index(), 1);
        self.reshape(&shape)?.all_gather(ranks, axis)
    }

    /// As [`Communicator::all_reduce`], with [`Op::Add`] or [`Op::Mean`].
    ///
    /// The gradient of a sum is this rank's own for a shared loss, and the ranks' sum otherwise.
    #[track_caller]
    pub fn all_reduce(&self, ranks: &Communicator, op: Op) -> Result<Self> {
        let (total, loss) = (ranks.all_reduce(&self.value, op)?, self.tape.loss);
        let divisor = divisor::<E>(op, ranks)?;
        self.collective(ranks, total, move |ranks, gradient| match loss {
            Loss::Shared => Ok(gradient.to_owned() / divisor),
            Loss::Summed => ranks.all_reduce(gradient, op),
        })
    }

    /// As [`Communicator::reduce_scatter`], with [`Op::Add`] or [`Op::Mean`]. The gradient is gathered.
    #[track_caller]
    pub fn reduce_scatter(&self, ranks: &Communicator, op: Op) -> Result<Self> {
        let own = piece(&ranks.reduce_scatter(&self.value, op)?)?;
        let (divisor, shape) = (divisor::<E>(op, ranks)?, self.shape().to_vec());
        let result = self.collective(ranks, own, move |ranks, gradient| {
            Ok(ranks.all_gather(&shard(gradient, &shape)?, 0)? / divisor)
        })?;
        Ok(result.shard_of(self))
    }

    /// As [`Communicator::slice`], but all ranks have to call it.
    ///
    /// The gradient is gathered for a shared loss, and otherwise is this rank's own among zeros.
    #[track_caller]
    pub fn slice(&self, ranks: &Communicator, axis: isize) -> Result<Self> {
        let own = copy(&ranks.slice(&self.value, axis)?)?;
        let (along, loss) = (resolve(axis, own.ndim())?, self.tape.loss);
        let (shape, len) = (self.value.raw_dim(), own.len_of(along));
        let range = Slice::from(ranks.rank() * len..(ranks.rank() + 1) * len);
        self.collective(ranks, own, move |ranks, gradient| match loss {
            Loss::Shared => ranks.all_gather(gradient, axis),
            Loss::Summed => {
                let mut all = ArrayD::zeros(shape.clone());
                all.slice_axis_mut(along, range).assign(gradient);
                Ok(all)
            }
        })
    }

    /// As [`Communicator::shard`], but all ranks have to call it. The gradient is as for
    /// [`slice`](Self::slice).
    #[track_caller]
    pub fn shard(&self, ranks: &Communicator) -> Result<Self> {
        let (own, shape) = (piece(&ranks.shard(&self.value)?)?, self.shape().to_vec());
        let (loss, start, len) = (self.tape.loss, ranks.rank() * own.len(), self.value.len());
        let result = self.collective(ranks, own, move |ranks, gradient| match loss {
            Loss::Shared => ranks.all_gather(&shard(gradient, &shape)?, 0),
            Loss::Summed => {
                let mut all = Array1::zeros(len);
                (all.iter_mut().skip(start).zip(gradient)).for_each(|(place, &term)| *place = term);
                reshaped(&all.into_dyn(), &shape)
            }
        })?;
        Ok(result.shard_of(self))
    }

    /// As [`Communicator::all_to_all`]. The gradient is that with the axes swapped, so the ranks'
    /// lengths along `concat_axis` must be balanced slabs, or equal if it is the axis that is split.
    #[track_caller]
    pub fn all_to_all(
        &self,
        ranks: &Communicator,
        split_axis: isize,
        concat_axis: isize,
    ) -> Result<Self> {
        let result = ranks.all_to_all(&self.value, split_axis, concat_axis)?;
        let split = resolve(split_axis, result.ndim())?;
        let concat = resolve(concat_axis, result.ndim())?;
        let census = self.census(ranks, Some(concat))?;
        let slabs = Layout::slabs(&[census.lengths.iter().sum()], 0, ranks.size())?;
        let balanced =
            (0..ranks.size()).all(|rank| slabs.bounds(rank)[0].len() == census.lengths[rank]);
        let reversible = census.is_even() || balanced && split != concat;
        if census.watched && !reversible {
            let lengths = census.lengths;
            return Err(mistake(format!(
                "all_to_all has no gradient for the lengths {lengths:?}"
            )));
        }
        Ok(self.joint(census, result, move |census, gradient| {
            census.ranks.all_to_all(gradient, concat_axis, split_axis)
        }))
    }

    /// Says that this is one value, of which every rank has a copy that it will use in its own way.
    /// Nothing changes, but the gradient is the sum of the ranks'. The copies are not compared.
    ///
    /// # Errors
    /// If losses are summed and the value was computed, since its gradient would then count twice.
    #[track_caller]
    pub fn replicated(&self, ranks: &Communicator) -> Result<Self> {
        let census = self.census(ranks, None)?;
        if self.tape.loss == Loss::Summed && !self.tape.is_source(self) {
            return Err(mistake(
                "with summed losses, only a watched variable can be replicated",
            ));
        }
        Ok(self.joint(census, copy(&self.value)?, |census, gradient| {
            census.ranks.all_reduce(gradient, Op::Add)
        }))
    }

    fn shard_of(self, whole: &Self) -> Self {
        let meta_shape = Some(whole.shape().to_vec());
        Self { meta_shape, ..self }
    }
}

#[track_caller]
fn shard<E: Real>(piece: &ArrayRefD<E>, meta_shape: &[usize]) -> Result<Shard<E, IxDyn>> {
    require_room::<E>(piece.len())?;
    Ok(Shard::new(piece.flatten().into_owned(), meta_shape))
}

#[track_caller]
fn piece<E: Real>(shard: &Shard<E, IxDyn>) -> Result<ArrayD<E>> {
    copy(&shard.view().into_dyn())
}

#[track_caller]
fn copy<E: Real>(array: &ArrayRefD<E>) -> Result<ArrayD<E>> {
    require_room::<E>(array.len())?;
    Ok(array.to_owned())
}

/// What the sum of the ranks' values is divided by.
#[track_caller]
fn divisor<E: Real>(op: Op, ranks: &Communicator) -> Result<E> {
    match op {
        Op::Add => Ok(E::one()),
        Op::Mean => Ok(of_count(ranks.size())),
        _ => Err(mistake(format!(
            "add and mean have gradients, but {op} has none"
        ))),
    }
}

/// This rank's slab of the sum. With `axis` first, equal slabs are the shards.
fn reduce_scatter_along<E: Real>(
    census: &Census,
    gradient: &ArrayRefD<E>,
    axis: Axis,
) -> Result<ArrayD<E>> {
    let mut turned = gradient.view();
    turned.swap_axes(0, axis.index());
    let mut shape = turned.shape().to_vec();
    shape[0] = census.lengths[0];
    let mut own = reshaped(
        &piece(&census.ranks.reduce_scatter(&turned, Op::Add)?)?,
        &shape,
    )?;
    own.swap_axes(0, axis.index());
    Ok(own)
}
