//! Replaces the branches and jumps that take only some items past a barrier with masks.
//!
//! An item that takes such a path is *asleep*: its `awake` variable is false until the end of the
//! construct that it has left. It still follows every branch and loop on which the group agrees, and
//! computes what those need, so that a counted loop after an early `return` stays a counted loop.
//! A loop that items leave one by one goes round until a vote finds them all asleep.
//!
//! Which conditions the group agrees on depends on what is masked, and the other way round. So each
//! statement that is written goes through the validator's own analysis, and the whole is written
//! again until that finds nothing new.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::slice;

use super::stretch::Stretch;
use super::vote::Vote;
use super::{paired_sites, synchronises};
use crate::Type;
use crate::ir::uniformity::Analysis;
use crate::ir::{
    Binary, Builder, Label, Operation, Program, SiteId, Statement, Unary, ValueId, VariableId, walk,
};

/// The depths of the constructs at whose ends items may be waiting to wake.
type Sleepers = BTreeSet<usize>;

pub fn apply(program: &Program) -> Program {
    let mut start = Builder::resume(program.clone());
    start.program.body.clear();
    let yes = start.constant(Type::Bool, 1);
    let (awake, vote) = (start.declare(yes), Vote::new(&mut start));
    let (mut analysis, mut carried) = (
        Analysis::new(&start.program, &program.written()),
        HashMap::new(),
    );
    analysis.give_up_on(awake);
    loop {
        let before = (analysis.findings(), carried.clone());
        let mut masks = Masks {
            builder: start.clone(),
            vote: vote.clone(),
            paired: paired_sites(&program.body),
            analysis: &mut analysis,
            carried: &mut carried,
            furthest: usize::MAX,
            analysed: 0,
            awake,
            sleepers: Sleepers::new(),
            is_anyone_awake: true,
            depth: 0,
            labels: HashMap::new(),
            scopes: HashMap::new(),
            stretch: Stretch::default(),
        };
        masks.statements(&program.body, None);
        let written = masks.vote.finish(masks.builder);
        analysis.truncate(&start.program);
        if before.0 == analysis.findings() && before.1 == carried {
            return written;
        }
    }
}

pub struct Masks<'a> {
    pub builder: Builder,
    pub analysis: &'a mut Analysis,
    /// The sleepers that each loop has when it goes round again.
    carried: &'a mut HashMap<Label, Sleepers>,
    /// The least depth at which an item that falls asleep in the innermost block or loop wakes.
    furthest: usize,
    /// How many statements of the block being written the analysis has seen.
    analysed: usize,
    pub awake: VariableId,
    sleepers: Sleepers,
    is_anyone_awake: bool,
    /// How many constructs are around the current statement.
    depth: usize,
    /// Of each block or loop that holds a barrier: its depth, and who is waiting at its end.
    labels: HashMap<Label, (usize, Option<VariableId>)>,
    /// The depth at which each variable is declared.
    scopes: HashMap<VariableId, usize>,
    pub stretch: Stretch,
    vote: Vote,
    /// The barriers that the other arm of a branch does not share.
    paired: HashSet<SiteId>,
}

impl Masks<'_> {
    /// Writes `block`. If it is the body of a loop that needs a vote, `voting` is that loop.
    fn statements(&mut self, block: &[Statement], mut voting: Option<Label>) {
        // A barrier of the loop's own serves for the vote as well.
        if !block.iter().any(|s| matches!(s, Statement::Barrier(_)))
            && let Some(label) = voting.take()
        {
            self.leave_if_all_asleep(label, first_site(block));
        }
        for statement in block {
            match (statement, voting) {
                (&Statement::Barrier(site), Some(label)) => {
                    self.leave_if_all_asleep(label, site);
                    voting = None;
                }
                _ => self.statement(statement),
            }
        }
        self.settle();
    }

    fn statement(&mut self, statement: &Statement) {
        if let Statement::Declare(variable, _) = statement {
            self.scopes.insert(*variable, self.depth);
        }
        match *statement {
            Statement::Barrier(site) if self.paired.contains(&site) => {
                let label = self.builder.new_label();
                self.for_all(Statement::Block(label, vec![statement.clone()]));
            }
            Statement::Barrier(_) => self.for_all(statement.clone()),
            Statement::Shuffle {
                result,
                mut value,
                lane,
                site,
            } => {
                self.settle();
                if !self.sleepers.is_empty() {
                    let b = &mut self.builder;
                    let (awake, zero) = (b.get(self.awake), b.constant(b.type_of(value), 0));
                    value = b.select(awake, value, zero);
                }
                self.for_all(Statement::Shuffle {
                    result,
                    value,
                    lane,
                    site,
                });
            }
            Statement::If {
                condition,
                ref then,
                ref otherwise,
            } if synchronises(then)
                || synchronises(otherwise)
                || self.is_agreed_exit(condition, [then, otherwise]) =>
            {
                self.settle();
                match self.analysis.varies(condition) {
                    true => self.both_arms(condition, [then, otherwise]),
                    false => self.one_arm(condition, [then, otherwise]),
                }
            }
            Statement::Block(label, ref body) if synchronises(body) => {
                self.labelled(label, |this| {
                    Statement::Block(label, this.inside(body, None))
                });
            }
            Statement::Loop(label, ref body) if synchronises(body) => {
                self.labelled(label, |this| this.repetition(label, body));
            }
            Statement::Exit(label) if self.all_sleep_through(self.labels[&label].0) => {
                self.for_all(statement.clone());
            }
            Statement::Set(variable, value)
                if self.all_sleep_through(self.scopes[&variable])
                    && self.stays_uniform(variable, value) =>
            {
                self.for_all(statement.clone());
            }
            _ if self.sleepers.is_empty() && !self.parts_ways(statement) => {
                self.builder.push(statement.clone());
                self.analysed += 1;
            }
            _ => self.for_the_awake(statement.clone()),
        }
    }

    /// Whether no sleeper wakes before the end of the construct at `depth`.
    fn all_sleep_through(&self, depth: usize) -> bool {
        self.sleepers.last().is_none_or(|&first| first <= depth)
    }

    fn is_uniform(&mut self, value: ValueId) -> bool {
        self.analyse();
        !self.stretch.defines(value) && !self.analysis.varies(value)
    }

    fn stays_uniform(&mut self, variable: VariableId, value: ValueId) -> bool {
        self.is_uniform(value) && !self.analysis.has_given_up_on(variable)
    }

    /// Whether a branch leads straight to a jump that sleepers can take too.
    fn is_agreed_exit(&mut self, condition: ValueId, arms: [&[Statement]; 2]) -> bool {
        let exits = |arm: &&[Statement]| matches!(arm.last(), Some(Statement::Exit(_)));
        !self.sleepers.is_empty() && arms.iter().any(exits) && self.is_uniform(condition)
    }

    /// Analyses a statement with no barrier, and says whether only some items may jump out of it.
    fn parts_ways(&mut self, statement: &Statement) -> bool {
        self.analyse();
        self.analysis.follow(slice::from_ref(statement))
    }

    fn analyse(&mut self) {
        self.analysis
            .follow(&self.builder.program.body[self.analysed..]);
        self.analysed = self.builder.program.body.len();
    }

    /// Ends the stretch, so that all that has been read has been written and analysed.
    fn settle(&mut self) {
        self.end_stretch();
        self.analyse();
    }

    fn for_all(&mut self, statement: Statement) {
        self.settle();
        self.builder.push(statement);
    }

    /// Appends statements whose insides have been analysed as they were written.
    fn append(&mut self, statements: impl IntoIterator<Item = Statement>) {
        self.analyse();
        self.builder.program.body.extend(statements);
        self.analysed = self.builder.program.body.len();
    }

    /// A variable that differs between items, and that nothing declares yet.
    fn new_flag(&mut self) -> VariableId {
        let flag = VariableId(self.builder.program.variables.len() as u32);
        self.builder.program.variables.push(Type::Bool);
        self.analysis.give_up_on(flag);
        flag
    }

    /// If `label` holds a barrier, the variable that an item sets to wake at its end.
    pub fn alarm(&mut self, label: Label) -> Option<VariableId> {
        let &(depth, alarm) = self.labels.get(&label)?;
        let alarm = alarm.unwrap_or_else(|| self.new_flag());
        self.labels.insert(label, (depth, Some(alarm)));
        self.sleepers.insert(depth);
        (self.is_anyone_awake, self.furthest) = (false, self.furthest.min(depth));
        Some(alarm)
    }

    /// The statements for a block one level down.
    fn inside(&mut self, block: &[Statement], voting: Option<Label>) -> Vec<Statement> {
        self.settle();
        let outer = std::mem::take(&mut self.builder.program.body);
        (self.analysed, self.depth) = (0, self.depth + 1);
        self.statements(block, voting);
        (self.analysed, self.depth) = (outer.len(), self.depth - 1);
        std::mem::replace(&mut self.builder.program.body, outer)
    }

    fn labelled(&mut self, label: Label, construct: impl FnOnce(&mut Self) -> Statement) {
        self.settle();
        let (depth, was_anyone_awake) = (self.depth + 1, self.is_anyone_awake);
        self.labels.insert(label, (depth, None));
        let outer = std::mem::replace(&mut self.furthest, usize::MAX);
        let construct = construct(self);
        self.sleepers.remove(&depth);
        self.is_anyone_awake = was_anyone_awake && self.furthest >= depth;
        self.furthest = self.furthest.min(outer);
        let Some((_, Some(alarm))) = self.labels.remove(&label) else {
            return self.append([construct]);
        };
        let no = self.builder.constant(Type::Bool, 0);
        self.append([Statement::Declare(alarm, no), construct]);
        self.wake([self.awake, alarm]);
    }

    /// Leaves awake the items that have one of two flags.
    fn wake(&mut self, flags: [VariableId; 2]) {
        let [a, b] = flags.map(|flag| self.builder.get(flag));
        let either = self.builder.binary(Binary::Or, a, b);
        self.builder.set(self.awake, either);
    }

    fn repetition(&mut self, label: Label, body: &[Statement]) -> Statement {
        let (depth, carried) = (self.depth + 1, self.carried.get(&label).cloned());
        let is_voted = carried.is_some();
        // With nobody awake, a condition that the group agrees on might never end the loop.
        let is_anyone_awake =
            (!is_voted && !self.is_anyone_awake).then(|| self.count(first_site(body)));
        self.sleepers.extend(carried.iter().flatten());
        self.is_anyone_awake = !is_voted;
        let body = self.inside(body, is_voted.then_some(label));
        if self.furthest <= depth {
            self.carried
                .entry(label)
                .or_default()
                .extend(&self.sleepers);
        }
        let the_loop = Statement::Loop(label, body);
        match is_anyone_awake {
            Some(condition) => Statement::If {
                condition,
                then: vec![the_loop],
                otherwise: Vec::new(),
            },
            None => the_loop,
        }
    }

    /// Whether any item is awake, at the cost of a barrier.
    fn count(&mut self, site: SiteId) -> ValueId {
        self.settle();
        let awake = self.builder.get(self.awake);
        self.vote.any(&mut self.builder, awake, site)
    }

    fn leave_if_all_asleep(&mut self, label: Label, site: SiteId) {
        let anyone = self.count(site);
        let nobody = (self.builder).define(Type::Bool, Operation::Unary(Unary::Not, anyone));
        self.builder.exit_if(nobody, label);
        self.is_anyone_awake = true;
    }

    /// A branch on which the group agrees.
    fn one_arm(&mut self, condition: ValueId, arms: [&[Statement]; 2]) {
        let (before, mut after) = (
            (self.sleepers.clone(), self.is_anyone_awake),
            (Sleepers::new(), true),
        );
        let [then, otherwise] = arms.map(|arm| {
            (self.sleepers, self.is_anyone_awake) = before.clone();
            let arm = self.inside(arm, None);
            after.0.append(&mut self.sleepers);
            after.1 &= self.is_anyone_awake;
            arm
        });
        (self.sleepers, self.is_anyone_awake) = after;
        self.append([Statement::If {
            condition,
            then,
            otherwise,
        }]);
    }

    /// Runs the arms side by side, so that the nth barrier of one is also the nth of the other.
    fn both_arms(&mut self, condition: ValueId, arms: [&[Statement]; 2]) {
        let (outer, depth) = (self.awake, self.depth + 1);
        let awake = self.builder.get(outer);
        let taken = self.builder.binary(Binary::And, awake, condition);
        let not_taken = self.builder.binary(Binary::Xor, awake, taken);
        let flags = [taken, not_taken].map(|value| {
            let flag = self.new_flag();
            self.builder.push(Statement::Declare(flag, value));
            flag
        });
        self.sleepers.insert(depth);
        let [mut then, mut otherwise] = [0, 1].map(|side| {
            (self.awake, self.is_anyone_awake) = (flags[side], false);
            self.inside(arms[side], None).into_iter().peekable()
        });
        self.sleepers.remove(&depth);
        (self.awake, self.is_anyone_awake) = (outer, self.sleepers.is_empty());
        let is_work = |statement: &Statement| !matches!(statement, Statement::Barrier(_));
        while then.peek().or(otherwise.peek()).is_some() {
            for arm in [&mut then, &mut otherwise] {
                self.append(std::iter::from_fn(|| arm.next_if(is_work)));
            }
            self.append(then.next().or(otherwise.next()));
        }
        self.wake(flags);
    }
}

/// Of a barrier or a shuffle in a block that has one.
fn first_site(block: &[Statement]) -> SiteId {
    let mut first = None;
    walk(block, &mut |statement| {
        if let Statement::Barrier(site) | Statement::Shuffle { site, .. } = statement {
            first.get_or_insert(*site);
        }
    });
    first.expect("the block synchronises")
}
