//! What a kernel is given, and what its code is specialised on.

use anabranch_base::ElementType;
use anabranch_engine::device::Allocation;
use anabranch_engine::{View, packed_strides};
use anabranch_kernel::ParameterType;
use anabranch_kernel::launch::Layout;
use smallvec::SmallVec;

/// One argument of a kernel. `M` says where an array is: `*mut u8` on the host, a [`Pointer`] on a
/// device, or a type of the layer above.
#[derive(Clone, Debug)]
pub enum Argument<M> {
    /// One number.
    Number {
        /// Its type.
        element: ElementType,
        /// Its bits and those of its imaginary part, each as in a `Constant`.
        bits: [u64; 2],
    },
    /// An array.
    Array(Array<M>),
}

/// An address in a device's memory.
#[derive(Clone, Copy, Debug)]
pub struct Pointer<'a> {
    /// What it lies in.
    pub allocation: &'a Allocation,
    /// In bytes.
    pub offset: usize,
}

impl<'a> From<&'a Allocation> for Pointer<'a> {
    fn from(allocation: &'a Allocation) -> Self {
        let offset = 0;
        Self { allocation, offset }
    }
}

/// An array that a kernel is given.
#[derive(Clone, Debug)]
pub struct Array<M> {
    /// Where it is. An address is that of its first element.
    pub memory: M,
    /// What it holds.
    pub element: ElementType,
    /// As on the host, unless the memory is a [`Pointer`].
    pub layout: Layout,
    /// Whether the caller lets the kernel write it.
    pub writable: bool,
}

impl<M> Array<M> {
    /// `strides` count elements.
    #[inline]
    pub fn new(
        memory: M,
        element: ElementType,
        shape: &[usize],
        strides: &[isize],
        writable: bool,
    ) -> Self {
        let layout = Layout {
            shape: SmallVec::from_slice(shape),
            strides: SmallVec::from_slice(strides),
        };
        Self {
            memory,
            element,
            layout,
            writable,
        }
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The distance between neighbours along each axis, in elements.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.layout.strides
    }

    /// The size of all its elements, or `usize::MAX` if that is more.
    pub fn bytes(&self) -> usize {
        (self.shape().iter().copied()).fold(self.element.size(), usize::saturating_mul)
    }

    /// The same array in a device's memory. A broadcast axis keeps its stride of 0.
    #[inline]
    pub fn on_device<'a>(&self, view: View<'a>) -> Array<Pointer<'a>> {
        let View {
            allocation,
            offset,
            strides,
        } = view;
        let memory = Pointer { allocation, offset };
        let mut array = Array::new(
            memory,
            self.element,
            self.shape(),
            self.strides(),
            self.writable,
        );
        for (stride, &there) in array.layout.strides.iter_mut().zip(strides) {
            *stride = if *stride == 0 { 0 } else { there };
        }
        array
    }

    /// Whether its strides could be those of a part of an array without gaps.
    pub(crate) fn is_like_a_part(&self) -> bool {
        let steps = self.strides().iter().filter(|&&stride| stride != 0);
        steps.min().is_none_or(|&least| least == 1)
    }

    /// Whether it has one element at several indices.
    pub(crate) fn is_broadcast(&self) -> bool {
        let mut axes = self.shape().iter().zip(self.strides());
        axes.any(|(&length, &stride)| length > 1 && stride == 0)
    }

    /// The elements from its lowest to its highest.
    pub(crate) fn span(&self) -> u64 {
        let axes = self.shape().iter().zip(self.strides());
        let reach = axes.map(|(length, stride)| length.saturating_sub(1) * stride.unsigned_abs());
        reach.sum::<usize>() as u64 + 1
    }

    /// Its layout in a packed replica. A broadcast axis is the slowest there
    /// and keeps its stride of 0, so the replica need hold only the first slice along it.
    fn layout_on_device(&self) -> Layout {
        let mut layout = self.layout.clone();
        let packed = packed_strides(self.shape(), self.strides());
        for (stride, packed) in layout.strides.iter_mut().zip(packed) {
            *stride = if *stride == 0 { 0 } else { packed };
        }
        layout
    }

    /// Whether a replica of all its elements is in row-major order.
    pub(crate) fn is_row_major_on_device(&self) -> bool {
        let packed = packed_strides(self.shape(), self.strides());
        let long = (0..packed.len()).filter(|&axis| self.layout.shape[axis] > 1);
        self.bytes() == 0 || long.rev().map(|axis| packed[axis]).is_sorted()
    }
}

impl<M> Argument<M> {
    /// The same argument, with its array in the memory that `locate` gives.
    #[inline]
    pub fn try_map<N, E>(
        &self,
        locate: impl FnOnce(&Array<M>) -> Result<N, E>,
    ) -> Result<Argument<N>, E> {
        Ok(match self {
            &Self::Number { element, bits } => Argument::Number { element, bits },
            Self::Array(array) => {
                let (shape, strides) = (array.shape(), array.strides());
                Argument::Array(Array::new(
                    locate(array)?,
                    array.element,
                    shape,
                    strides,
                    array.writable,
                ))
            }
        })
    }

    /// The same argument, with its array in the view that `locate` gives.
    #[inline]
    pub fn on_device<'a>(
        &self,
        locate: impl FnOnce(&Array<M>) -> View<'a>,
    ) -> Argument<Pointer<'a>> {
        match self {
            &Self::Number { element, bits } => Argument::Number { element, bits },
            Self::Array(array) => Argument::Array(array.on_device(locate(array))),
        }
    }

    /// Its array, unless it is a number.
    #[inline]
    pub fn array(&self) -> Option<&Array<M>> {
        match self {
            Self::Number { .. } => None,
            Self::Array(array) => Some(array),
        }
    }

    /// For a position at which the kernel's signature has an array.
    pub(crate) fn expect_array(&self) -> &Array<M> {
        self.array().expect("the signature has an array here")
    }

    /// For a position at which the kernel's signature has a number.
    pub(crate) fn expect_bits(&self) -> [u64; 2] {
        match self {
            Self::Number { bits, .. } => *bits,
            Self::Array(_) => unreachable!("the signature has a number here"),
        }
    }

    /// What code is specialised on, for the array as it is or else `to_be_packed` on a device.
    #[inline]
    pub fn parameter(&self, to_be_packed: bool) -> Parameter {
        match self {
            Self::Number { element, .. } => Parameter::scalar(*element),
            Self::Array(array) if to_be_packed => {
                Parameter::array(array, &array.layout_on_device())
            }
            Self::Array(array) => Parameter::array(array, &array.layout),
        }
    }
}

/// What a launch's code depends on, of one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// What the kernel is specialised on.
    pub ty: ParameterType,
    /// Whether the caller lets the kernel write it.
    pub writable: bool,
}

impl Parameter {
    /// For a number.
    #[inline]
    pub fn scalar(element: ElementType) -> Self {
        Self {
            ty: ParameterType::Scalar(element),
            writable: false,
        }
    }

    #[inline]
    fn array<M>(array: &Array<M>, layout: &Layout) -> Self {
        // An axis of length 1 has any stride. It counts only if there is no other, since lanes
        // along it would be idle.
        let axes = 0..array.shape().len();
        let mut long = axes.filter(|&axis| layout.shape[axis] > 1).peekable();
        let unit_stride = match long.peek().is_none() || layout.shape.contains(&0) {
            true => array.shape().len().checked_sub(1),
            false => long.rfind(|&axis| layout.strides[axis] == 1),
        };
        Self {
            ty: ParameterType::Array {
                element: array.element,
                axes: array.shape().len(),
                unit_stride,
            },
            writable: array.writable,
        }
    }
}
