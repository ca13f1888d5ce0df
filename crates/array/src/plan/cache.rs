//! Keeps plans by the structure of their nodes, so that a step of a loop costs a look-up.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Plan, Settings, plan};
use crate::formula::Kernels;
use crate::layout::Layout;
use crate::record::{Action, Node, Operand, Slot};

/// With their plans, keys of this many words take about 10 MB.
const MOST_WORDS: usize = 1 << 18;

#[derive(Default)]
pub struct Plans {
    pub(super) known: FxHashMap<Box<[u64]>, Arc<Plan>>,
    words: usize,
    key: Vec<u64>,
}

impl Plans {
    /// Also says whether it had to be made.
    pub fn get(
        &mut self,
        nodes: &[&Node],
        slots: &[Slot],
        settings: Settings,
        kernels: &mut Kernels,
    ) -> (Arc<Plan>, bool) {
        self.describe(nodes, slots, settings);
        if let Some(plan) = self.known.get(&self.key[..]) {
            return (plan.clone(), false);
        } else if self.words > MOST_WORDS {
            self.known.clear();
            self.words = 0;
        }
        let plan = Arc::new(plan(nodes, slots, settings, kernels));
        self.words += self.key.len();
        self.known.insert(self.key[..].into(), plan.clone());
        (plan, true)
    }

    fn describe(&mut self, nodes: &[&Node], slots: &[Slot], settings: Settings) {
        let key = &mut self.key;
        key.clear();
        let Settings {
            threads,
            fuses,
            tile_bytes,
        } = settings;
        key.extend([threads, fuses.into(), tile_bytes, slots.len()].map(|word| word as u64));
        for slot in slots {
            let facts = [slot.has_memory, slot.is_kept, slot.is_pinned].map(u8::from);
            key.extend([slot.bytes as u64, pack(facts, 0)]);
        }
        for node in nodes {
            let action = match &node.action {
                &Action::Map(op, element) => [0, op as u8, element as u8],
                &Action::Join(axis) => [1, axis as u8, 0],
                Action::Reduce(fold, axes) => [2 + *fold as u8, axes.start as u8, axes.end as u8],
                Action::Call(_) => [u8::MAX, node.may_fail().into(), 0],
            };
            key.extend([
                pack(action, node.operands.len() as u32),
                node.line.identity() as u64,
            ]);
            describe(key, 0, node.target.slot, &node.target.layout);
            for operand in &node.operands {
                match operand {
                    Operand::Read(place) => describe(key, 0, place.slot, &place.layout),
                    Operand::Update(place) => describe(key, 1, place.slot, &place.layout),
                    Operand::Count(layout) => describe(key, 2, 0, layout),
                    Operand::Number(number) => key.push(pack([3, number.element as u8, 0], 0)),
                }
            }
        }
    }
}

#[inline]
fn pack([a, b, c]: [u8; 3], rest: u32) -> u64 {
    u64::from(u32::from_le_bytes([a, b, c, 0])) | u64::from(rest) << 32
}

#[inline]
fn describe(key: &mut Vec<u64>, kind: u8, slot: u32, layout: &Layout) {
    let head = pack([kind, layout.element as u8, layout.shape.len() as u8], slot);
    key.extend([head, layout.offset as u64]);
    for (length, stride) in layout.axes() {
        key.extend([length as u64, stride as u64]);
    }
}
