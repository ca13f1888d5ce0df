//! Copying between strided arrays. The rules of `view.rs` apply.
#![allow(unsafe_code)]

use smallvec::SmallVec;

use super::View;

#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    from: isize,
    to: isize,
}

impl View<'_> {
    /// Overwrites these elements with those of `source`, which has the same type and shape.
    pub(crate) fn copy_from(&self, source: &View<'_>) {
        assert!(self.element() == source.element() && self.shape() == source.shape());
        if let (Some(to), Some(from)) = (self.span(), source.span()) {
            return to.copy_from(from);
        }
        let (axes, run) = simplified(source, self);
        // SAFETY: the axes and the run visit exactly the elements of the two views.
        unsafe { copy(source.start, self.start, &axes, run) };
    }
}

/// The fewest axes that visit the same elements, and the bytes in a row at each step.
fn simplified(source: &View<'_>, target: &View<'_>) -> (SmallVec<[Axis; 4]>, usize) {
    let lengths = source.shape().iter().enumerate();
    let mut axes: SmallVec<[Axis; 4]> = (lengths.filter(|&(_, &len)| len != 1))
        .map(|(axis, &len)| Axis {
            len,
            from: source.strides[axis],
            to: target.strides[axis],
        })
        .collect();
    axes.sort_by_key(|axis| std::cmp::Reverse(axis.to.unsigned_abs()));
    let mut run = source.element().size();
    while let Some(last) = axes.last()
        && (last.from, last.to) == (run as isize, run as isize)
    {
        run *= last.len;
        axes.pop();
    }
    (axes, run)
}

/// # Safety
/// Each address that `axes` lead to must be valid for `run` bytes.
unsafe fn copy(from: *const u8, to: *mut u8, axes: &[Axis], run: usize) {
    // SAFETY: every offset is one that the caller vouches for.
    unsafe {
        match (axes, run) {
            ([], _) => std::ptr::copy(from, to, run),
            (&[axis], 1) => copy_each::<1>(from, to, axis),
            (&[axis], 2) => copy_each::<2>(from, to, axis),
            (&[axis], 4) => copy_each::<4>(from, to, axis),
            (&[axis], 8) => copy_each::<8>(from, to, axis),
            (&[axis], 16) => copy_each::<16>(from, to, axis),
            ([axis, inner @ ..], _) => {
                for i in 0..axis.len as isize {
                    copy(
                        from.offset(i * axis.from),
                        to.offset(i * axis.to),
                        inner,
                        run,
                    );
                }
            }
        }
    }
}

/// # Safety
/// As for [`copy`], with runs of `N` bytes.
unsafe fn copy_each<const N: usize>(from: *const u8, to: *mut u8, axis: Axis) {
    for i in 0..axis.len as isize {
        // SAFETY: the caller vouches for these addresses, and byte arrays need no alignment.
        unsafe {
            let value = from.offset(i * axis.from).cast::<[u8; N]>().read();
            to.offset(i * axis.to).cast::<[u8; N]>().write(value);
        }
    }
}
