//! Builds the terms of each stored statement, and merges neighbours over the same items into one kernel.

use std::ops::Range;

use anabranch_base::ElementType;

use super::inline::MOST_SIZE;
use super::mapping::Mapping;
use super::{Settings, Statement, Version};
use crate::formula::Term;
use crate::layout::{Layout, Shape};
use crate::op::Fold;
use crate::record::{Action, Operand, Place};
use crate::run::launch::{COUNTED, NumberAt};

/// More streams than this outrun the core's prefetchers and registers.
const MOST_MERGED_ARRAYS: usize = 24;

/// What will become one step. Its slots are versions.
#[derive(Default)]
pub(super) struct Group {
    pub kind: Kind,
    pub shape: Shape,
    pub loads: Vec<Place>,
    /// Each with its term, if this is a map.
    pub stores: Vec<(Place, u16)>,
    pub terms: Vec<Term>,
    pub numbers: Vec<(NumberAt, ElementType)>,
    /// The positions of its nodes. The first is that of its first root.
    pub nodes: Vec<u32>,
    /// Each fills a version that only this group loads, and that gets no home.
    pub preludes: Vec<Group>,
    /// The term of each view of a temporary that has been met.
    known: Vec<(Place, u16)>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) enum Kind {
    #[default]
    Map,
    /// It folds the term of its one store.
    Reduce(Fold, Range<usize>),
    /// Its loads are all of its routine's arrays.
    Call,
}

/// The root's items have to be cut along this axis, before this index, since a join changes operands there.
struct Split(usize, usize);

/// Adds one root to a group.
struct Builder<'a> {
    statements: &'a [Statement],
    versions: &'a [Version],
    is_inlined: &'a [bool],
    group: &'a mut Group,
    /// The group's loads and known terms that were there before this root.
    earlier: [usize; 2],
    /// Whether the root uses what the group already had in a register.
    is_related: bool,
}

pub(super) fn fuse(
    statements: &[Statement],
    versions: &[Version],
    is_inlined: &[bool],
    settings: Settings,
) -> Vec<Group> {
    let (mut groups, mut may_merge) = (Vec::<Group>::new(), false);
    // What may come to be spoiled shares no kernel with what may not.
    let (mut is_at_risk, mut was_at_risk) = (vec![false; versions.len()], false);
    for root in statements {
        let node = &root.node;
        let mut used = node.reads().chain(node.writes());
        let is_risky = node.may_fail() || used.any(|place| is_at_risk[place.slot as usize]);
        (node.writes()).for_each(|place| is_at_risk[place.slot as usize] = is_risky);
        if is_inlined[node.target.slot as usize] {
            continue;
        }
        may_merge &= std::mem::replace(&mut was_at_risk, is_risky) == is_risky;
        let build = |group: &mut Group, part: &[Range<usize>]| {
            let earlier = [group.loads.len(), group.known.len()];
            let mut builder = Builder {
                statements,
                versions,
                is_inlined,
                group,
                earlier,
                is_related: false,
            };
            builder
                .root(root, part)
                .map(|store| (store, builder.is_related))
        };
        let (kind, shape) = match &node.action {
            Action::Reduce(fold, axes) => {
                let source = node.reads().next().expect("it has one");
                (Kind::Reduce(*fold, axes.clone()), &source.layout.shape)
            }
            Action::Call(_) => {
                groups.push(Group {
                    kind: Kind::Call,
                    loads: [&node.target]
                        .into_iter()
                        .chain(node.reads())
                        .cloned()
                        .collect(),
                    stores: node.writes().map(|place| (place.clone(), 0)).collect(),
                    nodes: vec![root.position],
                    ..Group::default()
                });
                may_merge = false;
                continue;
            }
            _ => (Kind::Map, &node.target.layout.shape),
        };
        let whole = Vec::from_iter(shape.iter().map(|&length| 0..length));
        if let Some(last) = groups
            .last_mut()
            .filter(|last| may_merge && kind == Kind::Map && last.shape == *shape)
            && last.try_merge(|group| build(group, &whole).ok())
        {
            continue;
        }
        let (mut parts, before) = (vec![whole], groups.len());
        while let Some(mut part) = parts.pop() {
            let shape = part.iter().map(Range::len).collect();
            let mut group = Group {
                kind: kind.clone(),
                shape,
                ..Group::default()
            };
            match build(&mut group, &part) {
                Ok((store, _)) => {
                    group.stores.push(store);
                    groups.push(group);
                }
                Err(Split(axis, at)) => {
                    let (mut later, at) = (part.clone(), part[axis].start + at);
                    (part[axis].end, later[axis].start) = (at, at);
                    parts.extend([later, part]);
                }
            }
        }
        may_merge = settings.fuses && kind == Kind::Map && groups.len() == before + 1;
    }
    drop_unread_stores(&mut groups, versions);
    groups
}

/// What only its own kernel reads never leaves the registers.
fn drop_unread_stores(groups: &mut Vec<Group>, versions: &[Version]) {
    let mut is_read = Vec::from_iter(versions.iter().map(|version| version.keeper.is_some()));
    let loads = groups.iter().flat_map(|group| &group.loads);
    (loads.filter(|it| it.slot != COUNTED)).for_each(|it| is_read[it.slot as usize] = true);
    groups.retain_mut(|group| {
        group
            .stores
            .retain(|(place, _)| is_read[place.slot as usize]);
        !group.stores.is_empty()
    });
}

fn is_same(a: &Place, b: &Place) -> bool {
    a.slot == b.slot && a.layout.is_same(&b.layout)
}

impl Group {
    /// Keeps what `build` adds if that shares something, and no item would touch what another writes.
    fn try_merge(&mut self, build: impl FnOnce(&mut Self) -> Option<((Place, u16), bool)>) -> bool {
        let before = [
            self.loads.len(),
            self.terms.len(),
            self.numbers.len(),
            self.nodes.len(),
            self.known.len(),
        ];
        let clash = |a: &Place, b: &Place| a.slot == b.slot && a.layout.clashes_with(&b.layout);
        if let Some((store, true)) = build(self)
            && self.terms.len() <= MOST_SIZE as usize
            && self.loads.len() + self.stores.len() < MOST_MERGED_ARRAYS
            && store.0.layout.order() == self.stores[0].0.layout.order()
            && !self.loads.iter().any(|load| clash(load, &store.0))
            && !self.stores.iter().any(|(earlier, _)| {
                clash(earlier, &store.0)
                    || self.loads[before[0]..].iter().any(|it| clash(earlier, it))
            })
        {
            self.stores
                .retain(|(earlier, _)| !is_same(earlier, &store.0));
            self.stores.push(store);
            return true;
        }
        self.loads.truncate(before[0]);
        self.terms.truncate(before[1]);
        self.numbers.truncate(before[2]);
        self.nodes.truncate(before[3]);
        self.known.truncate(before[4]);
        false
    }

    fn term(&mut self, term: Term) -> u16 {
        position_or_push(&mut self.terms, |known| *known == term, || term) as u16
    }

    fn cast(&mut self, term: u16, from: ElementType, to: ElementType) -> u16 {
        if from == to {
            term
        } else {
            self.term(Term::Cast(to, term))
        }
    }
}

pub(super) fn position_or_push<T>(
    all: &mut Vec<T>,
    is_it: impl FnMut(&T) -> bool,
    make: impl FnOnce() -> T,
) -> usize {
    all.iter().position(is_it).unwrap_or_else(|| {
        all.push(make());
        all.len() - 1
    })
}

impl Builder<'_> {
    /// The store of a root, on a `part` of its items.
    fn root(&mut self, root: &Statement, part: &[Range<usize>]) -> Result<(Place, u16), Split> {
        let cut = |whole: &Layout| {
            let mut layout = whole.clone();
            for (axis, range) in part.iter().enumerate() {
                layout.offset += range.start as isize * layout.strides[axis];
                layout.shape[axis] = range.len();
            }
            layout
        };
        let (node, slot) = (&root.node, root.node.target.slot);
        if let Action::Reduce(..) = node.action {
            self.group.nodes.push(root.position);
            let term = self.place(node.reads().next().expect("it has one").clone())?;
            return Ok((node.target.clone(), term));
        }
        let layout = cut(&node.target.layout);
        let term = match node.action {
            Action::Join(_) => self.through(root, &layout)?,
            _ => self.map(root, &cut)?,
        };
        Ok((Place { slot, layout }, term))
    }

    /// The value of `statement`'s target, seen through `view`.
    fn through(&mut self, statement: &Statement, view: &Layout) -> Result<u16, Split> {
        let node = &statement.node;
        let mapping = Mapping::of(view, &node.target.layout).expect("it was followed before");
        let Action::Join(axis) = node.action else {
            return self.map(statement, &|layout| mapping.apply(layout));
        };
        let part = mapping.parts(node, axis).expect("likewise").swap_remove(0);
        if let Some((axis, items)) = part.within {
            return Err(Split(
                axis,
                if items.start > 0 {
                    items.start
                } else {
                    items.end
                },
            ));
        }
        self.group.nodes.push(statement.position);
        let Place { slot, ref layout } = *node.operands[part.operand]
            .place()
            .expect("it joins arrays");
        let term = self.place(Place {
            slot,
            layout: part.mapping.apply(layout),
        })?;
        Ok(self.group.cast(term, layout.element, view.element))
    }

    fn map(
        &mut self,
        statement: &Statement,
        seen: &dyn Fn(&Layout) -> Layout,
    ) -> Result<u16, Split> {
        let (node, mut operands) = (&statement.node, [0; 3]);
        let Action::Map(op, element) = node.action else {
            unreachable!("only maps and joins are inlined");
        };
        self.group.nodes.push(statement.position);
        for (position, (operand, to)) in node.operands.iter().zip(&mut operands).enumerate() {
            let (term, from) = match operand {
                Operand::Read(Place { slot, layout }) | Operand::Update(Place { slot, layout }) => {
                    (
                        self.place(Place {
                            slot: *slot,
                            layout: seen(layout),
                        })?,
                        layout.element,
                    )
                }
                Operand::Count(layout) => (
                    self.load(Place {
                        slot: COUNTED,
                        layout: seen(layout),
                    }),
                    layout.element,
                ),
                Operand::Number(number) => {
                    let at = (statement.position, position as u8);
                    let index = position_or_push(
                        &mut self.group.numbers,
                        |it| it.0 == at,
                        || (at, number.element),
                    );
                    (self.group.term(Term::Number(index as u16)), number.element)
                }
            };
            *to = self.group.cast(term, from, op.operand(position, element));
        }
        let term = match op {
            crate::op::Op::Copy => operands[0],
            _ => self.group.term(Term::Apply(op, element, operands)),
        };
        Ok(self
            .group
            .cast(term, op.result(element), node.target.layout.element))
    }

    fn place(&mut self, place: Place) -> Result<u16, Split> {
        let version = place.slot as usize;
        let Some(definition) = self.versions[version]
            .definition
            .filter(|_| self.is_inlined[version])
        else {
            return Ok(self.load(place));
        };
        if let Some(at) = self
            .group
            .known
            .iter()
            .position(|known| is_same(&known.0, &place))
        {
            self.is_related |= at < self.earlier[1];
            return Ok(self.group.known[at].1);
        }
        let term = self.through(&self.statements[definition], &place.layout)?;
        self.group.known.push((place, term));
        Ok(term)
    }

    fn load(&mut self, place: Place) -> u16 {
        if let Some((_, term)) = self.group.stores.iter().find(|it| is_same(&it.0, &place)) {
            self.is_related = true;
            return *term;
        }
        let is_worth_sharing = !place.layout.is_broadcast();
        let at = position_or_push(
            &mut self.group.loads,
            |it| is_same(it, &place),
            || place.clone(),
        );
        self.is_related |= at < self.earlier[0] && is_worth_sharing;
        self.group.term(Term::Load(at as u16))
    }
}
