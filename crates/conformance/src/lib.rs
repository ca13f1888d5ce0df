//! The suite that every back end of the kernel compiler must pass. `anabranch check` runs it.
//!
//! It uses only the public interface of `anabranch`. Each case launches kernels and compares what
//! they give with stated values, or with plain Rust. Floats must have the same bits, unless both
//! are NaN. Compiling takes most of the time, so one kernel often covers many types.

mod algorithms;
mod arrays;
mod atomics;
mod control;
mod faults;
mod floats;
mod groups;
mod integers;
mod maths;
mod trial;
mod views;

pub use trial::{Compile, Trial};

/// Why a case failed, if it did.
pub type Outcome = Result<(), anabranch::BoxError>;

/// One thing that a back end must get right.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// What it covers.
    pub name: &'static str,
    /// Runs it.
    pub run: fn(&Trial<'_>) -> Outcome,
}

const fn case(name: &'static str, run: fn(&Trial<'_>) -> Outcome) -> Case {
    Case { name, run }
}

/// The suite.
pub const CASES: &[Case] = &[
    case("copy", arrays::copies),
    case("element types", arrays::element_types),
    case("strided arrays", arrays::strides),
    case("generic kernels", arrays::generics),
    case("views", views::rows_and_slices),
    case("swapped arrays", views::swapped_arrays),
    case("device functions", control::device_functions),
    case("control flow", control::control_flow),
    case("integer arithmetic", integers::arithmetic),
    case("casts", integers::casts),
    case("float literals", floats::literals),
    case("float arithmetic", floats::arithmetic),
    case("complex numbers", floats::complex_numbers),
    case("f32 maths", maths::single_precision),
    case("f64 maths", maths::double_precision),
    case("ids and sizes", groups::ids),
    case("barrier after a branch", groups::barrier_after_branch),
    case("barriers after a return", groups::barriers_after_returns),
    case("ballots", groups::ballots),
    case("shuffles", groups::shuffles),
    case("float atomics", atomics::float_sums),
    case("atomic operations", atomics::operations),
    case("shared atomics", atomics::operations_in_shared_memory),
    case("random numbers", algorithms::random_numbers),
    case("histogram", algorithms::histogram),
    case("reduction", algorithms::reduction),
    case("tiled product", algorithms::matrix_product),
    case("stencil", algorithms::stencil),
    case("index out of bounds", faults::out_of_bounds),
    case("index beyond a view", faults::beyond_a_view),
    case("division by zero", faults::division_by_zero),
    case("fault among barriers", faults::among_barriers),
    case("fault after a return", faults::after_returns),
];
