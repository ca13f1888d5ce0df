//! Which of a codelet's variants a call may use, and why none if so.

use anabranch_engine::{ErrorKind, Fault, Runtime};
use smallvec::SmallVec;

use super::{Call, Codelet};
use crate::choice::Places;
use crate::{Footprint, Options};

/// A variant that applies to a call, and where it may run.
#[derive(Clone, Copy)]
pub(super) struct Applicable {
    pub(super) variant: usize,
    pub(super) places: Places,
}

impl Codelet {
    /// There is at least one.
    pub(super) fn applicable(
        &self,
        call: &dyn Call,
        options: &Options,
        runtime: &Runtime,
    ) -> Result<SmallVec<[Applicable; 8]>, Fault> {
        let (kinds, demands) = (options.usable_kinds(), options.demands());
        let wanted = demands.and_then(|demands| demands.variant.as_deref());
        let mut found = SmallVec::<[Applicable; 8]>::new();
        let variants = if call.applies(None) {
            &self.variants[..]
        } else {
            &[]
        };
        for (variant, each) in variants.iter().enumerate() {
            if wanted.is_none_or(|name| name == each.name.as_str())
                && call.applies(Some(variant))
                && let places = kinds.and(each.kinds).places(runtime)
                && let places = if each.uses_blas {
                    places.with_blas(runtime)
                } else {
                    places
                }
                && places != Places::NONE
            {
                found.push(Applicable { variant, places });
            }
        }
        if found.is_empty() {
            return Err(self.no_variant(wanted));
        }
        if runtime.is_deterministic() {
            found.retain(|one| self.variants[one.variant].is_deterministic);
            if found.is_empty() {
                return Err(self.none_repeats());
            }
        }
        let limits = [
            self.workspace_limit,
            demands.and_then(|d| d.workspace_limit),
        ];
        if let Some(limit) = limits.into_iter().flatten().min() {
            let (mut least, mut thriftiest) = (usize::MAX, 0);
            found.retain(|&mut Applicable { variant, .. }| {
                let bytes = call.workspace(variant);
                if bytes <= least {
                    (least, thriftiest) = (bytes, variant);
                }
                bytes <= limit
            });
            if found.is_empty() {
                return Err(self.none_fits(limit, least, thriftiest));
            }
        }
        Ok(found)
    }

    /// Moves the default network's choice to the front.
    pub(super) fn prefer(&self, found: &mut [Applicable], call: &Footprint, runtime: &Runtime) {
        let forecast = (self.guide).forecast(runtime, self.model_name(), None, 1, &call.values());
        let names = (found.iter()).map(|one| self.variants[one.variant].name.as_str());
        if let Some(fastest) = forecast.and_then(|forecast| forecast.fastest(names)) {
            found[..=fastest].rotate_right(1);
        }
    }

    #[cold]
    pub(super) fn no_variant(&self, wanted: Option<&str>) -> Fault {
        let (codelet, names) = (self.name.as_str(), Vec::from_iter(self.variant_names()));
        let problem = match wanted {
            None => format!("no variant of {codelet:?} applies and has a worker, out of {names:?}"),
            Some(name) if names.contains(&name) => {
                format!("the variant {name:?} of {codelet:?} does not apply, or has no worker")
            }
            Some(name) => format!("{codelet:?} has no variant {name:?}, only {names:?}"),
        };
        Fault::new(ErrorKind::NoWorker, format!("cannot run: {problem}"))
    }

    #[cold]
    fn none_repeats(&self) -> Fault {
        let message = format!(
            "cannot run: the runtime is deterministic, and no variant of {:?} that it may use is",
            self.name.as_str()
        );
        Fault::new(ErrorKind::Nondeterministic, message)
    }

    #[cold]
    fn none_fits(&self, limit: usize, least: usize, variant: usize) -> Fault {
        let (codelet, variant) = (self.name.as_str(), self.variants[variant].name.as_str());
        let message = format!(
            "cannot run: the workspace limit is {limit} bytes, and {codelet:?} needs at least \
             {least}, for its variant {variant:?}"
        );
        Fault::new(ErrorKind::OutOfMemory, message)
    }
}
