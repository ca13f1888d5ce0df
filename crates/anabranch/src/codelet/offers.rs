//! Which of a codelet's variants a call may use, and why none if so.

use std::borrow::Cow;

use anabranch_engine::{Fault, Runtime};
use smallvec::SmallVec;

use super::{Codelet, Variant};
use crate::choice::{Footprint, Kinds, Places};
use crate::{Access, ErrorKind};

/// A variant that applies to a call, and where it may run.
pub(super) type Offer<'c, A, P> = (&'c Variant<A, P>, Places);

type Offers<'c, A, P> = SmallVec<[Offer<'c, A, P>; 8]>;

/// What one call asks of its codelet.
#[derive(Default)]
pub(crate) struct Demands {
    pub(crate) variant: Option<Cow<'static, str>>,
    pub(crate) workspace_limit: Option<usize>,
}

impl<A: Access, P> Codelet<A, P> {
    /// There is at least one.
    pub(super) fn offers(
        &self,
        (accesses, parameter): (&A, &P),
        (kinds, demands): (Kinds, Option<&Demands>),
        runtime: &Runtime,
    ) -> Result<Offers<'_, A, P>, Fault> {
        let kinds = kinds.and(self.terms.kinds);
        let wanted = demands.and_then(|demands| demands.variant.as_deref());
        let variants = match self.terms.admit(accesses, parameter) {
            true => &self.variants[..],
            false => &[],
        };
        let named = (variants.iter()).filter(|v| wanted.is_none_or(|name| name == v.name.as_str()));
        let applicable = named.filter(|v| v.terms.admit(accesses, parameter));
        let offers = applicable.map(|v| (&**v, kinds.and(v.terms.kinds).places(runtime)));
        let mut offers: Offers<A, P> = offers.filter(|offer| offer.1 != Places::NONE).collect();
        if offers.is_empty() {
            return Err(self.no_variant(wanted));
        }
        if runtime.is_deterministic() {
            offers.retain(|offer| self.repeats_exactly(offer.0));
            if offers.is_empty() {
                return Err(self.none_repeats());
            }
        }
        let limits = [
            self.workspace_limit,
            demands.and_then(|d| d.workspace_limit),
        ];
        if let Some(limit) = limits.into_iter().flatten().min() {
            let mut least = (usize::MAX, "");
            offers.retain(|&mut (variant, _)| {
                let workspace = variant
                    .terms
                    .workspace
                    .as_ref()
                    .or(self.terms.workspace.as_ref());
                let bytes = workspace.map_or(0, |bytes| bytes(accesses, parameter));
                if bytes <= least.0 {
                    least = (bytes, variant.name.as_str());
                }
                bytes <= limit
            });
            if offers.is_empty() {
                return Err(self.none_fits(limit, least));
            }
        }
        Ok(offers)
    }

    /// Moves the default network's choice to the front.
    pub(super) fn prefer(
        &self,
        offers: &mut [Offer<'_, A, P>],
        call: &Footprint,
        runtime: &Runtime,
    ) {
        let forecast = (self.guide).forecast(runtime, (self.subject(), 1), &call.values());
        let names = offers.iter().map(|offer| offer.0.name.as_str());
        if let Some(fastest) = forecast.and_then(|forecast| forecast.fastest(names)) {
            offers[..=fastest].rotate_right(1);
        }
    }

    pub(super) fn repeats_exactly(&self, variant: &Variant<A, P>) -> bool {
        self.terms.is_deterministic && variant.terms.is_deterministic
    }

    #[cold]
    pub(super) fn no_variant(&self, wanted: Option<&str>) -> Fault {
        let (codelet, names) = (self.name(), self.variants().collect::<Vec<_>>());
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
            self.name()
        );
        Fault::new(ErrorKind::Nondeterministic, message)
    }

    #[cold]
    fn none_fits(&self, limit: usize, (least, variant): (usize, &str)) -> Fault {
        let message = format!(
            "cannot run: the workspace limit is {limit} bytes, and {:?} needs at least {least}, \
             for its variant {variant:?}",
            self.name()
        );
        Fault::new(ErrorKind::OutOfMemory, message)
    }
}
