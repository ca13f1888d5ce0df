//! Where the elements of an array lie in its buffer.

use std::ops::Range;

use anabranch_base::ElementType;
use smallvec::{SmallVec, smallvec};

/// The length of each axis, or else a list of axes.
pub type Shape = SmallVec<[usize; 4]>;
/// In bytes, of any sign.
pub type Strides = SmallVec<[isize; 4]>;

/// A view's type, shape and place.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// What it holds.
    pub element: ElementType,
    /// Of its first element, in bytes.
    pub offset: isize,
    /// The length of each axis.
    pub shape: Shape,
    /// Multiples of the element's size, where an axis is longer than 1.
    pub strides: Strides,
}

impl Clone for Layout {
    /// `SmallVec`'s own goes element by element.
    #[inline]
    fn clone(&self) -> Self {
        Self {
            shape: short(&self.shape),
            strides: short(&self.strides),
            ..*self
        }
    }
}

/// `SmallVec::from_slice` without its call of `memcpy`, which is much of a small statement's time.
#[inline]
pub fn short<T: Copy + Default>(items: &[T]) -> SmallVec<[T; 4]> {
    match items.len() {
        count @ ..=4 => SmallVec::from_buf_and_len(
            std::array::from_fn(|at| items.get(at).copied().unwrap_or_default()),
            count,
        ),
        _ => SmallVec::from_slice(items),
    }
}

/// The axes of a row-major array, from the slowest to the fastest.
#[inline]
pub fn in_order(axes: usize) -> Shape {
    if axes <= 4 {
        Shape::from_buf_and_len([0, 1, 2, 3], axes)
    } else {
        (0..axes).collect()
    }
}

#[inline]
fn zeros(count: usize) -> Strides {
    if count <= 4 {
        Strides::from_buf_and_len([0; 4], count)
    } else {
        smallvec![0; count]
    }
}

/// The bytes of an array with no gaps, unless it could have no address. As in NumPy, that is
/// also so where only an empty axis keeps it small.
#[inline]
pub fn bytes_of(element: ElementType, shape: &[usize]) -> Option<usize> {
    let times = |bytes: usize, &length: &usize| bytes.checked_mul(length.max(1));
    let bytes = shape.iter().try_fold(element.size(), times)?;
    isize::try_from(bytes).ok()?;
    Some(if shape.contains(&0) { 0 } else { bytes })
}

impl Layout {
    /// With no gaps, in row-major order.
    #[inline]
    pub fn row_major(element: ElementType, shape: &[usize]) -> Self {
        Self::dense(element, shape, 0..shape.len())
    }

    /// With no gaps. `order` has the axes from the slowest to the fastest.
    #[inline]
    pub fn dense(
        element: ElementType,
        shape: &[usize],
        order: impl DoubleEndedIterator<Item = usize>,
    ) -> Self {
        let (mut strides, mut step) = (zeros(shape.len()), element.size());
        let each = &mut strides[..];
        for axis in order.rev() {
            each[axis] = step as isize;
            step = step.wrapping_mul(shape[axis].max(1));
        }
        Self {
            element,
            offset: 0,
            shape: short(shape),
            strides,
        }
    }

    /// The number of its elements.
    #[inline]
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The size of all its elements.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.size() * self.element.size()
    }

    /// Each length with its stride.
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + Clone {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// The axes from the longest stride to the shortest.
    pub fn order(&self) -> Shape {
        let (mut order, strides) = (in_order(self.shape.len()), &self.strides[..]);
        order.sort_by_key(|&axis| std::cmp::Reverse(strides[axis].unsigned_abs()));
        order
    }

    /// Whether it has no gaps, and is in row-major order.
    #[inline]
    pub fn is_row_major(&self) -> bool {
        self.is_packed(self.axes().rev())
    }

    /// Whether it has no gaps, and is in column-major order.
    pub fn is_column_major(&self) -> bool {
        self.is_packed(self.axes())
    }

    /// Whether it has no gaps, and no negative stride.
    pub fn is_dense(&self) -> bool {
        let axis = |&axis: &usize| (self.shape[axis], self.strides[axis]);
        self.is_row_major() || self.is_packed(self.order().iter().rev().map(axis))
    }

    #[inline]
    fn is_packed(&self, fastest_first: impl Iterator<Item = (usize, isize)>) -> bool {
        let mut long = fastest_first.filter(|&(length, _)| length > 1);
        let next = |step, (length, stride)| (stride == step).then_some(step * length as isize);
        long.try_fold(self.element.size() as isize, next).is_some() || self.shape.contains(&0)
    }

    /// The offsets from its lowest byte to its highest.
    #[inline]
    pub fn span(&self) -> Range<isize> {
        let (mut low, mut high) = (self.offset, self.offset + self.element.size() as isize);
        for (length, stride) in self.axes() {
            let Some(steps) = length.checked_sub(1) else {
                return 0..0;
            };
            low += stride.min(0) * steps as isize;
            high += stride.max(0) * steps as isize;
        }
        low..high
    }

    /// Whether each index has the same element in both.
    #[inline]
    pub fn is_same(&self, other: &Self) -> bool {
        let agree =
            |(a, b): ((usize, isize), (usize, isize))| a.0 == b.0 && (a.0 < 2 || a.1 == b.1);
        (self.offset, self.element, self.shape.len())
            == (other.offset, other.element, other.shape.len())
            && self.axes().zip(other.axes()).all(agree)
    }

    /// Whether it has just this shape.
    #[inline]
    pub fn has_shape(&self, shape: &[usize]) -> bool {
        self.shape.len() == shape.len() && self.shape.iter().zip(shape).all(|(a, b)| a == b)
    }

    /// Whether no axis has a longer stride than one before it.
    #[inline]
    pub fn is_in_order(&self) -> bool {
        let steps = self
            .axes()
            .filter(|&(length, stride)| length > 1 && stride != 0);
        steps
            .map(|(_, stride)| stride.abs())
            .is_sorted_by(|a, b| a >= b)
    }

    /// Whether one element is at several indices.
    pub fn is_broadcast(&self) -> bool {
        self.axes().any(|axis| matches!(axis, (2.., 0)))
    }

    /// The same elements with the axes that `order` lists.
    pub fn permuted(&self, order: &[usize]) -> Self {
        Self {
            shape: order.iter().map(|&axis| self.shape[axis]).collect(),
            strides: order.iter().map(|&axis| self.strides[axis]).collect(),
            ..*self
        }
    }

    /// The part that has `range` along `axis`.
    pub fn cut(&self, axis: usize, range: Range<usize>) -> Self {
        let mut part = self.clone();
        part.offset += range.start as isize * self.strides[axis];
        part.shape[axis] = range.len();
        part
    }

    /// Repeated to fill `shape` by NumPy's rules. Leading axes of length 1 may be dropped.
    #[inline]
    pub fn broadcast(&self, shape: &[usize]) -> Option<Self> {
        let (mut strides, mut own) = (zeros(shape.len()), self.axes().rev());
        for ((to, &wanted), (length, stride)) in strides.iter_mut().zip(shape).rev().zip(&mut own) {
            match length {
                1 => {}
                _ if length == wanted => *to = stride,
                _ => return None,
            }
        }
        own.all(|(length, _)| length == 1).then(|| Self {
            shape: short(shape),
            strides,
            ..*self
        })
    }

    /// The same elements in row-major order with another `shape` of the same size, if strides can
    /// reach them so.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        let mut new = Self::row_major(self.element, shape);
        new.offset = self.offset;
        if self.is_row_major() {
            return Some(new);
        }
        let mut old = self.axes().rev().filter(|&(length, _)| length > 1);
        // What is left of a run of old axes that follow each other, and its stride.
        let (mut left, mut step) = (1, self.element.size() as isize);
        for (stride, &length) in new.strides.iter_mut().zip(shape).rev() {
            while left % length != 0 {
                let (more, its_step) = old.next()?;
                if left == 1 {
                    step = its_step;
                } else if its_step != step * left as isize {
                    return None;
                }
                left *= more;
            }
            (*stride, left, step) = (step, left / length, step * length as isize);
        }
        Some(new)
    }
}

/// Widens `shape` so that `other` can be broadcast to it, and says whether that is possible.
#[inline]
pub fn broadcast_with(shape: &mut Shape, other: &[usize]) -> bool {
    while shape.len() < other.len() {
        shape.insert(0, 1);
    }
    (shape.iter_mut().rev().zip(other.iter().rev())).all(|(length, &other)| {
        *length = if *length == 1 { other } else { *length };
        other == 1 || other == *length
    })
}

/// The order of axes that NumPy gives a result, from the slowest to the fastest. It follows the
/// strides of the `operands`, which are broadcast, and is row-major where they disagree.
pub fn result_order<'a>(axes: usize, operands: impl Iterator<Item = &'a Layout> + Clone) -> Shape {
    let is_faster = |a: usize, b: usize| {
        let steps = (operands.clone()).map(|layout| [a, b].map(|i| layout.strides[i].abs()));
        let mut votes = steps.filter(|steps| !steps.contains(&0)).peekable();
        votes.peek().is_some().then(|| votes.all(|[a, b]| a < b))
    };
    let mut order = Shape::new();
    for axis in (0..axes).rev() {
        let mut place = 0;
        for (position, &other) in order.iter().enumerate() {
            match is_faster(axis, other) {
                Some(true) => place = position + 1,
                Some(false) => break,
                None => {}
            }
        }
        order.insert(place, axis);
    }
    order
}

/// Drops axes of length 1, and merges neighbours that all of the arrays step through as one. One axis
/// is always left.
#[inline]
pub fn collapse<A>(shape: &mut Shape, arrays: &mut [A], strides: impl Fn(&mut A) -> &mut Strides) {
    let mut kept = 0;
    for axis in 0..shape.len() {
        let length = shape[axis];
        if length == 1 {
            continue;
        }
        let follows = |array: &mut A| {
            let strides = strides(array);
            strides[kept - 1] == strides[axis] * length as isize
        };
        if kept > 0 && arrays.iter_mut().all(follows) {
            shape[kept - 1] *= length;
        } else {
            (shape[kept], kept) = (length, kept + 1);
        }
        for strides in arrays.iter_mut().map(&strides) {
            strides[kept - 1] = strides[axis];
        }
    }
    shape.truncate(kept);
    shape.resize(kept.max(1), 1);
    for strides in arrays.iter_mut().map(&strides) {
        strides.truncate(kept);
        strides.resize(kept.max(1), 0);
    }
}
