//! Dense matrices from and to Matrix Market, NumPy `.npy` and table files.
//!
//! A file is recognised by its content, may be gzipped and may be a pipe. Whatever is wrong with it
//! becomes a one-line [`Error`] that names the file, the line and the cause. An output file appears
//! whole or not at all.
//!
//! ```
//! use anabranch_formats::{Matrix, read_matrix, write_matrix};
//! use ndarray::array;
//!
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("a.mtx.gz");
//! let a = Matrix::Real(array![[4.0, 0.1], [0.1, 3.0]]);
//! write_matrix(&path, &a)?;
//! assert_eq!(read_matrix(&path)?, a);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Input`] and [`Output`] do the same with more control. [`netcdf`] reads and writes NetCDF.

mod atomic;
mod error;
mod input;
mod market;
mod matrix;
mod memory;
pub mod netcdf;
mod npy;
mod output;
mod source;
mod stripes;
mod table;
mod text;

pub use anabranch_base::memory::{available_memory, require_memory};
pub use atomic::{Draft, check_writable, write_atomically};
pub use error::{Error, printable};
pub use input::{Input, read_matrix};
pub use market::{Field, Layout, Symmetry};
pub use matrix::Matrix;
pub use output::{Output, write_matrix};
pub use stripes::Stripes;
pub use table::Records;
