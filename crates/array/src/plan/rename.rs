//! Gives each new value of a buffer a version of its own.
//!
//! A statement that fills a buffer starts a version, so it never overlaps its right side. A copy shares
//! its source's version until one of them is changed. A store to nearly all of a buffer, whose old value
//! is still wanted, starts a version too and copies only the border.

use anabranch_base::ElementType::{self, *};
use smallvec::{SmallVec, smallvec};

use super::{Settings, Statement, Version};
use crate::layout::Layout;
use crate::op::Op;
use crate::record::{Action, Node, Operand, Place, Slot};

/// How many statements of a right side are searched for an overlap.
const MOST_SEARCHED: usize = 128;

struct Renamer<'a> {
    slots: &'a [Slot],
    /// Each slot's version.
    current: Vec<u32>,
    /// The slots that have ever shared a version.
    sharers: Vec<u32>,
    /// One more than the position of each slot's last node.
    ends: Vec<u32>,
    versions: Vec<Version>,
    statements: Vec<Statement>,
}

pub(super) fn rename(
    nodes: &[&Node],
    slots: &[Slot],
    settings: Settings,
) -> (Vec<Statement>, Vec<Version>) {
    let first = |(slot, facts): (u32, &Slot)| Version {
        bytes: facts.bytes,
        origin: Some(slot),
        ..Version::default()
    };
    let mut renamer = Renamer {
        slots,
        current: (0..slots.len() as u32).collect(),
        sharers: Vec::new(),
        ends: vec![0; slots.len()],
        versions: (0..).zip(slots).map(first).collect(),
        statements: Vec::with_capacity(nodes.len()),
    };
    for (end, node) in (1..).zip(nodes) {
        (node.reads().chain(node.writes())).for_each(|it| renamer.ends[it.slot as usize] = end);
    }
    for (position, node) in (0..).zip(nodes) {
        renamer.add(position, node, settings);
    }
    renamer.finish(nodes);
    (renamer.statements, renamer.versions)
}

impl Renamer<'_> {
    fn add(&mut self, position: u32, original: &Node, settings: Settings) {
        let (slot, mut node) = (original.target.slot as usize, original.clone());
        let Slot {
            bytes, is_pinned, ..
        } = self.slots[slot];
        if matches!(node.action, Action::Call(_)) {
            for place in original
                .writes()
                .filter(|place| self.is_shared(place.slot, position))
                .collect::<Vec<_>>()
            {
                self.unshare(position, original, place.slot as usize, None);
            }
        }
        for place in node.operands.iter_mut().filter_map(Operand::place_mut) {
            place.slot = self.current[place.slot as usize];
        }
        if !is_pinned && node.defines(bytes) {
            if let Some(from) = original.copied().map(|place| place.slot)
                && let source = self.slots[from as usize]
                && (settings.fuses && source.bytes == bytes && !source.is_pinned)
            {
                self.current[slot] = self.current[from as usize];
                return self.sharers.extend([from, slot as u32]);
            }
            node.target.slot = self.new_version(bytes);
            self.current[slot] = node.target.slot;
            return self.define(position, node);
        }
        node.target.slot = self.current[slot];
        if matches!(node.action, Action::Map(..)) && !is_pinned {
            let is_shared = self.is_shared(slot as u32, position + 1);
            let is_most = node.target.layout.bytes() >= bytes - bytes / 4;
            let border = (is_most && (is_shared || self.reads_across(&node)))
                .then(|| border(&node.target.layout, bytes));
            let border = border.flatten();
            if is_shared || border.is_some() {
                self.unshare(position, original, slot, border);
                node.target.slot = self.current[slot];
            }
        }
        self.update(position, node);
    }

    /// Whether another buffer has the same version, and needs it for a node from `position` on, or later.
    fn is_shared(&self, slot: u32, position: u32) -> bool {
        self.sharers.iter().any(|&other| {
            let at = other as usize;
            (other != slot && self.current[at] == self.current[slot as usize])
                && (self.slots[at].is_kept || self.ends[at] > position)
        })
    }

    /// Whether the right side of `node` reads what its other items write.
    fn reads_across(&self, node: &Node) -> bool {
        let mut unseen: SmallVec<[&Place; 16]> = node.reads().collect();
        for _ in 0..MOST_SEARCHED {
            let Some(place) = unseen.pop() else { break };
            if place.slot == node.target.slot {
                if place.layout.clashes_with(&node.target.layout) {
                    return true;
                }
            } else if let Some(at) = self.versions[place.slot as usize].definition {
                unseen.extend(self.statements[at].node.reads());
            }
        }
        false
    }

    /// Gives `slot` a new version, with a copy of these `parts` of its old one, or else of all.
    fn unshare(&mut self, position: u32, like: &Node, slot: usize, parts: Option<Vec<Layout>>) {
        let (old, bytes) = (self.current[slot], self.slots[slot].bytes);
        self.current[slot] = self.new_version(bytes);
        let word = if bytes % 8 == 0 { U64 } else { U8 };
        for part in parts.unwrap_or_else(|| vec![Layout::row_major(word, &[bytes / word.size()])]) {
            let [from, to] = [old, self.current[slot]].map(|slot| Place {
                slot,
                layout: part.clone(),
            });
            let node = copy(from, to, like);
            self.statements.push(Statement { position, node });
        }
    }

    fn new_version(&mut self, bytes: usize) -> u32 {
        self.versions.push(Version {
            bytes,
            ..Version::default()
        });
        self.versions.len() as u32 - 1
    }

    fn define(&mut self, position: u32, node: Node) {
        self.versions[node.target.slot as usize].definition = Some(self.statements.len());
        self.statements.push(Statement { position, node });
    }

    /// A statement that still overlaps its own operands goes through a temporary.
    fn update(&mut self, position: u32, mut node: Node) {
        let target = node.target.clone();
        let clashes =
            |place: &Place| place.slot == target.slot && place.layout.clashes_with(&target.layout);
        if matches!(node.action, Action::Map(..)) && node.reads().any(clashes) {
            let (shape, order) = (&target.layout.shape, target.layout.order());
            node.target = Place {
                slot: self.new_version(target.layout.bytes()),
                layout: Layout::dense(target.layout.element, shape, order.into_iter()),
            };
            let store = copy(node.target.clone(), target, &node);
            self.define(position, std::mem::replace(&mut node, store));
        }
        (node.writes()).for_each(|place| self.versions[place.slot as usize].definition = None);
        self.statements.push(Statement { position, node });
    }

    /// Each kept buffer ends with a version to itself. One that was only read keeps its own.
    fn finish(&mut self, nodes: &[&Node]) {
        let mut kept = Vec::from_iter((0..self.slots.len()).filter(|&at| self.slots[at].is_kept));
        kept.sort_by_key(|&slot| self.current[slot] != slot as u32);
        for slot in kept {
            if self.versions[self.current[slot] as usize].keeper.is_some() {
                let last = self.ends[slot].saturating_sub(1);
                self.unshare(last, nodes[last as usize], slot, None);
            }
            self.versions[self.current[slot] as usize].keeper = Some(slot as u32);
        }
    }
}

fn copy(from: Place, to: Place, like: &Node) -> Node {
    Node {
        action: Action::Map(Op::Copy, to.layout.element),
        target: to,
        operands: smallvec![Operand::Read(from)],
        line: like.line,
        was_postponed: false,
    }
}

/// What `inner` leaves of a buffer of `bytes`, if it is a box in an array that fills that.
fn border(inner: &Layout, bytes: usize) -> Option<Vec<Layout>> {
    let long = inner
        .order()
        .into_iter()
        .filter(|&axis| inner.shape[axis] > 1);
    let inner = inner.permuted(&Vec::from_iter(long));
    let mut whole = Layout {
        element: bits_of(inner.element),
        offset: 0,
        ..inner.clone()
    };
    let (mut room, mut offset, mut ranges) = (bytes as isize, inner.offset, Vec::new());
    for ((length, stride), extent) in inner.axes().zip(&mut whole.shape) {
        if stride <= 0 || room % stride != 0 {
            return None;
        }
        let first = (offset / stride) as usize;
        (*extent, room, offset) = ((room / stride) as usize, stride, offset % stride);
        ranges.push((first + length <= *extent).then_some(first..first + length)?);
    }
    if room != inner.element.size() as isize || offset != 0 {
        return None;
    }
    let mut parts = Vec::new();
    for (axis, range) in ranges.into_iter().enumerate() {
        let sides = [0..range.start, range.end..whole.shape[axis]];
        parts.extend(
            sides
                .into_iter()
                .filter(|side| !side.is_empty())
                .map(|side| whole.cut(axis, side)),
        );
        whole = whole.cut(axis, range);
    }
    Some(parts)
}

/// A type of the same size whose copies keep any bits, since the border may hold another type.
fn bits_of(element: ElementType) -> ElementType {
    match element {
        Bool => U8,
        F16 => U16,
        _ => element,
    }
}
