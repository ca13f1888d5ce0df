//! What a kernel written in Rust can name.
//!
//! `rustc` checks a kernel's body against these definitions, but never runs it. A device function
//! that uses no ids, barriers, shuffles or shared arrays is also an ordinary function.

mod functions;
mod numbers;
mod random;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;

pub use anabranch_macros::{device, kernel};
pub use functions::{
    atomic_add, atomic_and, atomic_compare_exchange, atomic_exchange, atomic_max, atomic_min,
    atomic_or, atomic_xor, ballot, barrier, fence, global_id, global_size, group_id, lane_id,
    local_id, local_size, max, min, num_groups, shared, shuffle, work_dim,
};
pub use numbers::{Integer, Number, Ordered, Real, Scalar};
pub use random::{random_bits, random_normal, random_uniform};

/// The tree of the device function called `$name`, if it is listed. `method = function` lists a
/// function under another name.
macro_rules! tree_among {
    ($name:expr; $($listed:ident $(= $function:ident)?),* $(,)?) => {
        match $name {
            $(stringify!($listed) => Some({
                $(use $function as $listed;)?
                <$listed as $crate::rust::__private::Device>::tree()
            }),)*
            _ => None,
        }
    };
}
pub(crate) use tree_among;
