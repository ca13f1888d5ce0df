//! Vector accesses to one part of consecutive complex numbers, whose parts lie in turns.

use super::super::text::put;
use super::classify::Class;
use super::vector::held;
use super::{InstructionSet, Walker};
use crate::ir::{Place, Space};

impl Walker<'_> {
    /// Whether each lane's complex number follows that of the lane before.
    pub(super) fn is_paired(&self, place: &Place) -> bool {
        let array = &self.kernel.arrays[place.array.index()];
        let is_straight = |&index| self.classes.of(index) != Class::Bent;
        (array.element.is_complex() && matches!(array.space, Space::Parameter(_)))
            && (self.classes.follows(self.kernel, place) && place.indices.iter().all(is_straight))
            && !(self.is_serial() || self.is_long())
    }

    /// Opens the branch for when all lanes are on, and gives the address of the first lane's number.
    fn open_pairs(&mut self, place: &Place) -> String {
        let (at, whole) = (
            self.fresh("at"),
            Place {
                part: 0,
                ..place.clone()
            },
        );
        self.text.line("if (LIKELY(on == ALL)) {");
        self.check_linear(place);
        put!(self.text, "const u64 {at} = {};", self.address(&whole, "0"));
        at
    }

    /// Each register takes every other number of two that are loaded. `otherwise` is for when lanes are off.
    pub(super) fn load_pairs(
        &mut self,
        place: &Place,
        otherwise: impl FnOnce(&mut Self) -> Vec<String>,
    ) -> Vec<String> {
        let (ty, name) = (self.stored_type(place), self.fresh("t"));
        let parts = self.each_part(ty, |lane| format!("{name}_{lane}"));
        put!(self.text, "{}v {};", held(ty), parts.join(", "));
        let (at, lanes) = (self.open_pairs(place), self.part_lanes(ty));
        let chosen = (0..lanes).map(|lane| (2 * lane + usize::from(place.part)).to_string());
        let chosen = Vec::from_iter(chosen).join(", ");
        for (p, part) in parts.iter().enumerate() {
            let [low, high] =
                [0, 1].map(|half| format!("*AT({ty}u, {at} + {})", (2 * p + half) * self.width));
            put!(
                self.text,
                "{part} = __builtin_shufflevector({low}, {high}, {chosen});"
            );
        }
        self.text.line("} else {");
        for (part, source) in parts.iter().zip(otherwise(self)) {
            put!(self.text, "{part} = {source};");
        }
        self.text.line("}");
        parts
    }

    /// The other part may be another item's, so this takes masked stores, which only AVX-512 makes cheap.
    pub(super) fn store_pairs(
        &mut self,
        place: &Place,
        parts: &[String],
        otherwise: impl FnOnce(&mut Self),
    ) {
        if self.set != InstructionSet::Avx512 {
            return otherwise(self);
        }
        let (ty, at) = (self.stored_type(place), self.open_pairs(place));
        let (mask, bits) = (0x5555 << place.part, 8 * ty.size());
        for (p, part) in parts.iter().enumerate() {
            for (half, zip) in ["LOW", "HIGH"].into_iter().enumerate() {
                let doubled = format!("__builtin_shufflevector({part}, {part}, ZIP_{zip}{bits})");
                put!(
                    self.text,
                    "store_{ty}({at} + {}, {mask}, {doubled});",
                    (2 * p + half) * self.width
                );
            }
        }
        self.text.line("} else {");
        otherwise(self);
        self.text.line("}");
    }
}
