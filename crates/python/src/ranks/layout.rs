//! Which box of a grid each rank has.

use anabranch::ranks::Distribution;
use anabranch_comm::{self as comm, Parts};
use pyo3::prelude::*;

use crate::errors::bad_argument;

/// The start and the end along each axis. No end is the end of the axis.
pub type Axes = Vec<(usize, Option<usize>)>;

pub fn bounds(axes: Axes) -> comm::Bounds {
    let range = |(start, end): (usize, Option<usize>)| start..end.unwrap_or(usize::MAX);
    axes.into_iter().map(range).collect()
}

pub fn axes(bounds: &comm::Bounds) -> Axes {
    let pair = |range: &std::ops::Range<usize>| {
        (range.start, Some(range.end).filter(|&end| end < usize::MAX))
    };
    bounds.iter().map(pair).collect()
}

/// A box for each rank.
#[pyclass(frozen, eq, module = "anabranch._native")]
#[derive(PartialEq)]
pub struct Boxes(pub comm::Layout);

/// `None` for slabs, a layout, or this rank's own box.
pub fn parts(given: Option<&Bound<'_, PyAny>>) -> PyResult<Parts> {
    Ok(match given.map(|given| (given, given.cast::<Boxes>())) {
        None => Parts::Slabs,
        Some((_, Ok(layout))) => Parts::Layout(layout.get().0.clone()),
        Some((own, Err(_))) => Parts::Own(bounds(own.extract()?)),
    })
}

/// The rank that has the part at `index`, if that can be. `how` is a name or a grid of ranks.
#[pyfunction]
pub fn owner(
    how: &Bound<'_, PyAny>,
    index: Vec<usize>,
    shape: Vec<usize>,
    ranks: usize,
) -> Option<usize> {
    let distribution = match how.extract() {
        Ok("block") => Distribution::Block,
        Ok("cyclic") => Distribution::Cyclic,
        Ok("square") => Distribution::square(ranks),
        _ => how
            .extract()
            .map(|(rows, columns)| Distribution::BlockCyclic(rows, columns))
            .ok()?,
    };
    distribution.owner(&index, &shape, ranks)
}

#[pymethods]
impl Boxes {
    #[staticmethod]
    fn slabs(shape: Vec<usize>, axis: isize, ranks: usize) -> PyResult<Self> {
        comm::Layout::slabs(&shape, axis, ranks)
            .map(Self)
            .map_err(bad_argument)
    }

    #[staticmethod]
    fn blocks(shape: Vec<usize>, counts: Vec<usize>) -> PyResult<Self> {
        comm::Layout::blocks(&shape, &counts)
            .map(Self)
            .map_err(bad_argument)
    }

    fn with_halo(&self, widths: Vec<usize>) -> PyResult<Self> {
        self.0.with_halo(&widths).map(Self).map_err(bad_argument)
    }

    fn __len__(&self) -> usize {
        self.0.boxes().len()
    }

    fn bounds(&self, rank: usize) -> Option<Axes> {
        self.0.boxes().get(rank).map(axes)
    }
}
