//! Turns a launch whose items update a reduction's array into one whose slots have copies of it.

use std::sync::Arc;

use anabranch_base::ElementType;
use anabranch_engine::{ErrorKind, Failure, Stage};
use anabranch_kernel::ir::Binary;
use anabranch_kernel::launch::Groups;
use anabranch_kernel::passes::{Reduction, Varying};
use smallvec::SmallVec;

use super::{Argument, Extent, Kernel, Parameter};
use crate::Result;

/// A group's copies have at most this many elements, or as many as the launch has items.
const MOST_IN_A_GROUP: u64 = 1 << 24;

/// What has been made of a kernel for one kind of launch.
pub(super) struct Derived {
    parameters: Box<[Parameter]>,
    operators: Box<[(usize, &'static str)]>,
    grouped: bool,
    varying: Varying,
    made: Result<Option<(Reduction, Arc<Kernel>)>>,
}

/// A launch to run in place of another. See `docs/kernel-reductions.md`.
pub struct Slots {
    /// It has the original's name.
    pub kernel: Arc<Kernel>,
    /// Its items are the slots.
    pub extent: Extent,
    /// For each array that has copies: its position, and the lengths of an axis before its own and of
    /// one after them. The caller fills the copies with the identity, and combines them afterwards.
    pub copies: SmallVec<[(usize, [usize; 2]); 2]>,
    numbers: [u64; 10],
}

pub(super) fn operator_named(name: &str) -> Binary {
    match name {
        "add" => Binary::Add,
        "mul" => Binary::Multiply,
        "min" => Binary::Min,
        "max" => Binary::Max,
        "and" => Binary::And,
        _ => Binary::Or,
    }
}

impl Slots {
    /// The arguments that follow the original's.
    pub fn numbers<M>(&self) -> impl Iterator<Item = Argument<M>> + use<M> {
        self.numbers.into_iter().map(|number| Argument::Number {
            element: ElementType::U64,
            bits: [number, 0],
        })
    }
}

impl Kernel {
    /// What to run, unless the launch needs no copies or is not valid. `operators` has the position
    /// of each array that is reduced, and "add", "mul", "min", "max", "and" or "or".
    pub fn slots<M>(
        &self,
        extent: Extent,
        arguments: &[Argument<M>],
        operators: &[(usize, &'static str)],
    ) -> Result<Option<Slots>> {
        let Some(grid) = (extent.grid().ok()).filter(|grid| !grid.global_size().contains(&0))
        else {
            return Ok(None);
        };
        let (groups, grouped) = (Groups::from(grid), extent.is_grouped());
        let varying = Varying::of(&groups);
        let parameters = || arguments.iter().map(|argument| argument.parameter(false));
        let derived = self.reductions.find_or_add(
            |known| {
                (known.grouped, known.varying, &*known.operators) == (grouped, varying, operators)
                    && parameters().eq(known.parameters.iter().copied())
            },
            || {
                let parameters: Box<[_]> = parameters().collect();
                Derived {
                    made: self.derive(&parameters, grouped, operators, varying),
                    parameters,
                    operators: operators.into(),
                    grouped,
                    varying,
                }
            },
        );
        let Some((reduction, kernel)) = derived.made.as_ref().map_err(Clone::clone)? else {
            return Ok(None);
        };
        let size_of = |position: usize| {
            let array = arguments[position].expect_array();
            (array.bytes() / array.element.size()) as u64
        };
        let teams = reduction.teams(&groups, extent.origin().unwrap_or_default(), size_of);
        let mut copies = SmallVec::new();
        for &(position, by_lane) in &reduction.copied {
            let (lanes, size) = (if by_lane { teams.lanes } else { 1 }, size_of(position));
            let most = MOST_IN_A_GROUP.max(grid.global_size().iter().product());
            if grouped && size.saturating_mul(lanes) > most.max(size) {
                return Err(self.invalid(format_args!(
                    "each of a group's {lanes} items would need a copy of the {size} elements that \
                     it reduces: launch it by `forall`, or use smaller groups"
                )));
            }
            copies.push((position, [teams.count, lanes].map(|n| n as usize)));
        }
        Ok(Some(Slots {
            kernel: kernel.clone(),
            extent: match grouped {
                true => Extent::groups(&[teams.count as usize], &groups.size.map(|n| n as usize)),
                false => Extent::items(&[teams.lanes, teams.count].map(|n| n as usize)),
            },
            copies,
            numbers: teams.numbers,
        }))
    }

    fn derive(
        &self,
        parameters: &[Parameter],
        grouped: bool,
        operators: &[(usize, &str)],
        varying: Varying,
    ) -> Result<Option<(Reduction, Arc<Self>)>> {
        // The launch itself says what is wrong with such a kernel, and runs a user's own source.
        let Ok(kernel) = self.specialise(parameters, grouped) else {
            return Ok(None);
        };
        let operators = operators.iter();
        let operators = Vec::from_iter(operators.map(|&(at, name)| (at, operator_named(name))));
        let reduction = Reduction::of(&kernel, &operators, varying).map_err(|misuse| {
            Failure::new(ErrorKind::Hazard, Stage::Invalid, misuse).of_kernel(self.name())
        })?;
        Ok(reduction.map(|reduction| {
            let kernel = Arc::new(Self::from_ir(reduction.kernel.clone()));
            (reduction, kernel)
        }))
    }
}
