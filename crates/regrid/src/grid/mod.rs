//! Where the cells of a field are.

mod axis;
mod mesh;
mod tree;

use ndarray::{Array2, ArrayView2};
use sha2::{Digest, Sha256};

use crate::error::{Result, invalid};
use crate::memory;
use crate::sphere::{Vector, shortest_turn};
pub(crate) use axis::{Axis, Between};
pub(crate) use mesh::Mesh;
pub(crate) use tree::{BoundingBox, Tree};

/// The centres of rows and columns of cells, in degrees. Longitudes may follow any convention.
#[derive(Clone, Debug)]
pub struct Grid {
    shape: (usize, usize),
    pub(crate) form: Form,
}

#[derive(Clone, Debug)]
pub(crate) enum Form {
    Regular(Axes),
    Curvilinear { lat: Vec<f64>, lon: Vec<f64> },
}

#[derive(Clone, Debug)]
pub(crate) struct Axes {
    pub lat: Axis,
    pub lon: Axis,
}

impl Axes {
    /// From positions in the ascending axes to the index in a field.
    pub fn cell(&self, row: usize, column: usize) -> usize {
        self.lat.given_index(row) * self.lon.given().len() + self.lon.given_index(column)
    }
}

impl Grid {
    /// A latitude for each row and a longitude for each column. Each rises or falls throughout, at
    /// any spacing. Longitudes that go round the globe are joined at their seam.
    ///
    /// # Errors
    /// If they are empty, not finite or out of order, or a latitude is beyond a pole.
    pub fn regular(lat: &[f64], lon: &[f64]) -> Result<Self> {
        require_size((lat.len(), lon.len()))?;
        // An axis has its centres twice, and their edges.
        memory::require::<[f64; 3]>(lat.len() + lon.len(), "the grid")?;
        require_latitudes(lat)?;
        let lon = Axis::longitudes(lon)?;
        let lat = Axis::latitudes(lat, lon.is_periodic)?;
        Ok(Self {
            shape: (lat.given().len(), lon.given().len()),
            form: Form::Regular(Axes { lat, lon }),
        })
    }

    /// A latitude and a longitude for each cell. A cell with a NaN takes no part. If the rows are
    /// parallels and the columns meridians, the grid is [regular](Self::regular).
    ///
    /// # Errors
    /// If they are empty, differ in shape or are not in degrees.
    pub fn curvilinear(lat: ArrayView2<'_, f64>, lon: ArrayView2<'_, f64>) -> Result<Self> {
        let (shape, other) = (lat.dim(), lon.dim());
        if shape != other {
            let cause =
                format!("the latitudes have the shape {shape:?}, and the longitudes {other:?}");
            return Err(invalid(cause));
        }
        require_size(shape)?;
        let flat = |a: ArrayView2<'_, f64>| memory::collect(a.iter().copied(), "the grid");
        Self::of_cells(flat(lat)?, flat(lon)?, shape)
    }

    pub(crate) fn of_cells(lat: Vec<f64>, lon: Vec<f64>, shape: (usize, usize)) -> Result<Self> {
        require_size(shape)?;
        require_latitudes(&lat)?;
        if let Some(x) = lon.iter().find(|x| x.abs() >= axis::MOST_DEGREES) {
            return Err(invalid(format!("the longitude {x:?} is not in degrees")));
        }
        let first_row = &lon[..shape.1];
        if lon.chunks(shape.1).all(|row| row == first_row)
            && (lat.chunks(shape.1)).all(|row| row.iter().all(|&x| x == row[0]))
            && let first_column = Vec::from_iter(lat.iter().copied().step_by(shape.1))
            && let Ok(regular) = Self::regular(&first_column, first_row)
        {
            return Ok(regular);
        }
        let form = Form::Curvilinear { lat, lon };
        Ok(Self { shape, form })
    }

    /// Gives a regular grid's rows and columns their two edges each, as CF's `bounds` do. Without
    /// them, edges lie halfway between centres.
    ///
    /// # Errors
    /// If the grid is not regular, or the edges do not lie around their centres.
    pub fn with_bounds(
        mut self,
        lat: Option<&[[f64; 2]]>,
        lon: Option<&[[f64; 2]]>,
    ) -> Result<Self> {
        let Form::Regular(axes) = &mut self.form else {
            return Err(invalid("only a regular grid takes bounds"));
        };
        lat.map(|bounds| axes.lat.set_bounds(bounds)).transpose()?;
        lon.map(|bounds| axes.lon.set_bounds(bounds)).transpose()?;
        Ok(self)
    }

    /// Its rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        self.shape
    }

    /// The area of each cell on the unit sphere, as conservative regridding takes it.
    ///
    /// # Errors
    /// If the grid is one cell wide and has no bounds, or the areas do not fit in memory.
    pub fn areas(&self) -> Result<Array2<f64>> {
        let require_room = || memory::require::<f64>(self.cells(), "finding the areas");
        let areas = match &self.form {
            Form::Regular(Axes { lat, lon }) => {
                let (heights, widths) = (lat.given_extents()?, lon.given_extents()?);
                require_room()?;
                Array2::from_shape_fn(self.shape, |(j, i)| heights[j] * widths[i].to_radians())
            }
            Form::Curvilinear { .. } => {
                let mesh = Mesh::new(self)?;
                let area = |(j, i)| crate::sphere::signed_area(&mesh.corners(j * self.shape.1 + i));
                require_room()?;
                Array2::from_shape_fn(self.shape, |cell| area(cell).abs())
            }
        };
        Ok(areas)
    }

    pub(crate) fn cells(&self) -> usize {
        self.shape.0 * self.shape.1
    }

    /// The latitude and the longitude.
    #[inline]
    pub(crate) fn centre(&self, row: usize, column: usize) -> (f64, f64) {
        match &self.form {
            Form::Regular(Axes { lat, lon }) => (lat.given()[row], lon.given()[column]),
            Form::Curvilinear { lat, lon } => {
                let cell = row * self.shape.1 + column;
                (lat[cell], lon[cell])
            }
        }
    }

    pub(crate) fn point(&self, row: usize, column: usize) -> Vector {
        let (lat, lon) = self.centre(row, column);
        Vector::at(lat, lon)
    }

    /// Whether the centres are the same, to single precision.
    pub(crate) fn matches(&self, other: &Self) -> bool {
        let same = |a: f64, b: f64| {
            shortest_turn(a - b).abs() <= axis::ROUNDING || (a.is_nan() && b.is_nan())
        };
        let same_at = |(row, column)| {
            let (a, b) = (self.centre(row, column), other.centre(row, column));
            same(a.0, b.0) && same(a.1, b.1)
        };
        self.shape == other.shape
            && match (&self.form, &other.form) {
                (Form::Regular(_), Form::Regular(_)) => {
                    (0..self.shape.0).all(|row| same_at((row, 0)))
                        && (0..self.shape.1).all(|column| same_at((0, column)))
                }
                _ => ndarray::indices(self.shape).into_iter().all(same_at),
            }
    }

    /// For messages.
    pub(crate) fn extent(&self) -> String {
        let (lat, lon) = match &self.form {
            Form::Regular(Axes { lat, lon }) => (lat.given(), lon.given()),
            Form::Curvilinear { lat, lon } => (&lat[..], &lon[..]),
        };
        let range = |values: &[f64]| {
            let end = |pick: fn(f64, f64) -> f64| values.iter().copied().fold(f64::NAN, pick);
            format!("{:.2} to {:.2}", end(f64::min), end(f64::max))
        };
        format!("latitudes {} and longitudes {}", range(lat), range(lon))
    }

    pub(crate) fn hash(&self, hasher: &mut Sha256) {
        let shape = [self.shape.0 as f64, self.shape.1 as f64];
        let lists: &[&[f64]] = match &self.form {
            Form::Regular(Axes { lat, lon }) => {
                &[&shape, lat.given(), lon.given(), &lat.edges, &lon.edges]
            }
            Form::Curvilinear { lat, lon } => &[&shape, lat, lon],
        };
        for list in lists {
            hasher.update(list.len().to_le_bytes());
            hasher.update(bytemuck::cast_slice::<f64, u8>(list));
        }
    }
}

fn require_size((rows, columns): (usize, usize)) -> Result {
    match rows.checked_mul(columns).map(u32::try_from) {
        Some(Ok(1..)) => Ok(()),
        Some(Ok(0)) => Err(invalid("the grid has no cells")),
        _ => Err(invalid(format!(
            "a grid of {rows} by {columns} cells is too large"
        ))),
    }
}

fn require_latitudes(values: &[f64]) -> Result {
    match values.iter().find(|x| x.abs() > 90.0 + axis::ROUNDING) {
        Some(x) => Err(invalid(format!("the latitude {x:?} is beyond a pole"))),
        None => Ok(()),
    }
}
