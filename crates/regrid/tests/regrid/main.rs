//! The crate as its users see it.

mod arrays;
mod bad_input;
mod downscaling;
mod files;
mod public;
mod series;
mod support;
