//! The stream that a library variant queues its work on.
//!
//! Ownership: work is queued only on views, which keep to the rules that the layer below asks for.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::{fmt, ptr};

use anabranch_devices::blas::Operation;
use anabranch_devices::launch::{Argument, LentStream, Pointer};
use anabranch_kernel::rust::Scalar;
use ndarray::{Ix1, Ix2};

use super::access::Arrays;
use super::{DeviceAccess, DeviceView, DeviceViewMut};
use crate::{Axes, BoxError, Device, Element, Launch};

/// The stream of a device that a [library variant](crate::Codelet::library_variant) queues its work on.
pub struct DeviceStream<'t> {
    lent: &'t mut LentStream,
    workspace: Option<DeviceViewMut<'t, u8, Ix1>>,
}

/// An argument of a kernel that a variant launches. It is public in name only.
pub struct Operand<'a>(Argument<Pointer<'a>>);

type Queued = Result<(), BoxError>;
type Matrix<'a, E> = DeviceView<'a, E, Ix2>;
type MatrixMut<'a, E> = DeviceViewMut<'a, E, Ix2>;

impl<'t> DeviceStream<'t> {
    /// `arguments` are those of the accesses, and then any workspace.
    pub(crate) fn with_views<A: DeviceAccess>(
        lent: &'t mut LentStream,
        arguments: &'t [Argument<Pointer<'t>>],
    ) -> (Self, A::OnDevice<'t>) {
        let (driver, rest) = (lent.driver(), arguments.iter());
        let mut arrays = Arrays { driver, rest };
        let views = A::views(&mut arrays);
        let workspace = arrays.rest.find_map(Argument::array);
        let workspace = workspace.map(|array| DeviceView::new(driver, array));
        (Self { lent, workspace }, views)
    }

    /// The device that has the stream and the arrays.
    pub fn device(&self) -> Device {
        self.lent.device()
    }

    /// The `CUstream`, `hipStream_t` or in-order `cl_command_queue`. A device has a few, and keeps them
    /// until the process ends.
    pub fn handle(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.lent.handle())
    }

    /// The device memory that the variant has asked for with [`workspace`](crate::Codelet::workspace),
    /// as elements of any type. Its contents are unspecified, and only the first call gets it.
    pub fn take_workspace<E: Element>(&mut self) -> Option<DeviceViewMut<'t, E, Ix1>> {
        self.workspace.take().map(DeviceView::cast)
    }
}

/// For our own libraries. [`Operation`] says what each routine of BLAS does.
#[doc(hidden)]
impl DeviceStream<'_> {
    pub fn launch<P, const N: usize>(
        &mut self,
        launch: Launch<P>,
        operands: [Operand<'_>; N],
    ) -> Queued {
        let arguments = operands.map(|operand| operand.0);
        // SAFETY: see the module's rules.
        Ok(unsafe {
            self.lent
                .launch(launch.kernel.code, launch.extent, &arguments)
        }?)
    }

    pub fn gemm<E: Element + Scalar>(
        &mut self,
        (alpha, beta): (E, E),
        [a, b]: [Matrix<'_, E>; 2],
        c: MatrixMut<'_, E>,
    ) -> Queued {
        self.blas(&Operation::Gemm {
            alpha: alpha.bits(),
            beta: beta.bits(),
            conjugates_b: false,
            arrays: [a.erased(), b.erased(), c.erased()],
        })
    }

    /// As `gemm`, with the conjugate transpose of `b`.
    pub fn gemm_adjoint<E: Element + Scalar>(
        &mut self,
        (alpha, beta): (E, E),
        [a, b]: [Matrix<'_, E>; 2],
        c: MatrixMut<'_, E>,
    ) -> Queued {
        self.blas(&Operation::Gemm {
            alpha: alpha.bits(),
            beta: beta.bits(),
            conjugates_b: true,
            arrays: [a.erased(), b.swap_axes(0, 1).erased(), c.erased()],
        })
    }

    pub fn gemv<E: Element + Scalar>(
        &mut self,
        (alpha, beta): (E, E),
        (a, x): (Matrix<'_, E>, DeviceView<'_, E, Ix1>),
        y: DeviceViewMut<'_, E, Ix1>,
    ) -> Queued {
        self.blas(&Operation::Gemv {
            alpha: alpha.bits(),
            beta: beta.bits(),
            arrays: [a.erased(), x.erased(), y.erased()],
        })
    }

    pub fn axpy<E: Element + Scalar>(
        &mut self,
        alpha: E,
        x: DeviceView<'_, E, Ix1>,
        y: DeviceViewMut<'_, E, Ix1>,
    ) -> Queued {
        let (alpha, arrays) = (alpha.bits(), [x.erased(), y.erased()]);
        self.blas(&Operation::Axpy { alpha, arrays })
    }

    pub fn syrk<E: Element>(&mut self, a: Matrix<'_, E>, c: MatrixMut<'_, E>) -> Queued {
        self.blas(&Operation::Syrk([a.erased(), c.erased()]))
    }

    pub fn trsm<E: Element>(&mut self, l: Matrix<'_, E>, x: MatrixMut<'_, E>) -> Queued {
        self.blas(&Operation::Trsm([l.erased(), x.erased()]))
    }

    fn blas(&mut self, operation: &Operation<'_>) -> Queued {
        // SAFETY: see the module's rules.
        Ok(unsafe { self.lent.blas(operation) }?)
    }
}

impl<'a, E: Element, D: Axes, const MUT: bool> From<DeviceView<'a, E, D, MUT>> for Operand<'a> {
    fn from(view: DeviceView<'a, E, D, MUT>) -> Self {
        Self(Argument::Array(view.erased()))
    }
}

impl From<usize> for Operand<'_> {
    fn from(number: usize) -> Self {
        let (element, bits) = (<usize as Scalar>::TYPE, number.bits());
        Self(Argument::Number { element, bits })
    }
}

impl fmt::Debug for DeviceStream<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceStream({})", self.device())
    }
}
