//! Recognising, in a later flow, the parts of lent data whose value a flow left at another rank.
//!
//! Between flows the data is the program's, which may fill it again, or free it and get the same
//! addresses for something else. So remembering where a stale part lies is not enough. A flow also
//! writes a pattern into the part's first, middle and last elements, which in floats is a NaN. The
//! part is stale for as long as the pattern is there.
//!
//! Ownership: a remembered address is never followed. It is only used to find an element of a region
//! that the caller may read.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use anabranch_base::bounds::lengths;
use smallvec::SmallVec;

use crate::data::{Bounds, ElementType, Region, pages, volume};
use crate::origin::Line;
use crate::sync::lock;

/// Little tells of data that is freed, so the older half is forgotten at this many marks.
const MOST_MARKS: usize = 1 << 17;
const SPOTS: usize = 3;
/// In a part that holds no more, any value might be the pattern.
pub(super) const MOST_UNMARKED_BITS: usize = 8;

static MARKS: Mutex<Marks> = Mutex::new(Marks {
    by_address: BTreeMap::new(),
    made: 0,
});

/// Where the value of a stale part went.
#[derive(Clone, Copy)]
pub(crate) struct Whereabouts {
    pub(crate) owner: u32,
    /// Where that flow let go of the data.
    pub(crate) line: Line,
}

struct Marks {
    /// Each mark is here once for each spot, with that spot's number.
    by_address: BTreeMap<usize, (Arc<Mark>, usize)>,
    made: u64,
}

struct Mark {
    whereabouts: Whereabouts,
    element: ElementType,
    /// The steps of the array that it was made in.
    steps: SmallVec<[usize; 3]>,
    /// The elements at each spot: their positions in the part, and their addresses.
    spots: [SmallVec<[(usize, usize); 2]>; SPOTS],
    number: u64,
}

type Index = SmallVec<[usize; 3]>;

/// The bytes of the element at `position` in a part. They are a valid value of the type.
fn pattern(element: ElementType, position: usize) -> SmallVec<[u8; 16]> {
    const NOISE: u64 = 0xa5c3_96d2_b469_e18b;
    let size = element.size();
    let repeated = |bytes: &[u8], skipped| {
        let bytes = bytes.iter().copied().cycle();
        bytes.skip(skipped).take(size).collect()
    };
    match element {
        ElementType::Bool => repeated(&[(NOISE >> (position % 64)) as u8 & 1], 0),
        ElementType::F16 => repeated(&(NOISE as u16 | 0x7e00).to_ne_bytes(), 0),
        ElementType::F32 | ElementType::Complex32 => {
            repeated(&(NOISE as u32 | 0x7fc0_0000).to_ne_bytes(), 0)
        }
        ElementType::F64 | ElementType::Complex64 => {
            repeated(&(NOISE | 0x7ff8 << 48).to_ne_bytes(), 0)
        }
        _ => repeated(&NOISE.to_ne_bytes(), position % 8 * size % 8),
    }
}

/// The positions to mark in a part, enough at each spot not to be met by chance. The middle one
/// outlasts boundary values that the program sets between flows.
fn spots(element: ElementType, shape: &[usize]) -> [Range<usize>; SPOTS] {
    let length: usize = shape.iter().product();
    let wanted = length.min(match element {
        ElementType::Bool => 64,
        _ => 8_usize.div_ceil(element.size()),
    });
    let middle = shape.iter().fold(0, |at, length| at * length + length / 2);
    let last = length - wanted;
    [0, middle.min(last), last].map(|start| start..start + wanted)
}

/// Forgets the marks at `addresses`, since memory that is not cleared may bring their patterns back.
pub fn forget(addresses: Range<usize>) {
    let by_address = &mut lock(&MARKS).by_address;
    while let Some((&address, _)) = by_address.range(addresses.clone()).next() {
        by_address.remove(&address);
    }
}

/// Marks a box of `region` as stale, unless it is too small or its owner may have the same memory.
///
/// # Safety
/// The caller may write the box's elements.
pub(crate) unsafe fn leave(region: &Region, bounds: &Bounds, whereabouts: Whereabouts) {
    let (element, shape) = (region.element(), lengths(bounds));
    let bits = match element {
        ElementType::Bool => 1,
        _ => 8 * element.size(),
    };
    let is_large = volume(bounds).saturating_mul(bits) > MOST_UNMARKED_BITS;
    let Some(layout) = Layout::of(region).filter(|_| is_large) else {
        return;
    };
    let first = Index::from_iter(bounds.iter().map(|axis| axis.start));
    // SAFETY: this is one of the box's elements.
    if unsafe { pages::may_be_shared(layout.pointer(&first)) } {
        return;
    }
    let write = |position: usize| {
        let (mut index, mut rest) = (Index::from_elem(0, shape.len()), position);
        for axis in (0..shape.len()).rev() {
            index[axis] = bounds[axis].start + rest % shape[axis];
            rest /= shape[axis];
        }
        let (at, bytes) = (layout.pointer(&index), pattern(element, position));
        // SAFETY: this is one of the box's elements, and the bytes are a value of its type.
        unsafe { at.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        (position, at.addr())
    };
    let spots = spots(element, &shape).map(|positions| positions.map(write).collect());
    let marks = &mut *lock(&MARKS);
    marks.made += 1;
    let mark = Arc::new(Mark {
        whereabouts,
        element,
        steps: layout.steps(),
        spots,
        number: marks.made,
    });
    for (spot, elements) in mark.spots.iter().enumerate() {
        marks.by_address.insert(elements[0].1, (mark.clone(), spot));
    }
    if marks.by_address.len() > SPOTS * MOST_MARKS {
        let oldest = marks.made.saturating_sub(MOST_MARKS as u64 / 2);
        marks.by_address.retain(|_, (mark, _)| mark.number > oldest);
    }
}

/// The stale boxes of `region`. Of a part that the program has partly written, or that it lends in
/// another shape, they are only the marked elements.
///
/// # Safety
/// The caller may read the region's elements.
pub(crate) unsafe fn find(region: &Region) -> Vec<(Bounds, Whereabouts)> {
    let (mut marks, mut stale) = (lock(&MARKS), Vec::new());
    let may_have_marks = !marks.by_address.is_empty() && region.is_allocated();
    let Some(layout) = may_have_marks.then(|| Layout::of(region)).flatten() else {
        return stale;
    };
    // Where a spot's elements are, if the region has them all and they still hold the pattern.
    let intact = |mark: &Mark, spot: usize| -> Option<Vec<Index>> {
        let check = |&(position, address): &(usize, usize)| {
            let index = layout.seek(address).0?;
            // SAFETY: this is one of the region's elements.
            let held = unsafe { std::slice::from_raw_parts(layout.pointer(&index), layout.size) };
            (*held == *pattern(mark.element, position)).then_some(index)
        };
        mark.spots[spot].iter().map(check).collect()
    };
    let spanning = |a: &Index, b: &Index| -> Bounds {
        (a.iter().zip(b).map(|(&a, &b)| a.min(b)..a.max(b) + 1)).collect()
    };
    // Leaping from marks to elements and back keeps this quick for a column of a large array.
    let mut next = Some(layout.lowest);
    while let Some((&address, (mark, spot))) =
        next.and_then(|at| marks.by_address.range(at..).next())
    {
        let (mark, spot, index) = (mark.clone(), *spot, layout.seek(address));
        next = index.1;
        if index.0.is_none() || mark.element != region.element() {
            continue;
        }
        let spots: [_; SPOTS] = std::array::from_fn(|spot| intact(&mark, spot));
        match (&spots, &spots[spot]) {
            ([Some(first), Some(_), Some(last)], _) if mark.steps == layout.steps() => {
                stale.push((spanning(&first[0], &last[last.len() - 1]), mark.whereabouts));
            }
            (_, Some(this)) => {
                stale.extend((this.iter()).map(|at| (spanning(at, at), mark.whereabouts)));
            }
            (_, None) => drop(marks.by_address.remove(&address)),
        }
    }
    stale
}

/// Converts between a region's indices and addresses.
struct Layout<'a> {
    region: &'a Region,
    first: *mut u8,
    size: usize,
    /// The address of the lowest element.
    lowest: usize,
    /// The axes along which addresses change, with their steps in bytes, the longest first.
    axes: SmallVec<[(usize, usize); 3]>,
}

impl<'a> Layout<'a> {
    /// `None` if it has no elements.
    fn of(region: &'a Region) -> Option<Self> {
        let (shape, strides, size) = (region.shape(), region.strides(), region.element_bytes());
        let first = region.address().ok().filter(|_| !shape.contains(&0))?;
        let mut axes: SmallVec<[_; 3]> = (0..shape.len())
            .filter(|&axis| shape[axis] > 1 && strides[axis] != 0)
            .map(|axis| (axis, strides[axis].unsigned_abs() * size))
            .collect();
        axes.sort_unstable_by_key(|&(_, step)| std::cmp::Reverse(step));
        let backwards = axes.iter().filter(|&&(axis, _)| strides[axis] < 0);
        let below: usize = backwards
            .map(|&(axis, step)| step * (shape[axis] - 1))
            .sum();
        Some(Self {
            region,
            first,
            size,
            lowest: first.addr() - below,
            axes,
        })
    }

    fn steps(&self) -> SmallVec<[usize; 3]> {
        self.axes.iter().map(|&(_, step)| step).collect()
    }

    fn pointer(&self, index: &[usize]) -> *mut u8 {
        let steps = index.iter().zip(self.region.strides());
        let offset: isize = steps.map(|(&at, stride)| at as isize * stride).sum();
        self.first.wrapping_offset(offset * self.size as isize)
    }

    /// The index of the element at `address`, if there is one, and the next address that may be one's.
    fn seek(&self, address: usize) -> (Option<Index>, Option<usize>) {
        let (shape, strides) = (self.region.shape(), self.region.strides());
        let Some(mut rest) = address.checked_sub(self.lowest) else {
            return (None, Some(self.lowest));
        };
        let (mut index, mut next) = (Index::from_elem(0, shape.len()), None);
        for &(axis, step) in &self.axes {
            let last = shape[axis] - 1;
            let steps = last.min(rest / step);
            rest -= steps * step;
            index[axis] = if strides[axis] < 0 {
                last - steps
            } else {
                steps
            };
            if steps < last {
                next = Some(address - rest + step);
            }
        }
        ((rest == 0).then_some(index), next)
    }
}
