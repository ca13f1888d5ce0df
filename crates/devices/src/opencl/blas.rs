//! CLBlast, through its C interface.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Arc;

use anabranch_engine::device::Stream;

use super::context::Context;
use crate::blas::{Blas, Call, Matrix, Routine, Transpose};
use crate::search::{CLBLAST, Search};
use crate::shared::Library;
use crate::{Failure, Result};

const SEARCH: Search = Search {
    name: "libclblast.so",
    variable: "ANABRANCH_CLBLAST",
    toolkit: Some(&CLBLAST),
    loader_names: &["libclblast.so.1", "libclblast.so"],
    companions: &[],
    advice: "install CLBlast, such as Debian's libclblast1",
};

const COLUMN_MAJOR: c_int = 102;
const NO_TRANSPOSE: c_int = 111;
const UPPER: c_int = 121;
const LOWER: c_int = 122;
const NON_UNIT: c_int = 131;
const LEFT: c_int = 141;
const RIGHT: c_int = 142;

/// The statuses with which it gives up before it has queued anything.
const REFUSALS: [(c_int, &str); 3] = [
    (-3, "the device has no compiler"),
    (-11, "its kernels did not compile"),
    (-2044, "the device has no double precision"),
];

type Int = c_int;
type Size = usize;
type Buffer = usize;
type Queue = *mut *mut c_void;
type Event = *mut c_void;

/// The routines for numbers `T`, which they take by value, with real parts `R`. An operand is a buffer,
/// an offset in elements and a step.
#[rustfmt::skip]
#[allow(clippy::type_complexity, reason = "they are the header's types")]
struct Routines<T, R> {
    gemm: unsafe extern "C" fn(Int, Int, Int, Size, Size, Size, T, Buffer, Size, Size, Buffer, Size, Size, T, Buffer, Size, Size, Queue, Event) -> Int,
    gemv: unsafe extern "C" fn(Int, Int, Size, Size, T, Buffer, Size, Size, Buffer, Size, Size, T, Buffer, Size, Size, Queue, Event) -> Int,
    axpy: unsafe extern "C" fn(Size, T, Buffer, Size, Size, Buffer, Size, Size, Queue, Event) -> Int,
    syrk: unsafe extern "C" fn(Int, Int, Int, Size, Size, R, Buffer, Size, Size, R, Buffer, Size, Size, Queue, Event) -> Int,
    trsm: unsafe extern "C" fn(Int, Int, Int, Int, Int, Size, Size, T, Buffer, Size, Size, Buffer, Size, Size, Queue, Event) -> Int,
}

/// It is passed as `cl_float2` and `cl_double2` are.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
struct Pair<R>(R, R);

pub(super) struct ClBlast {
    title: String,
    single: Routines<f32, f32>,
    double: Routines<f64, f64>,
    single_complex: Routines<Pair<f32>, f32>,
    double_complex: Routines<Pair<f64>, f64>,
    context: Arc<Context>,
}

impl ClBlast {
    /// The first copy that has every function.
    pub fn load(context: &Arc<Context>) -> Result<Self, String> {
        // SAFETY: each letter is that of its field's type.
        SEARCH.find(|library| unsafe {
            Ok(Self {
                title: format!("CLBlast ({})", library.path.display()),
                single: Routines::load(&library, 'S', "syrk")?,
                double: Routines::load(&library, 'D', "syrk")?,
                single_complex: Routines::load(&library, 'C', "herk")?,
                double_complex: Routines::load(&library, 'Z', "herk")?,
                context: context.clone(),
            })
        })
    }
}

impl<T: Copy + Default + PartialEq, R: Copy> Routines<T, R> {
    /// # Safety
    /// `letter` stands for `T`, and `syrk` is the routine that takes real factors.
    unsafe fn load(library: &Library, letter: char, syrk: &str) -> Result<Self, String> {
        let name = |stem| format!("CLBlast{letter}{stem}");
        // SAFETY: the types are the header's.
        unsafe {
            Ok(Self {
                gemm: library.function(&name("gemm"))?,
                gemv: library.function(&name("gemv"))?,
                axpy: library.function(&name("axpy"))?,
                syrk: library.function(&name(syrk))?,
                trsm: library.function(&name("trsm"))?,
            })
        }
    }

    /// # Safety
    /// As for [`Blas::queue`], and the routine is for `T`.
    #[rustfmt::skip]
    unsafe fn call(&self, routine: &Routine, queue: Queue) -> c_int {
        let option = |transpose: Transpose| NO_TRANSPOSE + transpose as c_int;
        let operand = |Matrix { memory, step }| (memory.handle, memory.offset / routine.element_bytes, step);
        let (order, none) = (COLUMN_MAJOR, ptr::null_mut());
        // SAFETY: a number is in the first bytes of its bits, and the caller vouches for the rest.
        unsafe {
            let [alpha, beta] = [&routine.alpha, &routine.beta].map(|bits| *ptr::from_ref(bits).cast::<T>());
            match routine.call {
                Call::Gemm { transposes, sizes: [m, n, k], matrices } => {
                    let ([ta, tb], [a, b, c]) = (transposes.map(option), matrices.map(operand));
                    (self.gemm)(order, ta, tb, m, n, k, alpha, a.0, a.1, a.2, b.0, b.1, b.2, beta, c.0, c.1, c.2, queue, none)
                }
                // Its `gemv` would keep a NaN in `y`. So the vectors are taken as rows, for `yᵀ = xᵀ·aᵀ`.
                Call::Gemv { transpose, sizes: [m, n], matrices } if beta == T::default() => {
                    let (ta, n, k) = match transpose {
                        Transpose::No => (option(Transpose::Yes), m, n),
                        _ => (NO_TRANSPOSE, n, m),
                    };
                    let [a, x, y] = matrices.map(operand);
                    (self.gemm)(order, NO_TRANSPOSE, ta, 1, n, k, alpha, x.0, x.1, x.2, a.0, a.1, a.2, beta, y.0, y.1, y.2, queue, none)
                }
                Call::Gemv { transpose, sizes: [m, n], matrices } => {
                    let [a, x, y] = matrices.map(operand);
                    (self.gemv)(order, option(transpose), m, n, alpha, a.0, a.1, a.2, x.0, x.1, x.2, beta, y.0, y.1, y.2, queue, none)
                }
                Call::Axpy { n, x, y } => {
                    let [x, y] = [x, y].map(operand);
                    (self.axpy)(n, alpha, x.0, x.1, x.2, y.0, y.1, y.2, queue, none)
                }
                Call::Syrk { is_upper, transpose, sizes: [n, k], matrices } => {
                    let [alpha, beta] = [&routine.alpha, &routine.beta].map(|bits| *ptr::from_ref(bits).cast::<R>());
                    let ([a, c], half) = (matrices.map(operand), if is_upper { UPPER } else { LOWER });
                    (self.syrk)(order, half, option(transpose), n, k, alpha, a.0, a.1, a.2, beta, c.0, c.1, c.2, queue, none)
                }
                Call::Trsm { is_upper, transpose, sizes: [m, n], matrices } => {
                    let ([a, b], (side, half)) = (matrices.map(operand), if is_upper { (LEFT, UPPER) } else { (RIGHT, LOWER) });
                    (self.trsm)(order, side, half, option(transpose), NON_UNIT, m, n, alpha, a.0, a.1, a.2, b.0, b.1, b.2, queue, none)
                }
            }
        }
    }
}

impl Blas for ClBlast {
    fn title(&self) -> &str {
        &self.title
    }

    unsafe fn queue(&self, stream: Stream, routine: &Routine) -> Result {
        let queue = &mut self.context.queue(stream).handle.get();
        // SAFETY: the caller promises the same.
        let status = unsafe {
            match routine.precision {
                0 => self.single.call(routine, queue),
                1 => self.double.call(routine, queue),
                2 => self.single_complex.call(routine, queue),
                _ => self.double_complex.call(routine, queue),
            }
        };
        let failed = |why| format!("CLBlast failed on {}: {why} ({status})", self.context.title);
        match REFUSALS.iter().find(|refusal| refusal.0 == status) {
            _ if status == 0 => Ok(()),
            Some(&(_, why)) => Err(Failure::unavailable(failed(why))),
            None => Err(Failure::interrupted(failed("error"))),
        }
    }
}
