//! The ways to compute a convolution.

use std::fmt;

/// A variant of the convolution codelets. Programs rarely need to [name one](crate::Convolution::algorithm).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algorithm {
    /// A matrix product on blocks of the unfolded input.
    Im2col,
    /// A matrix product on the input as it is, for 1 × 1 filters with no stride or padding.
    Pointwise,
    /// An implicit matrix product, with filters in the vector lanes.
    Direct,
    /// For one filter on each channel.
    Depthwise,
    /// Winograd's F(2 × 2, 3 × 3), for 3 × 3 filters with no stride or dilation.
    Winograd2,
    /// Winograd's F(4 × 4, 3 × 3), likewise.
    Winograd4,
    /// Fourier transforms of tiles, for filters whose longer side is 4 to 31, with no stride or dilation.
    Fft,
    /// The definition as a kernel. It runs on any device.
    Kernel,
    /// A matrix product on the unfolded input by cuBLAS, rocBLAS or CLBlast, for up to 32 groups.
    Blas,
}

impl Algorithm {
    /// Every algorithm.
    pub const ALL: &[Self] = &[
        Self::Im2col,
        Self::Pointwise,
        Self::Direct,
        Self::Depthwise,
        Self::Winograd2,
        Self::Winograd4,
        Self::Fft,
        Self::Kernel,
        Self::Blas,
    ];

    /// What traces, cost models and Python call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Im2col => "im2col",
            Self::Pointwise => "pointwise",
            Self::Direct => "direct",
            Self::Depthwise => "depthwise",
            Self::Winograd2 => "winograd2",
            Self::Winograd4 => "winograd4",
            Self::Fft => "fft",
            Self::Kernel => "kernel",
            Self::Blas => "blas",
        }
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
