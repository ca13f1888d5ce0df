//! Fields from one grid onto another: on arrays with a [`Regridder`], and from NetCDF files to
//! NetCDF files with a [`Job`], which also downscales them and interpolates them in time.
//!
//! ```
//! use anabranch::ndarray::array;
//! use anabranch_regrid::{Grid, Regridder};
//!
//! let runtime = anabranch::Runtime::new()?;
//! let source = Grid::regular(&[40.0, 41.0], &[10.0, 11.0])?;
//! let target = Grid::regular(&[40.5], &[10.25, 12.0])?;
//! let regridder = Regridder::builder(&source, &target).build(&runtime)?;
//! let fields = regridder.apply(&runtime, array![[[0.0_f32, 10.0], [20.0, 30.0]]].view())?;
//! assert_eq!(fields[[0, 0, 0]], 12.5);
//! assert!(fields[[0, 0, 1]].is_nan());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! NaN stands for a missing value. Results have the same bits on any number of threads and ranks.

mod downscale;
mod error;
mod grid;
mod job;
mod memory;
mod quantity;
mod regridder;
mod sphere;
mod time;
mod units;
mod weights;

pub use error::{Error, Result};
pub use grid::Grid;
pub use job::{Job, Stage, Summary};
pub use quantity::Quantity;
pub use regridder::{Regridder, RegridderBuilder};
pub use time::{Date, Interpolation};
pub use weights::{Method, Value};
