//! Chooses the temporaries that are never stored, but computed where they are read.
//!
//! It goes from the last statement to the first. A statement that is stored is a *root*. By the time that
//! a temporary's turn comes, each root that needs it is known, with the view through which it does.

use smallvec::SmallVec;

use super::mapping::Mapping;
use super::{Settings, Statement, Version};
use crate::layout::Layout;
use crate::record::{Action, Node, Place};

/// The most operations and arrays in a kernel, since long ones compile slowly and spill registers.
pub(super) const MOST_SIZE: u32 = 160;
/// A smaller formula joins even a kernel that is full.
const TRIFLE: u32 = 8;
/// The additions for each item that computing again may cost: where a temporary would stay in the
/// cache, and where it would not.
const MOST_REPEATED: [usize; 2] = [4, 24];
/// A temporary that is broadcast more often than this is small, so storing it costs nothing.
const MOST_BROADCAST: usize = 16;
/// What a load costs if its elements are not neighbours.
const GATHER: u32 = 4;
/// The most boxes into which joins may cut a root.
const MOST_BOXES: usize = 36;
/// A root may keep stored temporaries alive for this many bytes, or for twice its own.
const MOST_HELD_BYTES: usize = 16 << 20;

/// A root's view of a version, on all of its items or on those in a part of a join.
#[derive(Clone)]
struct Use {
    root: usize,
    view: Layout,
}

/// Of a statement together with the temporaries that only it reads.
#[derive(Clone, Copy, Default)]
struct Weight {
    cost: u32,
    size: u32,
}

#[derive(Clone, Default)]
struct Root {
    size: u32,
    held_bytes: usize,
    /// An axis of the root, and an index at which a join cuts it.
    cuts: SmallVec<[(usize, usize); 2]>,
}

struct Inliner<'a> {
    statements: &'a [Statement],
    versions: &'a [Version],
    settings: Settings,
    uses: Vec<SmallVec<[Use; 1]>>,
    /// For each version, the roots that write it, from the last on.
    writers: Vec<SmallVec<[usize; 2]>>,
    roots: Vec<Root>,
}

/// Whether each version is computed where it is read.
pub(super) fn choose(
    statements: &[Statement],
    versions: &[Version],
    settings: Settings,
) -> Vec<bool> {
    let mut is_inlined = vec![false; versions.len()];
    if !settings.fuses {
        return is_inlined;
    }
    let weights = weigh(statements, versions);
    let mut inliner = Inliner {
        statements,
        versions,
        settings,
        uses: vec![SmallVec::new(); versions.len()],
        writers: vec![SmallVec::new(); versions.len()],
        roots: vec![Root::default(); statements.len()],
    };
    for (position, Statement { node, .. }) in statements.iter().enumerate().rev() {
        let version = node.target.slot as usize;
        if is_temporary(&versions[version]) && inliner.inline(node, weights[version]) {
            is_inlined[version] = true;
            continue;
        }
        (node.writes()).for_each(|place| inliner.writers[place.slot as usize].push(position));
        inliner.roots[position].size = own_weight(node).size;
        let called = matches!(node.action, Action::Call(_)).then_some(&node.target);
        for place in node.reads().chain(called) {
            inliner.note(place.slot, position, place.layout.clone());
        }
    }
    is_inlined
}

fn is_temporary(version: &Version) -> bool {
    version.definition.is_some() && version.keeper.is_none()
}

fn own_weight(node: &Node) -> Weight {
    let cost = match node.action {
        Action::Map(op, element) => op.cost(element),
        _ => 0,
    };
    let target = &node.target.layout;
    let fastest = (target.axes()).position(|it| it.0 > 1 && it.1 == target.element.size() as isize);
    let is_gathered = |place: &&Place| {
        let stride = fastest.and_then(|axis| place.layout.strides.get(axis));
        stride.is_some_and(|&stride| stride != 0 && stride != place.layout.element.size() as isize)
    };
    Weight {
        cost: cost + GATHER * node.reads().filter(is_gathered).count() as u32,
        size: 1 + cost / 4 + (node.reads().count() as u32).saturating_sub(1),
    }
}

fn weigh(statements: &[Statement], versions: &[Version]) -> Vec<Weight> {
    let mut readers = vec![0; versions.len()];
    let all = statements
        .iter()
        .flat_map(|statement| statement.node.reads());
    all.for_each(|place| readers[place.slot as usize] += 1);
    let mut weights = vec![Weight::default(); versions.len()];
    for Statement { node, .. } in statements {
        if is_temporary(&versions[node.target.slot as usize]) {
            let own = node
                .reads()
                .filter(|place| readers[place.slot as usize] == 1);
            let add = |sum: Weight, more: Weight| Weight {
                cost: sum.cost + more.cost,
                size: sum.size + more.size,
            };
            let weight = own
                .map(|it| weights[it.slot as usize])
                .fold(own_weight(node), add);
            weights[node.target.slot as usize] = weight;
        }
    }
    weights
}

impl Inliner<'_> {
    fn note(&mut self, version: u32, root: usize, view: Layout) {
        let (facts, uses) = (
            &self.versions[version as usize],
            &mut self.uses[version as usize],
        );
        if is_temporary(facts)
            && !uses
                .iter()
                .any(|it| it.root == root && it.view.is_same(&view))
        {
            uses.push(Use { root, view });
        }
    }

    /// Moves `node` into the roots that use it, if that is right and pays.
    fn inline(&mut self, node: &Node, weight: Weight) -> bool {
        let uses = std::mem::take(&mut self.uses[node.target.slot as usize]);
        if !self.pays(node, weight, &uses) {
            return false;
        }
        let mut reads = SmallVec::<[(u32, Use); 2]>::new();
        let mut cuts = SmallVec::<[(usize, (usize, usize)); 2]>::new();
        for &Use { root, ref view } in &uses {
            let Some(mapping) = Mapping::of(view, &node.target.layout) else {
                return false;
            };
            let mut read = |place: &Place, mapping: &Mapping| {
                let view = mapping.apply(&place.layout);
                reads.push((place.slot, Use { root, view }));
            };
            match (&node.action, &self.statements[root].node.action) {
                (_, Action::Call(_)) | (Action::Join(_), Action::Reduce(..)) => return false,
                (&Action::Join(axis), _) => {
                    let Some(parts) = mapping.parts(node, axis) else {
                        return false;
                    };
                    for part in parts {
                        read(
                            node.operands[part.operand]
                                .place()
                                .expect("it joins arrays"),
                            &part.mapping,
                        );
                        let inner = part.within.filter(|(_, items)| items.start > 0);
                        cuts.extend(inner.map(|(axis, items)| (root, (axis, items.start))));
                    }
                }
                _ => node.reads().for_each(|place| read(place, &mapping)),
            }
        }
        if reads
            .iter()
            .any(|(version, it)| self.is_overwritten(*version, it))
            || !self.cut(&cuts)
        {
            return false;
        }
        let (size, held) = (own_weight(node).size, self.held_bytes(node));
        for it in &uses {
            self.roots[it.root].size += size;
            self.roots[it.root].held_bytes += held;
        }
        (reads.into_iter()).for_each(|(version, it)| self.note(version, it.root, it.view));
        true
    }

    fn pays(&self, node: &Node, weight: Weight, uses: &[Use]) -> bool {
        let (layout, held) = (&node.target.layout, self.held_bytes(node));
        let sizes = || uses.iter().map(|it| it.view.size());
        let (total, largest) = (
            sizes().fold(0, usize::saturating_add),
            sizes().max().unwrap_or(1),
        );
        let repeats = total.saturating_sub(layout.size()) as f64 / largest as f64;
        let is_large = layout.bytes() >= 4 * self.settings.tile_bytes;
        let has_room = |it: &Use| {
            let (root, bytes) = (
                &self.roots[it.root],
                self.statements[it.root].node.target.layout.bytes(),
            );
            (root.size < MOST_SIZE || (weight.size <= TRIFLE && root.size < 2 * MOST_SIZE))
                && (held == 0
                    || root.held_bytes == 0
                    || root.held_bytes + held <= MOST_HELD_BYTES.max(2 * bytes))
        };
        // Computing one turn of a loop again in the next would make ever new and longer kernels.
        let is_carried = |it: &Use| {
            let root = &self.statements[it.root].node;
            let op = |node: &Node| {
                if let Action::Map(op, _) = node.action {
                    Some(op)
                } else {
                    None
                }
            };
            (root.line.identity(), op(root)) == (node.line.identity(), op(node))
        };
        let most_repeated = if uses.iter().any(is_carried) {
            0
        } else {
            MOST_REPEATED[usize::from(is_large)]
        };
        (repeats * f64::from(weight.cost)).round() as usize <= most_repeated
            && (weight.cost == 0 || total / MOST_BROADCAST <= layout.size())
            && uses.len() <= MOST_SIZE as usize / 4
            && uses.iter().all(has_room)
    }

    /// The stored temporaries that `node` reads. They would live until its roots run.
    fn held_bytes(&self, node: &Node) -> usize {
        let versions = node
            .reads()
            .map(|place| &self.versions[place.slot as usize]);
        let held = versions.filter(|it| it.keeper.is_none() && it.definition.is_none());
        held.map(|version| version.bytes).sum()
    }

    /// Whether a store would come before the root's load, and change it.
    fn is_overwritten(&self, version: u32, Use { root, view }: &Use) -> bool {
        let writers = self.writers[version as usize].iter().rev();
        writers.take_while(|&writer| writer <= root).any(|writer| {
            let mut places = self.statements[*writer].node.writes();
            places.any(|place| {
                let is_own = writer == root && place.layout.is_same(view);
                place.slot == version && !is_own && place.layout.may_overlap(view)
            })
        })
    }

    /// Adds cuts to their roots, unless one would have too many boxes.
    fn cut(&mut self, cuts: &[(usize, (usize, usize))]) -> bool {
        for &(root, cut) in cuts {
            let known = &mut self.roots[root].cuts;
            if !known.contains(&cut) {
                known.push(cut);
                known.sort_unstable();
            }
            let boxes = known
                .chunk_by(|a, b| a.0 == b.0)
                .map(|along| along.len() + 1);
            if boxes.product::<usize>() > MOST_BOXES {
                return false;
            }
        }
        true
    }
}
