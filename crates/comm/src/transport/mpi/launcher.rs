//! Which launcher started this process, and where its MPI library is.

use std::env;
use std::path::PathBuf;

use super::ancestors;

const OPEN_MPI: &[&str] = &["libmpi.so.40", "libmpi.40.dylib"];
const MPICH: &[&str] = &[
    "libmpi.so.12",
    "libmpich.so.12",
    "libmpi_cray.so.12",
    "libmpi.12.dylib",
];
const STANDARD: &[&str] = &["libmpi_abi.so.1", "libmpi_abi.so.0", "libmpi_abi.1.dylib"];

/// The variables that give this rank's number. A launcher's own come before those that it inherits.
const RANK: [&str; 5] = [
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PALS_RANKID",
    "PMIX_RANK",
    "SLURM_PROCID",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Launcher {
    OpenMpi,
    /// That of MPICH, Intel MPI and MVAPICH.
    Hydra,
    /// Another that speaks PMI, such as `srun --mpi=pmi2` or Cray's.
    Pmi,
    /// Another that speaks PMIx, or `srun` with neither.
    Other,
}

/// How this process was started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Launch {
    pub launcher: Launcher,
    pub rank: Option<usize>,
    pub ranks: Option<usize>,
    pub ranks_on_node: Option<usize>,
}

fn number_in(variable: &str) -> Option<usize> {
    env::var(variable).ok()?.trim().parse().ok()
}

/// The count for `node` in a list of Slurm's, where `2(x3),1` stands for 2, 2, 2 and 1.
fn tasks_on(node: usize, list: &str) -> Option<usize> {
    let mut counts = list.split(',').flat_map(|run| {
        let (count, nodes) = run
            .trim_end_matches(')')
            .split_once("(x")
            .unwrap_or((run, "1"));
        std::iter::repeat_n(count, nodes.parse().unwrap_or(1))
    });
    counts.nth(node)?.parse().ok()
}

impl Launch {
    pub fn detect() -> Option<Self> {
        Self::from_variables(number_in)
    }

    pub(super) fn from_variables(number: impl Fn(&str) -> Option<usize>) -> Option<Self> {
        // A batch script has SLURM_NTASKS too, but it is one process.
        let step = number("SLURM_STEP_NUM_TASKS");
        let (launcher, ranks, ranks_on_node) = if let Some(ranks) = number("OMPI_COMM_WORLD_SIZE") {
            let local = number("OMPI_COMM_WORLD_LOCAL_SIZE");
            (Launcher::OpenMpi, Some(ranks), local)
        } else if let Some(local) = number("MPI_LOCALNRANKS") {
            (Launcher::Hydra, number("PMI_SIZE"), Some(local))
        } else {
            let launcher = match number("PMI_RANK").or(number("PALS_RANKID")) {
                Some(_) => Launcher::Pmi,
                None if number("PMIX_RANK").is_some() || step > Some(1) => Launcher::Other,
                None => return None,
            };
            let nodes = number("SLURM_STEP_NUM_NODES").filter(|&nodes| nodes > 0);
            let even = step.zip(nodes).map(|(ranks, nodes)| ranks.div_ceil(nodes));
            let local = (number("PMI_LOCAL_SIZE").or(number("PALS_LOCAL_SIZE"))).or(even);
            (launcher, number("PMI_SIZE").or(step), local)
        };
        Some(Self {
            launcher,
            rank: RANK.into_iter().find_map(number),
            ranks,
            ranks_on_node,
        })
    }

    /// This rank's number among those of its node, and how many they are, if there are several.
    pub fn rank_on_node(self, text: impl Fn(&str) -> Option<String>) -> Option<(usize, usize)> {
        let number = |name: &str| text(name)?.trim().parse().ok();
        let in_step = || {
            let ranks = tasks_on(number("SLURM_NODEID")?, &text("SLURM_STEP_TASKS_PER_NODE")?);
            number("SLURM_LOCALID").zip(ranks)
        };
        let place = match self.launcher {
            Launcher::OpenMpi => number("OMPI_COMM_WORLD_LOCAL_RANK").zip(self.ranks_on_node),
            Launcher::Hydra => number("MPI_LOCALRANKID").zip(self.ranks_on_node),
            Launcher::Pmi | Launcher::Other => (number("PMI_LOCAL_RANK")
                .zip(number("PMI_LOCAL_SIZE")))
            .or(number("PALS_LOCAL_RANKID").zip(number("PALS_LOCAL_SIZE")))
            .or_else(in_step),
        };
        place.filter(|&(rank, ranks)| rank < ranks && ranks > 1)
    }

    /// How many ranks there are at the least.
    pub fn fewest_ranks(self) -> usize {
        let up_to_this = self.rank.map(|rank| rank.saturating_add(1));
        let bounds = [self.ranks, self.ranks_on_node, up_to_this];
        bounds.into_iter().flatten().fold(1, usize::max)
    }

    /// Whether nothing speaks of another rank, not even the size of Slurm's allocation.
    pub fn may_be_alone(self) -> bool {
        self.fewest_ranks() == 1 && number_in("SLURM_NTASKS") <= Some(1)
    }

    /// Whether this is known to be the only rank.
    pub fn is_alone(self) -> bool {
        self.ranks == Some(1) && self.fewest_ranks() == 1
    }
}

impl Launcher {
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenMpi => "Open MPI's launcher",
            Self::Hydra => "MPICH's launcher",
            Self::Pmi | Self::Other => "the launcher",
        }
    }

    /// Whether a library with this version text may work under it. MPICH can be built for PMIx,
    /// which Open MPI's launcher speaks.
    pub fn may_suit(self, version: &str) -> bool {
        let is_open_mpi = version.contains("Open MPI");
        match self {
            Self::OpenMpi => is_open_mpi || version.to_lowercase().contains("pmix"),
            Self::Hydra => !is_open_mpi,
            Self::Pmi | Self::Other => true,
        }
    }

    /// The file names of the libraries that may suit it, the likeliest first.
    pub fn library_names(self) -> Vec<&'static str> {
        match self {
            Self::OpenMpi => [OPEN_MPI, STANDARD].concat(),
            Self::Hydra => [MPICH, STANDARD].concat(),
            Self::Pmi => [MPICH, OPEN_MPI, STANDARD].concat(),
            Self::Other => [OPEN_MPI, MPICH, STANDARD].concat(),
        }
    }

    /// The libraries to try: beside the launcher, then where the dynamic linker looks, then in the
    /// active Python environment.
    pub fn libraries(self) -> Vec<PathBuf> {
        let names = self.library_names();
        let under = |root: PathBuf| {
            let folders = ["lib", "lib64", "lib/release"].map(|folder| root.join(folder));
            let paths = (folders.iter()).flat_map(|lib| names.iter().map(|name| lib.join(name)));
            paths.filter(|path| path.exists()).collect::<Vec<_>>()
        };
        let environments = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter();
        let environments = (environments.filter_map(env::var_os).map(PathBuf::from))
            .filter(|root| root.is_absolute());
        (ancestors::installation().into_iter().flat_map(under))
            .chain(names.iter().map(PathBuf::from))
            .chain(environments.flat_map(under))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detected(variables: &[(&str, usize)]) -> Option<(Launcher, Option<usize>, Option<usize>)> {
        let number = |name: &str| Some(variables.iter().find(|pair| pair.0 == name)?.1);
        Launch::from_variables(number)
            .map(|found| (found.launcher, found.ranks, found.ranks_on_node))
    }

    #[test]
    fn a_batch_script_or_a_lone_step_is_not_a_launch() {
        assert_eq!(detected(&[]), None);
        assert_eq!(detected(&[("SLURM_NTASKS", 8), ("SLURM_PROCID", 0)]), None);
        assert_eq!(detected(&[("SLURM_STEP_NUM_TASKS", 1)]), None);
    }

    #[test]
    fn an_mpi_launcher_inside_a_slurm_step_decides() {
        let step = [("SLURM_STEP_NUM_TASKS", 6), ("SLURM_STEP_NUM_NODES", 2)];
        let with = |more: &[(&str, usize)]| detected(&[&step, more].concat());
        assert_eq!(with(&[]), Some((Launcher::Other, Some(6), Some(3))));
        let pmi = with(&[("PMI_RANK", 0), ("PMI_SIZE", 6)]);
        assert_eq!(pmi, Some((Launcher::Pmi, Some(6), Some(3))));
        let hydra = with(&[("PMI_SIZE", 16), ("MPI_LOCALNRANKS", 8)]);
        assert_eq!(hydra, Some((Launcher::Hydra, Some(16), Some(8))));
        let open_mpi = with(&[("OMPI_COMM_WORLD_SIZE", 4), ("PMIX_RANK", 0)]);
        assert_eq!(open_mpi, Some((Launcher::OpenMpi, Some(4), None)));
    }

    #[test]
    fn each_launcher_gives_a_rank_its_place_on_the_node() {
        let place = |more: &str| {
            let step = "SLURM_STEP_NUM_TASKS=11 SLURM_STEP_TASKS_PER_NODE=4(x2),3 SLURM_LOCALID=2";
            let all = format!("{step} {more}");
            let pairs = || all.split(' ').filter_map(|pair| pair.split_once('='));
            let text = |name: &str| Some(pairs().find(|pair| pair.0 == name)?.1.to_owned());
            Launch::from_variables(|name| text(name)?.parse().ok())?.rank_on_node(text)
        };
        assert_eq!(place("SLURM_NODEID=1"), Some((2, 4)));
        assert_eq!(place("SLURM_NODEID=2"), Some((2, 3)));
        assert_eq!(place("SLURM_NODEID=3"), None);
        let pals = "PALS_RANKID=7 PALS_LOCAL_RANKID=1 PALS_LOCAL_SIZE=6";
        assert_eq!(place(pals), Some((1, 6)));
        assert_eq!(place("MPI_LOCALNRANKS=8 MPI_LOCALRANKID=5"), Some((5, 8)));
        assert_eq!(place("MPI_LOCALNRANKS=8 MPI_LOCALRANKID=8"), None);
        assert_eq!(place("OMPI_COMM_WORLD_SIZE=4 SLURM_NODEID=0"), None);
    }
}
