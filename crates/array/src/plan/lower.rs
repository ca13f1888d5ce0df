//! Turns groups into steps: index launches, reductions and calls on homes.

use std::ops::Range;

use anabranch_base::ElementType::{F32, F64};
use smallvec::SmallVec;

use super::fuse::{Group, Kind, position_or_push};
use super::{Footprint, Settings, Step, Work};
use crate::formula::{self, Formula, Kernels, Term};
use crate::layout::{Layout, Shape, collapse};
use crate::op::{Fold, Op};
use crate::record::Place;
use crate::run::launch::{Access, COUNTED, Launch, SCRATCH, Walk};
use crate::run::preludes::Prelude;
use crate::run::reduce::{FETCH, Reduction, Source};

/// A row of a launch with one axis writes this many bytes, so that threads share few cache lines.
const LEAST_ROW_BYTES: usize = 128;
/// A transposition takes so many rows at a time, so that it uses whole cache lines.
const STRIP_ROWS: usize = 32;

pub(super) fn lower(
    groups: Vec<Group>,
    home_of: &[Option<usize>],
    settings: Settings,
    kernels: &mut Kernels,
) -> Vec<Step> {
    let mut steps = Vec::with_capacity(groups.len());
    for mut group in groups {
        let (mut versions, mut preludes) = (
            [SmallVec::new(), SmallVec::new()],
            std::mem::take(&mut group.preludes),
        );
        let tiled = Vec::from_iter(preludes.iter().map(|it| it.stores[0].0.slot));
        let mut nodes = Vec::new();
        for each in [&mut group].into_iter().chain(&mut preludes) {
            let stores = each.stores.iter_mut().map(|store| (&mut store.0, 1));
            for (place, side) in each.loads.iter_mut().map(|load| (load, 0)).chain(stores) {
                if let Some(at) = tiled.iter().position(|&slot| slot == place.slot) {
                    place.slot = SCRATCH + at as u32;
                } else if place.slot != COUNTED {
                    versions[side].push(place.slot);
                    place.slot = home_of[place.slot as usize].expect("it is stored") as u32;
                }
            }
            nodes.append(&mut each.nodes);
        }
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
                let in_order = |group: Group, kernels: &mut Kernels| {
                    let order = group.stores[0].0.layout.order();
                    launch_of(group, &order, kernels)
                };
                let (mut formula, mut launch) = in_order(group, kernels);
                for prelude in preludes {
                    launch.preludes.push(Prelude::new(
                        in_order(prelude, kernels).1,
                        &launch,
                        settings.tile_bytes,
                    ));
                }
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
        || !launch.preludes.is_empty()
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
        .saturating_add(2 * launch.items() / launch.shape[launch.walk.lane_axis(&launch.shape)])
}

fn map(launch: Launch, step: impl Fn(Work, usize, usize) -> Step) -> Step {
    let stores = &launch.kernel.formula.stores;
    let stride = launch.arrays[usize::from(stores[0].0)].strides[0].unsigned_abs();
    let least = if launch.walk == Walk::Strips && launch.shape.len() == 2 {
        STRIP_ROWS
    } else {
        1
    };
    let grain = LEAST_ROW_BYTES
        .div_ceil(stride.max(1))
        .max(least)
        .min(launch.shape[0]);
    let mut step = step(
        Work::Call(Vec::new()),
        launch.shape[0].div_ceil(grain),
        launch.with_preludes().map(nanos).sum(),
    );
    for prelude in &launch.preludes {
        for access in &prelude.launch.arrays {
            step.touch(access, &prelude.launch.shape, prelude.rows(grain), false);
        }
    }
    for (at, access) in (0..).zip(&launch.arrays) {
        step.touch(
            access,
            &launch.shape,
            Some((0..grain, grain)),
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
    let stored = |loads: [u16; 2]| {
        let places = loads.map(|load| &group.loads[usize::from(load)]);
        let (mut shape, mut arrays) = (
            domain.clone(),
            places.map(|it| Access::of(it.slot, it.layout.clone())),
        );
        collapse(&mut shape, &mut arrays, |access| &mut access.strides);
        (shape, arrays)
    };
    let has_long_rows = |(shape, arrays): &(Shape, [Access; 2])| {
        let is_adjacent = |it: &Access| it.step(shape, Walk::Rows) == formula::Step::Adjacent;
        arrays.iter().all(is_adjacent) && (shape.len() == 1 || shape[shape.len() - 1] >= FETCH)
    };
    let is_plain_sum = (fold == Fold::Sum && domain[axes.end..].iter().all(|&it| it == 1))
        && matches!(element, F32 | F64);
    let source = match group.terms[..] {
        [Term::Load(_)] if group.loads[0].slot != COUNTED => {
            let (shape, [access, _]) = stored([0; 2]);
            Source::Stored(shape, access)
        }
        [Term::Load(_), Term::Apply(Op::Multiply | Op::Square, ..)]
        | [Term::Load(_), Term::Load(_), Term::Apply(Op::Multiply, ..)]
            if is_plain_sum && has_long_rows(&stored([0, group.loads.len() as u16 - 1])) =>
        {
            let (shape, factors) = stored([0, group.loads.len() as u16 - 1]);
            Source::Products(shape, factors)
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
        Source::Products(shape, factors) => (shape.clone(), factors.to_vec(), 0),
        Source::Computed(launch) => (launch.shape.clone(), launch.arrays.clone(), nanos(launch)),
    };
    let items: usize = domain.iter().product();
    let row = reduction.cut(items / shape[0], settings.threads);
    let nanos =
        computing + items * element.size() * if computing == 0 { arrays.len() } else { 1 } / 64;
    let mut step = step(Work::Call(Vec::new()), reduction.rows(), nanos);
    for access in &arrays {
        step.touch(
            access,
            &shape,
            row.map(|(indices, _)| (0..indices, indices)),
            false,
        );
    }
    let results = Layout::row_major(element, &[target.layout.size()]);
    let access = Access::of(target.slot, results.clone());
    step.touch(
        &access,
        &results.shape,
        row.map(|(_, results)| (0..results, results)),
        true,
    );
    Step {
        work: Work::Reduce(reduction),
        ..step
    }
}
