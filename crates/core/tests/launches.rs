//! A launch as data: built with no front end, then copied, cut and submitted.

#[path = "../../kernel/tests/support/shorthand.rs"]
mod shorthand;

use std::sync::Arc;

use anabranch_base::ElementType::U64;
use anabranch_core::array::allocate;
use anabranch_core::{Argument, Flow, Launch, Options, Reducer};
use anabranch_devices::launch::{Device, Extent, Kernel};
use anabranch_engine::{Access, Config, Datum, ErrorKind, Handle, Mode, Runtime, Storage};
use anabranch_kernel::ir::{ArrayId, Binary, Builder, Id, ValueId};
use anabranch_kernel::{ParameterType, Signature};
use shorthand::Shorthand;

const LENGTH: usize = 100;

fn flow() -> Flow {
    let config = Config {
        threads: Some(2),
        ..Config::default()
    };
    Flow::open(&Runtime::new(config).unwrap(), None).unwrap()
}

fn zeros(flow: &mut Flow) -> Handle {
    let region = allocate(U64, &[LENGTH], Storage::lazy).ok();
    flow.engine.register(Datum {
        region,
        ..Datum::default()
    })
}

#[allow(unsafe_code)]
fn values(flow: &mut Flow, array: Handle) -> Vec<u64> {
    flow.engine.acquire(array, Mode::Read).unwrap();
    let first = flow.engine.region(array).unwrap().address().unwrap();
    // SAFETY: the array has been acquired, and holds this many numbers.
    unsafe { std::slice::from_raw_parts(first.cast(), LENGTH) }.to_vec()
}

/// `x[i] += i`, on all of `x`.
fn add_index(x: Argument) -> Launch {
    add_index_at(x, false, |_, index| index)
}

/// `x[at(i)] += i`, for as many items as `x` has elements.
fn add_index_at(x: Argument, grouped: bool, at: fn(&mut Builder, ValueId) -> ValueId) -> Launch {
    let array = ParameterType::Array {
        element: U64,
        axes: 1,
        unit_stride: Some(0),
    };
    let signature = Signature {
        parameters: vec![array],
        grouped,
    };
    let mut builder = Builder::new("add_index", signature);
    let index = builder.id(Id::Global, 0);
    let at = at(&mut builder, index);
    let old = builder.load(ArrayId(0), &[at]);
    let new = builder.binary(Binary::Add, old, index);
    builder.store(ArrayId(0), &[at], new);
    Launch {
        kernel: Arc::new(Kernel::from_ir(builder.finish().unwrap())),
        extent: Extent::items(&[LENGTH]),
        arguments: vec![x],
    }
}

fn submit(flow: &mut Flow, launch: Launch) {
    flow.launch(Options::at_caller(), launch, Some(Device::Interpreter));
}

#[test]
fn a_launch_can_be_repeated_and_cut_into_boxes() {
    let flow = &mut flow();
    let x = zeros(flow);
    let whole = add_index(Argument::Data(Access::new(x, Mode::Update)));
    let part = |origin, items| Launch {
        extent: Extent::items(&[items]).at(&[origin]),
        ..whole.clone()
    };
    for launch in [whole.clone(), part(37, 63), part(0, 37)] {
        flow.begin();
        submit(flow, launch);
    }
    assert_eq!(values(flow, x), Vec::from_iter((0..100).map(|i| 2 * i)));
}

#[test]
fn a_launch_contributes_only_to_a_reduction_that_its_task_declares() {
    let flow = &mut flow();
    let target = zeros(flow);
    let partial = |length| Argument::Partial {
        target,
        reducer: Reducer::named("add", U64).unwrap(),
        shape: [length][..].into(),
    };
    for _ in 0..3 {
        flow.begin();
        flow.declare_private(&partial(LENGTH)).unwrap();
        submit(flow, add_index(partial(LENGTH)));
    }
    assert_eq!(
        values(flow, target),
        Vec::from_iter((0..100).map(|i| 3 * i))
    );

    for (is_declared, length) in [(false, LENGTH), (true, 2 * LENGTH)] {
        flow.begin();
        if is_declared {
            flow.declare_private(&partial(LENGTH)).unwrap();
        }
        submit(flow, add_index(partial(length)));
        let error = flow.wait_all(Ok(())).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::SignatureMismatch, "{error}");
    }
}

#[test]
fn the_items_of_a_reduction_count_from_its_origin() {
    let flow = &mut flow();
    let target = zeros(flow);
    let partial = Argument::Partial {
        target,
        reducer: Reducer::named("add", U64).unwrap(),
        shape: [LENGTH][..].into(),
    };
    let boxes = [
        Extent::items(&[7000]).at(&[5]),
        Extent::groups(&[100], &[30]).at(&[7005]),
    ];
    for extent in boxes {
        flow.begin();
        flow.declare_private(&partial).unwrap();
        let launch = add_index_at(partial.clone(), extent.is_grouped(), |b, _| b.u64(1));
        submit(flow, Launch { extent, ..launch });
    }
    assert_eq!(values(flow, target)[..3], [0, (5..10_005).sum(), 0]);
}

#[test]
fn a_kernel_cannot_write_what_its_task_only_reads() {
    let flow = &mut flow();
    let x = zeros(flow);
    flow.begin();
    submit(flow, add_index(Argument::Data(Access::new(x, Mode::Read))));
    let error = flow.wait_all(Ok(())).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidLaunch, "{error}");
    assert_eq!(values(flow, x), [0; LENGTH]);
}
