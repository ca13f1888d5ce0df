//! The order of accesses to one block.

use std::sync::Arc;

use crate::data::Mode;
use crate::sched::{Arena, Claim, Exclusion, TaskRef};
use crate::task::{Need, Seq};

/// The tasks that the next access may have to follow.
#[derive(Clone, Default)]
pub(crate) struct Block {
    writer: Option<TaskRef>,
    /// Those since `writer`.
    readers: Vec<TaskRef>,
    /// Commuting accesses since `readers`. Another kind of access ends the group first.
    group: Option<Box<Group>>,
    /// The last task that named this block, doubled, plus one unless it only read it.
    visit: u64,
    pub(crate) unwritten: bool,
}

#[derive(Clone, Default)]
struct Group {
    members: Vec<Dependency>,
    exclusion: Arc<Exclusion>,
    /// It takes no more members.
    closed: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Dependency {
    pub(crate) task: TaskRef,
    pub(crate) need: Need,
}

/// What the task being submitted has to wait for.
pub(crate) struct Needs {
    pub(crate) tasks: Vec<Dependency>,
    pub(crate) exclusions: Vec<Claim>,
    /// A trace wants every edge, also from tasks that have finished.
    traced: bool,
    arena: Arc<Arena>,
}

impl Needs {
    /// A duplicate only costs an edge, and a long list is not worth searching.
    const CHECKED_FOR_DUPLICATES: usize = 8;

    pub(crate) fn new(arena: Arc<Arena>) -> Self {
        Self {
            tasks: Vec::new(),
            exclusions: Vec::new(),
            traced: arena.events.is_some(),
            arena,
        }
    }

    pub(crate) fn seqs(&self) -> impl Iterator<Item = Seq> {
        self.tasks.iter().map(|earlier| earlier.task.seq)
    }

    /// Whether following `task` still makes a difference.
    #[inline(always)]
    fn matters(&self, task: TaskRef, need: Need) -> bool {
        !task.is_done()
            || self.traced
            || (need == Need::Value && self.arena.outcomes.cause_of(task.seq).is_some())
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, task: TaskRef, need: Need) {
        if !self.matters(task, need) {
            return;
        }
        let mut first = self.tasks.iter_mut().take(Self::CHECKED_FOR_DUPLICATES);
        match first.find(|known| known.task.seq == task.seq) {
            Some(known) if need == Need::Value => known.need = need,
            Some(_) => {}
            None => self.tasks.push(Dependency { task, need }),
        }
    }
}

impl Block {
    /// Whether so many tasks still read it that its halves should not each list them.
    pub(crate) fn is_crowded(&mut self, needs: &Needs) -> bool {
        const FEW: usize = 4;
        if self.readers.len() > FEW {
            (self.readers).retain(|&reader| needs.matters(reader, Need::Order));
        }
        self.readers.len() > FEW
    }

    /// Whether its writer is known to have failed.
    pub(crate) fn is_spoilt(&self, arena: &Arena) -> bool {
        (self.writer).is_some_and(|writer| arena.outcomes.cause_of(writer.seq).is_some())
    }

    /// Lets `join` stand for the readers so far. Later readers do not follow it.
    pub(crate) fn join_readers(&mut self, join: TaskRef, needs: &mut Needs) {
        self.predecessors(Mode::Write, needs);
        self.readers = vec![join];
    }

    /// Later accesses follow all that commute so far.
    pub(super) fn close_group(&mut self) {
        if let Some(group) = &mut self.group {
            group.closed = true;
        }
    }

    /// Notes that task `seq` names this block. True if it already has, in a way that conflicts.
    #[inline]
    pub(crate) fn visit(&mut self, seq: Seq, mode: Mode) -> bool {
        let visit = seq << 1 | u64::from(mode != Mode::Read);
        let before = std::mem::replace(&mut self.visit, visit);
        before >> 1 == seq && (before | visit) & 1 == 1
    }

    /// Whether task `seq` can use this block in any mode, with nothing more to check.
    #[inline(always)]
    pub(crate) fn is_plain_for(&self, seq: Seq) -> bool {
        !self.unwritten && self.visit >> 1 != seq
    }

    /// Adds to `needs` what an access in `mode` follows. There must be no open group.
    #[inline(always)]
    pub(crate) fn predecessors(&self, mode: Mode, needs: &mut Needs) {
        if mode != Mode::Read {
            for &reader in &self.readers {
                needs.add(reader, Need::Order);
            }
        }
        match self.writer {
            // The readers already follow the writer.
            Some(_) if mode == Mode::Write && !self.readers.is_empty() => {}
            Some(writer) if mode == Mode::Write => needs.add(writer, Need::Order),
            Some(writer) => needs.add(writer, Need::Value),
            None => {}
        }
    }

    /// Puts `task` next in the order.
    #[inline(always)]
    pub(crate) fn access(&mut self, task: TaskRef, mode: Mode, needs: &mut Needs) {
        self.predecessors(mode, needs);
        if mode == Mode::Read {
            self.add_reader(task, needs);
        } else {
            self.replace_value(Some(task));
        }
    }

    /// For a task that follows the writer.
    #[inline(always)]
    pub(crate) fn add_reader(&mut self, task: TaskRef, needs: &Needs) {
        push_pruning(&mut self.readers, task, |&reader| {
            needs.matters(reader, Need::Order)
        });
    }

    /// Without a `writer`, the program itself wrote the block.
    #[inline]
    pub(crate) fn replace_value(&mut self, writer: Option<TaskRef>) {
        self.writer = writer;
        self.readers.clear();
        self.unwritten = false;
    }

    /// Adds `task` to the open group.
    #[inline(never)]
    pub(crate) fn commute(&mut self, task: TaskRef, mode: Mode, needs: &mut Needs) {
        self.predecessors(Mode::Update, needs);
        let (group, writes) = (self.group.get_or_insert_default(), mode != Mode::Read);
        let need = if writes { Need::Value } else { Need::Order };
        push_pruning(&mut group.members, Dependency { task, need }, |member| {
            needs.matters(member.task, member.need)
        });
        let exclusion = group.exclusion.clone();
        needs.exclusions.push(Claim { exclusion, writes });
        self.unwritten &= !writes;
    }

    /// Many tasks that follow many others do so through one empty task, which keeps the number of
    /// edges linear. Whether the next access needs such a join first.
    pub(crate) fn needs_join(&self, next_commutes: bool) -> bool {
        match &self.group {
            Some(group) => group.closed || !next_commutes,
            None => next_commutes && self.readers.len() > 1,
        }
    }

    /// Lets `join` stand for everything so far.
    pub(crate) fn join(&mut self, join: TaskRef, needs: &mut Needs) {
        self.predecessors(Mode::Update, needs);
        for member in self.group.take().into_iter().flat_map(|g| g.members) {
            needs.add(member.task, member.need);
        }
        self.writer = Some(join);
        self.readers.clear();
    }

    /// Every task that may still use the block.
    pub(super) fn users(&self) -> impl Iterator<Item = TaskRef> {
        let members = self.group.iter().flat_map(|group| &group.members);
        (self.writer.iter().chain(&self.readers).copied()).chain(members.map(|member| member.task))
    }
}

/// Pushes `item`. Before a long list grows, it drops what `keep` refuses, so that its length
/// follows the tasks in flight, not all tasks ever.
#[inline(always)]
pub(crate) fn push_pruning<T>(list: &mut Vec<T>, item: T, keep: impl Fn(&T) -> bool) {
    #[cold]
    fn make_room<T>(list: &mut Vec<T>, keep: impl Fn(&T) -> bool) {
        if list.len() >= 64 {
            list.retain(keep);
        }
        list.reserve(list.len().max(1));
    }
    if list.len() == list.capacity() {
        make_room(list, keep);
    }
    list.push(item);
}
