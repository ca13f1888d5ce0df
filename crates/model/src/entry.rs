//! One footprint of a model, as a scheduler sees it.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::atomic::AtomicF64;
use crate::history::History;
use crate::model::Model;
use crate::prior::Prior;
use crate::regression::Guess;

/// How long something will take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    /// Positive and finite.
    pub seconds: f64,
    /// The likely error, relative to `seconds`: 0.1 is about 10%.
    pub spread: f64,
}

/// What one variant costs on one device for one footprint.
#[derive(Debug)]
pub struct Entry {
    pub(crate) model: Arc<Model>,
    pub(crate) history: Arc<History>,
    pub(crate) prior: Option<Prior>,
    guess: CachedGuess,
}

#[derive(Debug, Default)]
struct CachedGuess {
    /// One more than the model's epoch when this was filled.
    filled: AtomicU64,
    /// Zero when the regression says nothing.
    seconds: AtomicF64,
    spread: AtomicF64,
    trusted: AtomicBool,
}

impl Entry {
    pub(crate) fn new(model: Arc<Model>, history: Arc<History>, prior: Option<Prior>) -> Self {
        Self {
            model,
            history,
            prior,
            guess: CachedGuess::default(),
        }
    }

    /// From this footprint's timings if it has any, or else from its network, or else from the
    /// regression if that reaches its size. Quick, except when a fit is out of date.
    #[inline]
    pub fn predict(&self) -> Option<Prediction> {
        let history = &self.history;
        let (seconds, spread) = if history.count() > 0 {
            (history.seconds.get(), history.spread.get())
        } else if let Some(prior) = &self.prior {
            let belief = prior.belief(&self.model);
            (belief.seconds, belief.spread)
        } else {
            let guess = self.guess()?;
            (guess.seconds, guess.spread)
        };
        Some(Prediction { seconds, spread })
    }

    /// Learns from one run. A time that is negative or not finite is ignored.
    pub fn record(&self, seconds: f64) {
        self.model.record(&self.history, seconds);
        self.end_trial();
    }

    /// How many runs were recorded, by this process and those before it.
    pub fn samples(&self) -> u64 {
        self.history.count()
    }

    pub(crate) fn guess(&self) -> Option<Guess> {
        let cached = &self.guess;
        let current = self.model.epoch.load(Relaxed) + 1;
        if cached.filled.load(Acquire) != current {
            let guess = self.model.guess(self.history.size);
            if let Some(guess) = guess {
                cached.spread.set(guess.spread);
                cached.trusted.store(guess.trusted, Relaxed);
            }
            cached.seconds.set(guess.map_or(0.0, |guess| guess.seconds));
            cached.filled.store(current, Release);
            return guess;
        }
        let seconds = cached.seconds.get();
        (seconds > 0.0).then(|| Guess {
            seconds,
            spread: cached.spread.get(),
            trusted: cached.trusted.load(Relaxed),
        })
    }
}
