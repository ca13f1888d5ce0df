//! A case as a launch runs it: with the checks that its numbers prove needless left out.

use anabranch_kernel::ir::Assumptions;
use anabranch_kernel::launch::{Grid, Groups};
use anabranch_kernel::passes::{self, Analysis, Arguments};

use anabranch_devices::launch::Argument;

use crate::data::Data;
use crate::statements::Case;

impl Arguments for Data {
    fn scalar(&self, position: usize) -> u64 {
        match self.arguments[position] {
            Argument::Number { bits, .. } => bits[0],
            Argument::Array(_) => unreachable!("it is asked only of numbers"),
        }
    }

    fn shape(&self, position: usize) -> &[usize] {
        self.arguments[position].array().unwrap().shape()
    }
}

impl Case {
    /// For the data of `seed`, and for a GPU or else for the CPU.
    pub fn finished(&self, seed: u64, on_device: bool) -> anabranch_kernel::ir::Kernel {
        let analysis = Analysis::new(&self.kernel);
        let proof = analysis.prove(&self.grid, &Data::new(&self.inputs, seed));
        let Groups {
            dimensions, size, ..
        } = (&self.grid).into();
        let grouped = matches!(self.grid, Grid::Groups { .. });
        let assumptions = Assumptions {
            group_size: (on_device && grouped).then_some(size),
            dimensions: (on_device && !grouped).then_some(dimensions),
            is_small: on_device,
            is_narrow: !on_device && (self.grid.global_size() == [1; 3] || seed % 4 == 1),
            short_loops: Vec::new(),
        };
        passes::finish(&analysis, &proof, assumptions)
    }
}
