//! The order of accesses to one block.

use std::sync::Arc;

use smallvec::{Array, SmallVec};

use super::Mode;
use crate::sched::Exclusion;
use crate::task::{Need, Seq, TaskRef};

/// The tasks that the next access may have to follow.
#[derive(Clone, Default)]
pub(crate) struct Block {
    writer: Option<TaskRef>,
    /// Those since `writer`.
    readers: SmallVec<[TaskRef; 3]>,
    /// Commuting accesses since `readers`. Another kind of access ends the group first.
    group: Option<Box<Group>>,
    /// The last task that named this block, doubled, plus one unless it only read it.
    visit: u64,
    pub(crate) unwritten: bool,
}

#[derive(Clone, Default)]
struct Group {
    members: SmallVec<[(TaskRef, Need); 2]>,
    exclusion: Arc<Exclusion>,
}

/// What the task being submitted has to wait for.
#[derive(Default)]
pub(crate) struct Needs {
    pub(crate) tasks: Vec<(TaskRef, Need)>,
    pub(crate) exclusions: Vec<(Arc<Exclusion>, bool)>,
    /// A trace wants every edge, also from tasks that have finished.
    pub(crate) keeps_finished: bool,
}

impl Needs {
    /// Duplicates are harmless but slow, and nearly always close together.
    const DUPLICATE_DISTANCE: usize = 8;

    #[inline]
    pub(crate) fn add(&mut self, task: TaskRef, need: Need) {
        let mut recent = self.tasks.iter_mut().rev().take(Self::DUPLICATE_DISTANCE);
        match recent.find(|(known, _)| known.seq == task.seq) {
            Some((_, known)) if need == Need::Value => *known = need,
            Some(_) => {}
            None => self.tasks.push((task, need)),
        }
    }
}

impl Block {
    pub(super) fn unwritten(unwritten: bool) -> Self {
        Self {
            unwritten,
            ..Self::default()
        }
    }

    /// Notes that task `seq` names this block. True if it already has, in a way that conflicts.
    #[inline]
    pub(crate) fn visit(&mut self, seq: Seq, mode: Mode) -> bool {
        let visit = seq << 1 | u64::from(mode != Mode::Read);
        let before = std::mem::replace(&mut self.visit, visit);
        before >> 1 == seq && (before | visit) & 1 == 1
    }

    /// Adds to `needs` what an access in `mode` follows. There must be no open group.
    #[inline]
    pub(crate) fn predecessors(&self, mode: Mode, needs: &mut Needs) {
        if mode != Mode::Read {
            (self.readers.iter()).for_each(|&reader| needs.add(reader, Need::Order));
        }
        if let Some(writer) = self.writer {
            let replaces = mode == Mode::Write;
            needs.add(writer, if replaces { Need::Order } else { Need::Value });
        }
    }

    /// Puts `task` next in the order.
    #[inline]
    pub(crate) fn access(&mut self, task: TaskRef, mode: Mode, needs: &mut Needs) {
        self.predecessors(mode, needs);
        if mode == Mode::Read {
            let keep = |reader: &TaskRef| needs.keeps_finished || !reader.is_done();
            push_pruning(&mut self.readers, task, keep);
        } else {
            self.replace_value(Some(task));
        }
    }

    /// Without a `writer`, the program itself wrote the block.
    #[inline]
    pub(crate) fn replace_value(&mut self, writer: Option<TaskRef>) {
        self.writer = writer;
        self.readers.clear();
        self.unwritten = false;
    }

    /// Adds `task` to the open group. `failed` says whether a finished task has no result.
    pub(crate) fn commute(
        &mut self,
        (task, mode): (TaskRef, Mode),
        needs: &mut Needs,
        failed: impl Fn(TaskRef) -> bool,
    ) {
        self.predecessors(Mode::Update, needs);
        let (group, writes) = (self.group.get_or_insert_default(), mode != Mode::Read);
        let member = (task, if writes { Need::Value } else { Need::Order });
        push_pruning(&mut group.members, member, |&(member, _)| {
            needs.keeps_finished || !member.is_done() || failed(member)
        });
        needs.exclusions.push((group.exclusion.clone(), writes));
        self.unwritten &= !writes;
    }

    /// Many tasks that follow many others do so through one empty task, which keeps the number of
    /// edges linear. Whether the next access needs such a join first.
    pub(crate) fn needs_join(&self, next_commutes: bool) -> bool {
        match next_commutes {
            true => self.group.is_none() && self.readers.len() > 1,
            false => self.group.is_some(),
        }
    }

    /// Lets `join` stand for everything so far.
    pub(crate) fn join(&mut self, join: TaskRef, needs: &mut Needs) {
        self.predecessors(Mode::Update, needs);
        for (member, need) in self.group.take().into_iter().flat_map(|g| g.members) {
            needs.add(member, need);
        }
        self.writer = Some(join);
        self.readers.clear();
    }

    /// Every task that may still use the block.
    pub(super) fn users(&self) -> impl Iterator<Item = TaskRef> {
        let members = self.group.iter().flat_map(|group| &group.members);
        (self.writer.iter().chain(&self.readers).copied()).chain(members.map(|&(task, _)| task))
    }
}

/// Pushes `item`. Before a long list grows, it drops what `keep` refuses, so that its length
/// follows the tasks in flight, not all tasks ever.
#[inline]
pub(crate) fn push_pruning<A: Array>(
    list: &mut SmallVec<A>,
    item: A::Item,
    keep: impl Fn(&A::Item) -> bool,
) {
    if list.len() == list.capacity() && list.len() >= 64 {
        list.retain(|item| keep(item));
        list.reserve(list.len());
    }
    list.push(item);
}
