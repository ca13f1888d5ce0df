//! First-order conservative weights: the share of a target cell's area that each source cell covers.

use std::ops::Range;

use super::outline::{Lattice, Outline};
use super::terms::{Rule, Terms};
use crate::error::Result;
use crate::grid::{Axes, BoundingBox, Form, Grid, Mesh, Tree};
use crate::sphere::{shared_area, signed_area};

pub(super) fn rule<'g>(source: &'g Grid, target: &'g Grid) -> Result<Box<dyn Rule + 'g>> {
    let (source, target) = (Cells::of(source)?, Cells::of(target)?);
    Ok(match (source, target) {
        (Cells::Regular(source), Cells::Regular(target)) => {
            Box::new(BetweenRegular { source, target })
        }
        (Cells::Regular(source), Cells::Mesh(target)) => Box::new(OntoMesh { source, target }),
        (Cells::Mesh(source), target) => {
            let tree = Tree::new(source.shape, &|cell| {
                BoundingBox::around(&source.corners(cell))
            });
            match target {
                Cells::Regular(target) => Box::new(OntoRegular {
                    source,
                    tree,
                    target,
                }),
                Cells::Mesh(target) => Box::new(BetweenMeshes {
                    source,
                    tree,
                    target,
                }),
            }
        }
    })
}

struct Regular<'g> {
    axes: &'g Axes,
    lattice: Lattice,
}

enum Cells<'g> {
    Regular(Regular<'g>),
    Mesh(Mesh),
}

impl<'g> Cells<'g> {
    fn of(grid: &'g Grid) -> Result<Self> {
        Ok(match &grid.form {
            Form::Regular(axes) => Self::Regular(Regular {
                axes,
                lattice: Lattice::of(axes)?,
            }),
            Form::Curvilinear { .. } => Self::Mesh(Mesh::new(grid)?),
        })
    }
}

struct BetweenRegular<'g> {
    source: Regular<'g>,
    target: Regular<'g>,
}

impl Rule for BetweenRegular<'_> {
    fn add(&self, rows: Range<usize>, terms: &mut Terms<'_>) {
        let (source, from) = (self.source.axes, &self.source.lattice);
        let (target, to) = (self.target.axes, &self.target.lattice);
        let columns = Vec::from_iter((0..target.lon.given().len()).map(|column| {
            let ([west, east], mut shares) = (to.column(target.lon.position(column)), Vec::new());
            from.columns_within(west, east, &mut |i, a, b| {
                shares.push((i, (b - a) / (east - west)))
            });
            shares
        }));
        for row in rows {
            let [south, north] = to.row(target.lat.position(row));
            for shares in &columns {
                for j in from.rows_within(south, north) {
                    let [low, high] = from.row(j);
                    let height = (high.min(north) - low.max(south)) / (north - south);
                    (shares.iter())
                        .for_each(|&(i, width)| terms.push(source.cell(j, i), height * width));
                }
                terms.end_cell();
            }
        }
    }
}

struct OntoMesh<'g> {
    source: Regular<'g>,
    target: Mesh,
}

impl Rule for OntoMesh<'_> {
    fn add(&self, rows: Range<usize>, terms: &mut Terms<'_>) {
        let (source, lattice) = (self.source.axes, &self.source.lattice);
        let columns = self.target.shape.1;
        let mut outline = Outline::default();
        for cell in rows.start * columns..rows.end * columns {
            outline.trace(&self.target.corners(cell));
            let area = outline.area();
            outline.overlaps(lattice, &mut |j, i, shared| {
                terms.push(source.cell(j, i), shared / area)
            });
            terms.end_cell();
        }
    }
}

struct OntoRegular<'g> {
    source: Mesh,
    tree: Tree,
    target: Regular<'g>,
}

impl Rule for OntoRegular<'_> {
    fn add(&self, rows: Range<usize>, terms: &mut Terms<'_>) {
        let (target, lattice) = (self.target.axes, &self.target.lattice);
        let ends = [rows.start, rows.end - 1].map(|row| target.lat.position(row));
        let first = ends[0].min(ends[1]);
        let last = ends[0].max(ends[1]);
        let width = target.lon.centres.len();
        let (mut outline, mut found) = (Outline::default(), vec![Vec::new(); rows.len() * width]);
        let zone = BoundingBox::zone(lattice.row(first)[0], lattice.row(last)[1]);
        self.tree.search(&zone, &mut |cell| {
            outline.trace(&self.source.corners(cell));
            outline.overlaps(lattice, &mut |j, i, shared| {
                if (first..=last).contains(&j) {
                    found[(j - first) * width + i].push((cell, shared));
                }
            });
        });
        for j in rows.map(|row| target.lat.position(row)) {
            for i in (0..target.lon.given().len()).map(|column| target.lon.position(column)) {
                let ([south, north], [west, east]) = (lattice.row(j), lattice.column(i));
                for &(cell, shared) in &found[(j - first) * width + i] {
                    terms.push(cell, shared / ((north - south) * (east - west)));
                }
                terms.end_cell();
            }
        }
    }
}

struct BetweenMeshes {
    source: Mesh,
    tree: Tree,
    target: Mesh,
}

impl Rule for BetweenMeshes {
    fn add(&self, rows: Range<usize>, terms: &mut Terms<'_>) {
        let columns = self.target.shape.1;
        for cell in rows.start * columns..rows.end * columns {
            let clip = self.target.corners(cell);
            let (area, region) = (signed_area(&clip).abs(), BoundingBox::around(&clip));
            self.tree.search(&region, &mut |other| {
                let corners = self.source.corners(other);
                if area > 0.0 && BoundingBox::around(&corners).meets(&region) {
                    terms.push(other, shared_area(&corners, &clip) / area);
                }
            });
            terms.end_cell();
        }
    }
}
