//! The terrain of the source and of the target, and what downscaling makes of them.

use anabranch::Runtime;
use anabranch_formats::netcdf::Variable;
use ndarray::{Array2, Array3};

use super::catalog::{Catalog, Field};
use super::coordinates::listed;
use super::{Job, Prepared, Target};
use crate::downscale::sun::Relief;
use crate::error::{Result, invalid, invalid_in, shown};
use crate::memory;
use crate::quantity::recognise;
use crate::units;
use crate::weights::{Wanted, Weights};

const NAMES: [&str; 12] = [
    "HGT_M",
    "HGT",
    "orog",
    "orography",
    "terrain",
    "topo",
    "topography",
    "elevation",
    "GLDAS_elevation",
    "HGT_surface",
    "PHIS",
    "z",
];
const STANDARD_NAMES: [&str; 2] = ["surface_altitude", "surface_geopotential"];
const STANDARD_GRAVITY: f64 = 9.80665;

/// For each block of a rank's weights, as far as the job needs them.
#[derive(Default)]
pub(super) struct Terrain {
    /// From the source's ground down to the target's, in metres.
    pub descents: Vec<Vec<f32>>,
    pub normals: Vec<Array2<f32>>,
}

impl Terrain {
    pub fn of(
        runtime: &Runtime,
        job: &Job<'_>,
        prepared: &Prepared,
        weights: &Weights,
    ) -> Result<Self> {
        let Prepared {
            catalog,
            target,
            selection,
            ..
        } = prepared;
        let mut terrain = Self::default();
        if !job.downscale {
            return Ok(terrain);
        }
        let is_unknown =
            |name: &&String| target.file.variable(name).is_none() && catalog.find(name).is_err();
        if let Some(name) = job.terrain.iter().find(is_unknown) {
            let ours = listed(target.fields());
            let theirs = catalog.listed(0..catalog.fields.len());
            let (target, sources) = (shown(target.file.path()), catalog.name());
            return Err(invalid(format!(
                "there is no terrain {name:?}: {target} has {ours}, and {sources} has {theirs}"
            )));
        }
        let heights = target_heights(job, target)?;
        if !selection.air.is_empty() {
            memory::require::<f32>(2 * weights.cells(), "the terrain")?;
            let coarse = weights.apply(
                runtime,
                source_heights(job, prepared)?.view(),
                Wanted::Values,
            )?;
            let mut coarse = coarse.iter();
            for block in &weights.blocks {
                let pairs = heights[block.cells.clone()].iter().zip(&mut coarse);
                terrain.descents.push(
                    pairs
                        .map(|(&fine, &coarse)| (f64::from(coarse) - fine) as f32)
                        .collect(),
                );
            }
        }
        if selection.shortwave.is_some() {
            let relief = &relief(target, &heights)?;
            memory::require::<[f32; 6]>(weights.cells(), "the terrain's slopes")?;
            terrain.normals = vec![Array2::default((0, 0)); weights.blocks.len()];
            runtime.flow(|f| {
                for (block, normals) in weights.blocks.iter().zip(&mut terrain.normals) {
                    f.with()
                        .name("find slopes")
                        .task((), |()| *normals = relief.normals(block.cells.clone()));
                }
                Ok(())
            })?;
        }
        Ok(terrain)
    }
}

/// The terrain's position among `candidates`, and the metres in one of its units.
fn find(job: &Job<'_>, candidates: &[&Variable]) -> Result<(usize, f64), String> {
    let named = job
        .terrain
        .iter()
        .find_map(|name| candidates.iter().position(|v| v.name == *name));
    let found =
        (named.or_else(|| recognise(candidates, &NAMES, &STANDARD_NAMES))).ok_or_else(|| {
            format!(
                "downscaling needs the terrain, and none of {} is known to be it",
                listed(candidates.iter().copied())
            )
        })?;
    let Variable {
        name, attributes, ..
    } = candidates[found];
    let given = attributes.text("units").unwrap_or("m");
    match units::parse(given) {
        Some((size, [0, 1, 0])) => Ok((found, size)),
        Some((size, [0, 2, -2])) => Ok((found, size / STANDARD_GRAVITY)),
        _ => Err(format!(
            "the terrain {name:?} has the unknown units {given:?}, and not a length or a geopotential"
        )),
    }
}

fn target_heights(job: &Job<'_>, target: &Target) -> Result<Vec<f64>> {
    let fields = target.fields();
    let (found, metres) =
        find(job, &fields).map_err(|cause| invalid_in(target.file.path(), cause))?;
    let mut heights = target
        .coordinates
        .first_field(&target.file, fields[found])?;
    heights.iter_mut().for_each(|height| *height *= metres);
    Ok(heights)
}

/// The source's field of terrain, and the metres in one of its units.
pub(super) fn of_source(job: &Job<'_>, catalog: &Catalog) -> Result<(usize, f64)> {
    let is_named = |field: &Field| job.terrain.iter().any(|name| name == field.name());
    let flat =
        (catalog.fields.iter()).filter(|f| f.planes() == 1 && (is_named(f) || !f.is_aloft()));
    let flat = Vec::from_iter(flat.map(|field| &field.variable));
    let (found, metres) = find(job, &flat).map_err(|cause| catalog.blame(cause))?;
    Ok((catalog.find(&flat[found].name)?, metres))
}

fn source_heights(job: &Job<'_>, Prepared { catalog, .. }: &Prepared) -> Result<Array3<f32>> {
    let (field, metres) = of_source(job, catalog)?;
    let heights = catalog.read_constant(field, &job.variables)?;
    let (rows, columns) = catalog.grid.shape();
    Ok(Array3::from_shape_fn((1, rows, columns), |(_, j, i)| {
        (heights[j * columns + i] * metres) as f32
    }))
}

fn relief<'t>(target: &'t Target, heights: &'t [f64]) -> Result<Relief<'t>> {
    let Target {
        file,
        coordinates,
        grid,
    } = target;
    let field = |name| {
        let found = file
            .variable(name)
            .filter(|variable| coordinates.hold(variable));
        found
            .map(|variable| coordinates.first_field(file, variable))
            .transpose()
    };
    let cosines = field("COSALPHA")?;
    let angle = |(cell, sine): (usize, f64)| match (sine.clamp(-1.0, 1.0).asin(), &cosines) {
        (angle, Some(cosines)) if cosines[cell] < 0.0 => std::f64::consts::PI - angle,
        (angle, _) => angle,
    };
    let metres = |name| {
        file.attributes()
            .number(name)
            .filter(|&x| x > 0.0 && !coordinates.are_lists())
    };
    Ok(Relief {
        grid,
        heights,
        spacing: metres("DY").zip(metres("DX")).map(Into::into),
        rotation: field("SINALPHA")?
            .map(|sines| sines.into_iter().enumerate().map(angle).collect()),
    })
}
