//! Lends a GPU's streams and memory to other libraries.

use anabranch_engine::device::{Device, Stream};

use super::blas::VendorBlas;
use super::device::{Gpu, address};
use crate::argument::Pointer;
use crate::blas::Blas;
use crate::driver::{Driver, Interop, Native};
use crate::{Failure, Result};

impl Interop for Gpu {
    fn native(&self, pointer: Pointer<'_>) -> Native {
        let handle = address(pointer.allocation) + pointer.offset;
        Native { handle, offset: 0 }
    }

    fn lend(&self, stream: Stream, is_foreign: bool, work: &mut dyn FnMut(usize)) -> Result {
        let started = self.started()?;
        started.attempt("lend a stream", |gpu| {
            let handle = started.stream(stream).raw;
            match is_foreign {
                true => gpu.recover_from(|| work(handle)),
                false => work(handle),
            }
            Ok(())
        })
    }

    fn blas(&self) -> Result<&dyn Blas> {
        let started = self.started()?;
        let architecture = self
            .properties()
            .architecture
            .as_deref()
            .unwrap_or_default();
        let load = || VendorBlas::load(started, self.info().kind, architecture);
        Ok(self
            .blas
            .get_or_init(load)
            .as_ref()
            .map_err(Failure::unavailable)?)
    }

    fn lacks_blas(&self) -> bool {
        matches!(self.blas.get(), Some(Err(_)))
    }
}
