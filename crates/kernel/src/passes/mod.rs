//! Rewrites of the IR that every target shares.

mod shuffles;

pub use shuffles::lower_shuffles;
