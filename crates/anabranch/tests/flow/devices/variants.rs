//! Codelets that mix closures, kernels and vendors' source, and the choice among them.

use anabranch::ndarray::{Array1, Array2, Ix1, ShapeBuilder};
use anabranch::{Data, ErrorKind, Max, Reduce, Scratch, Write};

use super::*;
use crate::{assert_mentions, failure};

const NUMBER_ROWS: &str = "
__kernel void number_rows(__global uint* x, uint columns) {
    x[get_global_id(0)] = get_global_id(0) / columns;
}";

#[allow(unsafe_code)]
fn number_rows(text: &str) -> Codelet<Write<Matrix>> {
    let codelet = Codelet::<Write<Matrix>>::new("number rows")
        .cost(devices_are_faster)
        .cpu("loop", |mut x, ()| {
            x.indexed_iter_mut().for_each(|((i, _), x)| *x = i as u32)
        });
    // SAFETY: there is one item for each element, which stores to that one alone.
    unsafe {
        codelet.source((DeviceKind::OpenCl, "number_rows"), text, |x, ()| {
            (x.shape()[0], x.shape()[1], (x, x.shape()[1] as u32))
        })
    }
}

/// The variant that numbers the rows of `x`, which it is checked to have done.
fn variant_for(runtime: &Runtime, codelet: &Codelet<Write<Matrix>>, mut x: Array2<u32>) -> Value {
    let flow = runtime.flow(|f| {
        let x = f.array(&mut x);
        Ok(f.call(codelet, x.write(), ()))
    });
    flow.unwrap();
    assert_eq!(x, Array2::from_shape_fn(x.dim(), |(i, _)| i as u32));
    events(runtime, "compute").last().unwrap()["args"]["variant"].clone()
}

#[test]
fn a_source_of_ones_own_runs_on_arrays_in_row_major_order() {
    let Some(builder) = builder() else { return };
    let runtime = builder
        .scheduler(anabranch::Scheduler::Dmda)
        .build()
        .unwrap();
    let codelet = number_rows(NUMBER_ROWS);
    assert_eq!(
        variant_for(&runtime, &codelet, Array2::zeros((3, 4))),
        "number_rows"
    );
    assert_eq!(
        variant_for(&runtime, &codelet, Array2::zeros((3, 4).f())),
        "loop"
    );
}

#[test]
fn a_source_that_will_not_build_leaves_the_task_to_another_variant() {
    let Some(builder) = builder() else { return };
    let runtime = builder
        .scheduler(anabranch::Scheduler::Dmda)
        .build()
        .unwrap();
    let codelet = number_rows("__kernel void number_rows() { misspelt; }");
    assert_eq!(
        variant_for(&runtime, &codelet, Array2::zeros((3, 4))),
        "loop"
    );
    let flow = runtime.flow(|f| {
        let x = f.empty_array((3, 4))?;
        Ok(f.with().on_kinds(OPENCL).call(&codelet, x.write(), ()))
    });
    let error = flow.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Compile);
    assert_mentions(&error, &["task \"number rows\"", "misspelt"]);
}

#[test]
fn a_source_that_will_not_build_does_not_take_the_kernels_of_its_model_with_it() {
    #[kernel]
    fn number(x: &mut ArrayRef2<u32>) {
        x[[global_id(0), global_id(1)]] = global_id(0) as u32;
    }
    let Some(builder) = builder() else { return };
    let runtime = builder.devices(OPENCL).build().unwrap();
    let codelet = number_rows("misspelt").model("shared");
    let codelet = codelet.kernel("kernel", |x, ()| (number().forall(x.shape()), (x,)));
    for _ in 0..4 {
        assert_eq!(
            variant_for(&runtime, &codelet, Array2::zeros((3, 4))),
            "kernel"
        );
    }
}

#[test]
fn the_trace_says_why_a_task_ran_where_it_did() {
    let Some(builder) = builder() else { return };
    let runtime = builder
        .scheduler(anabranch::Scheduler::Dmda)
        .build()
        .unwrap();
    variant_for(&runtime, &number_rows(NUMBER_ROWS), Array2::zeros((3, 4)));
    let (task, back) = (
        &events(&runtime, "compute")[0],
        &events(&runtime, "transfer")[0],
    );
    assert!(
        task["lane"].as_str().unwrap().starts_with("opencl:"),
        "{task}"
    );
    assert!(task["args"]["why"].is_string() && task["dur"].as_f64().unwrap() > 0.0);
    let option = |worker, variant, predicted| serde_json::json!({"worker": worker, "variant": variant, "predicted": predicted, "transfer": 0.0});
    let on_device = |device| option(device, "number_rows", 300.0);
    let options = [
        option("cpu", "loop", 900.0),
        on_device("opencl:0"),
        on_device("opencl:1"),
    ];
    assert_eq!(task["args"]["options"].as_array().unwrap(), &options);
    assert_eq!(task["args"]["predicted"], 300.0);
    assert_eq!(
        (&back["name"], &back["args"]["bytes"]),
        (&"write-back".into(), &48.into())
    );
}

#[kernel]
fn keep_largest_double(largest: &mut [u32], doubled: &mut [u32], x: &[u32]) {
    let i = global_id(0);
    doubled[i] = 2 * x[i];
    largest[i] = max(largest[i], doubled[i]);
}

#[test]
fn a_kernel_takes_reductions_and_scratch_on_the_host_and_on_a_device() {
    type Vector = Array<u32, Ix1>;
    type Accesses = (Reduce<Vector, Max>, Scratch<u32, Ix1>, Read<Vector>);
    let Some(builder) = builder() else { return };
    let (runtime, length) = (builder.build().unwrap(), 100_000);
    let codelet = Codelet::<Accesses>::new("largest").kernel("kernel", |all, ()| {
        (keep_largest_double().forall(all.2.shape()), all)
    });
    let inputs = [2, 3, 5, 7].map(|modulus| Array1::from_shape_fn(length, |i| i as u32 % modulus));
    let mut largest = Array1::zeros(length);
    let flow = runtime.flow(|f| {
        let largest = f.array(&mut largest);
        for (index, x) in inputs.iter().enumerate() {
            let x = f.array(x);
            let arguments = (largest.reduce(Max), x.scratch(), x.read());
            let with = f.with().on_kinds([&[DeviceKind::Cpu], OPENCL][index % 2]);
            match index / 2 {
                0 => with.call(&codelet, arguments, ()),
                _ => with.launch(keep_largest_double().forall(length), arguments),
            };
        }
        Ok(())
    });
    flow.unwrap();
    let expected = |i| inputs.iter().map(|x| 2 * x[i]).max().unwrap();
    assert_eq!(largest, Array1::from_shape_fn(length, expected));
}

#[test]
fn a_kernel_variant_gets_only_what_its_codelet_declares() {
    type Pair = Codelet<(Write<Matrix>, Read<Matrix>), (Matrix, Matrix)>;
    let stray = Pair::new("stray").kernel("bad", |(to, _), &(_, other)| {
        (blend_kernel().forall(to.shape()), (to, other, 1))
    });
    let writer = Pair::new("writer").kernel("bad", |(to, from), &(source, _)| {
        (blend_kernel().forall(to.shape()), (source, from, 1))
    });
    let idle = Pair::new("idle").kernel("bad", |(_, from), _| {
        (row_sums().forall(2), (Scratch::new(2), from))
    });
    for (codelet, words) in [
        (stray, "not declare"),
        (writer, "not declare"),
        (idle, "leaves out"),
    ] {
        let error = failure(ErrorKind::SignatureMismatch, |f| {
            let [to, from, other] = [(); 3].map(|()| f.array(Array2::<u32>::ones((2, 2))));
            Ok(f.call(&codelet, (to.write(), from.read()), (from, other)))
        });
        assert_mentions(&error, &[codelet.name(), "\"bad\"", words]);
    }
}

type Marker = Codelet<(Read<Data<[u8]>>, Write<Data<&'static str>>)>;

/// One variant is far quicker on short slices, and the other on long ones.
fn marker(name: &'static str) -> Marker {
    let variant = |codelet: Marker, name, suits_long| {
        codelet.cpu(name, move |(x, mark), ()| {
            if (x.len() > 10) != suits_long {
                std::thread::sleep(Duration::from_millis(5));
            }
            *mark = name;
        })
    };
    variant(variant(Marker::new(name), "short", false), "long", true)
}

/// The variants that a series of calls runs.
fn marks(runtime: &Runtime, codelet: &Marker, length: usize, calls: usize) -> Vec<&'static str> {
    let flow = runtime.flow(|f| {
        let (x, mark) = (f.own_slice(vec![0; length]), f.own(""));
        let call = |_| {
            f.call(codelet, (x.read(), mark.write()), ());
            f.read(mark, |mark| *mark)
        };
        (0..calls).map(call).collect()
    });
    flow.unwrap()
}

#[test]
fn the_best_variant_for_each_size_is_learned_kept_and_shared() {
    let cache = tempfile::tempdir().unwrap();
    let runtime = || {
        Runtime::builder()
            .threads(1)
            .cache(cache.path())
            .build()
            .unwrap()
    };
    for (length, best) in [(1, "short"), (1000, "long")] {
        let first_run = marks(&runtime(), &marker("original"), length, 30);
        assert!(
            first_run.iter().any(|&mark| mark != best),
            "both are measured"
        );
        for codelet in [marker("original"), marker("twin").model("original")] {
            assert_eq!(marks(&runtime(), &codelet, length, 10), [best; 10]);
        }
    }
}

#[test]
fn a_stated_cost_is_believed() {
    let codelet = Marker::new("stated")
        .cost(|_, (), _| Duration::from_millis(1))
        .cpu("usual", |(_, mark), ()| *mark = "usual")
        .cpu("odd", |(_, mark), ()| *mark = "odd")
        .cost(|(x, _), (), _| Duration::from_micros(x.shape()[0] as u64));
    assert_eq!(marks(&crate::runtime(2), &codelet, 999, 5), ["odd"; 5]);
    assert_eq!(marks(&crate::runtime(2), &codelet, 1001, 5), ["usual"; 5]);
}

#[test]
fn a_deterministic_runtime_keeps_commuting_tasks_in_order() {
    let runtime = Runtime::builder()
        .threads(2)
        .deterministic(true)
        .build()
        .unwrap();
    let order = runtime.flow(|f| {
        let order = f.own(Vec::new());
        f.with()
            .after_tag(1)
            .task(order.commute(), |order| order.push(1));
        f.task(order.commute(), |order| order.push(2));
        f.with().priority(-1).tag(1).task((), |()| ());
        f.take(order)
    });
    assert_eq!(order.unwrap(), [1, 2]);
}
