//! Finds the arrays that may overlap an array, without a look at all the others.
//!
//! Columns, tiles and other strided views interleave, so their ranges of addresses do not tell them
//! apart. But modulo a *period*, such as the length of the matrix's rows, each takes only a narrow
//! *band* of addresses. So arrays are sorted by their range first, and then by their band. Each of
//! the two is filed under its length, rounded up to a power of two, which bounds how far before an
//! interval another can start and still reach it.

use std::collections::{BTreeMap, BTreeSet};

use pyo3::prelude::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The period of an array without gaps. No address reaches it.
const NO_PERIOD: u128 = 1 << 64;

/// Where the elements of an array with at least one lie: `anabranch._overlap.Layout`.
#[derive(FromPyObject)]
pub struct Layout {
    /// The lowest address.
    start: u64,
    itemsize: u64,
    shape: Vec<u64>,
    strides: Vec<i64>,
}

/// The addresses from `start` on, which wrap around at the period.
#[derive(Clone, Copy)]
struct Band {
    period: u128,
    start: u128,
    width: u128,
}

/// Arrays of one level of length that start in one stretch of that length. They are filed by their
/// period and their band's level of width, and then by its start.
type Stretch = BTreeMap<(u128, u32), BTreeSet<(u128, u64)>>;

/// Arrays, each under a number.
#[pyclass(module = "anabranch._native")]
#[derive(Default)]
pub struct MemoryMap {
    layouts: FxHashMap<u64, Layout>,
    /// By the level of the length, and the start in units of that level.
    levels: BTreeMap<u32, BTreeMap<u128, Stretch>>,
}

impl Layout {
    /// The stride and the number of steps of each axis that moves.
    fn axes(&self) -> impl Iterator<Item = (u128, u128)> {
        let axes = self.strides.iter().zip(&self.shape);
        axes.filter(|&(&stride, &length)| stride != 0 && length > 1)
            .map(|(stride, length)| (stride.unsigned_abs().into(), (length - 1).into()))
    }

    /// It holds every byte of the array, modulo `period`.
    fn band(&self, period: u128) -> Band {
        let reach = self.axes().map(|(stride, steps)| stride % period * steps);
        Band {
            period,
            start: u128::from(self.start) % period,
            width: reach
                .fold(self.itemsize.into(), u128::saturating_add)
                .min(period),
        }
    }

    /// For the longest stride, the two longest and so on, the greatest period that they keep.
    fn periods(&self) -> impl Iterator<Item = u128> {
        let mut strides: SmallVec<[_; 4]> = self.axes().map(|(stride, _)| stride).collect();
        strides.sort_unstable();
        strides.into_iter().rev().scan(0, |period, stride| {
            *period = gcd(*period, stride);
            Some(*period)
        })
    }

    /// The band that takes the least share of its period.
    fn narrowest_band(&self) -> Band {
        let share = |band: &Band| band.width as f64 / band.period as f64;
        let bands = self.periods().map(|period| self.band(period));
        (bands.filter(|band| band.width < band.period))
            .min_by(|a, b| share(a).total_cmp(&share(b)))
            .unwrap_or_else(|| self.band(NO_PERIOD))
    }

    fn may_overlap(&self, other: &Self) -> bool {
        let mut periods = [NO_PERIOD]
            .into_iter()
            .chain(self.periods())
            .chain(other.periods());
        periods.all(|period| {
            let (a, b) = (self.band(period), other.band(period));
            a.holds(b.start) || b.holds(a.start)
        })
    }

    /// The keys under which it is filed, from the outermost in.
    fn keys(&self) -> (u32, u128, (u128, u32), u128) {
        let (range, band) = (self.band(NO_PERIOD), self.narrowest_band());
        let (level, group) = (level_of(range.width), (band.period, level_of(band.width)));
        (level, range.start >> level, group, band.start)
    }
}

impl Band {
    fn holds(self, address: u128) -> bool {
        (address + self.period - self.start) % self.period < self.width
    }

    /// Where a band no wider than `width` has to start to meet this one: two ranges, since it may wrap.
    fn reached_from(self, width: u128) -> [std::ops::Range<u128>; 2] {
        let length = (self.width + width - 1).min(self.period);
        let first = (self.start + self.period - (width - 1) % self.period) % self.period;
        [
            first..first + length,
            0..(first + length).saturating_sub(self.period),
        ]
    }
}

#[pymethods]
impl MemoryMap {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn add(&mut self, number: u64, layout: Layout) {
        let (level, stretch, group, start) = layout.keys();
        let stretch = self
            .levels
            .entry(level)
            .or_default()
            .entry(stretch)
            .or_default();
        stretch.entry(group).or_default().insert((start, number));
        self.layouts.insert(number, layout);
    }

    fn remove(&mut self, number: u64) {
        let Some(layout) = self.layouts.remove(&number) else {
            return;
        };
        let (level, at, group, start) = layout.keys();
        let stretches = self.levels.entry(level).or_default();
        let stretch = stretches.entry(at).or_default();
        stretch.entry(group).or_default().remove(&(start, number));
        stretch.retain(|_, members| !members.is_empty());
        if stretch.is_empty() {
            stretches.remove(&at);
        }
    }

    /// The numbers of all arrays that overlap this one, and perhaps of a few that do not, in order.
    fn near(&self, layout: Layout) -> Vec<u64> {
        let (range, mut near) = (layout.band(NO_PERIOD), Vec::new());
        for (level, stretches) in &self.levels {
            let first = (range.start >> level).saturating_sub(1);
            let stretches = stretches.range(first..=(range.start + range.width) >> level);
            for (&(period, level), members) in stretches.flat_map(|(_, stretch)| stretch) {
                for starts in layout.band(period).reached_from(1 << level) {
                    let members = members.range((starts.start, 0)..(starts.end, 0));
                    let numbers = members.map(|&(_, number)| number);
                    near.extend(numbers.filter(|number| self.layouts[number].may_overlap(&layout)));
                }
            }
        }
        near.sort_unstable();
        near
    }
}

/// The exponent of the least power of two that is at least `length`.
fn level_of(length: u128) -> u32 {
    length.next_power_of_two().ilog2()
}

fn gcd(a: u128, b: u128) -> u128 {
    if b == 0 { a } else { gcd(b, a % b) }
}
