//! Loads, stores and atomics, each with its range check.
//!
//! An access is scalar if all lanes go to one place, a vector if they go to consecutive places, and
//! otherwise done for each lane.

use super::super::scalar::{binary, stored};
use super::super::text::put;
use super::bent::ALL_THE_WAY;
use super::classify::Class;
use super::vector::{compare, held, select, zip};
use super::{C, InstructionSet, Walker};
use crate::ir::{Atomic, Comparison, Place, SiteId, Space, ValueId};
use crate::launch::REPORTED_AXES;
use crate::{PartType, Type};

/// Compilers take long over a gather, which has an instruction or two for each lane.
const MOST_STEPS_TO_GATHER: usize = 600;

impl Walker<'_> {
    pub(super) fn load(&mut self, value: ValueId, place: &Place) {
        let (ty, is_volatile) = (self.type_of(value), self.volatile[value.index()]);
        let qualifier = if is_volatile { "volatile " } else { "" };
        if self.classes.of(value) == Class::Uniform {
            let element = self.checked_element(place, "0", qualifier);
            return self.declare(value, vec![element]);
        }
        let by_lane = |this: &mut Self| {
            let result = this.open_lane_loop(Some(ty), place.indices.clone());
            let element = this.checked_element(place, "lane", qualifier);
            put!(this.text, "{result}.lane[lane] = {element};");
            this.close_lane_loop(ty, &result)
        };
        let parts = if self.tiles.contains(&value) {
            self.load_from_tile(value, place)
        } else if self.classes.is_consecutive(self.kernel, place) {
            let (name, memory) = (self.fresh("t"), stored(ty));
            let parts = self.each_part(ty, |lane| format!("{name}_{lane}"));
            put!(self.text, "{}v {};", held(ty), parts.join(", "));
            self.vector_access(
                place,
                Some(value),
                |p, vector| match memory.size() < 4 {
                    true => format!("{} = widen_{memory}({vector});", parts[p]),
                    false => format!("{} = {vector};", parts[p]),
                },
                |p, at, on| format!("{} = load_{memory}({at}, {on});", parts[p]),
                |this| {
                    let sources = this.load_wrapped(place).unwrap_or_else(|| by_lane(this));
                    for (part, source) in parts.iter().zip(sources) {
                        put!(this.text, "{part} = {source};");
                    }
                },
            );
            if is_volatile {
                parts
                    .iter()
                    .for_each(|part| put!(self.text, "SETTLE({part});"));
            }
            parts
        } else if self.arrays[place.array.index()].local
            || self.outline.steps.len() > MOST_STEPS_TO_GATHER
        {
            by_lane(self)
        } else if self.is_paired(place) && !is_volatile {
            self.load_pairs(place, |this| this.gather(place))
        } else {
            self.gather(place)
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
        let (mut addresses, mut inside) = (self.splat(Type::U64, &first), vec!["ALL".to_owned()]);
        for (axis, &index) in place.indices.iter().enumerate() {
            let (index, stride) = (self.parts(index), &storage.strides[axis]);
            let length = self.splat(Type::U64, &storage.lengths[axis]);
            if place.checked().any(|checked| checked.0 == axis) {
                inside.push(self.pack(&compare(Comparison::Less, Type::U64, &index, &length)));
            }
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
        let by_lane = |this: &mut Self| {
            let unused = this.open_lane_loop(None, read.clone());
            let element = this.checked_element(place, "lane", "");
            put!(this.text, "{element} = {};", this.in_lane(value, "lane"));
            this.close_lane_loop(ty, &unused);
        };
        if self.classes.is_consecutive(self.kernel, place) {
            let (parts, memory) = (self.parts(value), stored(ty));
            self.vector_access(
                place,
                None,
                |p, vector| match memory.size() < 4 {
                    true => format!("{vector} = narrow_{memory}({});", parts[p]),
                    false => format!("{vector} = {};", parts[p]),
                },
                |p, at, on| format!("store_{memory}({at}, {on}, {});", parts[p]),
                by_lane,
            );
        } else if self.classes.all_uniform(&read) {
            let element = self.checked_element(place, "0", "");
            put!(self.text, "{element} = {};", self.name(value));
        } else if self.is_paired(place) {
            let parts = self.parts(value);
            self.store_pairs(place, &parts, by_lane);
        } else {
            by_lane(self);
        }
    }

    pub(super) fn atomic(&mut self, old: ValueId, place: &Place, atomic: Atomic, operand: ValueId) {
        let (ty, bits) = (self.type_of(old), self.type_of(old).unsigned());
        let mut read = [&place.indices[..], &[operand]].concat();
        if let Atomic::CompareExchange(expected) = atomic {
            read.push(expected);
        }
        // Serial code has no atomic in a lane loop.
        let result = self.fresh("t");
        let result = match self.is_serial() {
            true => {
                put!(self.text, "{ty} {result};\n{{");
                result
            }
            false => self.open_lane_loop(Some(ty), read),
        };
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
        if self.is_serial() {
            put!(self.text, "{result} = {was};\n}}");
            return self.declare(old, vec![result]);
        }
        put!(self.text, "{result}.lane[lane] = {was};");
        let parts = self.close_lane_loop(ty, &result);
        self.declare(old, parts);
    }

    /// Faults unless `index < length` in each lane that is on.
    pub(super) fn bound(&mut self, index: ValueId, length: ValueId, site: SiteId) {
        let (i, n) = (self.name(index), self.name(length));
        let outside = match (self.classes.of(index), self.classes.of(length)) {
            (Class::Uniform, Class::Uniform) => format!("-(u32)({i} >= {n})"),
            (Class::Linear(1), Class::Uniform) => format!("~below({i}, {n})"),
            (Class::Bent, _) => {
                put!(
                    self.text,
                    "if ({} < LANES || !all_below({i}, {n})) {{",
                    self.straight(index)
                );
                let (unused, i) = (
                    self.open_lane_loop(None, Vec::new()),
                    self.in_lane(index, "lane"),
                );
                put!(
                    self.text,
                    "if ({i} >= {n}) {}",
                    self.stop(site, vec![i.clone(), n.clone()])
                );
                self.close_lane_loop(Type::U64, &unused);
                return self.text.line("}");
            }
            _ => {
                let (i, n) = (self.parts(index), self.parts(length));
                self.pack(&compare(Comparison::LessOrEqual, Type::U64, &n, &i))
            }
        };
        put!(self.text, "if (on & {outside}) {{");
        self.spread(vec![index, length]);
        put!(self.text, "const int lane = __builtin_ctz(on & {outside});");
        let numbers = [index, length].map(|value| self.in_lane(value, "lane"));
        self.text.line(self.stop(site, numbers.into()));
        self.text.line("}");
    }

    /// Prints `whole(part, its memory)` for when all lanes are on, `masked(part, its address, its
    /// lanes)` for when some may not be, and `by_lane` for when an index has a bend.
    fn vector_access(
        &mut self,
        place: &Place,
        loaded: Option<ValueId>,
        whole: impl Fn(usize, &str) -> String,
        masked: impl Fn(usize, &str, &str) -> String,
        by_lane: impl FnOnce(&mut Self),
    ) {
        let is_foreseen = self.is_foreseen(place);
        let is_bent = |index: &&ValueId| self.classes.of(**index) == Class::Bent && !is_foreseen;
        let straight = place
            .indices
            .iter()
            .find(is_bent)
            .map(|&index| self.straight(index));
        let straight = straight.filter(|straight| straight != ALL_THE_WAY);
        if let Some(straight) = &straight {
            // The lanes beyond a bend may all be off, as at the end of a row.
            let or_is_off = if self.is_long() {
                String::new()
            } else {
                format!(" || !(on >> {straight})")
            };
            put!(self.text, "if (LIKELY({straight} >= LANES{or_is_off})) {{");
        }
        if !is_foreseen {
            self.check_linear(place);
        }
        let (ty, at) = (self.stored_type(place), self.fresh("at"));
        let firsts = (0..self.lanes).step_by(self.part_lanes(ty)).enumerate();
        let at_lane = |lane| format!("{at} + {}", lane * ty.size());
        put!(self.text, "const u64 {at} = {};", self.address(place, "0"));
        if let Some(value) = loaded {
            self.prefetch(value, &at);
        }
        let masks_are_cheap = match self.set {
            InstructionSet::Avx512 => self.stretch.is_none(),
            InstructionSet::Avx2 => loaded.is_some() && self.is_long(),
            InstructionSet::Portable => false,
        };
        let has_two_forms = !masks_are_cheap || ty.size() < 4;
        if has_two_forms {
            self.text.line("if (LIKELY(on == ALL)) {");
            for (p, lane) in firsts.clone() {
                self.text
                    .line(whole(p, &format!("*AT({ty}u, {})", at_lane(lane))));
            }
            self.text.line("} else {");
        }
        for (p, lane) in firsts {
            self.text
                .line(masked(p, &at_lane(lane), &format!("on >> {lane}")));
        }
        if has_two_forms {
            self.text.line("}");
        }
        if straight.is_some() {
            self.text.line("} else {");
            by_lane(self);
            self.text.line("}");
        }
    }

    /// Checks an access whose indices are uniform, or go up by one in the lanes that are on.
    pub(super) fn check_linear(&mut self, place: &Place) {
        let lengths = &self.arrays[place.array.index()].lengths;
        let (mut sure, mut outside) = (Vec::new(), Vec::new());
        for (axis, index) in place.checked() {
            let (i, n) = (self.name(index), &lengths[axis]);
            let (test, lanes) = match self.classes.of(index) {
                Class::Uniform => (format!("{i} < {n}"), format!("-(u32)({i} >= {n})")),
                _ => (
                    format!("all_below({i}, {n})"),
                    format!("~below_at_edge({i}, {n})"),
                ),
            };
            sure.push(test);
            outside.push(lanes);
        }
        if !sure.is_empty() {
            let index = |&index: &ValueId| match self.classes.of(index) {
                Class::Uniform => self.name(index),
                _ => format!("{} + __builtin_ctz(outside)", self.name(index)),
            };
            let fault = self.stop(place.site, place.indices.iter().map(index).collect());
            put!(self.text, "if (!LIKELY({})) {{", sure.join(" && "));
            put!(
                self.text,
                "const u32 outside = on & ({});",
                outside.join(" | ")
            );
            put!(self.text, "if (outside) {fault}");
            self.text.line("}");
        }
    }

    pub(super) fn stored_type(&self, place: &Place) -> Type {
        stored(self.kernel.arrays[place.array.index()].element.part())
    }

    /// Prints the range check for one lane, and returns its element.
    fn checked_element(&mut self, place: &Place, lane: &str, qualifier: &str) -> String {
        let address = self.checked_address(place, lane);
        format!("*AT({qualifier}{}, {address})", self.stored_type(place))
    }

    fn checked_address(&mut self, place: &Place, lane: &str) -> String {
        self.check_range(place, lane);
        self.address(place, lane)
    }

    fn check_range(&mut self, place: &Place, lane: &str) {
        let lengths = &self.arrays[place.array.index()].lengths;
        let outside = |(axis, index): (usize, _)| {
            format!("{} >= {}", self.in_lane(index, lane), lengths[axis])
        };
        let outside = Vec::from_iter(place.checked().map(outside)).join(" || ");
        if !outside.is_empty() {
            put!(self.text, "if ({outside}) {}", self.fault(place, lane));
        }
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
        self.stop(place.site, indices.collect())
    }

    /// Ends the call, and reports `site` with the indices of its access.
    pub(super) fn stop(&self, site: SiteId, mut indices: Vec<String>) -> String {
        indices.resize(REPORTED_AXES, "0".into());
        let stop = format!("return fault(report, {}, {});", site.0, indices.join(", "));
        match &self.retry {
            Some(retry) => format!("{{ if (count > 1) goto {retry}; {stop} }}"),
            None => stop,
        }
    }
}
