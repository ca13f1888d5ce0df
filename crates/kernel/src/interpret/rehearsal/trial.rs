//! Runs one item of a rehearsal. What it cannot know, such as the result of an atomic, is unknown, and
//! whatever it may then do is passed over.

use std::collections::HashMap;

use super::{Element, Index, Kind, Store, Update};
use crate::interpret::machine::{Item, layouts};
use crate::interpret::{Cell, Memory, evaluate};
use crate::ir::{
    Comparison, Kernel, Label, Operation, Place, Space, Statement, Updates, ValueId, walk,
};
use crate::launch::{Groups, Layout};
use crate::{Constant, PartType};

/// Later iterations of a loop are passed over, once the item has taken its `loop_steps`.
const ITERATIONS: usize = 4;
const MAX_STEPS: usize = 400_000;

/// A set of the elements that the item has read from written arrays. The first 63 have a bit each.
type Sources = u64;
const LATER_SOURCES: Sources = 1 << 63;

#[derive(Clone, Copy, Default)]
struct Value {
    known: Option<Constant>,
    sources: Sources,
}

/// What an item does to an element between two barriers.
#[derive(Default)]
struct Uses {
    /// Its bit, once it has been read.
    source: Sources,
    /// Whether it was read before it was stored.
    is_input: bool,
    stored: Option<Value>,
    /// Of the stores that [`Updates`] has.
    store: Option<Store>,
    /// Whether it is known to end with another value than it had before the launch.
    is_new: bool,
}

/// An element while nothing orders its uses: a shared one between two barriers of one group, and any
/// other before the first barrier.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Exposed<'a> {
    pub element: Element<'a>,
    pub group: Option<[u64; 3]>,
    barriers: usize,
}

/// Why an item leaves a statement before its end.
enum Leave {
    To(Label),
    Fault,
    OutOfSteps,
}

pub(super) struct Trial<'a> {
    kernel: &'a Kernel,
    updates: &'a Updates,
    groups: Groups,
    memory: &'a dyn Memory,
    has_elements: bool,
    pub layouts: Vec<Layout>,
    is_written: Vec<bool>,
    values: Vec<Value>,
    variables: Vec<Value>,
    /// Where the item may have jumped to, ahead of the current statement.
    targets: Vec<Label>,
    /// By element, and by the count of `barriers`.
    uses: HashMap<(Element<'a>, usize), Uses>,
    /// For each array, whether the item may have changed it where `uses` does not say.
    is_changed: Vec<bool>,
    next_source: Sources,
    /// Whether a branch has depended on a written array.
    has_tested: bool,
    /// The numbers that written elements were found to be above or below, with those elements.
    bounds: Vec<(Constant, Sources)>,
    /// All items of a group count alike, since they reach barriers together.
    barriers: usize,
    /// What the item's stores were computed from.
    stored_sources: Sources,
    /// The elements that the last item used to compute what it stored.
    pub inputs: Vec<Exposed<'a>>,
    /// The elements that it changed.
    pub outputs: Vec<(Exposed<'a>, Store)>,
    /// Whether a test that cannot be known is taken to go both ways.
    pub takes_all_branches: bool,
    /// For how many of an item's statements loops are followed to their ends.
    pub loop_steps: usize,
    /// Whether a loop of any item has been cut short.
    pub has_cut_loops: bool,
    /// How many statements the last item took.
    pub steps: usize,
}

impl<'a> Trial<'a> {
    pub fn new(
        kernel: &'a Kernel,
        updates: &'a Updates,
        groups: Groups,
        memory: &'a dyn Memory,
        has_elements: bool,
    ) -> Self {
        Self {
            kernel,
            updates,
            groups,
            memory,
            has_elements,
            layouts: layouts(kernel, memory),
            is_written: kernel.written(),
            values: vec![Value::default(); kernel.values.len()],
            variables: vec![Value::default(); kernel.variables.len()],
            targets: Vec::new(),
            uses: HashMap::new(),
            is_changed: vec![false; kernel.arrays.len()],
            next_source: 1,
            has_tested: false,
            bounds: Vec::new(),
            barriers: 0,
            stored_sources: 0,
            inputs: Vec::new(),
            outputs: Vec::new(),
            takes_all_branches: false,
            loop_steps: 0,
            has_cut_loops: false,
            steps: 0,
        }
    }

    /// The updates that `item` is sure to make, unless it faults.
    pub fn run(&mut self, item: Item) -> Option<Vec<(Element<'a>, Update)>> {
        (self.barriers, self.steps, self.next_source, self.has_tested) = (0, 0, 1, false);
        (self.stored_sources, self.inputs, self.outputs) = (0, Vec::new(), Vec::new());
        self.targets.clear();
        self.bounds.clear();
        self.is_changed.fill(false);
        if let Err(Leave::Fault) = self.block(&self.kernel.body, item) {
            return None;
        }
        let updates = self.uses.drain().filter_map(|((element, barriers), uses)| {
            let is_used = uses.source & self.stored_sources & !LATER_SOURCES != 0;
            let space = &self.kernel.arrays[element.array.index()].space;
            let is_shared = matches!(space, Space::Shared(_));
            if (is_shared || barriers == 0) && matches!(element.index, Index::Known(_)) {
                let group = is_shared.then_some(item.group);
                let exposed = Exposed {
                    element,
                    group,
                    barriers,
                };
                self.inputs
                    .extend((uses.is_input && is_used).then_some(exposed));
                let changes = |store: &Store| uses.is_new || is_shared && store.kind > Kind::Claims;
                (self.outputs).extend(uses.store.filter(changes).map(|store| (exposed, store)));
            }
            let store = uses.store.filter(|_| uses.source != 0)?;
            Some((
                element,
                Update {
                    item,
                    barriers,
                    store,
                },
            ))
        });
        let mut updates: Vec<_> = updates.collect();
        updates.sort_by_key(|(element, update)| (*element, update.barriers));
        Some(updates)
    }

    fn block(&mut self, block: &'a [Statement], item: Item) -> Result<(), Leave> {
        for statement in block {
            self.steps += 1;
            match self.targets.is_empty() {
                _ if self.steps > MAX_STEPS => return Err(Leave::OutOfSteps),
                true => self.statement(statement, item)?,
                false => self.pass_over(statement),
            }
        }
        Ok(())
    }

    fn statement(&mut self, statement: &'a Statement, item: Item) -> Result<(), Leave> {
        match *statement {
            Statement::Let(value, operation) => {
                self.values[value.index()] = self.compute(value, operation, item);
            }
            Statement::Declare(variable, value) | Statement::Set(variable, value) => {
                self.variables[variable.index()] = self.values[value.index()];
            }
            Statement::Load(value, ref place) => self.values[value.index()] = self.load(place)?,
            Statement::Store(ref place, value) => self.store(place, value)?,
            Statement::Check(condition, _) if self.bits(condition) == Some(0) => {
                return Err(Leave::Fault);
            }
            Statement::Bound { index, length, .. } => {
                if (self.bits(index).zip(self.bits(length))).is_some_and(|(i, n)| i >= n) {
                    return Err(Leave::Fault);
                }
            }
            Statement::If {
                condition,
                ref then,
                ref otherwise,
            } => {
                let sources = self.values[condition.index()].sources;
                self.has_tested |= sources != 0;
                match self.bits(condition) {
                    Some(0) => self.block(otherwise, item)?,
                    Some(_) => self.block(then, item)?,
                    None if self.takes_all_branches => self.suppose(statement, item)?,
                    None => self.pass_over(statement),
                }
                if sources != 0 {
                    self.add_sources(statement, sources);
                }
            }
            Statement::Block(label, ref body) => {
                let ended = self.block(body, item);
                return self.arrive(label, ended);
            }
            Statement::Loop(label, ref body) => {
                let mut ended = (0..ITERATIONS).try_for_each(|_| self.block(body, item));
                while ended.is_ok() && self.targets.is_empty() && self.steps < self.loop_steps {
                    ended = self.block(body, item);
                }
                if ended.is_ok() {
                    self.has_cut_loops |= self.targets.is_empty();
                    self.pass_over(statement);
                }
                return self.arrive(label, ended);
            }
            Statement::Exit(label) => return Err(Leave::To(label)),
            Statement::Barrier(_) => self.barriers += 1,
            Statement::Atomic { ref place, .. } => self.is_changed[place.array.index()] = true,
            Statement::Shuffle { .. } | Statement::Check(..) | Statement::Fence => {}
        }
        Ok(())
    }

    /// Runs each arm of `branch`, and goes on as if neither had jumped.
    fn suppose(&mut self, branch: &'a Statement, item: Item) -> Result<(), Leave> {
        for arm in branch.blocks() {
            match self.block(arm, item) {
                Ok(()) | Err(Leave::To(_)) => self.pass_over(branch),
                Err(other) => return Err(other),
            }
            self.targets.clear();
        }
        Ok(())
    }

    /// Comes to the end of the block or the loop that has `label`.
    fn arrive(&mut self, label: Label, ended: Result<(), Leave>) -> Result<(), Leave> {
        self.targets.retain(|&target| target != label);
        match ended {
            Err(Leave::To(target)) if target == label => Ok(()),
            other => other,
        }
    }

    /// Allows for a statement that may run, in whole or in part, any number of times.
    fn pass_over(&mut self, statement: &Statement) {
        let mut inner_labels = Vec::new();
        walk(std::slice::from_ref(statement), &mut |inner| {
            self.steps += 1;
            match *inner {
                Statement::Declare(variable, _) | Statement::Set(variable, _) => {
                    self.variables[variable.index()].known = None;
                }
                Statement::Store(ref place, _) | Statement::Atomic { ref place, .. } => {
                    self.is_changed[place.array.index()] = true;
                }
                Statement::Block(label, _) | Statement::Loop(label, _) => inner_labels.push(label),
                Statement::Exit(label) if !inner_labels.iter().rev().any(|&own| own == label) => {
                    self.targets.push(label);
                }
                Statement::Barrier(_) => self.barriers += 1,
                _ => {}
            }
        });
    }

    /// What a branch may set is computed from its condition too.
    fn add_sources(&mut self, branch: &Statement, sources: Sources) {
        walk(std::slice::from_ref(branch), &mut |inner| {
            self.steps += 1;
            if let Statement::Set(variable, _) = inner {
                self.variables[variable.index()].sources |= sources;
            }
        });
    }

    fn bits(&self, value: ValueId) -> Option<u64> {
        self.values[value.index()].known.map(|known| known.bits)
    }

    fn compute(&mut self, value: ValueId, mut operation: Operation, item: Item) -> Value {
        let (ty, mut sources) = (self.kernel.values[value.index()], 0);
        operation.visit_operands(|operand| sources |= self.values[operand.index()].sources);
        if let Operation::Compare(Comparison::Less | Comparison::LessOrEqual, a, b) = operation
            && sources != 0
        {
            let bounds = [a, b]
                .map(|operand| self.values[operand.index()])
                .into_iter();
            let bounds = bounds.filter(|bound| bound.sources == 0);
            (self.bounds).extend(bounds.filter_map(|bound| Some((bound.known?, sources))));
        }
        let known = |bits| Some(Constant { ty, bits });
        let known = match operation {
            Operation::Get(variable) => return self.variables[variable.index()],
            Operation::Parameter { position, part } => known(self.memory.scalar(position, part)),
            Operation::Id(id, dimension) => known(item.id(self.groups, id, dimension)),
            Operation::WorkDim => known(self.groups.dimensions.into()),
            Operation::Length(array, axis) => {
                known(self.layouts[array.index()].shape[usize::from(axis)] as u64)
            }
            _ => evaluate(operation, ty, |operand| self.values[operand.index()].known),
        };
        Value { known, sources }
    }

    /// What an element holds before the launch, if that is known.
    fn initial(&self, place: &Place, offset: Option<isize>) -> Option<Constant> {
        let array = &self.kernel.arrays[place.array.index()];
        let (&Space::Parameter(position), true) = (&array.space, self.has_elements) else {
            return None;
        };
        let offset = offset? * array.element.parts() as isize + isize::from(place.part);
        let ty = array.element.part();
        let bits = self.memory.load(Cell {
            position,
            offset,
            ty,
        });
        Some(Constant { ty, bits })
    }

    fn load(&mut self, place: &'a Place) -> Result<Value, Leave> {
        let (element, offset) = self.locate(place)?;
        let initial = self.initial(place, offset);
        let is_local = matches!(
            self.kernel.arrays[place.array.index()].space,
            Space::Local(_)
        );
        if is_local || !self.is_written[place.array.index()] {
            return Ok(Value {
                known: initial,
                sources: 0,
            });
        }
        let uses = self.uses.entry((element, self.barriers)).or_default();
        // In a loop, one unknown index stands for many elements.
        if uses.source == 0 || offset.is_none() {
            uses.source = self.next_source;
            self.next_source = self.next_source.saturating_mul(2).min(LATER_SOURCES);
        }
        uses.is_input |= uses.stored.is_none();
        let known = match uses.stored {
            _ if self.is_changed[place.array.index()] => None,
            Some(stored) => stored.known,
            // After a barrier it may hold what any item of the group has stored.
            None => initial.filter(|_| self.barriers == 0),
        };
        Ok(Value {
            known,
            sources: uses.source,
        })
    }

    fn store(&mut self, place: &'a Place, id: ValueId) -> Result<(), Leave> {
        let ((element, offset), value) = (self.locate(place)?, self.values[id.index()]);
        self.is_changed[place.array.index()] |= offset.is_none();
        self.stored_sources |= value.sources;
        let initial = self.initial(place, offset).filter(|_| self.barriers == 0);
        let uses = self.uses.entry((element, self.barriers)).or_default();
        uses.stored = Some(value);
        uses.is_new = initial
            .zip(value.known)
            .is_some_and(|(old, new)| old != new);
        if !self.updates.has(place.array, id) {
            return Ok(());
        }
        let has_element = |sources: Sources| sources & uses.source & !LATER_SOURCES != 0;
        // As in `if x[i] > s[0] { s[0] = x[i] }`, where not any item may win.
        let is_extreme = |&(bound, sources): &(Constant, Sources)| {
            (value.known, value.sources) == (Some(bound), 0) && has_element(sources)
        };
        let kind = if has_element(value.sources) {
            Kind::FeedsBack
        } else if self.has_tested && !self.bounds.iter().rev().take(8).any(is_extreme) {
            Kind::Claims
        } else if uses.is_input && uses.is_new && value.sources != 0 {
            // As in a swap, which the second item would undo.
            Kind::FeedsBack
        } else {
            Kind::Replaces
        };
        uses.store = Some(Store {
            site: place.site,
            axes: place.indices.len(),
            value: value.known,
            kind: uses.store.map_or(kind, |last| kind.max(last.kind)),
        });
        Ok(())
    }

    /// The element at `place`, and its offset if the indices are known.
    fn locate(&self, place: &'a Place) -> Result<(Element<'a>, Option<isize>), Leave> {
        let layout = &self.layouts[place.array.index()];
        let element = |index| Element {
            array: place.array,
            index,
            part: place.part,
        };
        let (mut number, mut offset) = (0_u64, 0_isize);
        for (axis, &index) in place.indices.iter().enumerate() {
            let length = layout.shape[axis] as u64;
            match self.bits(index) {
                None => return Ok((element(Index::Unknown(&place.indices)), None)),
                Some(index) if index >= length => return Err(Leave::Fault),
                Some(index) => {
                    number = number.wrapping_mul(length).wrapping_add(index);
                    offset = offset.wrapping_add(layout.strides[axis].wrapping_mul(index as isize));
                }
            }
        }
        Ok((element(Index::Known(number)), Some(offset)))
    }
}
