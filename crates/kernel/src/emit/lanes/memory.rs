//! Loads, stores and atomics, each with its range check.
//!
//! An access is scalar if all lanes go to one place, a vector if they go to consecutive places, and
//! otherwise done for each lane. Accesses to a written parameter are `volatile`: under a race, a
//! C compiler could otherwise load an index again after it has been checked.

use super::super::scalar::{binary, stored};
use super::super::text::put;
use super::classify::Class;
use super::vector::{compare, held, select, zip};
use super::{C, Walker};
use crate::ir::{Atomic, Comparison, Place, SiteId, Space, ValueId};
use crate::launch::REPORTED_AXES;
use crate::{PartType, Type};

impl Walker<'_> {
    pub(super) fn load(&mut self, value: ValueId, place: &Place) {
        let ty = self.type_of(value);
        if self.classes.of(value) == Class::Uniform {
            let element = self.checked_element(place, "0");
            return self.declare(value, vec![element]);
        }
        let parts = if self.is_consecutive(place) {
            let (name, memory) = (self.fresh("t"), stored(ty));
            let parts = self.each_part(ty, |lane| format!("{name}_{lane}"));
            put!(self.text, "{}v {};", held(ty), parts.join(", "));
            self.vector_access(
                place,
                |p, vector| match memory.size() < 4 {
                    true => format!("{} = widen_{memory}({vector});", parts[p]),
                    false => format!("{} = {vector};", parts[p]),
                },
                |p, at, on| format!("{} = load_{memory}({at}, {on});", parts[p]),
            );
            parts
        } else if !self.arrays[place.array.index()].local {
            self.gather(place)
        } else {
            let result = self.open_lane_loop(Some(ty), place.indices.clone());
            let element = self.checked_element(place, "lane");
            put!(self.text, "{result}.lane[lane] = {element};");
            self.close_lane_loop(ty, &result)
        };
        self.define_from_parts(value, parts);
    }

    /// Checks all lanes at once and fills registers, since a vector load of what a loop over the lanes
    /// has just stored stalls.
    fn gather(&mut self, place: &Place) -> Vec<String> {
        let (outside, at) = (self.fresh("outside"), self.fresh("at"));
        let (storage, ty) = (&self.arrays[place.array.index()], self.stored_type(place));
        let first = format!(
            "{} + {}",
            storage.address,
            usize::from(place.part) * ty.size()
        );
        let (mut addresses, mut inside) = (self.splat(Type::U64, &first), Vec::new());
        for (axis, &index) in place.indices.iter().enumerate() {
            let (index, stride) = (self.parts(index), &storage.strides[axis]);
            let length = self.splat(Type::U64, &storage.lengths[axis]);
            inside.push(self.pack(&compare(Comparison::Less, Type::U64, &index, &length)));
            addresses = zip(&addresses, &index, |at, index| {
                format!("{at} + {index} * (u64){stride}")
            });
        }
        let nothing = self.splat(Type::U64, "(__UINTPTR_TYPE__)&nothing");
        let addresses = select(
            Type::U64,
            &self.unpack("on", Type::U64),
            &addresses,
            &nothing,
        );
        let (inside, addresses) = (inside.join(" & "), addresses.join(", "));
        put!(self.text, "const u32 {outside} = on & ~({inside});");
        put!(self.text, "if ({outside}) {{");
        self.spread(place.indices.clone());
        put!(self.text, "const int lane = __builtin_ctz({outside});");
        self.text.line(self.fault(place, "lane"));
        self.text.line("}");
        put!(self.text, "const u64s {at} = {{{{{addresses}}}}};");
        let gathered = self.each_part(ty, |lane| format!("gather_{ty}({at}.lane + {lane})"));
        self.bind(ty, gathered)
    }

    pub(super) fn store(&mut self, place: &Place, value: ValueId) {
        let ty = self.type_of(value);
        let read = [&place.indices[..], &[value]].concat();
        if self.is_consecutive(place) {
            let (parts, memory) = (self.parts(value), stored(ty));
            self.vector_access(
                place,
                |p, vector| match memory.size() < 4 {
                    true => format!("{vector} = narrow_{memory}({});", parts[p]),
                    false => format!("{vector} = {};", parts[p]),
                },
                |p, at, on| format!("store_{memory}({at}, {on}, {});", parts[p]),
            );
        } else if self.classes.all_uniform(&read) {
            let element = self.checked_element(place, "0");
            put!(self.text, "{element} = {};", self.name(value));
        } else {
            let unused = self.open_lane_loop(None, read);
            let element = self.checked_element(place, "lane");
            put!(self.text, "{element} = {};", self.in_lane(value, "lane"));
            self.close_lane_loop(ty, &unused);
        }
    }

    pub(super) fn atomic(&mut self, old: ValueId, place: &Place, atomic: Atomic, operand: ValueId) {
        let (ty, bits) = (self.type_of(old), self.type_of(old).unsigned());
        let mut read = [&place.indices[..], &[operand]].concat();
        if let Atomic::CompareExchange(expected) = atomic {
            read.push(expected);
        }
        let result = self.open_lane_loop(Some(ty), read);
        let address = self.checked_address(place, "lane");
        let was = C.reinterpret(bits, ty, "was");
        let operand = self.in_lane(operand, "lane");
        let new = match atomic {
            Atomic::CompareExchange(expected) => {
                let expected = C.reinterpret(ty, bits, &self.in_lane(expected, "lane"));
                format!("was == {expected} ? {operand} : {was}")
            }
            _ => (atomic.binary()).map_or(operand.clone(), |op| binary(op, ty, &was, &operand)),
        };
        let new = C.reinterpret(ty, bits, &format!("({new})"));
        let text = &mut self.text;
        put!(text, "{bits} *const cell = AT({bits}, {address});");
        if let Space::Shared(_) = self.kernel.arrays[place.array.index()].space {
            // A group has one thread.
            put!(text, "const {bits} was = *cell;");
            put!(text, "*cell = {new};");
        } else if atomic == Atomic::Add && ty.is_integer() {
            put!(
                text,
                "const {bits} was = __atomic_fetch_add(cell, {operand}, __ATOMIC_RELAXED);"
            );
        } else {
            put!(
                text,
                "{bits} was = __atomic_load_n(cell, __ATOMIC_RELAXED), next;
                 do next = {new};
                 while (next != was && !__atomic_compare_exchange_n(cell, &was, next, 1, \
                   __ATOMIC_RELAXED, __ATOMIC_RELAXED));"
            );
        }
        put!(text, "{result}.lane[lane] = {was};");
        let parts = self.close_lane_loop(ty, &result);
        self.declare(old, parts);
    }

    /// Faults unless `index < length` in each lane that is on.
    pub(super) fn bound(&mut self, index: ValueId, length: ValueId, site: SiteId) {
        let (i, n) = (self.name(index), self.name(length));
        let outside = match (self.classes.of(index), self.classes.of(length)) {
            (Class::Uniform, Class::Uniform) => format!("-(u32)({i} >= {n})"),
            (Class::Linear(1), Class::Uniform) => format!("~below({i}, {n})"),
            _ => {
                let (i, n) = (self.parts(index), self.parts(length));
                self.pack(&compare(Comparison::LessOrEqual, Type::U64, &n, &i))
            }
        };
        put!(self.text, "if (on & {outside}) {{");
        self.spread(vec![index, length]);
        put!(self.text, "const int lane = __builtin_ctz(on & {outside});");
        let numbers = [index, length].map(|value| self.in_lane(value, "lane"));
        self.text.line(fault(site, numbers.into()));
        self.text.line("}");
    }

    /// Whether each lane's element follows that of the lane before.
    pub(super) fn is_consecutive(&self, place: &Place) -> bool {
        let storage = &self.arrays[place.array.index()];
        let wanted = |axis| match storage.consecutive == Some(axis) {
            true => Class::Linear(1),
            false => Class::Uniform,
        };
        let mut indices = place.indices.iter().enumerate();
        (storage.local || storage.consecutive.is_some())
            && indices.all(|(axis, &index)| self.classes.of(index) == wanted(axis))
    }

    /// Prints `whole(part, its memory)` for when all lanes are on and in range, and for the other
    /// times `masked(part, its address, its lanes)`.
    fn vector_access(
        &mut self,
        place: &Place,
        whole: impl Fn(usize, &str) -> String,
        masked: impl Fn(usize, &str, &str) -> String,
    ) {
        let storage = &self.arrays[place.array.index()];
        let (mut all_inside, mut worst) = (String::new(), "__builtin_ctz(on)".to_owned());
        for (axis, (&index, length)) in place.indices.iter().zip(&storage.lengths).enumerate() {
            let index = self.name(index);
            if storage.consecutive == Some(axis) {
                all_inside += &format!(" && all_below({index}, {length})");
                worst = format!("furthest(on, {index}, {length})");
            } else {
                all_inside += &format!(" && {index} < {length}");
            }
        }
        let (ty, qualifier) = (self.stored_type(place), storage.qualifier);
        let firsts = (0..self.lanes).step_by(self.part_lanes(ty)).enumerate();
        let at = self.fresh("at");
        let at_lane = |lane| format!("{at} + {}", lane * ty.size());
        put!(self.text, "const u64 {at} = {};", self.address(place, "0"));
        let checked = !self.is_foreseen(place);
        let all_inside = if checked { &all_inside } else { "" };
        put!(self.text, "if (LIKELY(on == ALL{all_inside})) {{");
        for (p, lane) in firsts.clone() {
            self.text.line(whole(
                p,
                &format!("*AT({qualifier}{ty}u, {})", at_lane(lane)),
            ));
        }
        self.text.line("} else {");
        if checked {
            put!(self.text, "const int lane = {worst};");
            self.check_range(place, "lane");
        }
        for (p, lane) in firsts {
            self.text
                .line(masked(p, &at_lane(lane), &format!("on >> {lane}")));
        }
        self.text.line("}");
    }

    pub(super) fn stored_type(&self, place: &Place) -> Type {
        stored(self.kernel.arrays[place.array.index()].element.part())
    }

    /// Prints the range check for one lane, and returns its element.
    fn checked_element(&mut self, place: &Place, lane: &str) -> String {
        let qualifier = self.arrays[place.array.index()].qualifier;
        let address = self.checked_address(place, lane);
        format!("*AT({qualifier}{}, {address})", self.stored_type(place))
    }

    fn checked_address(&mut self, place: &Place, lane: &str) -> String {
        self.check_range(place, lane);
        self.address(place, lane)
    }

    fn check_range(&mut self, place: &Place, lane: &str) {
        let lengths = &self.arrays[place.array.index()].lengths;
        let outside = |(&index, length)| format!("{} >= {length}", self.in_lane(index, lane));
        let outside: Vec<_> = place.indices.iter().zip(lengths).map(outside).collect();
        let (outside, fault) = (outside.join(" || "), self.fault(place, lane));
        put!(self.text, "if ({outside}) {fault}");
    }

    pub(super) fn address(&self, place: &Place, lane: &str) -> String {
        let storage = &self.arrays[place.array.index()];
        let size = self.stored_type(place).size();
        let mut address = storage.address.clone();
        for (&index, stride) in place.indices.iter().zip(&storage.strides) {
            address += &format!(" + {} * {stride}", self.in_lane(index, lane));
        }
        if storage.local {
            address += &format!(" + ({} * LANES + {lane}) * {size}", place.part);
        } else if place.part == 1 {
            address += &format!(" + {size}");
        }
        address
    }

    fn fault(&self, place: &Place, lane: &str) -> String {
        let indices = place.indices.iter().map(|&i| self.in_lane(i, lane));
        fault(place.site, indices.collect())
    }
}

/// Ends the call, and reports `site` with the indices of its access.
pub(super) fn fault(site: SiteId, mut indices: Vec<String>) -> String {
    indices.resize(REPORTED_AXES, "0".into());
    format!("return fault(report, {}, {});", site.0, indices.join(", "))
}
