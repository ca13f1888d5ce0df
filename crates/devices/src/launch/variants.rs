//! The code of one specialised kernel, in as many variants as its launches need.
//!
//! A launch's sizes, lengths and integers prove most of its checks needless, and a variant leaves those
//! out. It serves every later launch that proves as much. One that proves less gets a variant which
//! covers both, so few kernels need more than two, and the last covers all launches.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, RwLock};
use std::time::Instant;

use anabranch_engine::{DeviceKind, Runtime};
use anabranch_kernel::ir::{self, Assumptions, Statement};
use anabranch_kernel::launch::{Grid, Groups};
use anabranch_kernel::passes::{self, Analysis, Proof};
use smallvec::SmallVec;

use super::executable::Executable;
use super::{Argument, Array, Device};
use crate::{Result, lock};

/// After so many, a launch that none of them suits takes the code for all launches.
const MOST_VARIANTS: usize = 12;
/// How many launches are remembered, so that their like need no analysis.
const REMEMBERED: usize = 32;
/// After so many analyses that took a good share of the time since the last, a tiny launch gets none.
const MOST_COSTLY_ANALYSES: u32 = 4096;
/// The most items of a launch that counts as tiny.
const TINY: u64 = 1 << 12;

/// All that the choice of a variant depends on.
type Key = SmallVec<[u64; 32]>;

pub(super) struct Variants {
    analysis: Analysis,
    device: Device,
    has_loops: bool,
    lane_dimension: usize,
    /// The last two are for all launches: those that are not narrow, and those that are.
    built: [OnceLock<Variant>; MOST_VARIANTS + 2],
    /// Nothing waits for these two locks, which a child of `fork` may find held for good.
    remembered: RwLock<Vec<(Key, usize)>>,
    last_analysis: Mutex<Instant>,
    costly_analyses: AtomicU32,
    building: Mutex<()>,
}

struct Variant {
    proof: Proof,
    assumptions: Assumptions,
    executable: Arc<Executable>,
}

/// A launch with at least one item.
pub(super) struct Numbers<'a, M> {
    pub grid: &'a Grid,
    pub arguments: &'a [Argument<M>],
    /// The parameters that follow the arguments, in a kernel that takes an origin.
    pub origin: [u64; 3],
    /// Whether the arrays are on a device already. Otherwise they will be packed, if they go to one.
    pub is_on_device: bool,
}

impl<M> Numbers<'_, M> {
    /// Whether every offset into its arrays on a device fits 32 bits.
    #[inline]
    fn has_small_arrays(&self) -> bool {
        let size = |array: &Array<M>| match self.is_on_device {
            true => array.span(),
            false => (array.bytes() / array.element.size()) as u64,
        };
        let arrays = self.arguments.iter().filter_map(Argument::array);
        arrays.map(size).all(|size| size < Assumptions::SMALL)
    }
}

impl<M> passes::Arguments for Numbers<'_, M> {
    fn scalar(&self, position: usize) -> u64 {
        match self.arguments.get(position) {
            Some(number) => number.expect_bits()[0],
            None => self.origin[position - self.arguments.len()],
        }
    }

    fn shape(&self, position: usize) -> &[usize] {
        self.arguments[position].expect_array().shape()
    }
}

impl Variants {
    pub fn new(kernel: &ir::Kernel, device: Device) -> Self {
        Self {
            analysis: Analysis::new(kernel),
            device,
            has_loops: ir::any(&kernel.body, |statement| {
                matches!(statement, Statement::Loop(..))
            }),
            lane_dimension: kernel.lane_dimension(),
            built: Default::default(),
            remembered: RwLock::default(),
            last_analysis: Mutex::new(Instant::now()),
            costly_analyses: AtomicU32::new(0),
            building: Mutex::new(()),
        }
    }

    /// The code for a launch, which is built now if no earlier launch's will do.
    #[inline]
    pub fn get<M>(&self, runtime: &Runtime, launch: &Numbers<M>) -> Result<&Arc<Executable>> {
        let key = self.key(launch);
        let remembered = self.remembered.try_read().ok();
        let known = remembered.and_then(|all| Some(all.iter().rfind(|one| one.0 == key)?.1));
        let position = match known {
            Some(position) => position,
            None => self.choose(runtime, launch, key)?,
        };
        Ok(&self.built[position].get().expect("it was built").executable)
    }

    /// The IR that a launch runs, if it is the first.
    pub fn finished<M>(&self, launch: &Numbers<M>) -> ir::Kernel {
        passes::finish(&self.analysis, &self.prove(launch), self.assume(launch))
    }

    #[inline]
    fn key<M>(&self, launch: &Numbers<M>) -> Key {
        let Groups {
            dimensions,
            count,
            size,
        } = launch.grid.into();
        let mut key = Key::from_slice([count, size, launch.origin].as_flattened());
        let is_wide = self.device.kind() != DeviceKind::Cpu && !launch.has_small_arrays();
        key.push(u64::from(dimensions) | u64::from(is_wide) << 8);
        for (position, argument) in launch.arguments.iter().enumerate() {
            match argument {
                Argument::Array(array) => array
                    .shape()
                    .iter()
                    .for_each(|&length| key.push(length as u64)),
                Argument::Number { bits, .. } if self.analysis.uses_scalar(position) => {
                    key.push(bits[0])
                }
                Argument::Number { .. } => {}
            }
        }
        key
    }

    #[cold]
    fn choose<M>(&self, runtime: &Runtime, launch: &Numbers<M>, key: Key) -> Result<usize> {
        let mut assumptions = self.assume(launch);
        let is_hurried = self.costly_analyses.load(Relaxed) >= MOST_COSTLY_ANALYSES
            && launch.grid.global_size().iter().product::<u64>() <= TINY;
        let has_proof = self.device != Device::Checker && !is_hurried;
        let mut proof = has_proof.then(|| self.timed(|| self.prove(launch)));
        let find = |proof: &Option<Proof>| {
            let suits = |built: &OnceLock<Variant>| {
                (built.get().zip(proof.as_ref())).is_none_or(|(known, proof)| {
                    known.assumptions == assumptions
                        && known.proof.has_loops_of(proof)
                        && known.proof.covers(proof)
                })
            };
            let own = proof
                .as_ref()
                .and_then(|_| self.built[..MOST_VARIANTS].iter().position(suits));
            own.unwrap_or(MOST_VARIANTS + usize::from(assumptions.is_narrow))
        };
        let mut position = find(&proof);
        if self.built[position].get().is_none() {
            // A signal's handler may launch this kernel on the thread that is building it.
            let was_building = IS_BUILDING.replace(true);
            let alone = (!was_building).then(|| lock(&self.building));
            position = find(&proof);
            if position >= MOST_VARIANTS {
                let is_narrow = assumptions.is_narrow;
                (proof, assumptions) = (
                    None,
                    Assumptions {
                        is_narrow,
                        ..Assumptions::default()
                    },
                );
            }
            let built = self.build(runtime, position, proof.clone(), assumptions.clone());
            drop(alone);
            IS_BUILDING.set(was_building);
            // Then such a handler has taken the place, with code for another launch.
            if !built? && position < MOST_VARIANTS {
                return self.choose(runtime, launch, key);
            }
        } else if position < MOST_VARIANTS && find(&proof) != position {
            // Another thread has just filled the place that was free.
            return self.choose(runtime, launch, key);
        }
        if let Ok(mut remembered) = self.remembered.try_write() {
            if remembered.len() == REMEMBERED {
                remembered.remove(0);
            }
            remembered.push((key, position));
        }
        Ok(position)
    }

    /// Says whether the variant at `position` is now this one.
    fn build(
        &self,
        runtime: &Runtime,
        position: usize,
        proof: Option<Proof>,
        assumptions: Assumptions,
    ) -> Result<bool> {
        if self.built[position].get().is_some() {
            return Ok(false);
        }
        let mut proof = proof.unwrap_or_else(|| self.analysis.prove_for_all());
        let earlier = self.built[..MOST_VARIANTS].iter().filter_map(OnceLock::get);
        earlier.for_each(|earlier| proof.widen(&earlier.proof));
        let kernel = match self.device {
            // The checker is the oracle, so it relies on no pass that it could not tell from the source.
            Device::Checker => passes::expand_maths(self.analysis.kernel()).into_owned(),
            _ => passes::finish(&self.analysis, &proof, assumptions.clone()),
        };
        let executable = Arc::new(Executable::from_ir(kernel, self.device, runtime)?);
        Ok(self.built[position]
            .set(Variant {
                proof,
                assumptions,
                executable,
            })
            .is_ok())
    }

    /// A loop of tiny launches that all differ would spend most of its time on their analyses.
    fn timed(&self, analyse: impl FnOnce() -> Proof) -> Proof {
        let (start, proof, end) = (Instant::now(), analyse(), Instant::now());
        if let Ok(mut last) = self.last_analysis.try_lock() {
            let is_costly = end - std::mem::replace(&mut *last, end) < 4 * (end - start);
            self.costly_analyses.fetch_add(is_costly.into(), Relaxed);
        }
        proof
    }

    fn prove<M>(&self, launch: &Numbers<M>) -> Proof {
        let proof = self.analysis.prove(launch.grid, launch);
        match self.device.kind() {
            DeviceKind::Cpu => proof.for_host(),
            _ => proof.for_device(),
        }
    }

    fn assume<M>(&self, launch: &Numbers<M>) -> Assumptions {
        let (
            Groups {
                dimensions,
                count,
                size,
            },
            items,
        ) = (launch.grid.into(), launch.grid.global_size());
        let grouped = matches!(launch.grid, Grid::Groups { .. });
        if self.device.kind() == DeviceKind::Cpu {
            let neighbours = if grouped {
                size[0]
            } else {
                count[self.lane_dimension]
            };
            let may_last = self.has_loops || items.iter().product::<u64>() > TINY;
            let is_narrow = self.device == Device::Cpu && neighbours <= 2 && may_last;
            return Assumptions {
                is_narrow,
                ..Assumptions::default()
            };
        }
        // A broadcast axis takes no room, but its indices count too.
        let lengths = launch.arguments.iter().filter_map(Argument::array);
        let mut sizes = (lengths.flat_map(Array::shape).map(|&length| length as u64)).chain(items);
        Assumptions {
            group_size: grouped.then_some(size),
            dimensions: (!grouped).then_some(dimensions),
            is_small: launch.has_small_arrays() && sizes.all(|size| size < Assumptions::SMALL),
            ..Assumptions::default()
        }
    }
}

thread_local! {
    static IS_BUILDING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}
