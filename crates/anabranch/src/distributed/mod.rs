//! Flows that span ranks, and collectives as tasks.

mod collectives;
mod owners;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

pub use collectives::Collectives;
pub use owners::Distribution;

use crate::ranks::Communicator;
use crate::{Flow, Result, Runtime, With};

impl Runtime {
    /// As [`Runtime::flow`], on all of `ranks` at once. Each runs the same `body`, each task runs on one
    /// of them, and data moves to the tasks that need it.
    ///
    /// Data that is [given an owner](Flow::distribute) has to be right only there when the flow starts,
    /// and is right only there when it ends. Other data is the same on every rank at both times.
    ///
    /// ```
    /// use anabranch::ranks::{Distribution, InProcess};
    /// use anabranch::{Runtime, Add};
    ///
    /// let totals = InProcess::new(3).run(|world| {
    ///     Runtime::new()?.distributed_flow(world, |f| {
    ///         let (x, total) = (f.empty_array::<u64, _>(600)?, f.own(0));
    ///         let blocks = f.split(x, 6)?;
    ///         f.distribute(&blocks, Distribution::Cyclic)?;
    ///         for (index, block) in (0..).zip(blocks) {
    ///             f.task(block.write(), move |mut block| block.fill(index));
    ///             f.task((block.read(), total.reduce(Add)), |(block, sum)| *sum = block.sum());
    ///         }
    ///         f.take(total)
    ///     })
    /// })?;
    /// assert_eq!(totals, [1500; 3]);
    /// # Ok::<(), anabranch::Error>(())
    /// ```
    ///
    /// # Errors
    /// Any failure, of a task or of `body`, ends the flow on all ranks and fails the job. So do ranks
    /// that submit different things. A task cannot open one.
    #[track_caller]
    pub fn distributed_flow<'env, R>(
        &self,
        ranks: &Communicator,
        body: impl FnOnce(&mut Flow<'env>) -> Result<R>,
    ) -> Result<R> {
        let mut flow = Flow::new(anabranch_core::Flow::open(&self.0, Some(&ranks.0))?);
        match catch_unwind(AssertUnwindSafe(|| body(&mut flow))) {
            Ok(result) => flow.finish(result),
            Err(panic) => {
                let text = anabranch_comm::panic_text(&*panic);
                flow.core
                    .engine
                    .fail_ranks(&format_args!("panicked: {text}"));
                resume_unwind(panic)
            }
        }
    }
}

/// For the Python package, which calls the libraries on its own communicators.
#[doc(hidden)]
impl From<anabranch_comm::Communicator> for Communicator {
    fn from(ranks: anabranch_comm::Communicator) -> Self {
        Self(ranks)
    }
}

impl Flow<'_> {
    /// This rank's number in a [distributed flow](Runtime::distributed_flow), and otherwise 0.
    pub fn rank(&self) -> usize {
        self.core.engine.rank_and_size().0
    }

    /// The number of ranks in a [distributed flow](Runtime::distributed_flow), and otherwise 1.
    pub fn ranks(&self) -> usize {
        self.core.engine.rank_and_size().1
    }

    /// Sets how much of other ranks' data each rank of a [distributed flow](Runtime::distributed_flow)
    /// keeps for later tasks, from here on. The default is 256 MiB. A task gets all that it needs.
    #[track_caller]
    pub fn keep_received(&mut self, bytes: usize) {
        self.core.engine.keep_received(bytes);
    }
}

impl With<'_, '_> {
    /// This rank of a [distributed flow](Runtime::distributed_flow) runs the task, whoever owns its data.
    pub fn on_rank(mut self, rank: usize) -> Self {
        self.options.task.set_rank(rank);
        self
    }
}
