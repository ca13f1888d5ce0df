//! Distributed flows, and collectives as tasks.

mod collectives;
mod failures;
mod owners;
pub mod random;
mod traffic;

use anabranch::{Runtime, RuntimeBuilder};

fn builder() -> RuntimeBuilder {
    Runtime::builder().threads(2)
}

fn runtime() -> Runtime {
    builder().build().unwrap()
}
