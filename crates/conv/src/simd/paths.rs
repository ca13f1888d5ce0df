//! The choice of instruction set.

use std::sync::LazyLock;

use anabranch_simd::vectorized;
use fearless_simd::{Level, Simd};
use ndarray::ArrayViewMut2;

use super::winograd::{self, Four, Two};
use super::{Band, Line, Loops, Patches, Planes, Stage, Strided, Terms, Transform};
use super::{products, transpose, unfold};

/// The fastest that this processor can run.
pub fn loops() -> &'static dyn Loops {
    static BEST: LazyLock<Box<dyn Loops>> = LazyLock::new(best);
    &**BEST
}

/// A line takes one register of AVX-512, so there is room for the sums of two panels.
fn best() -> Box<dyn Loops> {
    let level = Level::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    if let Some(simd) = level.as_avx512() {
        return Box::new(Path::<_, 2>(simd));
    } else if let Some(simd) = level.as_avx2() {
        return Box::new(Path::<_, 1>(simd));
    }
    #[cfg(target_arch = "x86_64")]
    let baseline = level.as_sse2().expect("SSE2 is part of x86-64");
    #[cfg(target_arch = "aarch64")]
    let baseline = level.as_neon().expect("NEON is part of AArch64");
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let (baseline, _) = (fearless_simd::Fallback::new(), level);
    Box::new(Path::<_, 1>(baseline))
}

struct Path<S, const PANELS: usize>(S);

impl<S: Simd, const PANELS: usize> Loops for Path<S, PANELS> {
    fn panels(&self) -> usize {
        PANELS
    }

    fn channel_product(&self, sums: &mut [Line], weights: Strided<&[Line]>, terms: Terms<'_>) {
        vectorized!(
            self.0,
            products::channel_product::<S, PANELS>(self.0, sums, weights, terms)
        );
    }

    fn lane_product(&self, sums: &mut [Line], weights: &[Line], terms: Terms<'_>) {
        vectorized!(self.0, products::lane_product(self.0, sums, weights, terms));
    }

    fn pixel_product(&self, out: ArrayViewMut2<f32>, weights: &Band, strips: Strided<&[Line]>) {
        vectorized!(
            self.0,
            products::pixel_product::<S, PANELS>(self.0, out, weights, strips)
        );
    }

    fn gather(&self, to: &mut [Line], from: Planes<'_>) {
        vectorized!(self.0, transpose::gather(self.0, to, from));
    }

    fn scatter(&self, to: ArrayViewMut2<f32>, from: &[Line]) {
        vectorized!(self.0, transpose::scatter(self.0, to, from));
    }

    fn unfold(&self, strips: Strided<&mut [Line]>, patches: &Patches<'_>, spare: &mut [Line]) {
        vectorized!(self.0, unfold::unfold(self.0, strips, patches, spare));
    }

    fn transform(
        &self,
        transform: &Transform,
        stage: Stage,
        to: Strided<&mut [Line]>,
        from: Strided<&[Line]>,
        spare: &mut [Line],
    ) {
        let simd = self.0;
        match transform {
            Transform::Winograd2 => {
                vectorized!(simd, winograd::apply::<S, Two, 4, 2>(simd, stage, to, from))
            }
            Transform::Winograd4 => vectorized!(
                simd,
                winograd::apply::<S, Four, 6, 4>(simd, stage, to, from)
            ),
            Transform::Fourier(fourier) => {
                vectorized!(simd, fourier.apply(simd, stage, to, from, spare))
            }
        }
    }
}
