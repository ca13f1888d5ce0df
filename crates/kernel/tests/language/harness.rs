//! Compiles functions of the form `f(y: &mut [Y], x: &[X])`, and runs them in the interpreter.

use std::cell::RefCell;
use std::fmt::Debug;

pub use anabranch_kernel::rust::__private::Device;
pub use anabranch_kernel::rust::*;

use anabranch_kernel::interpret::{self, Cell, Code, Memory, Stop};
use anabranch_kernel::ir::{Kernel, Statement, Updates, walk};
use anabranch_kernel::launch::{Grid, Layout};
use anabranch_kernel::syntax::Function;
use anabranch_kernel::{ParameterType, PartType, Signature, Type, check};

pub const ONE_ITEM: Grid = Grid::Items {
    dimensions: 1,
    items: [1; 3],
};

pub fn one_group(size: u64) -> Grid {
    Grid::Groups {
        dimensions: 1,
        groups: [1; 3],
        size: [size, 1, 1],
    }
}

pub fn signature<Y: Scalar, X: Scalar>(grouped: bool) -> Signature {
    let array = |element| ParameterType::Array {
        element,
        axes: 1,
        unit_stride: Some(0),
    };
    Signature {
        parameters: vec![array(Y::TYPE), array(X::TYPE)],
        grouped,
    }
}

/// The kernel of a function for groups. `_native` gives the types.
pub fn compile<Y: Scalar, X: Scalar>(
    tree: &Function,
    _native: fn(&mut [Y], &[X]),
) -> Result<Kernel, check::Error> {
    check::check(tree, &signature::<Y, X>(true))
}

/// The bits of each part of each element, with all NaNs alike.
pub fn bits<T: Scalar>(values: &[T]) -> Vec<u64> {
    let parts = values
        .iter()
        .flat_map(|v| v.bits().into_iter().take(T::TYPE.parts()));
    parts.map(|bits| canonical(T::TYPE.part(), bits)).collect()
}

fn canonical(ty: Type, bits: u64) -> u64 {
    match ty {
        Type::F32 if f32::from_bits(bits as u32).is_nan() => f32::NAN.to_bits().into(),
        Type::F64 if f64::from_bits(bits).is_nan() => f64::NAN.to_bits(),
        _ => bits,
    }
}

struct Arrays {
    lengths: [usize; 2],
    parts: RefCell<[Vec<u64>; 2]>,
}

impl Arrays {
    fn new<Y: Scalar, X: Scalar>(y: &[Y], x: &[X]) -> Self {
        Self {
            lengths: [y.len(), x.len()],
            parts: RefCell::new([bits(y), bits(x)]),
        }
    }
}

impl Memory for Arrays {
    fn scalar(&self, _: usize, _: u8) -> u64 {
        unreachable!("both arguments are arrays")
    }

    fn layout(&self, position: usize) -> Layout {
        Layout {
            shape: vec![self.lengths[position]].into(),
            strides: vec![1].into(),
        }
    }

    fn load(&self, cell: Cell) -> u64 {
        self.parts.borrow()[cell.position][cell.offset as usize]
    }

    fn store(&self, cell: Cell, bits: u64) {
        self.parts.borrow_mut()[cell.position][cell.offset as usize] = canonical(cell.ty, bits);
    }

    fn update(&self, cell: Cell, change: &dyn Fn(u64) -> u64) -> u64 {
        let old = self.load(cell);
        self.store(cell, change(old));
        old
    }
}

/// The [`bits`] of `y` after a launch, which is checked for races.
pub fn launch<Y: Scalar, X: Scalar>(
    kernel: &Kernel,
    grid: Grid,
    y: &[Y],
    x: &[X],
) -> Result<Vec<u64>, Stop> {
    let memory = Arrays::new(y, x);
    interpret::check(&Code::new(kernel), &grid, &memory)?;
    let [y, _] = memory.parts.into_inner();
    Ok(y)
}

/// The race that is found before a launch starts.
pub fn rehearse<Y: Scalar, X: Scalar>(
    kernel: &Kernel,
    grid: Grid,
    y: &[Y],
    x: &[X],
) -> Option<String> {
    interpret::rehearse(
        kernel,
        &Updates::of(kernel),
        &grid,
        &Arrays::new(y, x),
        true,
    )
}

/// Asserts that one item gives the bits that the native function does, for each input.
#[track_caller]
pub fn agree<Y: Number + Debug, X: Scalar + Debug, const N: usize>(
    tree: Function,
    native: fn(&mut [Y], &[X]),
    inputs: impl IntoIterator<Item = [X; N]>,
) {
    let kernel = check::check(&tree, &signature::<Y, X>(false)).unwrap();
    for x in inputs {
        let mut y = [Y::ZERO; 32];
        let found = launch(&kernel, ONE_ITEM, &y, &x).unwrap();
        native(&mut y, &x);
        assert_eq!(found, bits(&y), "for {x:?}, Rust gives {y:?}");
    }
}

/// Every ordered pair of `values`.
pub fn pairs<T: Copy>(values: &[T]) -> impl Iterator<Item = [T; 2]> {
    (values.iter()).flat_map(move |&a| values.iter().map(move |&b| [a, b]))
}

/// How many statements of `kernel` are of some kind.
pub fn count(kernel: &Kernel, is_of_kind: impl Fn(&Statement) -> bool) -> usize {
    let mut count = 0;
    walk(&kernel.body, &mut |s| count += usize::from(is_of_kind(s)));
    count
}

/// The text of a line of the tests.
pub fn source(line: &anabranch_kernel::Line) -> String {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../../");
    let text = std::fs::read_to_string(format!("{root}{}", line.file)).unwrap();
    text.lines()
        .nth(line.line as usize - 1)
        .unwrap()
        .trim()
        .to_owned()
}

/// Asserts that compiling failed at a line that holds `code`, with a message that holds `words`.
#[track_caller]
pub fn refused(result: Result<Kernel, check::Error>, code: &str, words: &str) {
    let error = result.expect_err("it compiled");
    assert!(error.message.contains(words), "{error}");
    assert!(source(&error.line).contains(code), "{error}");
}
