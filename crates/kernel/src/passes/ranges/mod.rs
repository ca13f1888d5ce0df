//! Range analysis: what the numbers of a launch say of its kernel's integers.
//!
//! A launch's sizes, lengths and integer arguments are known before it starts, and so most indices
//! can be checked once, on the host, for all of its items. [`Analysis::prove`] does that, and
//! [`finish`](super::finish) leaves out of the code what a [`Proof`] has settled.

mod interval;
mod solve;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use crate::ir::{
    Binary, Counted, Kernel, Label, Operation, Place, SiteId, Space, Statement, ValueId,
    VariableId, walk,
};
use crate::launch::{Grid, Groups, MAX_GROUP_SIZE};
use crate::{Constant, ParameterType, PartType, Type};
use interval::Interval;
use solve::Solver;

/// A loop of fewer turns would leave most lanes idle.
const SHORT_LOOP: i128 = 8;

/// What the analysis needs of a launch's arguments, by their positions.
pub trait Arguments {
    /// The bits of a scalar.
    fn scalar(&self, position: usize) -> u64;

    /// The shape of an array.
    fn shape(&self, position: usize) -> &[usize];
}

/// A kernel, prepared for the analysis of its launches.
#[derive(Debug)]
pub struct Analysis {
    kernel: Kernel,
    /// How each integer that an index, a check or a branch depends on is computed.
    operations: Vec<Option<Operation>>,
    /// For each parameter, whether it is such an integer.
    scalars: Vec<bool>,
    /// The counted loops, by the value that says whether each is done.
    loops: HashMap<ValueId, (Label, Counted)>,
}

/// Something that may happen in a launch, and that its code has to allow for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Doubt {
    /// An index of an access is out of bounds for this axis.
    Index(SiteId, u8),
    /// A check or a bound fails.
    Check(SiteId),
    /// An operand of this value is negative.
    Negative(ValueId),
    /// This value needs more than 32 bits, or its operands do.
    Wide(ValueId),
    /// Likewise.
    WideVariable(VariableId),
}

/// What cannot happen in a launch: all but its doubts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof {
    pub(super) doubts: BTreeSet<Doubt>,
    /// The counted loops that may have more than a few turns.
    pub(super) long_loops: BTreeSet<Label>,
}

/// The indices that some items may use along each axis of an array. A box may hold more than they
/// touch, and leaves out what is beyond the array.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Touched {
    /// `None` if they read nothing.
    pub read: Option<Vec<Range<u64>>>,
    /// `None` if they write nothing.
    pub written: Option<Vec<Range<u64>>>,
}

/// The intervals that the analysis starts from.
struct Inputs {
    /// Along each dimension: the number of groups, the size of one, and those that run.
    count: [Interval; 3],
    size: [Interval; 3],
    groups: [Interval; 3],
    scalars: Vec<Interval>,
    /// For each array and axis.
    lengths: Vec<Vec<Interval>>,
}

impl Analysis {
    /// Prepares for launches of `kernel`.
    pub fn new(kernel: &Kernel) -> Self {
        let kernel = kernel.clone();
        let mut defined = vec![None; kernel.values.len()];
        let mut assigned = vec![Vec::new(); kernel.variables.len()];
        let (mut pending, mut loops) = (Vec::new(), HashMap::new());
        walk(&kernel.body, &mut |statement| match *statement {
            Statement::Let(value, operation) => defined[value.index()] = Some(operation),
            Statement::Declare(variable, value) | Statement::Set(variable, value) => {
                assigned[variable.index()].push(value);
            }
            Statement::Check(..) | Statement::Bound { .. } | Statement::If { .. } => {
                pending.extend(statement.operands());
            }
            Statement::Loop(label, ref body) => {
                loops.extend(Counted::of(label, body).map(|found| (found.is_done, (label, found))));
            }
            _ => pending.extend(
                statement
                    .place()
                    .into_iter()
                    .flat_map(Place::checked)
                    .map(|it| it.1),
            ),
        });
        let mut operations = vec![None; kernel.values.len()];
        let mut scalars = vec![false; kernel.signature.parameters.len()];
        while let Some(value) = pending.pop() {
            let v = value.index();
            let Some(mut operation) = defined[v].take().filter(|_| !kernel.values[v].is_float())
            else {
                continue;
            };
            operations[v] = Some(operation);
            operation.visit_operands(|operand| pending.push(*operand));
            match operation {
                Operation::Get(variable) => pending.append(&mut assigned[variable.index()]),
                Operation::Parameter { position, .. } => scalars[position] = true,
                _ => {}
            }
        }
        Self {
            kernel,
            operations,
            scalars,
            loops,
        }
    }

    /// The kernel whose values and sites a [`Proof`] speaks of.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// Whether a proof depends on the scalar at `position`.
    #[inline]
    pub fn uses_scalar(&self, position: usize) -> bool {
        self.scalars[position]
    }

    /// Whether `value` has an interval of its own.
    pub(super) fn follows(&self, value: ValueId) -> bool {
        self.operations[value.index()].is_some()
    }

    /// Whether `value` is the constant `false`.
    pub(super) fn is_false(&self, value: ValueId) -> bool {
        self.operations[value.index()] == Some(Operation::Constant(Constant::new(Type::Bool, 0)))
    }

    /// What holds in a launch with at least one item.
    pub fn prove(&self, grid: &Grid, arguments: &dyn Arguments) -> Proof {
        self.prove_from(&self.inputs(Some((grid, arguments))))
    }

    /// What holds in every launch.
    pub fn prove_for_all(&self) -> Proof {
        self.prove_from(&self.inputs(None))
    }

    /// For each parameter, the boxes that some of a launch's items touch. `part` has a range of groups
    /// along each dimension, or of items if the launch is not by groups.
    pub fn touched(
        &self,
        grid: &Grid,
        arguments: &dyn Arguments,
        part: &[Range<u64>; 3],
    ) -> Vec<Touched> {
        let mut touched = vec![Touched::default(); self.scalars.len()];
        if part.iter().any(Range::is_empty) {
            return touched;
        }
        let groups = part
            .clone()
            .map(|range| Interval::new(range.start.into(), i128::from(range.end) - 1));
        let inputs = Inputs {
            groups,
            ..self.inputs(Some((grid, arguments)))
        };
        Solver::run(self, &inputs, &mut |solver, statement| {
            let Some(place) = statement.place() else {
                return;
            };
            let Space::Parameter(position) = self.kernel.arrays[place.array.index()].space else {
                return;
            };
            let within = |(&index, length): (&ValueId, &Interval)| {
                let used = solver.of(index).meet(Interval::new(0, length.high - 1));
                (!used.is_empty()).then(|| used.low as u64..used.high as u64 + 1)
            };
            let axes = place
                .indices
                .iter()
                .zip(&inputs.lengths[place.array.index()]);
            let Some(used) = axes.map(within).collect::<Option<Vec<_>>>() else {
                return;
            };
            let Touched { read, written } = &mut touched[position];
            let boxes = match statement {
                Statement::Load(..) => vec![read],
                Statement::Store(..) => vec![written],
                _ => vec![read, written],
            };
            for known in boxes {
                for (all, one) in known
                    .get_or_insert_with(|| used.clone())
                    .iter_mut()
                    .zip(&used)
                {
                    *all = all.start.min(one.start)..all.end.max(one.end);
                }
            }
        });
        touched
    }

    fn inputs(&self, launch: Option<(&Grid, &dyn Arguments)>) -> Inputs {
        let (any, exactly) = (Interval::new(0, i64::MAX.into()), |n: u64| {
            Interval::only(n.into())
        });
        let parameters = &self.kernel.signature.parameters;
        let (count, size) = match launch.map(|(grid, _)| Groups::from(grid)) {
            Some(Groups { count, size, .. }) => (count.map(exactly), size.map(exactly)),
            None => {
                let most = if self.kernel.signature.grouped {
                    MAX_GROUP_SIZE
                } else {
                    1
                };
                (
                    [Interval::new(1, any.high); 3],
                    [Interval::new(1, most.into()); 3],
                )
            }
        };
        let scalar = |(position, parameter): (usize, &ParameterType)| match (parameter, launch) {
            (ParameterType::Scalar(element), Some((_, arguments))) if self.scalars[position] => {
                Interval::of(Constant::new(element.part(), arguments.scalar(position)))
            }
            (ParameterType::Scalar(element), _) => Interval::all(element.part()),
            _ => Interval::EMPTY,
        };
        let fixed = |shape: &[usize]| shape.iter().map(|&length| exactly(length as u64)).collect();
        let lengths = self
            .kernel
            .arrays
            .iter()
            .map(|array| match (&array.space, launch) {
                (Space::Shared(shape) | Space::Local(shape), _) => fixed(shape),
                (&Space::Parameter(position), Some((_, arguments))) => {
                    fixed(arguments.shape(position))
                }
                (&Space::Parameter(position), None) => match parameters[position] {
                    ParameterType::Array { axes, .. } => vec![any; axes],
                    ParameterType::Scalar(_) => Vec::new(),
                },
            });
        Inputs {
            count,
            size,
            groups: count.map(|count| Interval::new(0, count.high - 1)),
            scalars: parameters.iter().enumerate().map(scalar).collect(),
            lengths: lengths.collect(),
        }
    }

    fn prove_from(&self, inputs: &Inputs) -> Proof {
        let (mut doubts, mut long_loops) = (BTreeSet::new(), BTreeSet::new());
        let is_wide = |solver: &mut Solver, value: ValueId| {
            !solver.of(value).is_within(Interval::all(Type::I32))
        };
        Solver::run(self, inputs, &mut |solver, statement| {
            let mut doubt = |doubt, may_happen: bool| may_happen && doubts.insert(doubt);
            match *statement {
                Statement::Let(value, operation) => {
                    doubt(Doubt::Wide(value), is_wide(solver, value));
                    if let Operation::Binary(_, a, b) | Operation::Compare(_, a, b) = operation {
                        doubt(Doubt::Wide(value), is_wide(solver, a) || is_wide(solver, b));
                    }
                    if let Operation::Binary(
                        Binary::FromEnd | Binary::FloorDivide | Binary::Modulo,
                        a,
                        b,
                    ) = operation
                    {
                        doubt(
                            Doubt::Negative(value),
                            solver.of(a).low < 0 || solver.of(b).low < 0,
                        );
                    }
                    // A lifted loop has its own estimates, and a variant for each set of short loops would
                    // keep the compiler busy.
                    if let Some(&(label, Counted { now, end, .. })) = self.loops.get(&value)
                        && self.kernel.lifted.is_none()
                        && solver.of(end).high - solver.of(now).low >= SHORT_LOOP
                    {
                        long_loops.insert(label);
                    }
                }
                Statement::Declare(variable, value) | Statement::Set(variable, value) => {
                    doubt(Doubt::WideVariable(variable), is_wide(solver, value));
                }
                Statement::Check(condition, site) => {
                    doubt(Doubt::Check(site), solver.of(condition).low == 0);
                }
                Statement::Bound {
                    index,
                    length,
                    site,
                } => {
                    doubt(
                        Doubt::Check(site),
                        solver.of(index).high >= solver.of(length).low,
                    );
                }
                _ => {
                    let Some(place) = statement.place() else {
                        return;
                    };
                    let lengths = &inputs.lengths[place.array.index()];
                    for (axis, index) in place.checked() {
                        doubt(
                            Doubt::Index(place.site, axis as u8),
                            solver.of(index).high >= lengths[axis].low,
                        );
                    }
                }
            }
        });
        Proof { doubts, long_loops }
    }
}

impl Proof {
    /// Whether code that relies on this is right for the launch that gave `other`.
    pub fn covers(&self, other: &Self) -> bool {
        self.doubts.is_superset(&other.doubts)
    }

    /// Whether both find the same loops short, so that the same code is the fastest.
    pub fn has_loops_of(&self, other: &Self) -> bool {
        self.long_loops == other.long_loops
    }

    /// Makes it cover `other` too.
    pub fn widen(&mut self, other: &Self) {
        self.doubts.extend(&other.doubts);
    }

    /// Drops what only a GPU's code depends on.
    pub fn for_host(mut self) -> Self {
        (self.doubts).retain(|doubt| !matches!(doubt, Doubt::Wide(_) | Doubt::WideVariable(_)));
        self
    }

    /// Drops what only the CPU's code depends on.
    pub fn for_device(mut self) -> Self {
        self.long_loops.clear();
        self
    }
}
