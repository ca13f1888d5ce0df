//! Whole operations on GPUs that have their vendor's BLAS.
//!
//! Here a tile is a large square of an ordinary row-major matrix, which BLAS takes as it is. Every task
//! that computes runs on a device, so the host only queues them. The caller's matrix is left alone, and
//! if the devices fail the operation starts again on the CPU's tiles.

mod cholesky;
mod diagonal;
mod product;

use std::io::Write;
use std::sync::Once;

use anabranch::{Array, DeviceKind, ErrorKind};
use ndarray::Ix2;

pub use cholesky::{cholesky, factor_tiles};
pub use diagonal::factor_or_fail;
pub use product::product;

use crate::context::Context;
use crate::{Error, Result, Scalar};

type Tile<T> = Array<T, Ix2>;

/// The devices that an operation runs on, and the side of its tiles.
#[derive(Clone, Copy)]
pub struct Plan {
    kind: DeviceKind,
    tile: usize,
}

impl Plan {
    /// For an operation of so many `multiplications` whose longest side is `order`, if it belongs here.
    pub fn new<T: Scalar>(context: Context<T>, order: usize, multiplications: f64) -> Option<Self> {
        if context.ranks.is_some() || context.runtime.is_for_cpu() || multiplications == 0.0 {
            return None;
        }
        Some(Self {
            kind: context.runtime.blas_kind(multiplications as u64)?,
            // One product of the largest tiles fills a GPU. A few tiles a side let copies overlap work.
            tile: order.div_ceil(4).next_multiple_of(64).min(2048),
        })
    }
}

/// Whether the devices have done the work. If it is their fault that they have not, this only warns.
fn has_run(flow: Result<()>) -> Result<bool> {
    use ErrorKind::{Compile, Device, InvalidLaunch, NoWorker, OutOfMemory, Unavailable};
    let is_of_device = |kind| {
        matches!(
            kind,
            Compile | Device | InvalidLaunch | NoWorker | OutOfMemory | Unavailable
        )
    };
    match flow {
        Err(Error::Runtime(error)) if is_of_device(error.kind()) => {
            static WARNED: Once = Once::new();
            let text = format!("warning: starting again without BLAS, since {error}\n");
            WARNED.call_once(|| drop(std::io::stderr().write_all(text.as_bytes())));
            Ok(false)
        }
        flow => flow.map(|()| true),
    }
}
