//! The IR of a combiner's kernels. Each writes its first array. Every index is an id, a remainder or
//! a minimum, which a launch's numbers prove to be within bounds.

use anabranch_base::ElementType;
use anabranch_kernel::ir::{ArrayId, Binary, Builder, Comparison, Id, Statement, ValueId};
use anabranch_kernel::{ParameterType, Signature};

use super::Combiner;
use super::arithmetic::{Element, combine, select};

const TO: ArrayId = ArrayId(0);
const FROM: ArrayId = ArrayId(1);

/// A number along each axis that a fold halves.
#[derive(Clone, Copy)]
struct Slot {
    team: ValueId,
    lane: ValueId,
}

/// One halving, in which each slot takes in the one at `distance`, if that is below `end`.
struct Halving {
    distance: Slot,
    /// The same distance in elements.
    offset: ValueId,
    end: Slot,
}

/// Takes an array and a number.
pub(super) fn fill(element: ElementType) -> Builder {
    let parameters = vec![array(element, 1), ParameterType::Scalar(element)];
    let mut b = start("fill copies", parameters);
    let index = b.id(Id::Global, 0);
    let value = Element::from_iter((0..element.parts() as u8).map(|part| b.parameter(1, part)));
    store(&mut b, &[index], &value);
    b
}

/// Takes the copies that are left, those before, and of those the numbers of elements and of lanes.
///
/// As on the host, each halving combines the second half of the teams with the first, or of the lanes
/// once one team is left. An item computes the whole tree of one element that is left.
pub(super) fn fold(by: Combiner, halvings: u32) -> Builder {
    let (copies, number) = (
        array(by.stored(), 1),
        ParameterType::Scalar(ElementType::U64),
    );
    let mut builder = start("fold copies", vec![copies, copies, number, number]);
    let b = &mut builder;
    let (elements, lanes) = (b.parameter(2, 0), b.parameter(3, 0));
    let (all, row) = (
        b.length(FROM, 0),
        b.binary(Binary::Multiply, elements, lanes),
    );
    let (zero, one) = (b.u64(0), b.u64(1));
    let mut count = Slot {
        team: b.binary(Binary::Divide, all, row),
        lane: lanes,
    };
    let tree = Vec::from_iter((0..halvings).map(|_| {
        let (end, has_teams) = (count, b.compare(Comparison::Less, one, count.team));
        let [teams, lanes] = [end.team, end.lane].map(|count| {
            let more = b.binary(Binary::Add, count, one);
            b.binary(Binary::ShiftRight, more, one)
        });
        (count.team, count.lane) = (teams, b.select(has_teams, end.lane, lanes));
        let distance = Slot {
            team: b.select(has_teams, teams, zero),
            lane: b.select(has_teams, zero, lanes),
        };
        Halving {
            offset: multiply_add(b, distance.team, row, distance.lane),
            distance,
            end,
        }
    }));

    let index = b.id(Id::Global, 0);
    let element_of_team = b.binary(Binary::Divide, index, count.lane);
    let slot = Slot {
        team: b.binary(Binary::Divide, element_of_team, elements),
        lane: b.binary(Binary::Remainder, index, count.lane),
    };
    let first = multiply_add(b, element_of_team, lanes, slot.lane);
    let last = b.binary(Binary::Subtract, all, one);
    let value = after(b, by, &tree, slot, (first, last));
    store(b, &[index], &value);
    builder
}

/// What the element of `slot` at `index` holds after the halvings of `tree`. A slot that is missing is
/// read all the same, at most at the `last` index, so that no load waits for a branch.
fn after(
    b: &mut Builder,
    by: Combiner,
    tree: &[Halving],
    slot: Slot,
    (index, last): (ValueId, ValueId),
) -> Element {
    let Some((halving, earlier)) = tree.split_last() else {
        let index = b.binary(Binary::Min, index, last);
        return load(b, FROM, &[index]);
    };
    let other = Slot {
        team: b.binary(Binary::Add, slot.team, halving.distance.team),
        lane: b.binary(Binary::Add, slot.lane, halving.distance.lane),
    };
    let other_index = b.binary(Binary::Add, index, halving.offset);
    let total = after(b, by, earlier, slot, (index, last));
    let part = after(b, by, earlier, other, (other_index, last));
    let has_team = b.compare(Comparison::Less, other.team, halving.end.team);
    let has_lane = b.compare(Comparison::Less, other.lane, halving.end.lane);
    let exists = b.binary(Binary::And, has_team, has_lane);
    let combined = combine(b, by, &total, &part);
    select(b, exists, &combined, &total)
}

/// How many axes share the first dimension of a merge. Each of the others has one to itself.
pub(super) fn outer_axes(axes: usize) -> usize {
    axes.saturating_sub(2).max(1)
}

/// Takes the total and the part. With nothing to combine them `by`, the part replaces the total.
pub(super) fn merge(element: ElementType, axes: usize, by: Option<Combiner>) -> Builder {
    let mut builder = start("merge result", vec![array(element, axes); 2]);
    let (b, outer) = (&mut builder, outer_axes(axes));
    let mut rest = b.id(Id::Global, 0);
    let mut indices = vec![rest; outer];
    if outer > 1 {
        for (axis, index) in indices.iter_mut().enumerate().rev() {
            let length = b.length(TO, axis as u8);
            *index = b.binary(Binary::Remainder, rest, length);
            rest = b.binary(Binary::Divide, rest, length);
        }
    }
    indices.extend((1..=axes - outer).map(|dimension| b.id(Id::Global, dimension as u8)));
    let mut value = load(b, FROM, &indices);
    if let Some(by) = by {
        let total = load(b, TO, &indices);
        value = combine(b, by, &total, &value);
    }
    store(b, &indices, &value);
    builder
}

fn start(name: &str, parameters: Vec<ParameterType>) -> Builder {
    let grouped = false;
    Builder::new(
        name,
        Signature {
            parameters,
            grouped,
        },
    )
}

fn array(element: ElementType, axes: usize) -> ParameterType {
    ParameterType::Array {
        element,
        axes,
        unit_stride: None,
    }
}

fn multiply_add(b: &mut Builder, x: ValueId, factor: ValueId, addend: ValueId) -> ValueId {
    let product = b.binary(Binary::Multiply, x, factor);
    b.binary(Binary::Add, product, addend)
}

fn load(b: &mut Builder, array: ArrayId, indices: &[ValueId]) -> Element {
    let parts = b.program.arrays[array.index()].element.parts() as u8;
    Element::from_iter((0..parts).map(|part| {
        let place = b.place(array, indices, part);
        b.load_from(place)
    }))
}

fn store(b: &mut Builder, indices: &[ValueId], element: &Element) {
    for (part, &value) in (0..).zip(element) {
        let place = b.place(TO, indices, part);
        b.push(Statement::Store(place, value));
    }
}
