//! The functions, for whichever precision includes this module.

mod bits;
mod circular;
mod error_function;
mod exponential;
mod factorial;
mod hyperbolic;
mod inverse_circular;
mod logarithm;
mod pair;
mod power;
mod quadrant;
mod remainder;

use super::{Bits, Float, Int, fitted};
use crate::rust::{device, tree_among};
use crate::syntax;

pub use circular::{cos, sin, tan};
pub use error_function::{erf, erfc};
pub use exponential::{exp, exp_m1, exp2};
pub use factorial::{gamma, ln_gamma};
pub use hyperbolic::{acosh, asinh, atanh, cosh, sinh, tanh};
pub use inverse_circular::{acos, asin, atan, atan2};
pub use logarithm::{ln, ln_1p, log2, log10};
pub use power::{cbrt, hypot, powf};
pub use remainder::fmod;

/// The tree of the function called `name`.
pub fn lookup(name: &str) -> Option<syntax::Function> {
    tree_among! { name;
        exp, exp2, exp_m1, ln, ln_1p, log2, log10, powf, cbrt, hypot, fmod,
        sin, cos, tan, asin, acos, atan, atan2, sinh, cosh, tanh, asinh, acosh, atanh,
        erf, erfc, gamma, ln_gamma,
    }
}
