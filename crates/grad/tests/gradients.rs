//! Gradients against finite differences and worked examples.

use std::time::Duration;

use anabranch::ranks::{Communicator, InProcess, Op};
use anabranch::{Result, Runtime};
use anabranch_grad::{Loss, Tape};
use fastrand::Rng;
use ndarray::{Array2, ArrayD, array, s};

type Variable<'t> = anabranch_grad::Variable<'t, f64>;
type Function<'a> =
    dyn for<'t> Fn(&Communicator, &[Variable<'t>]) -> Result<Variable<'t>> + Sync + 'a;

const STEP: f64 = 1e-5;
const BOTH: [Loss; 2] = [Loss::Shared, Loss::Summed];

fn on_ranks<T: Send>(
    ranks: usize,
    body: impl Fn(&Runtime, &Communicator) -> Result<T> + Sync,
) -> Vec<T> {
    let job = InProcess::new(ranks).timeout(Duration::from_secs(60));
    job.run(|world| body(&Runtime::builder().threads(1).build()?, world))
        .unwrap()
}

/// Away from 0, where some functions have a kink or a pole.
fn random(shape: &[usize], seed: usize) -> ArrayD<f64> {
    let mut rng = Rng::with_seed(seed as u64);
    ArrayD::from_shape_simple_fn(shape, || {
        (0.5 + rng.f64()) * if rng.bool() { 1.0 } else { -1.0 }
    })
}

/// Whether the ranks have copies of one value, or values of their own.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    Same,
    Own,
}

/// A function whose inputs have `shapes(rank)`.
struct Case<'a> {
    shapes: &'a (dyn Fn(usize) -> Vec<Vec<usize>> + Sync),
    inputs: Held,
    result: Held,
    function: &'a Function<'a>,
}

impl Case<'_> {
    /// The whole loss, which is a weighted sum of the results, and this rank's gradients.
    fn evaluate(
        &self,
        tape: &Tape<f64>,
        world: &Communicator,
        meaning: Loss,
        inputs: &[ArrayD<f64>],
    ) -> Result<(f64, Vec<ArrayD<f64>>)> {
        let inputs: Vec<_> = inputs
            .iter()
            .map(|input| tape.watch(input.clone()))
            .collect();
        let result = (self.function)(world, &inputs)?;
        let one_value = meaning == Loss::Shared && self.result == Held::Same;
        let weights = random(
            result.shape(),
            if one_value { 99 } else { 100 + world.rank() },
        );
        let mut loss = result.mul(&tape.constant(weights))?.sum();
        if meaning == Loss::Shared && !one_value {
            loss = loss.all_reduce(world, Op::Add)?;
        }
        let whole = match meaning {
            Loss::Shared => loss.value().sum(),
            Loss::Summed => world.all_reduce_scalar(loss.value().sum(), Op::Add)?,
        };
        Ok((
            whole,
            tape.gradient(&loss, &inputs.iter().collect::<Vec<_>>())?,
        ))
    }

    /// Moves each element of each rank's inputs in turn. Copies of one value move together.
    fn check(&self, ranks: usize, meaning: Loss) {
        on_ranks(ranks, |runtime, world| {
            let evaluate =
                |inputs: &[_]| self.evaluate(&Tape::new(runtime, meaning), world, meaning, inputs);
            let holder = if self.inputs == Held::Own {
                world.rank()
            } else {
                0
            };
            let shapes = (self.shapes)(holder).into_iter().zip(10 * holder..);
            let inputs: Vec<_> = shapes.map(|(shape, seed)| random(&shape, seed)).collect();
            let (_, gradients) = evaluate(&inputs)?;
            for mover in 0..if self.inputs == Held::Own { ranks } else { 1 } {
                for (which, shape) in (self.shapes)(mover).iter().enumerate() {
                    for index in ndarray::indices(&shape[..]) {
                        let moved = |step| {
                            let mut inputs = inputs.clone();
                            if holder == mover {
                                inputs[which][&index] += step;
                            }
                            evaluate(&inputs).map(|(loss, _)| loss)
                        };
                        let slope = (moved(STEP)? - moved(-STEP)?) / (2.0 * STEP);
                        let found = (holder == mover).then(|| gradients[which][&index]);
                        let agrees = found.is_none_or(|found| (found - slope).abs() < 1e-6);
                        assert!(
                            agrees,
                            "{meaning:?}, input {which} at {index:?}: {found:?}, not {slope}"
                        );
                    }
                }
            }
            Ok(())
        });
    }
}

fn check_local(
    shapes: &[&[usize]],
    function: impl for<'t> Fn(&[Variable<'t>]) -> Result<Variable<'t>> + Sync,
) {
    let case = Case {
        shapes: &|_| shapes.iter().map(|shape| shape.to_vec()).collect(),
        inputs: Held::Own,
        result: Held::Own,
        function: &|_, inputs| function(inputs),
    };
    case.check(1, Loss::Summed);
}

/// Checks a function of one input on three ranks.
fn check_collective(
    meanings: &[Loss],
    shape: impl Fn(usize) -> Vec<usize> + Sync,
    (inputs, result): (Held, Held),
    function: impl for<'t> Fn(&Communicator, &Variable<'t>) -> Result<Variable<'t>> + Sync,
) {
    let case = Case {
        shapes: &|rank| vec![shape(rank)],
        inputs,
        result,
        function: &|world, inputs| function(world, &inputs[0]),
    };
    meanings.iter().for_each(|&meaning| case.check(3, meaning));
}

#[test]
fn element_wise_operations_broadcast() {
    let pairs: [[&[usize]; 2]; 5] = [
        [&[2, 3], &[2, 3]],
        [&[2, 1, 3], &[2, 1]],
        [&[], &[2]],
        [&[1], &[2, 2]],
        [&[0, 2], &[1, 2]],
    ];
    for shapes in &pairs {
        check_local(shapes, |x| x[0].add(&x[1]));
        check_local(shapes, |x| x[0].sub(&x[1]));
        check_local(shapes, |x| x[0].mul(&x[1]));
        check_local(shapes, |x| x[0].div(&x[1]));
    }
    check_local(&[&[5]], |x| x[0].exp().add(&x[0].tanh().scale(3.0)));
    check_local(&[&[5]], |x| x[0].square().ln().mul(&x[0].relu()));
    check_local(&[&[3]], |x| x[0].mul(&x[0]));
}

#[test]
fn products_sums_and_shapes() {
    check_local(&[&[2, 3], &[3, 4]], |x| x[0].matmul(&x[1]));
    check_local(&[&[3, 2]], |x| x[0].transpose().matmul(&x[0]));
    check_local(&[&[2, 0], &[0, 3]], |x| x[0].matmul(&x[1]));
    check_local(&[&[2, 3]], |x| x[0].mean().mul(&x[0].sum()));
    check_local(&[&[2, 3, 2]], |x| x[0].sum_axis(1)?.mean_axis(-1));
    check_local(&[&[2, 3]], |x| x[0].transpose().reshape(&[2, 3]));
}

#[test]
fn values_are_those_of_plain_arithmetic() {
    let tape = Tape::<f32>::new(&Runtime::new().unwrap(), Loss::Shared);
    let (a, b) = (
        tape.watch(array![[1.0, -2.0], [3.0, 4.0]]),
        tape.constant(array![2.0, 4.0]),
    );
    let table = [
        (a.add(&b), array![[3.0, 2.0], [5.0, 8.0]]),
        (a.sub(&b), array![[-1.0, -6.0], [1.0, 0.0]]),
        (a.mul(&b), array![[2.0, -8.0], [6.0, 16.0]]),
        (a.div(&b), array![[0.5, -0.5], [1.5, 1.0]]),
        (a.matmul(&a.transpose()), array![[5.0, -5.0], [-5.0, 25.0]]),
        (
            a.relu().square().scale(2.0).reshape(&[1, 4]),
            array![[2.0, 0.0, 18.0, 32.0]],
        ),
        (a.mean_axis(0).unwrap().reshape(&[1, 2]), array![[2.0, 1.0]]),
        (a.mean().reshape(&[1, 1]), array![[1.5]]),
    ];
    for (result, expected) in table {
        assert_eq!(result.unwrap().value(), expected.into_dyn());
    }
}

#[test]
fn gathers() {
    let gathered = (Held::Own, Held::Same);
    for axis in [0, -1] {
        check_collective(
            &BOTH,
            |_| vec![2, 1, 2],
            gathered,
            |world, x| x.all_gather(world, axis),
        );
        check_collective(
            &BOTH,
            |_| vec![2],
            gathered,
            |world, x| x.all_gather_new_axis(world, axis),
        );
    }
    check_collective(
        &BOTH,
        |rank| vec![2, [1, 0, 2][rank]],
        gathered,
        |world, x| x.all_gather(world, 1),
    );
}

#[test]
fn reductions() {
    for op in [Op::Add, Op::Mean] {
        let shape = |_| vec![2, 2];
        check_collective(&BOTH, shape, (Held::Own, Held::Same), |world, x| {
            x.all_reduce(world, op)
        });
        check_collective(&BOTH, shape, (Held::Own, Held::Own), |world, x| {
            x.reduce_scatter(world, op)
        });
        check_collective(&BOTH, shape, (Held::Own, Held::Same), |world, x| {
            x.reduce_scatter(world, op)?.all_gather(world, 0)
        });
    }
}

#[test]
fn slices_shards_and_copies() {
    for (meaning, inputs) in [(Loss::Shared, Held::Same), (Loss::Summed, Held::Own)] {
        let held = (inputs, Held::Own);
        check_collective(
            &[meaning],
            |_| vec![2, 3],
            held,
            |world, x| x.slice(world, -1),
        );
        check_collective(&[meaning], |_| vec![2, 2], held, |world, x| x.shard(world));
    }
    check_collective(
        &BOTH,
        |_| vec![3],
        (Held::Same, Held::Own),
        |world, x| x.replicated(world),
    );
}

#[test]
fn all_to_all() {
    let held = (Held::Own, Held::Own);
    check_collective(
        &BOTH,
        |rank| vec![[2, 1, 1][rank], 4],
        held,
        |world, x| x.all_to_all(world, 1, 0),
    );
    check_collective(
        &BOTH,
        |_| vec![4],
        held,
        |world, x| x.all_to_all(world, 0, -1),
    );
}

#[test]
fn the_gradient_of_a_gather_under_both_meanings_from_a_strided_array() {
    for (meaning, expected) in [(Loss::Shared, [1.0, 20.0]), (Loss::Summed, [11.0, 22.0])] {
        let gradients = on_ranks(2, |runtime, world| {
            let (tape, factor) = (Tape::new(runtime, meaning), [1.0, 10.0][world.rank()]);
            let x = tape.watch(array![5.0]);
            let strided = move |_, _: &_| {
                Ok((array![2.0, -1.0, 1.0] * factor)
                    .slice_move(s![..;-2])
                    .into_dyn())
            };
            let loss = tape.record(&[&x.all_gather(world, 0)?], array![0.0], strided)?;
            Ok(tape.gradient(&loss, &[&x])?[0][0])
        });
        assert_eq!(gradients, expected);
    }
}

#[test]
fn a_rank_takes_part_even_if_its_loss_or_its_input_is_a_constant() {
    let gradients = on_ranks(3, |runtime, world| {
        let tape = Tape::new(runtime, Loss::Summed);
        let watched = tape.watch(array![0.0]);
        let x = if world.rank() == 1 {
            tape.constant(array![3.0])
        } else {
            watched.clone()
        };
        // No loss uses this, so its infinite derivative must not turn into a NaN.
        x.ln().all_reduce(world, Op::Add)?;
        let all = x.all_gather(world, 0)?;
        let loss = if world.rank() == 2 {
            tape.constant(array![0.0])
        } else {
            all.sum()
        };
        Ok(tape.gradient(&loss, &[&watched])?[0][0])
    });
    assert_eq!(gradients, [2.0, 0.0, 2.0]);
}

#[test]
fn mistakes_are_errors_that_name_their_line() {
    fn refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
        let text = result.unwrap_err().to_string();
        assert!(text.starts_with(file!()) && text.contains(words), "{text}");
    }
    on_ranks(2, |runtime, world| {
        let (tape, other) = (
            Tape::new(runtime, Loss::Summed),
            Tape::new(runtime, BOTH[world.rank()]),
        );
        let (x, stranger) = (
            tape.watch(Array2::<f64>::ones((2, 3))),
            other.watch(array![1.0]),
        );
        refused(x.add(&x.transpose()), "[2, 3] and [3, 2] do not broadcast");
        refused(x.matmul(&x), "cannot multiply [2, 3] by [2, 3]");
        refused(x.reshape(&[5]), "cannot reshape");
        refused(x.mean_axis(-3), "no axis -3");
        refused(x.mul(&stranger), "another tape");
        refused(tape.gradient(&x, &[&x]), "must be one number");
        refused(tape.gradient(&x.sum(), &[&stranger]), "another tape");
        refused(
            tape.gradient(&x.sum(), &[&tape.constant(array![1.0])]),
            "a constant has no gradient",
        );
        let wrong = tape.record(&[&x], array![1.0], |_, gradient| Ok(gradient.to_owned()))?;
        refused(
            tape.gradient(&wrong, &[&x]),
            "has the shape [1], but must have [2, 3]",
        );

        refused(x.all_reduce(world, Op::Max), "max has none");
        refused(x.exp().replicated(world), "only a watched variable");
        refused(
            stranger.all_gather(world, 0),
            "rank 0 has a shared loss, but rank 1 has summed",
        );
        let uneven = tape.watch(Array2::ones((1 + world.rank(), 2)));
        refused(
            uneven.all_to_all(world, 1, 0),
            "no gradient for the lengths [1, 2]",
        );
        Ok(())
    });
}

#[test]
fn memory_that_cannot_be_had_is_an_error_at_the_callers_line() -> anabranch::Result {
    use ndarray::Array;

    let tape = Tape::<f64>::new(&Runtime::new()?, Loss::Shared);
    let wide = tape.watch(Array::zeros((0, 1 << 50)));
    let column = tape.watch(Array::zeros((1 << 23, 1)));
    let row = tape.constant(Array::zeros((1, 1 << 23)));
    for failed in [column.mul(&row), wide.sum_axis(0), wide.mean_axis(0)] {
        let error = failed.unwrap_err();
        assert_eq!(error.kind(), anabranch::ErrorKind::OutOfMemory);
        assert_eq!(error.location().unwrap().file(), file!());
    }
    Ok(())
}

#[test]
fn arrays_that_change_later_leave_the_tape_alone() -> anabranch::Result {
    let tape = Tape::<f64>::new(&Runtime::new()?, Loss::Shared);
    let [mut given, mut factors] = [[1.0, 2.0], [3.0, 4.0]].map(|x| ndarray::rcarr1(&x));
    let x = tape.watch(given.clone());
    let product = x.mul(&tape.constant(factors.clone()))?;
    let loss = product.square().sum();
    given.fill(9.0);
    factors.fill(9.0);
    product.value().clone().fill(9.0);
    assert_eq!(
        tape.gradient(&loss, &[&x])?[0].as_slice().unwrap(),
        [18.0, 64.0]
    );
    Ok(())
}
