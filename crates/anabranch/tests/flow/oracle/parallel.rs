//! A random program run as a flow.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use anabranch::ndarray::{Array2, Ix2, s};
use anabranch::{
    Add, Array, Data, Error, ErrorKind, Flow, ReadOnlyArray, Result, Runtime, Scratch, Split,
};

use super::program::{Cut, LAZY, Place, SIDE, SLICE, Seen, Step, Task, Use, apply, mix};
use super::serial::first_value;

struct Submitter<'f, 'env> {
    f: &'f mut Flow<'env>,
    threads: usize,
    arrays: [Array<u64, Ix2>; 3],
    slice: Data<[u64]>,
    tasks: Vec<anabranch::Task>,
    awaited_by_tag: Vec<usize>,
    /// Which tasks' bodies have run to their end.
    ended: &'env [AtomicBool],
}

pub fn run(runtime: &Runtime, steps: &[Step]) -> Vec<Seen> {
    let mut plain = Array2::from_shape_fn((SIDE, SIDE), |(i, j)| first_value(0, i, j));
    let mut padded = Array2::zeros((2 * SIDE, SIDE + 1));
    let mut strided = padded.slice_mut(s![..;-2, 1..]).reversed_axes();
    (strided.indexed_iter_mut()).for_each(|((i, j), x)| *x = first_value(1, i, j));
    let mut slice: Vec<_> = (0..SIDE).map(|j| first_value(SLICE, 0, j)).collect();
    let ended: Vec<_> = steps.iter().map(|_| AtomicBool::new(false)).collect();
    let mut seen = Vec::new();
    let outcome = runtime.flow(|f| {
        let mut submitter = Submitter {
            threads: runtime.threads(),
            arrays: [
                f.array(&mut plain),
                f.array(strided),
                f.empty_array((SIDE, SIDE))?,
            ],
            slice: f.borrow_mut(&mut slice[..]),
            tasks: Vec::new(),
            awaited_by_tag: awaited_by_tag(steps),
            ended: &ended,
            f,
        };
        steps
            .iter()
            .try_for_each(|step| submitter.step(step, &mut seen))
    });
    seen.extend(outcome.err().map(failure));
    seen
}

fn awaited_by_tag(steps: &[Step]) -> Vec<usize> {
    let afters = steps.iter().filter_map(|step| match step {
        Step::Task(task) => Some(task.after.filter(|&(_, by_tag)| by_tag)),
        _ => None,
    });
    (afters
        .enumerate()
        .filter_map(|(id, after)| id.checked_sub(after?.0)))
    .collect()
}

fn failure(error: Error) -> Seen {
    match (error.task_name().map(str::parse), error.kind()) {
        (Some(Ok(task)), _) => Seen::FailureOf(task),
        (None, ErrorKind::UnwrittenData) => Seen::Unwritten,
        _ => panic!("{error}"),
    }
}

/// `shape` gives a handle's lengths, and `square` makes a tile's shape.
fn cut<H: Split>(
    f: &mut Flow,
    (whole, cuts): (H, &[Cut]),
    shape: impl Fn(&H) -> Vec<usize>,
    square: impl Fn(usize) -> H::Axes,
) -> Result<H> {
    cuts.iter().try_fold(whole, |data, &cut| {
        let shape = shape(&data);
        Ok(match cut {
            Cut::Even { axis, parts, index } => {
                f.split_along(data, axis % shape.len(), parts)?[index % parts]
            }
            Cut::Uneven { axis, size, rest } => {
                let axis = axis % shape.len();
                let size = size.min(shape[axis]);
                f.split_sizes(data, axis, &[size, shape[axis] - size])?[usize::from(rest)]
            }
            Cut::Tile { side, index } => {
                let tiles = f.tiles(data, square(side))?;
                tiles
                    .iter()
                    .copied()
                    .nth(index % tiles.len().max(1))
                    .unwrap_or(data)
            }
        })
    })
}

impl Submitter<'_, '_> {
    fn array(&mut self, place: &Place) -> Result<Array<u64, Ix2>> {
        let whole = (self.arrays[place.root], &place.cuts[..]);
        cut(
            self.f,
            whole,
            |a| a.shape().to_vec(),
            |side| Ix2(side, side),
        )
    }

    fn readable(&mut self, place: &Place) -> Result<ReadOnlyArray<u64, Ix2>> {
        let (array, halo) = (self.array(place)?, place.halo);
        if halo == 0 {
            Ok(array.into())
        } else {
            self.f.halo(array, (halo, halo))
        }
    }

    fn block(&mut self, place: &Place) -> Result<Data<[u64]>> {
        cut(
            self.f,
            (self.slice, &place.cuts),
            |x| vec![x.len()],
            anabranch::ndarray::Ix1,
        )
    }

    fn step(&mut self, step: &Step, seen: &mut Vec<Seen>) -> Result {
        match step {
            Step::Task(task) => return self.task(task),
            Step::Read(place) if place.root == SLICE => {
                let block = self.block(place)?;
                seen.push(
                    self.f
                        .read(block, <[_]>::to_vec)
                        .map_or_else(failure, Seen::Values),
                );
            }
            Step::Read(place) => {
                let array = self.readable(place)?;
                let values = self.f.read(array, |view| view.iter().copied().collect());
                seen.push(values.map_or_else(failure, Seen::Values));
            }
            Step::Invalidate(place) if place.root == SLICE => {
                self.block(place)
                    .and_then(|block| self.f.invalidate(block))?;
            }
            Step::Invalidate(place) => self.array(place).and_then(|a| self.f.invalidate(a))?,
            Step::Renew => {
                self.f.release(self.arrays[LAZY])?;
                self.arrays[LAZY] = self.f.empty_array((SIDE, SIDE))?;
            }
        }
        Ok(())
    }

    fn task(&mut self, task: &Task) -> Result {
        let (id, ended, fails) = (self.tasks.len(), self.ended, task.fails);
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        for (mode, place) in &task.uses {
            match (mode, place.root) {
                (Use::Read, SLICE) => reads.push((None, Some(self.block(place)?.read()))),
                (Use::Read, _) => reads.push((Some(self.readable(place)?.read()), None)),
                (_, SLICE) => {
                    writes.push((None, None, None, None, Some(self.block(place)?.update())))
                }
                (&mode, _) => {
                    let array = self.array(place)?;
                    let mode = if task.unordered { Use::Update } else { mode };
                    let only = |wanted| (mode == wanted).then_some(array);
                    writes.push((
                        only(Use::Update).map(Array::update),
                        only(Use::Write).map(Array::write),
                        only(Use::Commute).map(Array::commute),
                        only(Use::Reduce).map(|array| array.reduce(Add)),
                        None,
                    ));
                }
            }
        }
        if task.awaited {
            let bystander = self.f.with().after_tag(id as u64);
            bystander.task((), move |()| assert!(ended[id].load(SeqCst)));
        }
        let earlier = task
            .after
            .and_then(|(back, by_tag)| Some((id.checked_sub(back)?, by_tag)));
        let mut options = (self.f.with().name(id.to_string()))
            .priority(task.priority)
            .sequential_consistency(!task.unordered);
        // Tags take tasks off the common path, so only those that need one get one.
        if task.awaited || self.awaited_by_tag.contains(&id) {
            options = options.tag(id as u64);
        }
        options = match earlier {
            Some((earlier, true)) => options.after_tag(earlier as u64),
            Some((earlier, false)) => options.after(self.tasks[earlier]),
            None => options,
        };
        if let Some(worker) = task.worker {
            options = options.on_worker(worker % self.threads);
        }
        let update = if task.unordered {
            Use::Commute
        } else {
            Use::Update
        };
        let scratch = task.scratch.then(|| Scratch::<u64, _>::new(3));
        let submitted =
            options.try_task((reads, writes, scratch), move |(reads, writes, scratch)| {
                assert!(earlier.is_none_or(|(earlier, _)| ended[earlier].load(SeqCst)));
                let inputs = reads.iter().flat_map(|(array, block)| {
                    array
                        .iter()
                        .flatten()
                        .chain(block.iter().copied().flatten())
                });
                let mut hash = inputs.fold(id as u64, |hash, &value| mix(hash, value));
                if let Some(mut scratch) = scratch {
                    scratch.fill(hash);
                    std::thread::yield_now();
                    hash = scratch[2];
                }
                for (updated, written, commuted, reduced, block) in writes {
                    let arrays = [
                        (update, updated),
                        (Use::Write, written),
                        (Use::Commute, commuted),
                        (Use::Reduce, reduced),
                    ];
                    for (mode, array) in arrays {
                        array
                            .into_iter()
                            .flatten()
                            .for_each(|x| *x = apply(mode, *x, hash));
                    }
                    block.into_iter().flatten().for_each(|x| *x = mix(*x, hash));
                }
                ended[id].store(true, SeqCst);
                if fails {
                    Err("as planned".into())
                } else {
                    Ok(())
                }
            });
        self.tasks.push(submitted);
        Ok(())
    }
}
