//! Random strided copies, against copying one element at a time.
#![allow(unsafe_code)]

use anabranch_base::strided::{Axis, StridedCopy};
use fastrand::Rng;

struct Array {
    bytes: Vec<u8>,
    first: isize,
    strides: Vec<isize>,
}

impl Array {
    /// Its axes may be permuted, reversed and spaced out, and in a source they may repeat.
    fn random(rng: &mut Rng, shape: &[usize], size: usize, may_repeat: bool) -> Self {
        let mut order: Vec<usize> = (0..shape.len()).collect();
        if rng.bool() {
            rng.shuffle(&mut order);
        }
        let (mut strides, mut first, mut step) = (vec![0; shape.len()], rng.usize(..3), size);
        for axis in order {
            let last = shape[axis].saturating_sub(1);
            match rng.usize(..8) {
                0 if may_repeat => continue,
                1 => step += rng.usize(1..=2 * size),
                _ => {}
            }
            strides[axis] = step as isize;
            if rng.usize(..5) == 0 {
                strides[axis] *= -1;
                first += last * step;
            }
            step *= last + 1;
        }
        Self {
            bytes: (0..step + 3).map(|_| rng.u8(..)).collect(),
            first: first as isize,
            strides,
        }
    }

    fn offset(&self, shape: &[usize], mut index: usize) -> usize {
        let mut offset = self.first;
        for (length, stride) in shape.iter().zip(&self.strides) {
            offset += (index % length) as isize * stride;
            index /= length;
        }
        offset as usize
    }
}

#[test]
fn a_copy_moves_each_element_and_touches_nothing_else() {
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let shape: Vec<_> = (0..rng.usize(..6)).map(|_| rng.usize(..5)).collect();
        let size = rng.choice([1, 2, 3, 4, 8, 16, 24]).unwrap();
        let is_reversed = rng.bool();
        let source = Array::random(rng, &shape, size, true);
        let mut target = Array::random(rng, &shape, size, false);

        let mut expected = target.bytes.clone();
        for index in 0..shape.iter().product() {
            let (from, to) = (source.offset(&shape, index), target.offset(&shape, index));
            expected[to..to + size].copy_from_slice(&source.bytes[from..from + size]);
        }

        let plan = |from: &Array, to: &Array| {
            let axes = shape.iter().zip(&from.strides).zip(&to.strides);
            let axes = axes.map(|((&length, &from), &to)| Axis { length, from, to });
            StridedCopy::new(size, axes)
        };
        let copy = match is_reversed {
            true => plan(&target, &source).reversed(),
            false => plan(&source, &target),
        };
        // SAFETY: each array's elements lie within its bytes, as the indexing above has checked.
        unsafe {
            let from = source.bytes.as_ptr().offset(source.first);
            copy.copy(from, target.bytes.as_mut_ptr().offset(target.first));
        }
        assert_eq!(target.bytes, expected, "seed {seed}: {copy:?}");
    }
}

#[test]
fn axes_that_continue_each_other_are_joined() {
    let axis = |length, from, to| Axis { length, from, to };
    let dense = StridedCopy::new(4, [axis(3, 20, 20), axis(1, 7, -9), axis(5, 4, 4)]);
    assert_eq!((dense.run_bytes(), dense.axes()), (60, &[][..]));
    let rows = StridedCopy::new(4, [axis(2, 96, 60), axis(3, 32, 20), axis(5, 4, 4)]);
    assert_eq!(rows.run_bytes(), 20);
    assert_eq!(rows.axes(), [axis(6, 32, 20)]);
}
