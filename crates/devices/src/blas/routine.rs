//! From operations on strided arrays to the column-major routines of BLAS.

use anabranch_base::ElementType;
use anabranch_engine::DeviceKind;

use crate::argument::{Array, Pointer};
use crate::driver::{Driver, Native};
use crate::{Failure, Result};

type OnDevice<'a> = Array<Pointer<'a>>;
/// The bits of a number, and those of its imaginary part.
type Bits = [u64; 2];

/// What a library variant asks of BLAS. No array is empty, and the last one is written. Where `beta`
/// is zero, what that held does not matter.
#[allow(missing_docs, reason = "the variants explain their fields")]
pub enum Operation<'a> {
    /// `c = alpha·a·b + beta·c`, with the conjugates of `b`'s elements if `conjugates_b`.
    Gemm {
        alpha: Bits,
        beta: Bits,
        conjugates_b: bool,
        arrays: [OnDevice<'a>; 3],
    },
    /// `y = alpha·a·x + beta·y`.
    Gemv {
        alpha: Bits,
        beta: Bits,
        arrays: [OnDevice<'a>; 3],
    },
    /// `y += alpha·x`.
    Axpy {
        alpha: Bits,
        arrays: [OnDevice<'a>; 2],
    },
    /// `c -= a·aᴴ` on and below the diagonal, of matrices with one layout.
    Syrk([OnDevice<'a>; 2]),
    /// `x = x·l⁻ᴴ` for the lower triangle of `l`, of matrices with one layout.
    Trsm([OnDevice<'a>; 2]),
}

/// An operation as the libraries take it.
pub struct Routine {
    /// The position of its type among S, D, C and Z.
    pub(crate) precision: usize,
    pub(crate) element_bytes: usize,
    /// As C lays them out, in the lowest bytes.
    pub(crate) alpha: u128,
    pub(crate) beta: u128,
    pub(crate) call: Call,
}

/// The fields have BLAS's names. Every size fits an `int`.
pub(crate) enum Call {
    Gemm {
        transposes: [Transpose; 2],
        sizes: [usize; 3],
        matrices: [Matrix; 3],
    },
    /// The sizes are those of the matrix as it is stored.
    Gemv {
        transpose: Transpose,
        sizes: [usize; 2],
        matrices: [Matrix; 3],
    },
    Axpy {
        n: usize,
        x: Matrix,
        y: Matrix,
    },
    /// For complex numbers it is `herk`.
    Syrk {
        is_upper: bool,
        transpose: Transpose,
        sizes: [usize; 2],
        matrices: [Matrix; 2],
    },
    /// An upper triangle is on the left, and a lower one on the right. Its diagonal is stored.
    Trsm {
        is_upper: bool,
        transpose: Transpose,
        sizes: [usize; 2],
        matrices: [Matrix; 2],
    },
}

/// In the order of every library's constants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transpose {
    No,
    Yes,
    Conjugate,
}

/// A matrix or a vector.
#[derive(Clone, Copy)]
pub(crate) struct Matrix {
    pub memory: Native,
    /// The leading dimension, or a vector's increment.
    pub step: usize,
}

/// A vector is one row.
#[derive(Clone, Copy)]
struct Strided {
    memory: Native,
    shape: [usize; 2],
    strides: [usize; 2],
}

impl Strided {
    fn of(array: &OnDevice<'_>, driver: &dyn Driver) -> Option<Self> {
        let (shape, strides) = match (array.shape(), array.strides()) {
            (&[length], &[stride]) => ([1, length], [1, stride]),
            (&[rows, columns], &[down, across]) => ([rows, columns], [down, across]),
            _ => return None,
        };
        let strides = strides.map(isize::cast_unsigned);
        let fits = |&number: &usize| i32::try_from(number).is_ok();
        if !shape.iter().chain(&strides).all(fits) || shape.contains(&0) {
            return None;
        }
        let memory = driver.native(array.memory);
        // CLBlast's kernels count from the start of the buffer, in an `int`.
        let first = memory.offset / array.element.size();
        let last = first + (shape[0] - 1) * strides[0] + (shape[1] - 1) * strides[1];
        (driver.info().kind != DeviceKind::OpenCl || fits(&last)).then_some(Self {
            memory,
            shape,
            strides,
        })
    }

    fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }

    /// An axis of length 1 may have any stride.
    fn column_major(self) -> Option<Matrix> {
        let ([rows, columns], [down, across]) = (self.shape, self.strides);
        let (memory, step) = (self.memory, if columns == 1 { rows } else { across });
        ((rows == 1 || down == 1) && step >= rows).then_some(Matrix { memory, step })
    }

    /// Its transpose, as a column-major matrix.
    fn row_major(self) -> Option<Matrix> {
        self.transposed().column_major()
    }

    /// BLAS conjugates only what it transposes.
    fn factor(self, conjugates: bool) -> Option<(Transpose, Matrix)> {
        match (self.column_major(), conjugates) {
            (_, true) => Some((Transpose::Conjugate, self.row_major()?)),
            (Some(matrix), _) => Some((Transpose::No, matrix)),
            (None, _) => Some((Transpose::Yes, self.row_major()?)),
        }
    }

    fn vector(self, length: usize) -> Option<Matrix> {
        self.column_major().filter(|_| self.shape == [1, length])
    }
}

impl Routine {
    /// Refuses arrays that do not agree, or that BLAS cannot describe.
    pub(crate) fn of(operation: &Operation<'_>, driver: &dyn Driver) -> Result<Self> {
        Self::try_of(operation, driver).ok_or_else(|| {
            Failure::beyond_limits("BLAS takes no arrays of these types, shapes and strides")
        })
    }

    fn try_of(operation: &Operation<'_>, driver: &dyn Driver) -> Option<Self> {
        use ElementType::{Complex32, Complex64, F32, F64};
        let arrays = match operation {
            Operation::Gemm { arrays, .. } | Operation::Gemv { arrays, .. } => &arrays[..],
            Operation::Axpy { arrays, .. } | Operation::Syrk(arrays) | Operation::Trsm(arrays) => {
                arrays
            }
        };
        let element = arrays[0].element;
        let precision = [F32, F64, Complex32, Complex64]
            .iter()
            .position(|&it| it == element)?;
        let is_complex = element.parts() == 2;
        let strided = |position: usize| {
            Strided::of(&arrays[position], driver).filter(|_| arrays[position].element == element)
        };
        let real = |value: f32| match element.real() {
            F32 => [value.to_bits().into(), 0],
            _ => [f64::from(value).to_bits(), 0],
        };
        let adjoint = if is_complex {
            Transpose::Conjugate
        } else {
            Transpose::Yes
        };
        let (first, last) = (strided(0)?, strided(arrays.len() - 1)?);
        // A row-major matrix is its own transpose to BLAS, which turns each formula round.
        let (alpha, beta, call) = match *operation {
            Operation::Gemm {
                alpha,
                beta,
                conjugates_b,
                ..
            } => {
                let (a, b, conjugates) = (first, strided(1)?, conjugates_b && is_complex);
                let turned = [b, a, last].map(Strided::transposed);
                let call = gemm([a, b, last], [false, conjugates]);
                (
                    alpha,
                    beta,
                    call.or_else(|| gemm(turned, [conjugates, false]))?,
                )
            }
            Operation::Gemv { alpha, beta, .. } => {
                let ((transpose, a), [rows, columns]) = (first.factor(false)?, first.shape);
                let call = Call::Gemv {
                    transpose,
                    sizes: if transpose == Transpose::No {
                        [rows, columns]
                    } else {
                        [columns, rows]
                    },
                    matrices: [a, strided(1)?.vector(columns)?, last.vector(rows)?],
                };
                (alpha, beta, call)
            }
            Operation::Axpy { alpha, .. } => {
                let n = last.shape[1];
                let (x, y) = (first.vector(n)?, last.vector(n)?);
                (alpha, real(1.0), Call::Axpy { n, x, y })
            }
            Operation::Syrk(_) => {
                let (is_upper, [a, c]) = alike([first, last])?;
                let call = Call::Syrk {
                    is_upper,
                    transpose: if is_upper { adjoint } else { Transpose::No },
                    sizes: first.shape,
                    matrices: (last.shape == [first.shape[0]; 2]).then_some([a, c])?,
                };
                (real(-1.0), real(1.0), call)
            }
            Operation::Trsm(_) => {
                let (is_upper, [a, b]) = alike([first, last])?;
                let call = Call::Trsm {
                    is_upper,
                    transpose: adjoint,
                    sizes: if is_upper { last.transposed() } else { last }.shape,
                    matrices: (first.shape == [last.shape[1]; 2]).then_some([a, b])?,
                };
                (real(1.0), real(0.0), call)
            }
        };
        let laid_out = |[real, imaginary]: Bits| {
            u128::from(real) | u128::from(imaginary) << (8 * element.real().size())
        };
        Some(Self {
            precision,
            element_bytes: element.size(),
            alpha: laid_out(alpha),
            beta: laid_out(beta),
            call,
        })
    }
}

/// Two matrices of one layout, and whether that is row-major, where a lower triangle is BLAS's upper.
fn alike([a, b]: [Strided; 2]) -> Option<(bool, [Matrix; 2])> {
    let by_rows = || Some((true, [a.row_major()?, b.row_major()?]));
    by_rows().or_else(|| Some((false, [a.column_major()?, b.column_major()?])))
}

/// The product, if `c` is column-major.
fn gemm([a, b, c]: [Strided; 3], conjugates: [bool; 2]) -> Option<Call> {
    let ([m, n], k) = (c.shape, a.shape[1]);
    let (left, right) = (a.factor(conjugates[0])?, b.factor(conjugates[1])?);
    let matrices = [left.1, right.1, c.column_major()?];
    (a.shape == [m, k] && b.shape == [k, n]).then_some(Call::Gemm {
        transposes: [left.0, right.0],
        sizes: [m, n, k],
        matrices,
    })
}
