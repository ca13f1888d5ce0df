//! The shares of channels and taps in the magnitudes of some weights.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use anabranch::{Result, Team};
use fearless_simd::{Level, dispatch};

use super::{PART_VALUES, lock, raise};
use crate::cpu::units::share_out;
use crate::problem::Problem;
use crate::simd::LANES;

/// How much smaller than its shares a weight may be before the transforms drown it.
pub(super) const WEIGHT_SPREAD: f32 = 1024.0;
/// More than any transform scales a value up or down.
const GAIN: f32 = 65536.0;
/// Of a channel whose weights are zero, or nearly so. Its values can still overflow a transform.
const LEAST_SHARE: f32 = 1e-15;

/// The magnitudes of some weights.
pub struct Profile {
    /// The share of each input channel.
    pub(super) channels: Vec<f32>,
    /// By group, and those of the largest share first.
    pub(super) taps: Vec<Tap>,
    /// For each group, whether some filter has a weight that is zero, or nearly so.
    pub(super) has_gaps: Vec<bool>,
    /// What the largest input of a tile, times its share, has to be in if it is not zero.
    pub(super) safe: Range<f32>,
}

#[derive(Clone, Copy)]
pub(super) struct Tap {
    pub row: usize,
    pub column: usize,
    pub share: f32,
}

impl Profile {
    /// Nothing, if the weights are not finite or a few of them dwarf the rest of their filter.
    pub fn of(team: &mut Team<'_>, problem: &Problem, weights: &[f32]) -> Result<Option<Self>> {
        let (depth, taps) = (problem.depth(), problem.taps());
        let mut profile = Self {
            channels: Vec::new(),
            taps: Vec::new(),
            has_gaps: Vec::new(),
            safe: 0.0..0.0,
        };
        let mut largest = 0;
        for group in weights.chunks_exact(problem.filters * depth) {
            let survey = FilterSurvey::of(team, group, depth)?;
            let first = [profile.channels.len(), profile.taps.len()];
            profile.add_group(problem, &survey.shares);
            profile.has_gaps.push(survey.has_gaps);
            let (channels, taps) = (
                &profile.channels[first[0]..],
                &profile.taps[first[1]..][..taps],
            );
            let is_even = |&filter: &usize| {
                is_even(
                    &group[filter * depth..][..depth],
                    channels,
                    taps,
                    problem.columns.filter,
                )
            };
            if !survey.doubtful.iter().all(is_even) {
                return Ok(None);
            }
            largest = largest.max(survey.largest);
        }
        let largest = f32::from_bits(largest);
        let (low, high) = (f32::MIN_POSITIVE * GAIN, f32::MAX / GAIN);
        let least_share = profile.channels.iter().copied().fold(1.0, f32::min);
        let (shrinks, grows) = (largest.min(1.0), (largest * depth as f32).max(1.0));
        profile.safe = low / shrinks..high / grows * least_share;
        Ok((low..high).contains(&largest).then_some(profile))
    }

    fn add_group(&mut self, problem: &Problem, shares: &[f32]) {
        let (rows, columns) = (problem.rows.filter, problem.columns.filter);
        let channels = shares.chunks_exact(problem.taps());
        let share = |taps: &[f32]| taps.iter().copied().fold(LEAST_SHARE, f32::max);
        self.channels.extend(channels.clone().map(share));
        let first = self.taps.len();
        self.taps.extend((0..problem.taps()).map(|tap| Tap {
            row: tap / columns,
            column: tap % columns,
            share: channels.clone().fold(0.0, |most, taps| taps[tap].max(most)),
        }));
        // Of equal taps, the middle one falls on padding least often.
        let aside = |tap: &Tap| tap.row.abs_diff(rows / 2) + tap.column.abs_diff(columns / 2);
        self.taps[first..]
            .sort_by(|a, b| b.share.total_cmp(&a.share).then(aside(a).cmp(&aside(b))));
    }
}

/// What one pass over a group's filters finds.
struct FilterSurvey {
    /// For each term, the largest of its weights as a share of their filter's largest.
    shares: Vec<f32>,
    largest: u32,
    has_gaps: bool,
    /// The filters that have many small weights.
    doubtful: Vec<usize>,
}

impl FilterSurvey {
    fn of(team: &mut Team<'_>, weights: &[f32], depth: usize) -> Result<Self> {
        let survey = Mutex::new(Self {
            shares: vec![0.0; depth],
            largest: 0,
            has_gaps: false,
            doubtful: Vec::new(),
        });
        let at_once = (PART_VALUES / depth).max(LANES);
        let parts = (0..).step_by(at_once).zip(weights.chunks(at_once * depth));
        share_out(
            team,
            parts,
            depth.div_ceil(LANES),
            &|(first, filters), scratch| {
                let shares = &mut bytemuck::cast_slice_mut(scratch.as_flattened_mut())[..depth];
                let (mut largest, mut has_gaps, mut doubtful) = (0, false, Vec::new());
                shares.fill(0);
                dispatch!(Level::new(), _simd => {
                    for (index, filter) in (first..).zip(filters.chunks_exact(depth)) {
                        let size = largest_of(filter);
                        largest = largest.max(size.to_bits());
                        if size > 0.0 {
                            raise(shares, filter, size.recip().min(f32::MAX));
                            let small = count_below(filter, size / WEIGHT_SPREAD);
                            has_gaps |= small > 0;
                            if 4 * small > depth {
                                doubtful.push(index);
                            }
                        }
                    }
                });
                let mut survey = lock(&survey);
                raise(
                    bytemuck::cast_slice_mut(&mut survey.shares),
                    bytemuck::cast_slice(shares),
                    1.0,
                );
                survey.largest = survey.largest.max(largest);
                survey.has_gaps |= has_gaps;
                survey.doubtful.extend(doubtful);
            },
        )?;
        Ok(survey.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Whether the shares describe `filter`. Zeros add no error, so they pass among enough other weights.
fn is_even(filter: &[f32], channels: &[f32], taps: &[Tap], columns: usize) -> bool {
    const ENOUGH: usize = 32;
    let floor = largest_of(filter) / WEIGHT_SPREAD;
    let (mut large, mut small, mut zeros) = (0, 0, 0);
    for (weights, &channel) in filter.chunks_exact(taps.len()).zip(channels) {
        for tap in taps
            .iter()
            .filter(|tap| tap.share > 0.0 && channel > LEAST_SHARE)
        {
            match weights[tap.row * columns + tap.column].abs() {
                0.0 => zeros += 1,
                weight if weight < floor * channel * tap.share => small += 1,
                _ => large += 1,
            }
        }
    }
    3 * small <= large && zeros.min(ENOUGH) <= large
}

#[inline(always)]
fn largest_of(values: &[f32]) -> f32 {
    let mut largest = 0;
    for value in values {
        largest = value.abs().to_bits().max(largest);
    }
    f32::from_bits(largest)
}

#[inline(always)]
fn count_below(values: &[f32], floor: f32) -> usize {
    let mut count = 0u32;
    for value in values {
        count = count.wrapping_add(u32::from(value.abs() < floor));
    }
    count as usize
}
