//! Programs on boxes of strided arrays give the serial result, wherever their tasks run.
#![allow(unsafe_code)]

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::mock::{Mock, bytes, lend};
use super::{runtime, stated_candidates, submit};
use crate::device::{Device, DeviceInfo, Queueing, Report};
use crate::failure::Failure;
use crate::place::Work;
use crate::policy::{HOST, Scheduler};
use crate::{
    Access, Bounds, Datum, ElementType, Error, ErrorKind, Fault, Flow, Handle, Lease, Mode, Region,
    Room, Running, SharedArray, TaskOptions, packed_strides,
};

const SIDE: usize = 96;
/// Each array's strides, and the position of its first element: in rows, in columns, and reversed
/// with gaps.
const LAYOUTS: [([isize; 2], usize); 3] = [
    ([SIDE as isize, 1], 0),
    ([1, SIDE as isize], 0),
    ([-2 * SIDE as isize, 2], 2 * SIDE * (SIDE - 1)),
];
const DATA_BYTES: usize = LAYOUTS.len() * SIDE * SIDE;

/// A box of one array, as the host or a device has it.
#[derive(Clone, Copy)]
struct View {
    first: usize,
    strides: [isize; 2],
}

/// Folds `from` into `to`, in a way that shows any wrong order unless it `commutes`.
#[derive(Clone, Copy)]
struct Blend {
    handles: [Handle; 2],
    on_host: [View; 2],
    shape: [usize; 2],
    mode: Mode,
    commutes: bool,
    is_packed: bool,
}

#[derive(Clone, Debug)]
struct Step {
    arrays: [usize; 2],
    corners: [[usize; 2]; 2],
    shape: [usize; 2],
    action: Action,
    is_packed: bool,
}

#[derive(Clone, Copy, Debug)]
enum Action {
    /// The index of a set of candidates, or none for an ordinary task.
    Blend(Mode, bool, Option<usize>),
    Prefetch(usize),
    Evict,
    Look,
}

impl View {
    fn at(self, [i, j]: [usize; 2]) -> *mut u8 {
        let offset = i as isize * self.strides[0] + j as isize * self.strides[1];
        std::ptr::with_exposed_provenance_mut(self.first.wrapping_add_signed(offset))
    }

    fn from(self, corner: [usize; 2]) -> Self {
        let first = self.at(corner).expose_provenance();
        Self { first, ..self }
    }
}

fn indices([rows, columns]: [usize; 2]) -> impl Iterator<Item = [usize; 2]> {
    (0..rows).flat_map(move |i| (0..columns).map(move |j| [i, j]))
}

fn blend([to, from]: [View; 2], shape: [usize; 2], mode: Mode, commutes: bool) {
    for index in indices(shape) {
        // SAFETY: both views cover `shape`, and the caller has been granted them.
        let (to, from) = unsafe { (&mut *to.at(index), *from.at(index)) };
        *to = match (mode, commutes) {
            (Mode::Write, _) => from ^ 0x33,
            (_, true) => to.wrapping_add(from),
            (_, false) => to.wrapping_mul(3).wrapping_add(from).rotate_left(1),
        };
    }
}

impl Work for Blend {
    fn prepare(&mut self, _: usize, _: Option<&DeviceInfo>) -> Result<(), Failure> {
        Ok(())
    }

    fn run_on_host(&mut self, _: usize, _: &mut Running<'_>) -> Result<(), Fault> {
        blend(self.on_host, self.shape, self.mode, self.commutes);
        Ok(())
    }

    fn room(&self, _: usize) -> Room {
        Room {
            temporaries: [16][..].into(),
            is_packed: self.is_packed,
        }
    }

    fn queue(&mut self, _: usize, lease: &Lease<'_>, to: &mut Queueing<'_>) -> Result<(), Failure> {
        let mock: &Mock = (lease.device() as &dyn Any).downcast_ref().unwrap();
        mock.call("launch")?;
        let there = self.handles.map(|handle| lease.array(handle).unwrap());
        let views = [0, 1].map(|which| {
            let (view, packed) = (
                there[which],
                packed_strides(&self.shape, &self.on_host[which].strides),
            );
            assert!(!self.is_packed || (view.offset, view.strides) == (0, &packed));
            View {
                first: bytes(view.allocation).as_mut_ptr().expose_provenance() + view.offset,
                strides: view.strides.try_into().unwrap(),
            }
        });
        let (this, lent) = (*self, there.map(|view| lend(view.allocation)));
        mock.launch(to.stream, Duration::ZERO, move || {
            blend(views, this.shape, this.mode, this.commutes);
            drop(lent);
        });
        Ok(())
    }

    fn end_on_device(
        &mut self,
        _: usize,
        _: &dyn Device,
        _: Option<&Report>,
    ) -> Result<(), Failure> {
        Ok(())
    }
}

struct Arrays {
    memory: Vec<Vec<u8>>,
    views: Vec<View>,
}

impl Arrays {
    fn new() -> Self {
        let fill = |array| (0..2 * SIDE * SIDE).map(move |i| (i * 7 + i / 251 + array) as u8);
        let mut memory: Vec<Vec<u8>> = (0..LAYOUTS.len()).map(|a| fill(a).collect()).collect();
        let view = |(memory, (strides, start)): (&mut Vec<u8>, ([isize; 2], usize))| View {
            first: memory.as_mut_ptr().expose_provenance() + start,
            strides,
        };
        let views = memory.iter_mut().zip(LAYOUTS).map(view).collect();
        Self { memory, views }
    }

    /// Moves the values to memory that another library has allocated on the first two devices.
    fn share(&mut self) -> Vec<SharedArray> {
        let share = |(index, values): (usize, &mut Vec<u8>)| {
            let allocation = Mock::new(0).allocate(values.len()).unwrap();
            bytes(&*allocation).swap_with_slice(values);
            SharedArray {
                memory: 1 + index % 2,
                allocation: allocation.into(),
                first: LAYOUTS[index].1,
            }
        };
        self.memory.iter_mut().enumerate().map(share).collect()
    }

    fn register(&self, flow: &mut Flow, shared: &[SharedArray]) -> Vec<Handle> {
        let register = |(index, view): (usize, &View)| {
            let first = view.at([0, 0]);
            // SAFETY: the view lies in `memory`, which outlives the flow.
            let region =
                Some(unsafe { Region::foreign(first, ElementType::U8, &[SIDE; 2], &view.strides) });
            flow.register(Datum {
                region,
                shared: shared.get(index).cloned(),
                ..Datum::default()
            })
        };
        self.views.iter().enumerate().map(register).collect()
    }

    fn boxes(&self, step: &Step) -> [View; 2] {
        [0, 1].map(|which| self.views[step.arrays[which]].from(step.corners[which]))
    }
}

/// Checks each look, and the end, against the serial run. Fails only as the flow does.
fn run(
    steps: &[Step],
    scheduler: Scheduler,
    limit: Option<usize>,
    mocks: &[Arc<Mock>],
) -> Result<(), Error> {
    run_on(Arrays::new(), &[], steps, scheduler, limit, mocks)
}

/// The same on `arrays`, which live on devices if they are `shared`.
fn run_on(
    mut arrays: Arrays,
    shared: &[SharedArray],
    steps: &[Step],
    scheduler: Scheduler,
    limit: Option<usize>,
    mocks: &[Arc<Mock>],
) -> Result<(), Error> {
    let (serial, runtime) = (Arrays::new(), runtime(scheduler, limit, mocks));
    let sets = [[1e-3, 1e-5, 1e-5], [1e-4, 1e-4, 1e-3], [1.0, 1.0, 1e-5]];
    let memories = 1 + runtime.device_set(Vec::new).devices().len();
    let sets = sets.map(|seconds| Vec::from_iter((HOST..memories).zip(seconds)));
    // Tasks with one place always follow their predecessors, and long ones take several streams.
    let sets = (sets.into_iter()).chain([vec![(1, 1e-3)], vec![(1, 1e-6)]]);
    let sets = Vec::from_iter(sets.map(|set| stated_candidates(&set)));
    let mut flow = runtime.flow()?;
    let wholes = arrays.register(&mut flow, shared);
    for step in steps {
        let bounds = |which: usize| -> Bounds {
            let axes = step.corners[which].iter().zip(step.shape);
            axes.map(|(&start, length)| start..start + length).collect()
        };
        let to = flow.parts(wholes[step.arrays[0]], &[bounds(0)])?[0];
        let from = flow.read_only_part(wholes[step.arrays[1]], &bounds(1))?;
        match step.action {
            Action::Blend(mode, commutes, candidates) => {
                blend(serial.boxes(step), step.shape, mode, commutes);
                let mut work = Blend {
                    handles: [to, from],
                    on_host: arrays.boxes(step),
                    shape: step.shape,
                    mode,
                    commutes,
                    is_packed: step.is_packed,
                };
                let accesses = [
                    Access {
                        commutes,
                        ..Access::new(to, mode)
                    },
                    Access::new(from, Mode::Read),
                ];
                let fits = 2 * step.shape[0] * step.shape[1] + 16 <= limit.unwrap_or(usize::MAX);
                match candidates.map(|set| if fits { set } else { set % 3 }) {
                    Some(candidates) => submit(&mut flow, &accesses, &sets[candidates], work),
                    None => flow.submit(&accesses, TaskOptions::new(""), move |r| {
                        work.run_on_host(0, r)
                    }),
                };
            }
            Action::Prefetch(memory) => flow.prefetch(from, memory % memories)?,
            Action::Evict => flow.evict(to)?,
            Action::Look => {
                flow.acquire(from, Mode::Read)?;
                let views = [&arrays, &serial].map(|arrays| arrays.boxes(step)[1]);
                // SAFETY: the box has been acquired.
                assert!(indices(step.shape).all(|i| unsafe { *views[0].at(i) == *views[1].at(i) }));
            }
        }
    }
    flow.release(wholes[0])?;
    flow.start_write_back();
    flow.wait_all().and(flow.write_back())?;
    for (values, shared) in arrays.memory.iter_mut().zip(shared) {
        values.copy_from_slice(&bytes(&*shared.allocation));
    }
    assert!(arrays.memory == serial.memory, "the result differs");
    drop((flow, runtime));
    for mock in mocks {
        assert!(mock.peak.load(SeqCst) <= limit.unwrap_or(usize::MAX));
        assert_eq!(mock.allocated.load(SeqCst), 0);
    }
    Ok(())
}

/// `sets` are the sets of candidates to use. The first three have the host.
fn steps(sets: std::ops::Range<usize>) -> impl Strategy<Value = Vec<Step>> {
    let candidates = proptest::option::weighted(0.8, sets);
    let action = prop_oneof![
        6 => candidates.clone().prop_map(|candidates| Action::Blend(Mode::Update, false, candidates)),
        2 => candidates.clone().prop_map(|candidates| Action::Blend(Mode::Update, true, candidates)),
        2 => candidates.prop_map(|candidates| Action::Blend(Mode::Write, false, candidates)),
        1 => (0..3_usize).prop_map(Action::Prefetch),
        1 => Just(Action::Evict),
        1 => Just(Action::Look),
    ];
    // Few sizes and corners, so that boxes recur as well as overlap.
    let length = || proptest::sample::select(&[0, 1, 16, 16, 16, 32, 32, 33, 72][..]);
    let corner = || [0..3_usize, 0..3_usize].prop_map(|corner| corner.map(|n| n * 12));
    let step = (
        0..3_usize,
        1..3_usize,
        [corner(), corner()],
        [length(), length()],
        action,
        proptest::bool::weighted(0.2),
    );
    let step = step.prop_map(|(to, other, corners, shape, action, is_packed)| Step {
        arrays: [to, (to + other) % 3],
        corners,
        shape,
        action,
        is_packed,
    });
    proptest::collection::vec(step, 1..50)
}

fn scheduler() -> impl Strategy<Value = Scheduler> {
    proptest::sample::select(Scheduler::ALL.map(|(scheduler, _)| scheduler).to_vec())
}

fn limit() -> impl Strategy<Value = Option<usize>> {
    proptest::option::of(Just(DATA_BYTES / 4))
}

const CALLS: [&str; 9] = [
    "start", "allocate", "upload", "download", "copy", "reach", "launch", "follow", "wait",
];

proptest! {
    #![proptest_config(Config {
        cases: std::env::var("PROPTEST_CASES").map_or(150, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_program_equals_its_serial_run(steps in prop_oneof![steps(0..5), steps(3..5)], scheduler in scheduler(), limit in limit()) {
        run(&steps, scheduler, limit, &[Mock::new(0), Mock::new(1)]).unwrap();
    }

    #[test]
    fn shared_arrays_end_in_their_own_memory(steps in steps(0..5), scheduler in scheduler(), limit in limit()) {
        let mut arrays = Arrays::new();
        let shared = arrays.share();
        run_on(arrays, &shared, &steps, scheduler, limit, &[Mock::new(0), Mock::new(1)]).unwrap();
    }

    /// Only a value that a device alone has can be lost: to an interrupted kernel, or for good.
    #[test]
    fn a_failing_device_changes_no_result(
        steps in steps(0..3),
        (scheduler, limit) in (scheduler(), limit()),
        call in proptest::sample::select(&CALLS[..]),
        (first, is_lasting) in (0..20_usize, any::<bool>()),
    ) {
        let seen = std::sync::atomic::AtomicUsize::new(0);
        let failing = Mock::failing(0, move |name| {
            let is_due = |count| count == first || (is_lasting && (count > first || name == "start"));
            name == call && is_due(seen.fetch_add(1, SeqCst))
        });
        if let Err(error) = run(&steps, scheduler, limit, &[failing, Mock::new(1)]) {
            assert!(call == "wait" || (call == "download" && is_lasting), "{error}");
            assert_eq!(error.kind(), ErrorKind::Device);
            assert!(error.to_string().contains(&format!("the mock cannot {call}")), "{error}");
        }
    }
}

/// The bytes that go up and come down for some of these on one box, all on one device.
fn traffic(actions: &[(Mode, [usize; 2])]) -> (usize, usize) {
    let step = |&(mode, arrays)| Step {
        arrays,
        corners: [[0, 0]; 2],
        shape: [SIDE, SIDE],
        action: Action::Blend(mode, false, Some(0)),
        is_packed: false,
    };
    let (steps, mock) = (Vec::from_iter(actions.iter().map(step)), [Mock::new(0)]);
    run(&steps, Scheduler::Dmda, None, &mock).unwrap();
    let arrays = |bytes: usize| bytes.div_ceil(SIDE * SIDE);
    (
        arrays(mock[0].uploaded.load(SeqCst)),
        arrays(mock[0].downloaded.load(SeqCst)),
    )
}

#[test]
fn only_what_is_read_goes_up_and_only_what_is_written_comes_down_and_each_once() {
    assert_eq!(traffic(&[(Mode::Write, [0, 1])]), (1, 1));
    assert_eq!(traffic(&[(Mode::Update, [0, 1]); 100]), (2, 1));
    assert_eq!(
        traffic(&[(Mode::Write, [0, 2]), (Mode::Write, [1, 0])]),
        (1, 2)
    );
}
