//! `anabranch.regrid`. The package has made the arrays aligned, and of the right dtype and rank.

use anabranch_regrid::{self as regrid, Error, Grid, Value};
use ndarray::Ix2;
use numpy::{IntoPyArray, PyArray3, PyArrayMethods, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use crate::errors;
use crate::interruptible::{self, MOVES};

/// The cells that one core finds weights for in a second, by the slowest method.
const CELLS: f64 = 3e5;

/// Latitudes and longitudes, and perhaps the two edges of each.
type Coordinates<'py> = (
    PyReadonlyArrayDyn<'py, f64>,
    PyReadonlyArrayDyn<'py, f64>,
    Edges,
    Edges,
);
type Edges = Option<Vec<[f64; 2]>>;

#[pyclass(frozen, module = "anabranch._native")]
pub struct Weights {
    regridder: regrid::Regridder,
    /// Of both grids.
    cells: f64,
}

#[pymethods]
impl Weights {
    #[new]
    fn new(
        py: Python<'_>,
        grids: [Coordinates<'_>; 2],
        method: &str,
        mask: Option<PyReadonlyArray2<'_, bool>>,
        renormalise: bool,
        cache: bool,
    ) -> PyResult<Self> {
        let blame = |side: &str, error| errors::bad_argument(format!("in the {side}, {error}"));
        let source = grid(&grids[0]).map_err(|error| blame("source", error))?;
        let target = grid(&grids[1]).map_err(|error| blame("target", error))?;
        let builder = regrid::Regridder::builder(&source, &target)
            .method(method.parse().map_err(exception)?)
            .renormalise(renormalise)
            .cache(cache);
        let builder = (mask.iter()).fold(builder, |builder, mask| builder.mask(mask.as_array()));
        let count = |(rows, columns): (usize, usize)| rows as f64 * columns as f64;
        let cells = count(source.shape()) + count(target.shape());
        let built = interruptible::run(py, cells / CELLS, |runtime| builder.build(runtime))?;
        let regridder = built.map_err(exception)?;
        Ok(Self { regridder, cells })
    }

    fn outside_cells(&self) -> usize {
        self.regridder.outside_cells()
    }

    fn apply<'py>(
        &self,
        fields: &Bound<'py, PyAny>,
        coverage: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        match fields.cast::<PyArray3<f32>>() {
            Ok(single) => self.apply_to(single, coverage),
            Err(_) => self.apply_to(fields.cast::<PyArray3<f64>>()?, coverage),
        }
    }
}

impl Weights {
    fn apply_to<'py, T: Value + numpy::Element>(
        &self,
        fields: &Bound<'py, PyArray3<T>>,
        coverage: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, fields) = (fields.py(), fields.try_readonly()?);
        let fields = fields.as_array();
        let seconds = fields.dim().0 as f64 * self.cells / MOVES;
        let found = interruptible::run(py, seconds, |runtime| match coverage {
            true => self.regridder.coverage(runtime, fields),
            false => self.regridder.apply(runtime, fields),
        })?;
        Ok(found.map_err(exception)?.into_pyarray(py).into_any())
    }
}

fn grid((lat, lon, lat_edges, lon_edges): &Coordinates<'_>) -> regrid::Result<Grid> {
    let (lat, lon) = (lat.as_array(), lon.as_array());
    let grid = match [&lat, &lon].map(|values| values.view().into_dimensionality::<Ix2>()) {
        [Ok(lat), Ok(lon)] => Grid::curvilinear(lat, lon)?,
        _ => Grid::regular(&lat.flatten().to_vec(), &lon.flatten().to_vec())?,
    };
    match (lat_edges.as_deref(), lon_edges.as_deref()) {
        (None, None) => Ok(grid),
        (lat, lon) => grid.with_bounds(lat, lon),
    }
}

fn exception(error: Error) -> PyErr {
    match error {
        Error::Runtime(error) => errors::of_runtime(error),
        _ => errors::bad_argument(error),
    }
}
