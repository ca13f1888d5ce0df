//! The kernels that fill, fold and merge on devices give the bits of the host's operators.

use anabranch_base::Class;
use anabranch_devices::launch::{Array, Copies, Device, Step};
use anabranch_engine::{Config, Runtime};
use anabranch_stand_in::with_drivers;
use fastrand::Rng;

use super::*;
use crate::array::{bytes_of, row_major};

struct Trial {
    runtime: Runtime,
    device: Device,
    reducer: Reducer,
    random: Rng,
}

/// For an array in row-major order, to which nothing else has access meanwhile.
#[allow(clippy::mut_from_ref, reason = "a region only describes its elements")]
fn bytes(array: &Region) -> &mut [u8] {
    let length = bytes_of(array.element(), array.shape()).unwrap();
    // SAFETY: it has as many.
    unsafe { std::slice::from_raw_parts_mut(array.address().unwrap(), length) }
}

fn bits_of_float(element: ElementType, value: f64) -> u64 {
    match element.real() {
        ElementType::F16 => half::f16::from_f64(value).to_bits().into(),
        ElementType::F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

impl Trial {
    fn new(runtime: &Runtime, device: Device, reducer: Reducer) -> Self {
        Self {
            runtime: runtime.clone(),
            device,
            reducer,
            random: Rng::with_seed(1),
        }
    }

    fn zeros(&self, shape: &[usize]) -> Region {
        allocate(self.reducer.element, shape, Storage::lazy).unwrap()
    }

    /// Each element of a copy has numbers of one sort, or a NaN would hide all the others.
    fn random(&mut self, copies: Copies) -> Region {
        let array = self.zeros(&[copies.teams, copies.elements, copies.lanes]);
        let (element, random) = (self.reducer.element, &mut self.random);
        let specials = [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        let size = element.real().size();
        for (index, number) in bytes(&array).chunks_mut(size).enumerate() {
            let sort = index / element.parts() / copies.lanes % copies.elements % 5;
            let is_rare = random.usize(..=copies.teams * copies.lanes) == 0;
            let float = |value| bits_of_float(element, value);
            let bits = match (element.class() >= Class::Float, sort) {
                (_, 4) => random.u64(..),
                (true, 1) => float(if random.bool() { 0.0 } else { -0.0 }),
                (true, 2) if is_rare => float(specials[random.usize(..4)]),
                // These are subnormal, or nearly.
                (true, 3) => random.u64(..2048),
                (true, _) => float((0.6 + random.f64()) * if random.bool() { 1.0 } else { -1.0 }),
                (false, 1) => u64::from(is_rare) << random.u32(..8),
                (false, 2) => !(u64::from(is_rare) * 255),
                (false, _) => random.u64(..) | 1,
            };
            number.copy_from_slice(&bits.to_le_bytes()[..size]);
        }
        array
    }

    fn run(&self, step: Step<*mut u8>) {
        // SAFETY: the test made each array for this step.
        unsafe { (step.kernel).run(&self.runtime, self.device, step.extent, &step.arguments) }
            .unwrap();
    }

    /// The NaN that a sum or a product makes may be any.
    #[track_caller]
    fn assert_same(&self, found: &[u8], wanted: &[u8]) {
        let Reducer { element, name, .. } = self.reducer;
        let size = element.real().size();
        let may_differ = element.class() >= Class::Float && matches!(name, Some("add" | "mul"));
        let bits = |number: &[u8]| {
            let bits = (number.iter().rev()).fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            let magnitude = bits & !(1 << (8 * size - 1));
            (!may_differ || magnitude <= bits_of_float(element, f64::INFINITY)).then_some(bits)
        };
        let [found, wanted] = [found, wanted].map(|all| Vec::from_iter(all.chunks(size).map(bits)));
        assert_eq!(found, wanted, "{name:?} of {element} on {}", self.device);
    }

    fn fill(&self) {
        let (found, wanted) = (self.zeros(&[3]), self.zeros(&[3]));
        let combiner = self.reducer.combiner().unwrap();
        self.run(combiner.fill(found.address().unwrap(), 3));
        // SAFETY: it has the reducer's elements.
        unsafe { self.reducer.operator.fill(&wanted) }.unwrap();
        self.assert_same(bytes(&found), bytes(&wanted));
    }

    fn fold(&mut self, teams: usize, elements: usize, lanes: usize) {
        let copies = Copies {
            teams,
            elements,
            lanes,
        };
        let (all, wanted) = (self.random(copies), self.zeros(&[elements]));
        let (work, combiner) = (
            self.zeros(&[copies.work_elements()]),
            self.reducer.combiner(),
        );
        let at = |offset| work.address().unwrap().wrapping_add(offset);
        let steps = combiner.unwrap().fold(all.address().unwrap(), copies, at);
        steps.for_each(|step| self.run(step));
        // SAFETY: they have the reducer's elements.
        unsafe { self.reducer.operator.fold(&all, &wanted) };
        self.assert_same(&bytes(&work)[..bytes(&wanted).len()], bytes(&wanted));
    }

    fn merge(&mut self, shape: &[usize], is_first: bool) {
        let copies = Copies {
            teams: 1,
            elements: shape.iter().product(),
            lanes: 1,
        };
        let [found, wanted, part] = [(); 3].map(|()| self.random(copies));
        bytes(&found).copy_from_slice(bytes(&wanted));
        let array = |of: &Region, writable| {
            let memory = of.address().unwrap();
            Array::new(memory, of.element(), shape, &row_major(shape), writable)
        };
        let combiner = self.reducer.combiner().unwrap();
        self.run(combiner.merge(array(&found, true), array(&part, false), is_first));
        // SAFETY: they have the reducer's elements.
        unsafe { self.reducer.operator.merge(&wanted, &part, is_first) }.unwrap();
        self.assert_same(bytes(&found), bytes(&wanted));
    }
}

fn runtime() -> Runtime {
    Runtime::new(Config::default()).unwrap()
}

fn try_every_type_and_operator(device: Device) {
    let (runtime, mut count) = (runtime(), 0);
    for element in ElementType::ALL {
        for reducer in NAMES
            .iter()
            .filter_map(|name| Reducer::named(name, element))
        {
            let mut trial = Trial::new(&runtime, device, reducer);
            trial.fill();
            trial.fold(3, 40, 2);
            trial.merge(&[5000], false);
            trial.merge(&[10], true);
            count += 1;
        }
    }
    assert_eq!(count, 70);
}

#[test]
fn every_type_and_operator_has_the_hosts_bits() {
    try_every_type_and_operator(Device::Interpreter);
}

#[test]
#[ignore = "it compiles 170 kernels"]
fn every_type_and_operator_has_the_hosts_bits_on_cuda() {
    with_drivers(|_| try_every_type_and_operator(Device::Cuda(0)));
}

#[test]
#[ignore = "it compiles 170 kernels"]
fn every_type_and_operator_has_the_hosts_bits_on_hip() {
    with_drivers(|_| try_every_type_and_operator(Device::Hip(0)));
}

#[test]
#[ignore = "it compiles 170 kernels"]
fn every_type_and_operator_has_the_hosts_bits_on_opencl() {
    with_drivers(|_| try_every_type_and_operator(Device::OpenCl(0)));
}

#[test]
fn copies_of_any_shape_are_folded_in_the_hosts_order() {
    let sum = Reducer::named("add", ElementType::F32).unwrap();
    let mut trial = Trial::new(&runtime(), Device::Interpreter, sum);
    for teams in [1, 2, 3, 5, 8, 65, 129] {
        for lanes in [1, 2, 7, 32, 33]
            .into_iter()
            .filter(|lanes| teams * lanes > 1)
        {
            trial.fold(teams, 6, lanes);
        }
    }
    trial.fold(1025, 1, 9);
}

#[test]
fn arrays_of_any_number_of_axes_are_merged() {
    let sum = Reducer::named("add", ElementType::I16).unwrap();
    let mut trial = Trial::new(&runtime(), Device::Checker, sum);
    for axes in 1..=5 {
        trial.merge(&[2, 3, 4, 1, 5][..axes], false);
        trial.merge(&[2, 3, 4, 1, 5][..axes], true);
    }
}
