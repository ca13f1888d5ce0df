//! The boxes that data is cut into. All are in the indices of the whole.

use std::ops::Range;

use anabranch_base::Bounds;
use anabranch_base::bounds::lengths;
use anabranch_base::memory::require_memory;
use anabranch_engine::{ErrorKind, Fault, Handle, MAX_BLOCKS};

use crate::{Flow, Result, at_caller, invalid};

/// The most that a flow and a handle take to describe one part.
pub const PART_BYTES: usize = 1000;

/// A grid of boxes.
pub struct Tiles {
    /// How many there are along each axis.
    pub grid: Vec<usize>,
    /// In row-major order.
    pub boxes: Vec<Bounds>,
}

/// A read-only box, which is a tile with a border around it.
pub struct Halo {
    /// It is ordered by the blocks that it touches, and cuts none.
    pub handle: Handle,
    /// The tile and its border.
    pub bounds: Bounds,
}

/// Cuts `axis` into `count` nearly equal parts, the longer ones first.
#[track_caller]
pub fn even(bounds: &Bounds, axis: usize, count: usize) -> Result<Vec<Bounds>> {
    let length = range_of(bounds, axis)?.len();
    if !(1..=MAX_BLOCKS).contains(&count) {
        return invalid(format!("cannot cut {count} parts, only 1 to {MAX_BLOCKS}"));
    }
    require_room(count, PART_BYTES)?;
    Ok(along(bounds, axis, &even_sizes(length, count)))
}

/// The lengths of [`even`] parts.
pub fn even_sizes(length: usize, count: usize) -> Vec<usize> {
    Vec::from_iter((0..count).map(|part| length / count + usize::from(part < length % count)))
}

/// Cuts `axis` into parts of the given `sizes`, which must add up to its length.
#[track_caller]
pub fn by_sizes(bounds: &Bounds, axis: usize, sizes: &[usize]) -> Result<Vec<Bounds>> {
    let range = range_of(bounds, axis)?;
    let total: u128 = sizes.iter().map(|&size| size as u128).sum();
    if total != range.len() as u128 {
        let length = range.len();
        return invalid(format!(
            "the sizes add up to {total}, but axis {axis} has {length}"
        ));
    }
    require_room(sizes.len(), PART_BYTES)?;
    Ok(along(bounds, axis, sizes))
}

fn along(bounds: &Bounds, axis: usize, sizes: &[usize]) -> Vec<Bounds> {
    let boxes = sizes.iter().scan(bounds[axis].start, |start, size| {
        let mut part = bounds.clone();
        part[axis] = *start..*start + size;
        *start += size;
        Some(part)
    });
    boxes.collect()
}

/// Refuses `count` parts of `bytes` each at once if memory cannot hold them.
#[track_caller]
pub fn require_room(count: usize, bytes: usize) -> Result {
    // Asking the system would slow down a small cut.
    const FEW: usize = 1 << 13;
    if count <= FEW {
        return Ok(());
    }
    let room = require_memory(count as f64 * bytes as f64, || {
        format!("cutting {count} parts")
    });
    let refusal = |why| {
        Fault::new(
            ErrorKind::OutOfMemory,
            format!("{why}: cut fewer and larger ones"),
        )
    };
    at_caller(room.map_err(refusal))
}

/// Cuts a grid of tiles of `shape`, which are smaller at the far edges.
#[track_caller]
pub fn tiles(bounds: &Bounds, shape: &[usize]) -> Result<Tiles> {
    if shape.contains(&0) {
        return invalid(format!(
            "cannot cut tiles of shape {shape:?}, which hold nothing"
        ));
    }
    let axes = bounds.iter().zip(shape);
    let grid = Vec::from_iter(axes.map(|(range, &size)| range.len().div_ceil(size)));
    let count = grid.iter().copied().fold(1, usize::saturating_mul);
    if count > MAX_BLOCKS {
        return invalid(format!(
            "tiles of shape {shape:?} would be more than {MAX_BLOCKS}"
        ));
    }
    require_room(count, PART_BYTES)?;
    let tile = |mut index: usize| {
        let mut tile = bounds.clone();
        for ((range, &size), &tiles) in tile.iter_mut().zip(shape).zip(&grid).rev() {
            range.start += index % tiles * size;
            range.end = range.end.min(range.start.saturating_add(size));
            index /= tiles;
        }
        tile
    };
    let boxes = (0..count).map(tile).collect();
    Ok(Tiles { grid, boxes })
}

/// The box that starts at `offset` within `bounds` and has `shape`.
#[track_caller]
pub fn within(bounds: &Bounds, offset: &[usize], shape: &[usize]) -> Result<Bounds> {
    let axes = bounds.iter().zip(offset).zip(shape);
    let part = axes.map(|((outer, &offset), &size)| {
        let end = offset.checked_add(size).filter(|&end| end <= outer.len())?;
        Some(outer.start + offset..outer.start + end)
    });
    match part.collect() {
        Some(part) => Ok(part),
        None => invalid(format!(
            "a part of shape {shape:?} at {offset:?} exceeds {:?}",
            lengths(bounds)
        )),
    }
}

impl Flow {
    /// `tile` with a border that is `widths` wide, as far as the whole of `near` reaches.
    #[track_caller]
    pub fn halo(&mut self, near: Handle, tile: &Bounds, widths: &[usize]) -> Result<Halo> {
        let limits = self.engine.whole_bounds(near)?.iter().zip(widths);
        let grown = tile.iter().zip(limits).map(|(tile, (whole, &width))| {
            tile.start.saturating_sub(width)..whole.end.min(tile.end.saturating_add(width))
        });
        let bounds = grown.collect();
        let handle = self.engine.read_only_part(near, &bounds)?;
        Ok(Halo { handle, bounds })
    }
}

#[track_caller]
fn range_of(bounds: &Bounds, axis: usize) -> Result<Range<usize>> {
    match bounds.get(axis) {
        Some(range) => Ok(range.clone()),
        None => invalid(format!(
            "cannot cut axis {axis} of data with {} axes",
            bounds.len()
        )),
    }
}
