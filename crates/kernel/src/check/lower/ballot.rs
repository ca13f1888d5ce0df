//! Ballots, through a word of shared memory for each run of lanes.
//!
//! The word is zero between ballots. A lane sets its bit, all read the word between two barriers,
//! and the lane clears its bit again. So a lane that does not come to a ballot has no bit in it.

use super::Lowering;
use crate::Type;
use crate::check::convergence::when;
use crate::ir::{
    ArrayId, Atomic, Binary, Builder, Comparison, Operation, SiteKind, Space, Statement, ValueId,
};
use crate::launch::{MAX_GROUP_SIZE, SHUFFLE_WIDTH};

impl Lowering {
    pub fn ballot(&mut self, condition: ValueId) -> ValueId {
        let words = self.ballots.unwrap_or_else(|| self.new_words());
        self.ballots = Some(words);
        let b = &mut self.builder;
        let (run, lane) = position(b);
        let (one, lane) = (
            b.constant(Type::U32, 1),
            b.define(Type::U32, Operation::Cast(lane)),
        );
        let bit = b.binary(Binary::ShiftLeft, one, lane);
        let flip = |b: &mut Builder| {
            let word = b.place(words, &[run], 0);
            b.atomic_at(Atomic::Xor, word, bit);
        };
        when(b, condition, flip);
        // With one site for both, `convergence` keeps the program's other barriers from joining them.
        let site = b.new_site(SiteKind::Barrier);
        b.push(Statement::Barrier(site));
        let word = b.place(words, &[run], 0);
        let bits = b.load_from(word);
        b.push(Statement::Barrier(site));
        when(b, condition, flip);
        bits
    }

    /// Words that the kernel starts by clearing.
    fn new_words(&mut self) -> ArrayId {
        let b = &mut self.builder;
        let runs = (MAX_GROUP_SIZE / SHUFFLE_WIDTH) as usize;
        let words = b.array("ballot", Type::U32, Space::Shared(vec![runs]));
        std::mem::swap(&mut b.program.body, &mut self.prologue);
        let ((run, lane), first) = (position(b), b.u64(0));
        let is_first = b.compare(Comparison::Equal, lane, first);
        when(b, is_first, |b| {
            let zero = b.constant(Type::U32, 0);
            b.store(words, &[run], zero);
        });
        b.barrier();
        std::mem::swap(&mut b.program.body, &mut self.prologue);
        words
    }
}

/// This item's run and lane.
fn position(b: &mut Builder) -> (ValueId, ValueId) {
    let item = b.item_in_group();
    let (shift, mask) = (
        b.u64(SHUFFLE_WIDTH.ilog2().into()),
        b.u64(SHUFFLE_WIDTH - 1),
    );
    (
        b.binary(Binary::ShiftRight, item, shift),
        b.binary(Binary::And, item, mask),
    )
}
