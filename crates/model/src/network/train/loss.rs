//! What training minimises: the errors of the times, and above all those that change the choice.
//!
//! There are three terms: each time's error, its error relative to the other variants of its case,
//! and the cross-entropy between soft choices by the true and by the predicted times.

use super::super::MOST_VARIANTS;
use super::super::maths::exp2;

const ABSOLUTE_WEIGHT: f32 = 0.5;
const CHOICE_WEIGHT: f32 = 3.0;
/// Errors of more octaves all pull equally hard, so that a wild timing does little harm.
const ROBUST_BEYOND: f32 = 0.2;
/// A soft choice's odds are the ratio of the times to this power.
const SHARPNESS: f32 = 4.0;
/// The time of a variant that is this many octaves behind matters half as much.
const HALF_WEIGHT_BEHIND: f32 = 2.0;

/// One timing, in the units of the outputs: octaves.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub variant: usize,
    pub output: f32,
    /// What to add to an output for the octaves behind the case's best time.
    pub offset: f32,
    pub cut_short: bool,
}

#[derive(Clone, Copy, Default)]
struct Term {
    error: f32,
    weight: f32,
    wanted_odds: f32,
    given_odds: f32,
}

/// Writes the slope of one case's loss for each of its variants.
pub(super) fn slopes(targets: &[Target], outputs: &[f32], slopes: &mut [f32]) {
    let predicted = |target: &Target| outputs[target.variant] + target.offset;
    let fastest = targets.iter().map(predicted).fold(f32::INFINITY, f32::min);
    let odds = |behind: f32| exp2((-SHARPNESS * behind).max(-40.0).into()) as f32;
    let mut terms = [Term::default(); MOST_VARIANTS];
    let terms = &mut terms[..targets.len()];
    for (term, target) in terms.iter_mut().zip(targets) {
        let error = outputs[target.variant] - target.output;
        let (behind, seems_behind) = (target.output + target.offset, predicted(target) - fastest);
        let is_plausible = target.cut_short && error > 0.0;
        *term = Term {
            error,
            weight: match is_plausible {
                true => 0.0,
                false => 1.0 / (1.0 + behind.min(seems_behind) / HALF_WEIGHT_BEHIND),
            },
            wanted_odds: odds(if target.cut_short {
                behind.max(seems_behind)
            } else {
                behind
            }),
            given_odds: odds(seems_behind),
        };
    }
    let sum = |of: &dyn Fn(&Term) -> f32| terms.iter().map(of).sum::<f32>();
    let pull = |error: f32| (error / ROBUST_BEYOND).clamp(-1.0, 1.0);
    let weights = sum(&|term| term.weight).max(1e-6);
    let mean_error = sum(&|term| term.weight * term.error) / weights;
    let mean_pull = sum(&|term| term.weight * pull(term.error - mean_error)) / weights;
    let (wanted, given) = (sum(&|term| term.wanted_odds), sum(&|term| term.given_odds));
    for (term, target) in terms.iter().zip(targets) {
        let relative = pull(term.error - mean_error) - mean_pull;
        slopes[target.variant] = term.weight * (ABSOLUTE_WEIGHT * pull(term.error) + relative)
            + CHOICE_WEIGHT * (term.wanted_odds / wanted - term.given_odds / given);
    }
}
