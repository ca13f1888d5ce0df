//! Tells a whole group whether any of its items is awake.
//!
//! A shared counter holds how many items are asleep. Each item corrects it if its own state has
//! changed since it last did, so a round in which nothing changes has no atomic. After a barrier,
//! all read it.
//!
//! Votes use two counters in turn. An item that changes a counter has passed the barrier of the vote
//! on the other, and every item has read the first before it came to that. So no read races with a
//! change, and all get the same answer.

use super::when;
use crate::Type;
use crate::ir::{
    ArrayId, Atomic, Binary, Builder, Comparison, Id, Operation, Program, SiteId, Space, Statement,
    ValueId, VariableId,
};

#[derive(Clone)]
pub struct Vote {
    counters: ArrayId,
    /// Which counter is next.
    turn: VariableId,
    /// 1 if that counter has this item as asleep, and then the same of the other.
    counted: [VariableId; 2],
    /// Of the first vote.
    site: Option<SiteId>,
}

impl Vote {
    /// At the start of a kernel.
    pub fn new(b: &mut Builder) -> Self {
        let counters = b.array("vote", Type::U32, Space::Shared(vec![2]));
        b.program.arrays[counters.index()].is_uniform = true;
        let (first, zero) = (b.u64(0), b.constant(Type::U32, 0));
        Self {
            counters,
            turn: b.declare(first),
            counted: [b.declare(zero), b.declare(zero)],
            site: None,
        }
    }

    /// Whether any item is `awake`. All must come here.
    pub fn any(&mut self, b: &mut Builder, awake: ValueId, site: SiteId) -> ValueId {
        self.site.get_or_insert(site);
        b.line = b.program.sites[site.index()].line.clone();
        let [zero, one] = [0, 1].map(|count| b.constant(Type::U32, count));
        let (turn, [counted, next]) = (b.get(self.turn), self.counted.map(|flag| b.get(flag)));
        let asleep = b.select(awake, zero, one);
        let is_wrong = b.compare(Comparison::NotEqual, asleep, counted);
        when(b, is_wrong, |b| {
            let change = b.binary(Binary::Subtract, asleep, counted);
            let counter = b.place(self.counters, &[turn], 0);
            b.atomic_at(Atomic::Add, counter, change);
        });
        // In a block, it is not one of the barriers that the arms of a branch share.
        let label = b.new_label();
        b.push(Statement::Block(label, vec![Statement::Barrier(site)]));
        let counter = b.place(self.counters, &[turn], 0);
        let (sleepers, one) = (b.load_from(counter), b.u64(1));
        let other = b.binary(Binary::Xor, turn, one);
        b.set(self.turn, other);
        b.set(self.counted[0], next);
        b.set(self.counted[1], asleep);
        let [x, y, z] = [0, 1, 2].map(|dimension| b.id(Id::LocalSize, dimension));
        let area = b.binary(Binary::Multiply, x, y);
        let items = b.binary(Binary::Multiply, area, z);
        let sleepers = b.define(Type::U64, Operation::Cast(sleepers));
        b.compare(Comparison::Less, sleepers, items)
    }

    /// The finished program, which starts by clearing the counters if it has a vote.
    pub fn finish(self, mut b: Builder) -> Program {
        if let Some(site) = self.site {
            let body = std::mem::take(&mut b.program.body);
            let (item, first) = (b.item_in_group(), b.u64(0));
            let is_first = b.compare(Comparison::Equal, item, first);
            when(&mut b, is_first, |b| {
                for turn in [0, 1] {
                    let (turn, zero) = (b.u64(turn), b.constant(Type::U32, 0));
                    b.store(self.counters, &[turn], zero);
                }
            });
            b.push(Statement::Barrier(site));
            b.program.body.extend(body);
        }
        b.program
    }
}
