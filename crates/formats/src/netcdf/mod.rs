//! NetCDF: reading any of its formats, and writing the classic ones in parts.
//!
//! ```
//! use anabranch_formats::netcdf::{
//!     Attributes, Dataset, Dimension, Kind, Plan, Variable, Version, Writer,
//! };
//!
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("depth.nc");
//! let depth = Variable::new("depth", Kind::F32, [Dimension::new("x", 3)]).with("units", "m");
//! let plan = Plan::new(&Attributes::default(), &[depth], Version::Classic)?;
//! let writer = Writer::open(&path, &plan)?;
//! writer.write_header()?;
//! writer.write(0, 0, &[1.5, f64::NAN, 4.0])?;
//!
//! let file = Dataset::open(&path)?;
//! assert_eq!(file.read(&file.variables()[0], &[2..3])?, [4.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod classic;
mod guard;
mod hdf5;
mod header;
mod packing;
mod parse;
mod plan;
mod read;
mod write;

pub use header::{Attributes, Dimension, Kind, Value, Variable};
pub use plan::{Plan, PlanError, Version};
pub use read::Dataset;
pub use write::Writer;
