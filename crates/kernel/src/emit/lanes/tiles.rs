//! Loads for lanes that each walk along a row of their own, as in a matrix times a vector.
//!
//! Loading an element for each lane takes an instruction for each. So the loop keeps a *tile*: a
//! register's worth of every lane's row, loaded as vectors and transposed, for the next turns to use.

use std::collections::HashSet;

use super::super::text::put;
use super::Walker;
use super::classify::{Class, Classes};
use super::outline::Outline;
use crate::ir::{Binary, Counted, Kernel, Operation, Place, Statement, ValueId};
use crate::{ParameterType, ir};

/// Each takes 2 KiB of the thread's stack.
const MOST_TILES: usize = 16;

/// The loads that take their values from tiles.
pub(super) fn find(kernel: &Kernel, outline: &Outline, classes: &Classes) -> HashSet<ValueId> {
    let (written, mut tiles) = (kernel.written(), HashSet::new());
    for step in &outline.steps {
        let Statement::Loop(label, body) = step.statement else {
            continue;
        };
        let is_long = !kernel.assumptions.short_loops.contains(label);
        let counted = Counted::of(*label, body).filter(|counted| is_long && counted.is_plain(body));
        let Some(Counted { now, .. }) =
            counted.filter(|c| classes.constants[c.step.index()] == Some(1))
        else {
            continue;
        };
        let is_fixed = |value: ValueId| outline.values[value.index()].start < step.position;
        let follows = |mut value| loop {
            value = match outline.operation(value) {
                _ if value == now => return true,
                Some(Operation::Cast(a)) => a,
                Some(Operation::Binary(Binary::Add, a, b)) if is_fixed(a) => b,
                Some(Operation::Binary(Binary::Add | Binary::Subtract, a, b)) if is_fixed(b) => a,
                _ => return false,
            }
        };
        // Lanes that are on at a statement of the loop itself were on in its earlier turns too.
        for statement in body {
            if let Statement::Load(value, place) = statement
                && let Some([row, column]) = axes(kernel, classes, place)
                && !written[place.array.index()]
                && !kernel
                    .lifted
                    .as_ref()
                    .is_some_and(|it| it.flat.contains(&place.array))
                && follows(place.indices[column])
                && (0..place.indices.len())
                    .all(|axis| axis == column || is_fixed(place.indices[axis]))
                && row != column
                && tiles.len() < MOST_TILES
            {
                tiles.insert(*value);
            }
        }
    }
    tiles
}

/// The one axis along which lanes differ, and the one whose elements are adjacent.
fn axes(kernel: &Kernel, classes: &Classes, place: &Place) -> Option<[usize; 2]> {
    let ir::Space::Parameter(position) = kernel.arrays[place.array.index()].space else {
        return None;
    };
    let ParameterType::Array {
        element,
        unit_stride,
        ..
    } = kernel.signature.parameters[position]
    else {
        return None;
    };
    let class = |axis: usize| classes.of(place.indices[axis]);
    let mut differing = (0..place.indices.len()).filter(|&axis| class(axis) != Class::Uniform);
    let row = differing
        .next()
        .filter(|&row| class(row) == Class::Linear(1))?;
    let suits = differing.next().is_none() && element.size() >= 4 && !element.is_complex();
    suits.then_some([row, unit_stride?])
}

impl Walker<'_> {
    /// Declares the tiles of the loop that comes next. None has anything yet.
    pub(super) fn declare_tiles(&mut self, body: &[Statement]) {
        for statement in body {
            if let &Statement::Load(value, _) = statement
                && self.tiles.contains(&value)
            {
                let (v, ty) = (value.index(), self.type_of(value));
                put!(self.text, "{ty}s tile{v}[{}];", self.part_lanes(ty));
                put!(self.text, "u64 corner{v} = 1ull << 63;");
            }
        }
    }

    pub(super) fn load_from_tile(&mut self, value: ValueId, place: &Place) -> Vec<String> {
        let [row, column] = axes(self.kernel, &self.classes, place).expect("it has a tile");
        self.check_linear(place);
        let (v, ty, at) = (value.index(), self.type_of(value), self.address(place, "0"));
        let (storage, j) = (
            &self.arrays[place.array.index()],
            self.name(place.indices[column]),
        );
        let (stride, length, width) = (
            &storage.strides[row],
            &storage.lengths[column],
            self.part_lanes(ty),
        );
        put!(
            self.text,
            "if ({j} - corner{v} >= {width})
               corner{v} = {j}, fill_tile_{ty}(tile{v}, {at}, {stride}, on, first({length} - {j}));"
        );
        self.each_part(ty, |lane| {
            format!("tile{v}[{j} - corner{v}].part[{}]", lane / width)
        })
    }
}
