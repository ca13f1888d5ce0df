//! The crate as its users see it: files in, files out.

mod collection;
mod containers;
mod encodings;
mod market;
mod netcdf;
mod npy;
mod output;
mod properties;
mod stripes;
mod support;
mod table;
