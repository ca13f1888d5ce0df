//! When to run something that is not known to be the best.
//!
//! The first trials of an entry are free. Later ones are earned: each task that goes to a rival
//! adds a fraction of a trial, such that trials take a fixed share of the rivals' time. An entry
//! that is not calibrated shares its credit with the rest of its model, since its shape may never
//! come again.
//!
//! An entry with a network's prior gets free trials only if it could win and its footprint repeats.

use std::sync::atomic::Ordering::Relaxed;

use crate::atomic::AtomicF64;
use crate::entry::Entry;
use crate::history::CALIBRATED;
use crate::prior::Prior;
use crate::recent::DISTINCT;
use crate::regression::Guess;

/// The share of the rivals' time that goes to checking a known loser.
const RETRY_SHARE: f64 = 0.01;
/// The share that goes to an open question, once the model has had its free trials.
const CALIBRATION_SHARE: f64 = 0.02;
/// The timings that a model gets for free, over all its entries.
const FREE_TIMINGS: u64 = 8 * CALIBRATED;
/// A first run is often cold, so it never decides alone.
const LEAST_TRIALS: u64 = 2;
/// Calibration ends early for what is this many times slower, and has lost `PATIENCE_SECONDS`.
const HOPELESS: f64 = 3.0;
/// More than the few slow runs of a device that is waking up.
const PATIENCE_SECONDS: f64 = 0.5;
/// A regression with at most this spread takes the place of measuring.
const ACCURATE: f64 = 0.1;
/// With a prior, a variant's first run earns it a second if it is within this factor of the best.
const COLD: f64 = 2.0;
/// With a prior, calibration goes on for a variant within this factor of the best.
const CLOSE: f64 = 1.25;

enum Trial<'a> {
    Free,
    /// Due when `credit` reaches 1. Passing the entry over adds `step`.
    Earned {
        credit: &'a AtomicF64,
        step: f64,
    },
}

/// Whether `candidate` should get the next task, although its best rival is predicted to take
/// `best_seconds`. Asking commits to nothing: follow it with [`Entry::trying`] or
/// [`Entry::passed_over`].
pub fn should_try(candidate: &Entry, best_seconds: Option<f64>) -> bool {
    let Some(best) = best_seconds else {
        let accurate = || candidate.guess().is_some_and(|g| is_accurate(&g));
        return candidate.tried() < LEAST_TRIALS && candidate.prior.is_none() && !accurate();
    };
    match candidate.next_trial(best) {
        Trial::Free => true,
        Trial::Earned { credit, step } => {
            let due = credit.get() + step >= 1.0;
            if due && std::ptr::eq(credit, &candidate.model.credit) {
                candidate.history.offered.store(true, Relaxed);
            }
            due
        }
    }
}

fn is_accurate(guess: &Guess) -> bool {
    guess.trusted && guess.spread <= ACCURATE
}

impl Entry {
    /// Notes that a task was placed here because [`should_try`] said so. Until it is recorded it
    /// counts as a trial, so that a burst of tasks does not all go to an unknown device.
    pub fn trying(&self) {
        self.history.pending.fetch_add(1, Relaxed);
        self.spend_credit();
    }

    /// Notes that a task went to a rival, which is predicted to take `best_seconds`.
    pub fn passed_over(&self, best_seconds: f64) {
        if let Some(prior) = &self.prior {
            prior.pass_over(LEAST_TRIALS);
        }
        if let Trial::Earned { credit, step } = self.next_trial(best_seconds)
            && step > 0.0
        {
            // An update lost to another thread only delays a trial.
            credit.set((credit.get() + step).min(1.0));
            self.model.touch(&self.history);
        }
    }

    pub(crate) fn end_trial(&self) {
        let pending = &self.history.pending;
        let _ = pending.fetch_update(Relaxed, Relaxed, |pending| pending.checked_sub(1));
        self.spend_credit();
    }

    fn spend_credit(&self) {
        self.history.credit.set(0.0);
        if self.history.offered.load(Relaxed) {
            self.history.offered.store(false, Relaxed);
            self.model.credit.set(0.0);
        }
    }

    fn tried(&self) -> u64 {
        let pending = self.history.pending.load(Relaxed);
        self.history.count().saturating_add(pending.into())
    }

    fn next_trial(&self, best: f64) -> Trial<'_> {
        let history = &*self.history;
        let (count, pending) = (history.count(), history.pending.load(Relaxed));
        let tried = self.tried();
        let earned =
            |credit, share: f64, cost: f64| self.earned(credit, share * best / cost.max(best));

        let measured = (count > 0).then(|| {
            let (estimate, latest) = (history.seconds.get(), history.latest.get());
            (estimate, latest.min(estimate))
        });
        if let Some((estimate, hope)) = measured {
            // The latest run contradicts the estimate, and matters: see whether it repeats.
            if pending == 0 && DISTINCT * hope < estimate && hope < DISTINCT * best {
                return Trial::Free;
            }
            let hopeless = tried >= LEAST_TRIALS
                && hope > HOPELESS * best
                && tried as f64 * (hope - best) > PATIENCE_SECONDS;
            if self.prior.is_none() && (tried >= CALIBRATED || hopeless) {
                return earned(&history.credit, RETRY_SHARE, estimate);
            }
        }

        let hope = measured.map(|(_, hope)| hope);
        if let Some(prior) = &self.prior {
            return self.next_guided_trial(prior, hope, best);
        }
        let guess = self.guess();
        let cost = match (hope, guess) {
            (None, None) if tried < LEAST_TRIALS => return Trial::Free,
            (None, None) => return earned(&history.credit, RETRY_SHARE, best),
            (Some(hope), None) => hope,
            (hope, Some(guess)) => {
                let cost = guess.seconds.min(hope.unwrap_or(f64::INFINITY));
                let loses = guess.trusted && cost * (-2.0 * guess.spread).exp() > best;
                let agrees = hope.is_none_or(|hope| hope < (1.0 + 2.0 * ACCURATE) * guess.seconds);
                if loses || (is_accurate(&guess) && agrees) {
                    return earned(&self.model.credit, RETRY_SHARE, cost);
                }
                cost
            }
        };
        let waiting = count == 0 && tried >= LEAST_TRIALS;
        if !waiting && self.model.calibration.load(Relaxed) < FREE_TIMINGS {
            return Trial::Free;
        }
        earned(&self.model.credit, CALIBRATION_SHARE, cost)
    }

    /// `hope` is the better of its estimate and its latest run, if it has run.
    fn next_guided_trial(&self, prior: &Prior, hope: Option<f64>, best: f64) -> Trial<'_> {
        let tried = self.tried();
        // The rivals split one share, however many they are.
        let step =
            |share: f64, cost: f64| share * best / cost.max(best) / prior.rivals().max(1) as f64;
        if let Some(hope) = hope {
            let could_win = || hope < COLD * best || prior.belief(&self.model).at_best < best;
            let is_open = (tried < LEAST_TRIALS && could_win())
                || (tried < CALIBRATED && hope < CLOSE * best);
            let step = step(RETRY_SHARE, self.history.seconds.get());
            return match is_open {
                true => Trial::Free,
                false => self.earned(&self.history.credit, step),
            };
        }
        let belief = prior.belief(&self.model);
        let share = match belief.at_best < best {
            true if tried < LEAST_TRIALS && prior.tasks_seen() >= LEAST_TRIALS => {
                return Trial::Free;
            }
            true => CALIBRATION_SHARE,
            false => RETRY_SHARE,
        };
        self.earned(&self.model.credit, step(share, belief.seconds))
    }

    fn earned<'a>(&self, credit: &'a AtomicF64, step: f64) -> Trial<'a> {
        // A trial that failed never reports, so those under way only slow the next one down.
        let pending = self.history.pending.load(Relaxed);
        let step = step / f64::from(1u32 << pending.min(20));
        Trial::Earned { credit, step }
    }
}
