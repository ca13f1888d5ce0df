//! The members' shape, and the schedule on which they learn.

use super::super::Layer;
use super::learner::{Learner, padded};
use super::loss::{self, Target};
use super::random::Random;

/// Together, these keep a prediction within a few microseconds.
pub(super) const MEMBERS: usize = 4;
const HIDDEN_WIDTHS: [usize; 3] = [48; 3];

const BATCH: usize = 64;
const EPOCHS: usize = 60;
/// Small tables get more epochs, and huge ones fewer.
const LEAST_STEPS: usize = 1000;
const MOST_STEPS: usize = 60_000;
const PEAK_RATE: f32 = 0.012;
/// The share of the steps over which the learning rate rises. Then it falls to nothing.
const WARM_UP: f32 = 0.05;
const WEIGHT_DECAY: f32 = 0.05;

/// A case, as the layers see it.
pub(super) struct Example {
    pub inputs: Vec<f32>,
    pub targets: Vec<Target>,
}

#[derive(Clone, Copy)]
pub(super) struct Lesson<'a> {
    /// In random order.
    pub examples: &'a [Example],
    /// The size of the noise that is added to each input.
    pub jitters: &'a [f32],
    pub outputs: usize,
}

/// Each member is kept from other examples, on which its error is then measured.
pub(super) fn is_held_out(example: usize, member: usize) -> bool {
    example % 32 == member
}

impl Lesson<'_> {
    pub fn fit_all(self, seeds: [u64; MEMBERS]) -> Vec<Vec<Layer>> {
        std::thread::scope(|scope| {
            let started: [_; MEMBERS] = std::array::from_fn(|member| {
                let fit = move || self.fit(member, Random(seeds[member]));
                (std::thread::Builder::new().spawn_scoped(scope, fit), fit)
            });
            let finished = started.map(|(thread, fit)| match thread {
                Ok(thread) => thread.join().expect("training does not panic"),
                Err(_) => fit(),
            });
            finished.into()
        })
    }

    fn fit(self, member: usize, mut random: Random) -> Vec<Layer> {
        let own = (0..self.examples.len()).filter(|&example| !is_held_out(example, member));
        let mut order: Vec<_> = own.map(|example| &self.examples[example]).collect();
        let inputs = self.examples[0].inputs.len();
        let batch = padded(order.len()).min(BATCH);
        let steps = (EPOCHS * order.len() / batch).clamp(LEAST_STEPS, MOST_STEPS);
        let widths = [
            &[padded(inputs)][..],
            &HIDDEN_WIDTHS,
            &[padded(self.outputs)],
        ]
        .concat();
        let mut learner = Learner::new(&widths, batch, &mut random);
        let (mut next, mut chosen) = (order.len(), Vec::new());
        for step in 1..=steps {
            chosen.clear();
            for row in learner.inputs() {
                if next == order.len() {
                    random.shuffle(&mut order);
                    next = 0;
                }
                for ((x, exact), jitter) in
                    row.iter_mut().zip(&order[next].inputs).zip(self.jitters)
                {
                    *x = exact + jitter * random.signed();
                }
                chosen.push(order[next]);
                next += 1;
            }
            for ((outputs, slopes), example) in learner.forward().zip(&chosen) {
                loss::slopes(&example.targets, outputs, slopes);
            }
            let progress = step as f32 / steps as f32;
            let rate = PEAK_RATE * (progress / WARM_UP).min(1.0 - progress);
            learner.backward(rate, WEIGHT_DECAY);
        }
        learner.into_layers(inputs, self.outputs)
    }
}
