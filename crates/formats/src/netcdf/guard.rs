//! Calls into `netcdf-reader`, which a damaged file must not be able to crash.

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use netcdf_reader::Error;

use crate::error::Fault;

thread_local!(static IS_READING: Cell<bool> = const { Cell::new(false) });

/// Turns the reader's errors into ours, and so too its panics, which then print nothing.
pub(super) fn guarded<T>(call: impl FnOnce() -> Result<T, Error>) -> Result<T, Fault> {
    static QUIET: Once = Once::new();
    QUIET.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_READING.get() {
                earlier(panic);
            }
        }));
    });
    IS_READING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(call));
    IS_READING.set(false);
    match outcome {
        Ok(result) => result.map_err(explain),
        Err(_) => Err(Fault::malformed("the file is damaged")),
    }
}

fn explain(error: Error) -> Fault {
    match error {
        Error::Io(error) => error.into(),
        Error::InvalidMagic => Fault::new("it is not a NetCDF file"),
        Error::UnsupportedVersion(_) | Error::UnsupportedFeature(_) => {
            Fault::new(error.to_string())
        }
        _ if error.to_string().contains("unsupported filter") => Fault::new(format!(
            "{error}; `nccopy -F none` writes a copy that can be read"
        )),
        _ => Fault::malformed(format!("the file is truncated or damaged: {error}")),
    }
}

/// An HDF5 file states its own length near its start.
pub(super) fn require_whole_hdf5(file: &File, length: u64) -> Result<(), Fault> {
    let mut start = [0; 56];
    if file.read_exact_at(&mut start, 0).is_err() || !start.starts_with(b"\x89HDF") {
        return Ok(());
    }
    let (address_bytes, position) = match start[8] {
        0 => (start[13], 40),
        1 => (start[13], 44),
        _ => (start[9], 28),
    };
    match (address_bytes, start[position..].first_chunk()) {
        (8, Some(&end)) => require_length(u64::from_le_bytes(end), length),
        _ => Ok(()),
    }
}

pub(super) fn require_length(stated: u64, length: u64) -> Result<(), Fault> {
    if length < stated {
        let cause = format!("the file is truncated: it has {length} of its {stated} bytes");
        return Err(Fault::malformed(cause));
    }
    Ok(())
}

#[test]
fn a_panic_in_the_reader_is_an_error() {
    let fault = guarded::<()>(|| panic!("attempt to divide by zero")).unwrap_err();
    assert_eq!(fault.to_string(), "the file is damaged");
    assert!(!IS_READING.get());
}
