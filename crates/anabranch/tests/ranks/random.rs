//! Random collectives against `ndarray`. Every rank draws all ranks' arrays from one seed.

use std::ops::Range;

use anabranch::ndarray::{ArrayD, ArrayRefD, ArrayViewD, Axis, IxDyn, Slice, concatenate, stack};
use anabranch::num_complex::Complex64;
use anabranch::ranks::{Communicator, Grouping, InProcess, Layout, Op};
use anabranch::{Element, Result};
use fastrand::Rng;

use crate::PATIENCE;

type Bounds = Vec<Range<usize>>;

trait Drawn: Element {
    fn draw(rng: &mut Rng) -> Self;
}

impl Drawn for u8 {
    fn draw(rng: &mut Rng) -> Self {
        rng.u8(..)
    }
}

impl Drawn for i32 {
    fn draw(rng: &mut Rng) -> Self {
        rng.i32(-9..10)
    }
}

impl Drawn for Complex64 {
    fn draw(rng: &mut Rng) -> Self {
        Self::new(rng.f64(), rng.f64())
    }
}

struct Trial<'a> {
    world: &'a Communicator,
    /// The same on all ranks of `world`.
    rng: &'a mut Rng,
    /// This rank's own.
    local: Rng,
    /// About the most elements of an array.
    scale: usize,
}

fn part<'a, E>(array: &'a ArrayRefD<E>, bounds: &[Range<usize>]) -> ArrayViewD<'a, E> {
    array.slice_each_axis(|each| Slice::from(bounds[each.axis.index()].clone()))
}

fn views<E>(arrays: &[ArrayD<E>]) -> Vec<ArrayViewD<'_, E>> {
    arrays.iter().map(|array| array.view()).collect()
}

fn slab<E>(array: &ArrayD<E>, axis: usize, parts: usize, index: usize) -> ArrayViewD<'_, E> {
    let len = array.shape()[axis];
    let start: usize = (0..index)
        .map(|part| (len + parts - 1 - part) / parts)
        .sum();
    let end = start + (len + parts - 1 - index) / parts;
    array.slice_axis(Axis(axis), Slice::from(start..end))
}

impl Trial<'_> {
    fn shape(&mut self, axes: Range<usize>) -> Vec<usize> {
        let axes = self.rng.usize(axes);
        let longest = (self.scale as f64).powf(1.0 / axes.max(1) as f64) as usize;
        (0..axes).map(|_| self.rng.usize(..=longest)).collect()
    }

    fn array<E: Drawn>(&mut self, shape: &[usize]) -> ArrayD<E> {
        let elements = (0..shape.iter().product())
            .map(|_| E::draw(self.rng))
            .collect();
        ArrayD::from_shape_vec(shape, elements).unwrap()
    }

    /// An array for each rank. They differ in length along `uneven`.
    fn arrays<E: Drawn>(&mut self, shape: &[usize], uneven: Option<usize>) -> Vec<ArrayD<E>> {
        let ranks = 0..self.world.size();
        let draw = |_| {
            let mut shape = shape.to_vec();
            if let Some(axis) = uneven {
                shape[axis] = self.rng.usize(..=shape[axis]);
            }
            self.array(&shape)
        };
        ranks.map(draw).collect()
    }

    /// The same elements, often transposed, reversed or with gaps in memory.
    fn strided<E: Element>(&mut self, array: &ArrayRefD<E>) -> ArrayD<E> {
        if self.local.bool() {
            return array.as_standard_layout().into_owned();
        }
        let mut order: Vec<usize> = (0..array.ndim()).collect();
        self.local.shuffle(&mut order);
        let steps: Vec<isize> = order
            .iter()
            .map(|_| [1, 1, -1, 2][self.local.usize(..4)])
            .collect();
        let mut padded = vec![0; order.len()];
        for (axis, &place) in order.iter().enumerate() {
            padded[place] = array.shape()[axis] * steps[axis].unsigned_abs();
        }
        let mut copy = ArrayD::default(IxDyn(&padded)).permuted_axes(order);
        copy.slice_each_axis_inplace(|each| Slice::new(0, None, steps[each.axis.index()]));
        copy.assign(array);
        copy
    }

    /// The axis as some rank might write it.
    fn spelled(&mut self, axis: usize, axes: usize) -> isize {
        axis as isize - if self.local.bool() { axes as isize } else { 0 }
    }

    fn root(&mut self) -> usize {
        self.rng.usize(..self.world.size())
    }

    /// Boxes that cover a grid once, from cutting one of them again and again.
    fn tiling(&mut self, shape: &[usize]) -> Vec<Bounds> {
        let mut boxes: Vec<Bounds> = vec![shape.iter().map(|&len| 0..len).collect()];
        while boxes.len() < self.world.size() {
            let (which, axis) = (self.rng.usize(..boxes.len()), self.rng.usize(..shape.len()));
            let mut other = boxes[which].clone();
            other[axis].start = self.rng.usize(other[axis].start..=other[axis].end);
            boxes[which][axis].end = other[axis].start;
            boxes.push(other);
        }
        self.rng.shuffle(&mut boxes);
        boxes
    }

    fn broadcast<E: Drawn>(&mut self) -> Result {
        let (shape, root) = (self.shape(0..4), self.root());
        let arrays = self.arrays::<E>(&shape, None);
        let mut own = self.strided(&arrays[self.world.rank()]);
        if self.rng.bool() {
            self.world.broadcast_in_place(&mut own, root)?;
        } else {
            own = self
                .world
                .broadcast((self.world.rank() == root).then_some(own), root)?;
        }
        assert_eq!(own, arrays[root]);
        Ok(())
    }

    fn slabs<E: Drawn>(&mut self) -> Result {
        let (world, shape, root) = (self.world, self.shape(1..4), self.root());
        let (me, grid) = (world.rank(), self.array::<E>(&shape));
        let source = (me == root).then(|| self.strided(&grid));
        assert_eq!(
            world.scatter(source.as_deref(), root)?,
            slab(&grid, 0, world.size(), me)
        );

        let slabs = self.arrays::<E>(&shape, Some(0));
        let stacked = concatenate(Axis(0), &views(&slabs)).unwrap();
        let gathered = world.gather(&self.strided(&slabs[me]), root)?;
        assert_eq!(gathered, (me == root).then_some(stacked));
        Ok(())
    }

    fn rectangles<E: Drawn>(&mut self) -> Result {
        let (world, shape, root) = (self.world, self.shape(1..4), self.root());
        let (me, grid) = (world.rank(), self.array::<E>(&shape));
        let source = (me == root).then(|| self.strided(&grid));
        let range = |&len: &usize| {
            let start = self.local.usize(..=len);
            start..self.local.usize(start..=len)
        };
        let anywhere: Bounds = shape.iter().map(range).collect();
        let piece = world.scatter_by(source.as_deref(), root, &world.layout(&anywhere)?)?;
        assert_eq!(piece, part(&grid, &anywhere));

        let bounds = self.tiling(&shape).swap_remove(me);
        let (layout, expected) = (world.layout(&bounds)?, part(&grid, &bounds));
        let mut piece = self.strided(&ArrayD::<E>::default(expected.shape()));
        world.scatter_into(source.as_deref(), root, &layout, &mut piece)?;
        assert_eq!(piece, expected);
        assert_eq!(world.gather_by(&piece, root, &layout)?, source);
        let mut target = (me == root).then(|| self.strided(&ArrayD::<E>::default(shape)));
        world.gather_into(&piece, root, &layout, target.as_deref_mut())?;
        assert_eq!(target, source);
        Ok(())
    }

    fn halos<E: Drawn>(&mut self) -> Result {
        let (world, shape) = (self.world, self.shape(1..4));
        let (me, grid) = (world.rank(), self.array::<E>(&shape));
        let layout = match self.rng.bool() {
            true => world.layout(&self.tiling(&shape)[me])?,
            false => Layout::slabs(&shape, -1, world.size())?,
        };
        let widths: Vec<usize> = shape.iter().map(|_| self.rng.usize(..4)).collect();
        let grown = layout.with_halo(&widths)?;
        let mut only_own = ArrayD::default(shape);
        let own = layout.bounds(me);
        (only_own.slice_each_axis_mut(|each| Slice::from(own[each.axis.index()].clone())))
            .assign(&part(&grid, own));
        let mut piece = self.strided(&part(&only_own, grown.bounds(me)));
        world.exchange_halos(&mut piece, &layout, &widths)?;
        assert_eq!(piece, part(&grid, grown.bounds(me)));
        Ok(())
    }

    fn all_gather<E: Drawn>(&mut self) -> Result {
        let (world, shape) = (self.world, self.shape(1..4));
        let (me, axis) = (world.rank(), self.rng.usize(..shape.len()));
        let arrays = self.arrays::<E>(&shape, Some(axis));
        let joined =
            world.all_gather(&self.strided(&arrays[me]), self.spelled(axis, shape.len()))?;
        assert_eq!(joined, concatenate(Axis(axis), &views(&arrays)).unwrap());

        let shape = self.shape(0..3);
        let (arrays, axis) = (
            self.arrays::<E>(&shape, None),
            self.rng.usize(..=shape.len()),
        );
        let own = self.strided(&arrays[me]);
        let stacked = world.all_gather_new_axis(&own, self.spelled(axis, shape.len() + 1))?;
        assert_eq!(stacked, stack(Axis(axis), &views(&arrays)).unwrap());

        let shard = world.shard(&self.strided(&arrays[0]))?;
        assert_eq!(world.all_gather(&shard, 0)?, arrays[0]);
        Ok(())
    }

    fn all_to_all<E: Drawn>(&mut self) -> Result {
        let (world, shape) = (self.world, self.shape(1..4));
        let (me, axes) = (world.rank(), shape.len());
        let (split, concat) = (self.rng.usize(..axes), self.rng.usize(..axes));
        let arrays = self.arrays::<E>(&shape, Some(concat));
        let own = self.strided(&arrays[me]);
        let result =
            world.all_to_all(&own, self.spelled(split, axes), self.spelled(concat, axes))?;
        let slabs: Vec<_> = arrays
            .iter()
            .map(|array| slab(array, split, world.size(), me))
            .collect();
        assert_eq!(result, concatenate(Axis(concat), &slabs).unwrap());
        Ok(())
    }

    fn reduce(&mut self) -> Result {
        type Serial = fn(std::slice::Iter<i32>) -> i32;
        let table: [(Op, Serial); 8] = [
            (Op::Add, |values| values.sum()),
            (Op::Mean, |values| {
                values.clone().sum::<i32>() / values.len() as i32
            }),
            (Op::Mul, |values| values.product()),
            (Op::Min, |values| *values.min().unwrap()),
            (Op::Max, |values| *values.max().unwrap()),
            (Op::And, |values| values.fold(!0, |a, b| a & b)),
            (Op::Or, |values| values.fold(0, |a, b| a | b)),
            (Op::SquareAdd, |values| values.map(|x| x * x).sum()),
        ];
        let (world, shape, (op, serial)) =
            (self.world, self.shape(0..4), table[self.rng.usize(..8)]);
        let arrays = self.arrays::<i32>(&shape, None);
        let column = |i| -> Vec<i32> { arrays.iter().map(|a| a.as_slice().unwrap()[i]).collect() };
        let mut totals: Vec<i32> = (0..arrays[0].len())
            .map(|i| serial(column(i).iter()))
            .collect();
        let expected = ArrayD::from_shape_vec(shape, totals.clone()).unwrap();

        let mut own = self.strided(&arrays[world.rank()]);
        let len = totals.len().div_ceil(world.size());
        totals.resize(len * world.size(), 0);
        let shard = world.reduce_scatter(&own, op)?;
        assert_eq!(
            shard.view().to_vec(),
            totals[world.rank() * len..][..len],
            "{op}"
        );
        assert_eq!(world.all_reduce(&own, op)?, expected, "{op}");
        world.all_reduce_in_place(&mut own, op)?;
        assert_eq!(own, expected, "{op}");
        Ok(())
    }

    fn any<E: Drawn>(&mut self, kind: usize) -> Result {
        match kind % 7 {
            0 => self.broadcast::<E>(),
            1 => self.slabs::<E>(),
            2 => self.rectangles::<E>(),
            3 => self.halos::<E>(),
            4 => self.all_gather::<E>(),
            5 => self.all_to_all::<E>(),
            _ => self.reduce(),
        }
    }
}

/// Groups of a random size with random members.
fn grouping(ranks: usize, rng: &mut Rng) -> Result<Grouping> {
    let groups = rng.choice(
        (1..=ranks)
            .filter(|&n| ranks.is_multiple_of(n))
            .collect::<Vec<_>>(),
    );
    let mut labels: Vec<usize> = (0..ranks).map(|rank| rank % groups.unwrap()).collect();
    rng.shuffle(&mut labels);
    let mut order = labels.clone();
    order.sort_by_key(|label| labels.iter().position(|other| other == label));
    order.dedup();
    let renamed = labels
        .iter()
        .map(|label| order.iter().position(|other| other == label).unwrap());
    Grouping::assigned(&renamed.collect::<Vec<_>>())
}

/// Makes `steps` random calls, on the world and on groups that each go their own way.
pub fn program(world: &Communicator, seed: u64, steps: usize, scale: usize) -> Result {
    let mut rng = Rng::with_seed(seed);
    let mut local = Rng::with_seed(seed ^ (world.rank() as u64 + 1) << 32);
    let grouping = grouping(world.size(), &mut rng)?;
    let group = world.group_by(&grouping)?;
    let mut in_group = Rng::with_seed(!seed - grouping.assignment()[world.rank()] as u64);
    for kind in 0..steps {
        let (world, rng) = match rng.u8(..4) {
            0 => (&group, &mut in_group),
            _ => (world, &mut rng),
        };
        let local = local.fork();
        let mut trial = Trial {
            world,
            rng,
            local,
            scale,
        };
        match trial.rng.u8(..3) {
            0 => trial.any::<u8>(kind)?,
            1 => trial.any::<i32>(kind)?,
            _ => trial.any::<Complex64>(kind)?,
        }
    }
    Ok(())
}

#[test]
fn random_collectives_equal_the_serial_result_however_messages_complete() {
    for seed in 0..24 {
        let ranks = seed as usize % 8 + 1;
        println!("seed {seed} on {ranks} ranks");
        let job = InProcess::new(ranks).timeout(PATIENCE).shuffled(seed);
        job.run(|world| program(world, seed, 35, 150)).unwrap();
    }
}

#[test]
fn random_collectives_equal_the_serial_result_with_the_usual_limits() {
    for ranks in [1, 2, 3, 6] {
        let job = InProcess::new(ranks).timeout(PATIENCE);
        job.run(|world| program(world, 100 + ranks as u64, 21, 8000))
            .unwrap();
    }
}
