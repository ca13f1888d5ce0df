//! First-order conservative weights: the share of a target cell's area that each source cell covers.

use std::ops::Range;

use anabranch::Canceller;

use super::outline::{Lattice, Outline};
use super::terms::{PURPOSE, Rule, Terms};
use crate::error::Result;
use crate::grid::{BoundingBox, Form, Grid, Mesh, Tree};
use crate::memory;
use crate::sphere::{shared_area, signed_area};

pub(super) fn rule<'g>(
    source: &'g Grid,
    target: &'g Grid,
    canceller: &Canceller,
) -> Result<Rule<'g>> {
    let tree = |mesh: &Mesh| {
        Tree::new(
            mesh.shape,
            &|cell| BoundingBox::of_cell(&mesh.corners(cell)),
            canceller,
        )
    };
    Ok(match (&source.form, &target.form) {
        (Form::Regular(from), Form::Regular(to)) => {
            let (from, to) = (Lattice::of(from)?, Lattice::of(to)?);
            Box::new(move |rows, terms| between_regular(&from, &to, rows, terms))
        }
        (Form::Regular(from), _) => {
            let (from, to) = (Lattice::of(from)?, Mesh::new(target)?);
            Box::new(move |rows, terms| onto_mesh(&from, &to, rows, terms))
        }
        (_, Form::Regular(to)) => {
            let (from, to) = (Mesh::new(source)?, Lattice::of(to)?);
            let tree = tree(&from)?;
            Box::new(move |rows, terms| onto_regular(&from, &tree, &to, rows, terms))
        }
        _ => {
            let (from, to) = (Mesh::new(source)?, Mesh::new(target)?);
            let tree = tree(&from)?;
            Box::new(move |rows, terms| between_meshes(&from, &tree, &to, rows, terms))
        }
    })
}

fn between_regular(from: &Lattice, to: &Lattice, rows: Range<usize>, terms: &mut Terms) -> Result {
    let (source, target) = (from.axes, to.axes);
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
            terms.end_cell()?;
        }
    }
    Ok(())
}

fn onto_mesh(source: &Lattice, target: &Mesh, rows: Range<usize>, terms: &mut Terms) -> Result {
    let columns = target.shape.1;
    let mut outline = Outline::default();
    for cell in rows.start * columns..rows.end * columns {
        outline.trace(&target.corners(cell));
        let area = outline.area();
        outline.overlaps(source, &mut |j, i, shared| {
            terms.push(source.axes.cell(j, i), shared / area);
            Ok(())
        })?;
        terms.end_cell()?;
    }
    Ok(())
}

fn onto_regular(
    source: &Mesh,
    tree: &Tree,
    to: &Lattice,
    rows: Range<usize>,
    terms: &mut Terms,
) -> Result {
    let target = to.axes;
    let ends = [rows.start, rows.end - 1].map(|row| target.lat.position(row));
    let first = ends[0].min(ends[1]);
    let last = ends[0].max(ends[1]);
    let width = target.lon.centres.len();
    let mut found = memory::collect(std::iter::repeat_n(Vec::new(), rows.len() * width), PURPOSE)?;
    let (mut outline, mut outcome) = (Outline::default(), Ok(()));
    let zone = BoundingBox::zone(to.row(first)[0], to.row(last)[1]);
    tree.search(&zone, &mut |cell| {
        outline.trace(&source.corners(cell));
        outcome = outline.overlaps(to, &mut |j, i, shared| {
            if (first..=last).contains(&j) {
                let shares = &mut found[(j - first) * width + i];
                memory::reserve(shares, 1, PURPOSE)?;
                shares.push((cell, shared));
            }
            Ok(terms.canceller.check()?)
        });
        outcome.is_err()
    });
    outcome?;
    for j in rows.map(|row| target.lat.position(row)) {
        for i in (0..target.lon.given().len()).map(|column| target.lon.position(column)) {
            let ([south, north], [west, east]) = (to.row(j), to.column(i));
            for &(cell, shared) in &found[(j - first) * width + i] {
                terms.push(cell, shared / ((north - south) * (east - west)));
            }
            terms.end_cell()?;
        }
    }
    Ok(())
}

fn between_meshes(
    source: &Mesh,
    tree: &Tree,
    target: &Mesh,
    rows: Range<usize>,
    terms: &mut Terms,
) -> Result {
    let columns = target.shape.1;
    for cell in rows.start * columns..rows.end * columns {
        let clip = target.corners(cell);
        let (area, region) = (signed_area(&clip).abs(), BoundingBox::of_cell(&clip));
        tree.search(&region, &mut |other| {
            let corners = source.corners(other);
            if area > 0.0 && BoundingBox::around(&corners).meets(&region) {
                terms.push(other, shared_area(&corners, &clip) / area);
            }
            false
        });
        terms.end_cell()?;
    }
    Ok(())
}
