//! The loops that are compiled for each instruction set. All run on one thread.
//!
//! A [`Line`] is one value of 16 channels, or one channel of 16 pixels. With channels in the lanes,
//! any stride or dilation is an offset between lines, and a transform needs no shuffles. With pixels
//! in the lanes, a result is already in the order of the output.

mod fourier;
mod paths;
mod prefetch;
mod products;
mod transpose;
mod unfold;
mod winograd;

use ndarray::ArrayViewMut2;

pub use fourier::Fourier;
pub use paths::loops;
pub use products::{Band, ROWS, Terms, row_groups};
pub use transpose::Planes;
pub use unfold::Patches;

pub const LANES: usize = 16;
pub type Line = [f32; LANES];

/// Turns the convolution of a tile into one product at each of its points.
pub enum Transform {
    Winograd2,
    Winograd4,
    Fourier(Fourier),
}

#[derive(Clone, Copy)]
pub enum Stage {
    /// From the rows of an input tile to points.
    Input,
    /// From the rows of a filter to points.
    Filter,
    /// From points to the rows of an output tile.
    Output,
}

/// Lines, and the distance between their rows or their points.
pub type Strided<L> = (L, usize);

pub trait Loops: Send + Sync {
    /// How many panels of 16 filters [`Self::channel_product`] likes to have at once.
    fn panels(&self) -> usize;

    /// `sums[panel][pixel] = Σ weights[panel][tap][lane] · image[pixel + tap][lane]`.
    fn channel_product(&self, sums: &mut [Line], weights: Strided<&[Line]>, terms: Terms<'_>);

    /// `sums[pixel] = Σ weights[tap] · image[pixel + tap]`, lane by lane.
    fn lane_product(&self, sums: &mut [Line], weights: &[Line], terms: Terms<'_>);

    /// `out[filter][pixel] = Σ weights[term][filter] · strips[pixel / 16][term][pixel % 16]`.
    fn pixel_product(&self, out: ArrayViewMut2<f32>, weights: &Band, strips: Strided<&[Line]>);

    /// Fills line `i` with value `i` of each plane, and with zeros for planes that are lacking.
    fn gather(&self, to: &mut [Line], from: Planes<'_>);

    /// The reverse of [`Self::gather`], to at most 16 contiguous rows.
    fn scatter(&self, to: ArrayViewMut2<f32>, from: &[Line]);

    /// Fills `strips[pixel / 16][term][pixel % 16]` with the input that each term of each pixel uses.
    fn unfold(&self, strips: Strided<&mut [Line]>, patches: &Patches<'_>, spare: &mut [Line]);

    fn transform(
        &self,
        transform: &Transform,
        stage: Stage,
        to: Strided<&mut [Line]>,
        from: Strided<&[Line]>,
        spare: &mut [Line],
    );
}

impl Transform {
    /// The rows and columns of an output tile.
    pub fn step(&self) -> [usize; 2] {
        match self {
            Self::Winograd2 => [2, 2],
            Self::Winograd4 => [4, 4],
            Self::Fourier(fourier) => fourier.step(),
        }
    }

    pub fn points(&self) -> usize {
        match self {
            Self::Winograd2 => 16,
            Self::Winograd4 => 36,
            Self::Fourier(fourier) => fourier.points(),
        }
    }

    /// The lines that [`Loops::transform`] needs to spare.
    pub fn spare(&self) -> usize {
        match self {
            Self::Fourier(fourier) => fourier.spare(),
            _ => 0,
        }
    }
}
