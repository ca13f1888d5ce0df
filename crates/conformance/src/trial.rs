//! What a case launches through, and how it compares results.

use std::any::type_name;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Debug;

use anabranch::ndarray::IntoDimension;
use anabranch::{Arguments, Compiled, Device, Kernel, Parameters, Result, Runtime, Target};

use crate::Outcome;

/// Compiles one kernel of the suite, for the kind of launch that the suite gives it.
pub type Compile = Box<dyn Fn(Target) -> Result<Compiled>>;

/// A back end under test.
pub struct Trial<'a> {
    runtime: &'a Runtime,
    device: Device,
    launched: RefCell<BTreeMap<String, Compile>>,
}

impl<'a> Trial<'a> {
    /// Launches on `device`.
    pub fn new(runtime: &'a Runtime, device: Device) -> Self {
        Self {
            runtime,
            device,
            launched: RefCell::default(),
        }
    }

    /// The kernels that were launched, for targets that can compile but not run them. Each goes by
    /// its name and its parameters' types.
    pub fn into_kernels(self) -> BTreeMap<String, Compile> {
        self.launched.into_inner()
    }

    /// The interpreter that runs an item at a time, which defines the results that nothing else does.
    pub(crate) fn oracle(&self) -> Self {
        Self::new(self.runtime, Device::Checker)
    }

    pub(crate) fn forall<P: Parameters + 'static>(
        &self,
        kernel: Kernel<P>,
        items: impl IntoDimension,
        arguments: impl Arguments<P>,
    ) -> Result {
        self.record(kernel, |target| target);
        self.runtime
            .launch(kernel.forall(items).on(self.device), arguments)
    }

    pub(crate) fn groups<P: Parameters + 'static>(
        &self,
        kernel: Kernel<P>,
        groups: impl IntoDimension,
        size: impl IntoDimension,
        arguments: impl Arguments<P>,
    ) -> Result {
        self.record(kernel, Target::grouped);
        self.runtime
            .launch(kernel.groups(groups, size).on(self.device), arguments)
    }

    fn record<P: Parameters + 'static>(&self, kernel: Kernel<P>, adapt: fn(Target) -> Target) {
        let compile = Box::new(move |target| kernel.compile(adapt(target)));
        self.launched
            .borrow_mut()
            .insert(kernel.name().to_owned() + type_name::<P>(), compile);
    }
}

/// Compares two sequences as they print, which tells all floats apart except NaNs.
pub(crate) fn same(
    what: &str,
    got: impl IntoIterator<Item: Debug>,
    expected: impl IntoIterator<Item: Debug>,
) -> Outcome {
    let mut got = got.into_iter().map(|value| format!("{value:?}"));
    let mut expected = expected.into_iter().map(|value| format!("{value:?}"));
    for position in 0.. {
        match (got.next(), expected.next()) {
            (None, None) => break,
            (got, expected) if got == expected => {}
            (got, expected) => {
                let [got, expected] = [got, expected].map(|text| text.unwrap_or("nothing".into()));
                return Err(format!("{what}: element {position} is {got}, not {expected}").into());
            }
        }
    }
    Ok(())
}

/// Every pair of `values`, as a list of firsts and a list of seconds.
pub(crate) fn pairs<T: Copy>(values: &[T]) -> (Vec<T>, Vec<T>) {
    let with_each = |&first| values.iter().map(move |&second| (first, second));
    values.iter().flat_map(with_each).unzip()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comparing_notices_a_bit_a_sign_and_a_length() {
        assert!(same("x", [1.0, f32::NAN], [1.0, -f32::NAN]).is_ok());
        assert!(same("x", [1.0_f64], [1.0_f64.next_up()]).is_err());
        assert!(same("x", [0.0], [-0.0]).is_err());
        let error = same("x", [1], [1, 2]).unwrap_err();
        assert_eq!(error.to_string(), "x: element 1 is nothing, not 2");
    }
}
