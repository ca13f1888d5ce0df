//! Collectives as the tasks of a flow that is local to its rank.
//!
//! Ownership: each view is of an array that the task declares in that mode, and is made by the task's
//! body. The task completes only after its operation has been dropped.
#![allow(unsafe_code)]

use anabranch_comm::{self as comm, Operation, Output, OutputShape, Parts, Turn, View, ViewMut};
use anabranch_core::array::RegionPtr;
use anabranch_core::network::{self, input, pending, place};
use anabranch_engine::{Fault, Name};

use crate::ranks::{Communicator, Layout, Op};
use crate::{Access, Array, Axes, Element, Flow, Task, With};

/// Submits one collective as a task, from [`Flow::collective`].
///
/// The task follows the earlier tasks on its arrays as any other does, and holds no thread while it
/// waits for other ranks. Each method does what the [`Communicator`]'s of that name does, into an
/// array of the result's shape. All ranks submit their collectives in the same order.
#[must_use = "nothing is submitted until a collective is named"]
pub struct Collectives<'f, 'env> {
    with: With<'f, 'env>,
    ranks: Communicator,
}

impl<'env> Flow<'env> {
    /// Starts a task that is a collective of `ranks`, as in `f.collective(&world).all_reduce(x, op)`.
    ///
    /// Data moves while this thread submits or waits. So until the next [`wait_all`](Self::wait_all),
    /// a blocking collective on this thread is an error.
    #[track_caller]
    pub fn collective(&mut self, ranks: &Communicator) -> Collectives<'_, 'env> {
        self.with().collective(ranks)
    }
}

impl<'f, 'env> With<'f, 'env> {
    /// The task is a collective of `ranks`. See [`Flow::collective`].
    pub fn collective(self, ranks: &Communicator) -> Collectives<'f, 'env> {
        let (with, ranks) = (self, ranks.clone());
        Collectives { with, ranks }
    }
}

/// What a task has been granted.
struct Granted<const WRITES: bool>(RegionPtr);

impl<const WRITES: bool> Granted<WRITES> {
    fn input(&self) -> Result<View<'static>, Fault> {
        // SAFETY: see the module's rules.
        unsafe { input(self.0.get()) }
    }
}

impl Granted<true> {
    fn place(&self) -> Result<ViewMut<'static>, Fault> {
        // SAFETY: see the module's rules.
        unsafe { place(self.0.get()) }
    }

    fn output(&self) -> Result<Output<'static>, Fault> {
        self.place().map(Output::Into)
    }
}

impl Collectives<'_, '_> {
    /// Ends once all ranks have started it. It names no data, so order it with `after`.
    pub fn barrier(mut self) -> Task {
        self.with.binder();
        self.submit("barrier", |turn| Ok(turn.barrier()))
    }

    /// Overwrites `array` with that of `root`.
    pub fn broadcast<E: Element, D: Axes>(mut self, array: Array<E, D>, root: usize) -> Task {
        let binder = &mut self.with.binder();
        if self.ranks.rank() == root {
            let array = Granted::<false>(array.read().bind(binder));
            return self.submit("broadcast", move |turn| {
                Ok(turn.broadcast(Some(array.input()?), root, Output::Any))
            });
        }
        let array = Granted::<true>(array.write().bind(binder));
        self.submit("broadcast", move |turn| {
            Ok(turn.broadcast(None, root, array.output()?))
        })
    }

    /// Overwrites `array` with the ranks' arrays, combined element by element.
    pub fn all_reduce<E: Element, D: Axes>(mut self, array: Array<E, D>, op: Op) -> Task {
        let array = Granted::<true>(array.update().bind(&mut self.with.binder()));
        self.submit("all_reduce", move |turn| {
            Ok(turn.all_reduce(array.input()?, op, array.output()?))
        })
    }

    /// Sets `shard` to this rank's shard of the ranks' arrays, combined.
    pub fn reduce_scatter<E: Element, D: Axes, const MUT: bool>(
        mut self,
        array: Array<E, D, MUT>,
        op: Op,
        shard: Array<E, ndarray::Ix1>,
    ) -> Task {
        let (from, to) = self.declare(array, shard);
        self.submit("reduce_scatter", move |turn| {
            Ok(turn.reduce_scatter(from.input()?, op, to.output()?))
        })
    }

    /// Sets `whole` to the ranks' parts, end to end along `axis`, or stacked along it if `whole` has
    /// one more axis.
    pub fn all_gather<E: Element, D: Axes, W: Axes, const MUT: bool>(
        mut self,
        part: Array<E, D, MUT>,
        axis: isize,
        whole: Array<E, W>,
    ) -> Task {
        let (from, to) = self.declare(part, whole);
        let mode = if W::NDIM > D::NDIM {
            OutputShape::NewAxis
        } else {
            OutputShape::Concat
        };
        self.submit("all_gather", move |turn| {
            Ok(turn.all_gather(from.input()?, None, axis, mode, to.output()?))
        })
    }

    /// Sets `whole` to the array of that shape whose shards the ranks have.
    pub fn all_gather_shards<E: Element, D: Axes, const MUT: bool>(
        mut self,
        shard: Array<E, ndarray::Ix1, MUT>,
        whole: Array<E, D>,
    ) -> Task {
        let ((from, to), shape) = (self.declare(shard, whole), Some(whole.shape().to_vec()));
        self.submit("all_gather", move |turn| {
            Ok(turn.all_gather(from.input()?, shape, 0, OutputShape::Auto, to.output()?))
        })
    }

    /// Sends each rank its slab of `array` along `split_axis`, and sets `joined` to those that arrive,
    /// end to end along `concat_axis`.
    pub fn all_to_all<E: Element, D: Axes, const MUT: bool>(
        mut self,
        array: Array<E, D, MUT>,
        (split_axis, concat_axis): (isize, isize),
        joined: Array<E, D>,
    ) -> Task {
        let (from, to) = self.declare(array, joined);
        self.submit("all_to_all", move |turn| {
            Ok(turn.all_to_all(from.input()?, split_axis, concat_axis, to.output()?))
        })
    }

    /// Sets `part` to this rank's box of the `grid` of `root`. The others pass `None`.
    pub fn scatter<E: Element, D: Axes>(
        mut self,
        grid: Option<crate::ReadOnlyArray<E, D>>,
        root: usize,
        layout: &Layout,
        part: Array<E, D>,
    ) -> Task {
        let (grid, part) = (grid.map(Array::read), part.write()).bind(&mut self.with.binder());
        let (grid, part) = (grid.map(Granted::<false>), Granted::<true>(part));
        let parts = Parts::Layout(layout.0.clone());
        self.submit("scatter", move |turn| {
            let grid = grid.as_ref().map(Granted::input).transpose()?;
            Ok(turn.scatter(grid, root, parts, part.output()?))
        })
    }

    /// Sets the `grid` of `root` to the ranks' boxes. The others pass `None`.
    pub fn gather<E: Element, D: Axes, const MUT: bool>(
        mut self,
        part: Array<E, D, MUT>,
        root: usize,
        layout: &Layout,
        grid: Option<Array<E, D>>,
    ) -> Task {
        let is_root = self.ranks.rank() == root;
        let grid = grid.filter(|_| is_root).map(Array::write);
        let (part, grid) = (part.read(), grid).bind(&mut self.with.binder());
        let (part, parts) = (Granted::<false>(part), Parts::Layout(layout.0.clone()));
        self.submit("gather", move |turn| {
            Ok(match grid.map(Granted::<true>) {
                Some(grid) => turn.gather(part.input()?, root, parts, grid.output()?),
                None if !is_root => turn.gather(part.input()?, root, parts, Output::Any),
                None => {
                    let problem = "the root has no grid to gather into";
                    turn.refuse(
                        "gather",
                        comm::Error::new(comm::ErrorKind::InvalidArgument, problem),
                    )
                }
            })
        })
    }

    /// Fills the halo of `part`, which is this rank's box of `layout.with_halo(widths)`.
    pub fn exchange_halos<E: Element, D: Axes>(
        mut self,
        part: Array<E, D>,
        layout: &Layout,
        widths: &[usize],
    ) -> Task {
        let part = Granted::<true>(part.update().bind(&mut self.with.binder()));
        let (layout, widths) = (layout.0.clone(), widths.to_vec());
        self.submit("exchange_halos", move |turn| {
            Ok(turn.exchange_halos(part.place()?, layout, widths))
        })
    }

    fn declare<E: Element, D: Axes, W: Axes, const MUT: bool>(
        &mut self,
        from: Array<E, D, MUT>,
        to: Array<E, W>,
    ) -> (Granted<false>, Granted<true>) {
        let (from, to) = (from.read(), to.write()).bind(&mut self.with.binder());
        (Granted(from), Granted(to))
    }

    fn submit<T: 'static>(
        self,
        name: &'static str,
        start: impl FnOnce(Turn) -> Result<Operation<'static, T>, Fault> + Send + 'static,
    ) -> Task {
        let Self { mut with, ranks } = self;
        with.options.name_by_default(|| Name::Static(name));
        let (turn, network) = (ranks.turn(), network::of(&ranks.0));
        let body = (with.flow.core.engine).communicate(&network, &mut with.options.task, || {
            start(turn).map(pending)
        });
        with.submit(body)
    }
}

impl std::fmt::Debug for Collectives<'_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Collectives").field(&self.ranks).finish()
    }
}
