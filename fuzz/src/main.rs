//! Feeds libFuzzer's inputs to the reader that `PARSER` names, as files in the current folder.
//!
//! A finding is a panic, an abort, a hang, or a broken promise that is asserted here.
#![no_main]

mod parsers;

// Times and units are private to the crate `regrid`, and a whole job is too slow a way to them.
#[allow(unused)]
#[path = "../../crates/regrid/src/error.rs"]
mod error;
#[allow(unused)]
#[path = "../../crates/regrid/src/time/mod.rs"]
mod time;
#[allow(unused)]
#[path = "../../crates/regrid/src/units.rs"]
mod units;

use std::sync::LazyLock;

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("market" | "npy" | "table") => parsers::matrix,
    Ok("records") => parsers::records,
    Ok("netcdf" | "netcdf4") => parsers::netcdf,
    Ok("regrid") => parsers::regrid,
    Ok("cf") => parsers::times_and_units,
    Ok("pickle") => parsers::pickle,
    Ok("network") => parsers::network,
    Ok("starpu") => parsers::starpu,
    Ok("trace") => parsers::trace,
    other => panic!("PARSER is {other:?}"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(bytes));
