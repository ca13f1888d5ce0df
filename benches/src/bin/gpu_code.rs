//! Compiles the benchmark's kernels and the portable product for a GPU, as launches would run them.
//!
//! usage: gpu_code TARGET FOLDER
//!
//! Each kernel gets NAME.source, NAME.assembly and NAME.binary, which benches/compare/gpu_code.py reads.

#[allow(dead_code, reason = "only the products are compiled")]
#[path = "../../../crates/linalg/src/portable.rs"]
mod portable;
#[path = "kernels/work.rs"]
mod work;

use std::path::Path;

use anabranch::{Compiled, Target};
use ndarray::{Array2, Array3};

const N: usize = 1000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [target, folder] = &arguments[..] else {
        return Err("usage: gpu_code TARGET FOLDER".into());
    };
    let target = || Target::parse(target);
    let save = |name: &str, compiled: Compiled| {
        let path = |extension| Path::new(folder).join(name).with_extension(extension);
        std::fs::write(path("source"), compiled.source())?;
        std::fs::write(path("assembly"), compiled.assembly())?;
        std::fs::write(path("binary"), compiled.binary())
    };
    let (x, a) = (vec![0_f32; N], Array2::<f32>::zeros((N, N)));
    let (mut y, mut z, mut c) = (x.clone(), x.clone(), a.clone());
    save(
        "saxpy",
        work::saxpy()
            .forall(N)
            .compile(target()?, (&mut y, &x, 2.0))?,
    )?;
    save(
        "stencil",
        work::stencil()
            .forall((N - 2, N - 2))
            .compile(target()?, (&mut c, &a))?,
    )?;
    let counts = &mut Array2::zeros((N, N));
    save(
        "mandelbrot",
        work::mandelbrot()
            .forall((N, N))
            .compile(target()?, (counts, 0.1_f32, 256))?,
    )?;
    let options = (&mut y, &mut z, &a, 0.02, 0.3);
    save(
        "black_scholes",
        work::black_scholes()
            .forall(N)
            .compile(target()?, options)?,
    )?;
    save(
        "n_body",
        work::n_body()
            .forall(N)
            .compile(target()?, (&mut c, &a, 0.01))?,
    )?;

    let (groups, size) = portable::product_grid(N, N);
    save(
        "product_f32",
        portable::gemm()
            .groups(groups, size)
            .compile(target()?, (&mut c, &a, &a, 1.0, 0.0))?,
    )?;
    let (a, mut c) = (a.mapv(f64::from), c.mapv(f64::from));
    save(
        "product_f64",
        portable::gemm()
            .groups(groups, size)
            .compile(target()?, (&mut c, &a, &a, 1.0, 0.0))?,
    )?;
    let (groups, size) = portable::product_grid(256, 256);
    let (a, mut c) = (
        Array3::<f64>::zeros((32, 256, 8)),
        Array3::zeros((32, 256, 8)),
    );
    let tiles = portable::subtract_tile_product::<f64, 8>().groups(groups, size);
    save(
        "product_of_tiles",
        tiles.compile(target()?, (&mut c, &a, &a, true, false))?,
    )?;
    Ok(())
}
