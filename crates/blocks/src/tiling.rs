//! Cuts a launch into blocks. To a kernel launched by `forall`, each item is a group.

use anabranch_kernel::ir::Id;
use anabranch_kernel::launch::{Grid, Groups};

use crate::code::Code;
use crate::mask::{CHUNK, MAX_LANES};
use crate::value::Ramp;

/// The buffers and arrays of a block take no more than this, unless one group's do. Below it, blocks
/// are as large as can be: the time to choose each step outweighs missing the first-level cache.
const MOST_BYTES: u64 = 512 << 10;
/// Items that loop may take long, so a small launch of them is still cut this fine for the threads.
const LEAST_BLOCKS: u64 = 8;

/// What changes along an axis of a block: the [`Id::Local`] or [`Id::Group`] of a dimension.
type Axis = Option<(Id, usize)>;

pub struct Tiling {
    pub groups: Groups,
    /// The dimensions, from the one along which groups are nearest in memory.
    order: [usize; 3],
    /// How many groups a whole block has along each dimension.
    tile: [u64; 3],
    axes: [Axis; 3],
}

#[derive(Clone, Copy, Default)]
pub struct Block {
    /// The id of its first group.
    first: [u64; 3],
    /// Of each axis.
    pub lengths: [usize; 3],
}

impl Tiling {
    pub fn new(code: &Code, grid: &Grid) -> Self {
        let groups = Groups::from(grid);
        let order = match code.lane_dimension {
            0 => [0, 1, 2],
            1 => [1, 0, 2],
            _ => [2, 1, 0],
        };
        let size: u64 = groups.size.iter().product();
        let mut lanes = MAX_LANES as u64;
        if code.has_loops {
            let share = groups.count.iter().product::<u64>() * size / LEAST_BLOCKS;
            lanes = lanes.min((share + 1).next_power_of_two().max(4 * CHUNK as u64) / 2);
        }
        let bytes = code.shared_bytes as u64 + (code.local_bytes + code.buffer_bytes) as u64 * size;
        let mut room = (lanes / size).min(MOST_BYTES / bytes.max(1)).max(1);
        if room * size > CHUNK as u64 {
            // Only whole chunks are read without a copy.
            room = 1 << room.ilog2();
        }

        let (mut axes, mut tile) = ([None; 3], [1; 3]);
        let mut free = axes.iter_mut();
        for (dimension, axis) in (0..3).filter(|&d| groups.size[d] > 1).zip(&mut free) {
            *axis = Some((Id::Local, dimension));
        }
        for (dimension, axis) in order.into_iter().filter(|&d| groups.count[d] > 1).zip(free) {
            *axis = Some((Id::Group, dimension));
            tile[dimension] = groups.count[dimension].min(room);
            room /= tile[dimension];
        }
        Self {
            groups,
            order,
            tile,
            axes,
        }
    }

    fn blocks_along(&self, dimension: usize) -> u64 {
        self.groups.count[dimension].div_ceil(self.tile[dimension])
    }

    pub fn units(&self) -> u64 {
        (0..3).map(|d| self.blocks_along(d)).product()
    }

    /// Of a whole block.
    pub fn group_count(&self) -> usize {
        self.tile.iter().product::<u64>() as usize
    }

    pub fn group_size(&self) -> usize {
        self.groups.size.iter().product::<u64>() as usize
    }

    pub fn block(&self, mut unit: u64) -> Block {
        let mut first = [0; 3];
        for dimension in self.order {
            if unit > 0 {
                let count = self.blocks_along(dimension);
                (first[dimension], unit) = (unit % count * self.tile[dimension], unit / count);
            }
        }
        let lengths = self.axes.map(|axis| match axis {
            None => 1,
            Some((Id::Local, d)) => self.groups.size[d] as usize,
            Some((_, d)) => self.tile[d].min(self.groups.count[d] - first[d]) as usize,
        });
        Block { first, lengths }
    }

    pub fn id(&self, block: &Block, id: Id, dimension: usize) -> Ramp {
        let (count, size) = (self.groups.count[dimension], self.groups.size[dimension]);
        let (per_item, per_group) = match id {
            Id::Global => (1, size),
            Id::Local => (1, 0),
            Id::Group => (0, 1),
            Id::GlobalSize => return Ramp::flat(count * size),
            Id::LocalSize => return Ramp::flat(size),
            Id::NumGroups => return Ramp::flat(count),
        };
        let steps = [0, 1, 2].map(|axis| match self.axes[axis] {
            _ if block.lengths[axis] == 1 => 0,
            Some((Id::Local, d)) if d == dimension => per_item,
            Some((_, d)) if d == dimension => per_group,
            _ => 0,
        });
        let start = block.first[dimension] * per_group;
        Ramp { start, steps }
    }

    /// The number of each lane in `block`, or else that of its group.
    pub fn number(&self, block: &Block, of_group: bool) -> Ramp {
        let (mut steps, mut step) = ([0; 3], 1);
        for (axis, &length) in block.lengths.iter().enumerate() {
            if length > 1 && !(of_group && matches!(self.axes[axis], Some((Id::Local, _)))) {
                (steps[axis], step) = (step, step * length as u64);
            }
        }
        Ramp { start: 0, steps }
    }
}
