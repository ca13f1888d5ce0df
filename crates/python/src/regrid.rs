//! `anabranch.regrid`. The package has made the arrays aligned, and of the right dtype and rank.

use anabranch_regrid::{self as regrid, Error, Grid, Value};
use ndarray::Ix2;
use numpy::{IntoPyArray, PyArray3, PyArrayMethods, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use crate::{errors, runtime};

/// Latitudes and longitudes, and perhaps the two edges of each.
type Coordinates<'py> = (
    PyReadonlyArrayDyn<'py, f64>,
    PyReadonlyArrayDyn<'py, f64>,
    Edges,
    Edges,
);
type Edges = Option<Vec<[f64; 2]>>;

#[pyclass(frozen, module = "anabranch._native")]
pub struct Weights(regrid::Regridder);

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
        let runtime = runtime::typed(py)?;
        let built = py.detach(|| builder.build(&runtime));
        built.map(Self).map_err(exception)
    }

    fn outside_cells(&self) -> usize {
        self.0.outside_cells()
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
        let (runtime, fields) = (runtime::typed(py)?, fields.as_array());
        let found = py.detach(|| match coverage {
            true => self.0.coverage(&runtime, fields),
            false => self.0.apply(&runtime, fields),
        });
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
