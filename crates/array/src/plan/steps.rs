//! Turns groups into steps, whose *rows* can run in any order, and finds the bytes that each row touches.

use std::ops::Range;

use smallvec::SmallVec;

use super::Settings;
use super::fuse::{Group, Kind, position_or_push};
use crate::formula::{self, Formula, Kernels, Term};
use crate::layout::{Layout, Shape, collapse};
use crate::op::Fold;
use crate::record::Place;
use crate::run::launch::{Access, COUNTED, Launch, SCRATCH};
use crate::run::reduce::{Reduction, Source};

/// A row of a launch with one axis writes this many bytes, so that threads share few cache lines.
const LEAST_ROW_BYTES: usize = 128;

pub enum Work {
    /// With the indices of its first axis that make a row.
    Map(Launch, usize),
    Reduce(Reduction),
    /// The routine of the step's first node, on these places in homes.
    Call(Vec<Place>),
}

/// Row 0 of a step touches no byte of a home outside `bytes`, and each later row is `stride` further on.
#[derive(Clone, Debug)]
pub struct Footprint {
    pub home: usize,
    pub is_written: bool,
    pub bytes: Range<isize>,
    pub stride: isize,
}

pub struct Step {
    pub work: Work,
    pub rows: usize,
    pub footprints: SmallVec<[Footprint; 3]>,
    /// A guess at its time on one thread.
    pub nanos: usize,
    /// The positions of its nodes.
    pub nodes: Vec<u32>,
    /// The versions that it reads, and those that it writes.
    pub versions: [SmallVec<[u32; 4]>; 2],
}

impl Footprint {
    /// What some `rows` touch.
    #[inline]
    pub fn of(&self, rows: &Range<usize>) -> Range<isize> {
        let shift = |row: usize| row as isize * self.stride;
        self.bytes.start + shift(rows.start)..self.bytes.end + shift(rows.end - 1)
    }

    /// How many rows, from the first on, touch nothing from `limit` up.
    #[inline]
    pub fn rows_below(&self, limit: isize) -> usize {
        match (limit.saturating_sub(self.bytes.end), self.stride) {
            (..0, _) => 0,
            (_, 0) => usize::MAX,
            (room, stride) => (room / stride) as usize + 1,
        }
    }

    /// The first row from which on none touches anything below `limit`.
    pub fn first_row_from(&self, limit: isize) -> usize {
        match (limit.saturating_sub(self.bytes.start), self.stride) {
            (..=0, _) => 0,
            (_, 0) => usize::MAX,
            (lacking, stride) => (lacking as usize).div_ceil(stride as usize),
        }
    }
}

impl Step {
    /// Its kernel, if it has one.
    pub fn launch(&self) -> Option<&Launch> {
        match &self.work {
            Work::Map(launch, _)
            | Work::Reduce(Reduction {
                source: Source::Computed(launch),
                ..
            }) => Some(launch),
            _ => None,
        }
    }

    /// Notes that each row touches `grain` indices of the first axis, or else anything that any does.
    fn touch(&mut self, access: &Access, shape: &[usize], grain: Option<usize>, is_written: bool) {
        if access.home >= SCRATCH {
            return;
        }
        let grain = grain.filter(|_| access.strides[0] >= 0);
        let mut row = Layout {
            element: access.element,
            offset: access.offset,
            shape: Shape::from_slice(shape),
            strides: access.strides.clone(),
        };
        row.shape[0] = grain.unwrap_or(shape[0]);
        let (home, bytes) = (access.home as usize, row.span());
        let stride = grain.map_or(0, |grain| grain as isize * row.strides[0]);
        let like =
            |it: &&mut Footprint| (it.home, it.is_written, it.stride) == (home, is_written, stride);
        match self.footprints.iter_mut().find(like) {
            Some(it) => it.bytes = it.bytes.start.min(bytes.start)..it.bytes.end.max(bytes.end),
            None => self.footprints.push(Footprint {
                home,
                is_written,
                bytes,
                stride,
            }),
        }
    }
}

pub(super) fn lower(
    groups: Vec<Group>,
    home_of: &[Option<usize>],
    settings: Settings,
    kernels: &mut Kernels,
) -> Vec<Step> {
    let mut steps = Vec::with_capacity(groups.len());
    for mut group in groups {
        let mut versions = [SmallVec::new(), SmallVec::new()];
        let stores = group.stores.iter_mut().map(|store| (&mut store.0, 1));
        for (place, side) in group.loads.iter_mut().map(|load| (load, 0)).chain(stores) {
            if place.slot != COUNTED {
                versions[side].push(place.slot);
                place.slot = home_of[place.slot as usize].expect("it is stored") as u32;
            }
        }
        let nodes = std::mem::take(&mut group.nodes);
        let step = |work, rows, nanos| Step {
            work,
            rows,
            footprints: SmallVec::new(),
            nanos,
            nodes: nodes.clone(),
            versions: versions.clone(),
        };
        match group.kind.clone() {
            Kind::Map => {
                let order = group.stores[0].0.layout.order();
                let (mut formula, launch) = launch_of(group, &order, kernels);
                for launch in widen(&mut formula, launch, settings, kernels) {
                    steps.push(map(launch, step));
                }
            }
            Kind::Reduce(fold, axes) => {
                steps.push(reduce(group, (fold, axes), settings, kernels, step))
            }
            Kind::Call => {
                let whole = |place: &Place, is_written| Footprint {
                    home: place.slot as usize,
                    is_written,
                    bytes: place.layout.span(),
                    stride: 0,
                };
                let reads = group.loads.iter().map(|place| whole(place, false));
                let footprints = reads
                    .chain(group.stores.iter().map(|it| whole(&it.0, true)))
                    .collect();
                steps.push(Step {
                    footprints,
                    ..step(Work::Call(group.loads), 1, 0)
                });
            }
        }
    }
    steps
}

/// Its axes go in `order`, the fastest last.
fn launch_of(group: Group, order: &[usize], kernels: &mut Kernels) -> (Formula, Launch) {
    let mut places = group.loads;
    let stores = group.stores.into_iter().map(|(place, term)| {
        let is_same = |it: &Place| it.slot == place.slot && it.layout.is_same(&place.layout);
        (
            position_or_push(&mut places, is_same, || place.clone()) as u16,
            term,
        )
    });
    let mut formula = Formula {
        stores: stores.collect(),
        numbers: group.numbers.iter().map(|number| number.1).collect(),
        terms: group.terms,
        ..Formula::default()
    };
    let arrays = places
        .iter()
        .map(|it| Access::of(it.slot, it.layout.permuted(order)));
    let shape = order.iter().map(|&axis| group.shape[axis]).collect();
    let numbers = group.numbers.iter().map(|number| number.0).collect();
    let launch = Launch::new(&mut formula, shape, arrays.collect(), numbers, kernels);
    (formula, launch)
}

/// A large launch whose first axis is too short to share out becomes one for each index of that.
fn widen(
    formula: &mut Formula,
    launch: Launch,
    settings: Settings,
    kernels: &mut Kernels,
) -> Vec<Launch> {
    let rows = launch.shape[0];
    if launch.shape.len() == 1
        || rows >= 4 * settings.threads
        || launch.items() / rows < settings.tile_bytes / 16
    {
        return vec![launch];
    }
    let mut one = |row: usize| {
        let (mut shape, mut arrays) = (launch.shape.clone(), launch.arrays.clone());
        shape[0] = 1;
        (arrays.iter_mut()).for_each(|array| array.offset += row as isize * array.strides[0]);
        Launch::new(formula, shape, arrays, launch.numbers.clone(), kernels)
    };
    (0..rows).map(&mut one).collect()
}

/// A guess at a launch's time, in which a byte is worth a fifth of an addition.
fn nanos(launch: &Launch) -> usize {
    let formula = &launch.kernel.formula;
    let bytes = formula.arrays.iter().map(|&(element, step)| match step {
        formula::Step::Adjacent => element.size(),
        formula::Step::Strided => 64,
        _ => 0,
    });
    let each = 5 * launch.kernel.cost as usize + bytes.sum::<usize>();
    (launch.items().saturating_mul(each) / 160)
        .saturating_add(2 * launch.items() / launch.shape[launch.shape.len() - 1])
}

fn map(launch: Launch, step: impl Fn(Work, usize, usize) -> Step) -> Step {
    let stores = &launch.kernel.formula.stores;
    let stride = launch.arrays[usize::from(stores[0].0)].strides[0].unsigned_abs();
    let grain = LEAST_ROW_BYTES.div_ceil(stride.max(1)).min(launch.shape[0]);
    let mut step = step(
        Work::Call(Vec::new()),
        launch.shape[0].div_ceil(grain),
        nanos(&launch),
    );
    for (at, access) in (0..).zip(&launch.arrays) {
        step.touch(
            access,
            &launch.shape,
            Some(grain),
            stores.iter().any(|store| store.0 == at),
        );
    }
    Step {
        work: Work::Map(launch, grain),
        ..step
    }
}

fn reduce(
    mut group: Group,
    (fold, axes): (Fold, Range<usize>),
    settings: Settings,
    kernels: &mut Kernels,
    step: impl Fn(Work, usize, usize) -> Step,
) -> Step {
    let (target, term) = group.stores[0].clone();
    let (element, domain) = (target.layout.element, group.shape.clone());
    let source = match (&group.terms[..], group.loads.first()) {
        ([Term::Load(_)], Some(place)) if place.slot != COUNTED => {
            let (mut shape, mut access) = (
                domain.clone(),
                [Access::of(place.slot, place.layout.clone())],
            );
            collapse(&mut shape, &mut access, |access| &mut access.strides);
            Source::Stored(shape, access[0].clone())
        }
        _ => {
            let layout = Layout::row_major(element, &domain);
            group.stores[0] = (
                Place {
                    slot: SCRATCH,
                    layout,
                },
                term,
            );
            Source::Computed(launch_of(group, &Vec::from_iter(0..domain.len()), kernels).1)
        }
    };
    let mut reduction = Reduction::new(fold, element, &domain, axes, source, target.slot);
    let (shape, arrays, computing) = match &reduction.source {
        Source::Stored(shape, access) => (shape.clone(), vec![access.clone()], 0),
        Source::Computed(launch) => (launch.shape.clone(), launch.arrays.clone(), nanos(launch)),
    };
    let items: usize = domain.iter().product();
    let row = reduction.cut(items / shape[0], settings.threads);
    let nanos = computing + items * element.size() / 64;
    let mut step = step(Work::Call(Vec::new()), reduction.rows(), nanos);
    for access in &arrays {
        step.touch(access, &shape, row.map(|(indices, _)| indices), false);
    }
    let results = Layout::row_major(element, &[target.layout.size()]);
    let access = Access::of(target.slot, results.clone());
    step.touch(
        &access,
        &results.shape,
        row.map(|(_, results)| results),
        true,
    );
    Step {
        work: Work::Reduce(reduction),
        ..step
    }
}
