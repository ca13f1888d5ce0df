//! Which of a node's GPUs are one rank's own.

use anabranch_engine::{Runtime, launcher_has_same};

/// What narrows the GPUs that a process sees. OpenCL's drivers obey these too.
const VISIBLE: [&str; 5] = [
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
];

/// One rank's part of the GPUs of one kind, which all ranks of its node see.
#[derive(Clone, Copy)]
pub(super) struct Share {
    /// Its number on the node.
    pub rank: usize,
    pub ranks: usize,
    pub gpus: usize,
}

impl Share {
    /// There is none unless the node's other ranks are known to see the same `gpus`. Using a GPU
    /// twice costs less than leaving one idle.
    pub fn of(runtime: &Runtime, gpus: usize) -> Option<Self> {
        let (rank, ranks) = runtime.rank_on_node().filter(|_| gpus > 1)?;
        let variable = |name: &str| std::env::var(name).ok();
        let is_common = |name: &&str| variable(name).is_none() || launcher_has_same(name);
        // `srun` sets those variables for each task, even if it gives them all the same.
        let all_see_them = VISIBLE.iter().all(is_common) || slurm_binds_none(gpus, variable);
        all_see_them.then_some(Self { rank, ranks, gpus })
    }

    /// They are dealt like cards, so a rank has the one that programs pick by `rank % gpus`.
    pub fn has(self, gpu: usize) -> bool {
        gpu % self.ranks == self.rank % self.gpus
    }
}

/// Whether this task of a Slurm step sees all the `gpus` that the step has on this node.
fn slurm_binds_none(gpus: usize, variable: impl Fn(&str) -> Option<String>) -> bool {
    let for_gpus = |name| variable(name).filter(|value| value.contains("gpu"));
    let binding = variable("SLURM_GPU_BIND").or_else(|| for_gpus("SLURM_TRES_BIND"));
    // Each of these binds GPUs to tasks, unless a binding is given.
    let implied = (variable("SLURM_GPUS_PER_TASK"))
        .or_else(|| variable("SLURM_NTASKS_PER_GPU"))
        .or_else(|| for_gpus("SLURM_TRES_PER_TASK"));
    variable("SLURM_GPUS_ON_NODE") == Some(gpus.to_string())
        && binding.map_or(implied.is_none(), |binding| binding.ends_with("none"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_are_dealt_evenly_and_shared_when_they_are_too_few() {
        let deal = |gpus, ranks| {
            let hand = |rank| (0..gpus).filter(move |&gpu| Share { rank, ranks, gpus }.has(gpu));
            Vec::from_iter((0..ranks).map(|rank| Vec::from_iter(hand(rank))))
        };
        assert_eq!(deal(3, 1), [[0, 1, 2]]);
        assert_eq!(deal(4, 2), [[0, 2], [1, 3]]);
        assert_eq!(deal(4, 3), [vec![0, 3], vec![1], vec![2]]);
        assert_eq!(deal(2, 5), [[0], [1], [0], [1], [0]]);
    }

    #[test]
    fn slurm_says_whether_a_task_sees_all_of_the_steps_gpus() {
        let sees_all = |gpus, more: &str| {
            let all = format!("SLURM_GPUS_ON_NODE=4 {more}");
            let pairs = || all.split(' ').filter_map(|pair| pair.split_once('='));
            slurm_binds_none(gpus, |name| Some(pairs().find(|p| p.0 == name)?.1.into()))
        };
        assert!(sees_all(4, "") && !sees_all(2, ""));
        assert!(sees_all(4, "SLURM_TRES_PER_TASK=cpu=8"));
        assert!(sees_all(4, "SLURM_GPUS_PER_TASK=1 SLURM_GPU_BIND=none"));
        for binding in [
            "SLURM_GPUS_PER_TASK=4",
            "SLURM_GPU_BIND=closest",
            "SLURM_TRES_BIND=gres/gpu:per_task:4",
            "SLURM_TRES_PER_TASK=cpu=8,gres/gpu=4",
        ] {
            assert!(!sees_all(4, binding), "{binding}");
        }
    }
}
