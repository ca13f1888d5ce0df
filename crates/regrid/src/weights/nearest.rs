//! The nearest centres that are not masked, by distance on the sphere.

use std::sync::OnceLock;

use anabranch::Canceller;

use super::Recipe;
use super::terms::{Rule, Terms};
use crate::error::{Error, Result};
use crate::grid::{Axes, BoundingBox, Form, Mesh, Tree};
use crate::sphere::{Vector, is_flat};

/// How many stand ready to replace a missing value, when renormalising.
const CANDIDATES: usize = 4;

pub(super) fn rule(recipe: Recipe<'_>) -> Result<Rule<'_>> {
    let is_curvilinear = matches!(recipe.source.form, Form::Curvilinear { .. });
    let mesh = is_curvilinear.then(|| Mesh::new(recipe.source));
    let nearest = Nearest {
        recipe,
        mesh: mesh.transpose()?,
        tree: OnceLock::new(),
    };
    Ok(Box::new(move |rows, terms| {
        for row in rows {
            for column in 0..recipe.target.shape().1 {
                nearest.choose(recipe.target.centre(row, column), terms)?;
                terms.end_choices()?;
            }
        }
        Ok(())
    }))
}

struct Nearest<'g> {
    recipe: Recipe<'g>,
    /// Of a curvilinear source.
    mesh: Option<Mesh>,
    /// A regular source seldom needs it.
    tree: OnceLock<anabranch::Result<Tree>>,
}

impl Nearest<'_> {
    fn choose(&self, (lat, lon): (f64, f64), terms: &mut Terms<'_>) -> Result {
        let wanted = if self.recipe.renormalise {
            CANDIDATES
        } else {
            1
        };
        if let Form::Regular(axes) = &self.recipe.source.form {
            if !(axes.lat.covers(lat) && axes.lon.covers(lon)) {
                return Ok(());
            }
            let cell = nearest_in(axes, lat, lon);
            if wanted == 1 && self.recipe.is_used(cell) {
                terms.push(cell, 1.0);
                return Ok(());
            }
        }
        let (point, tree) = (Vector::at(lat, lon), self.tree(terms.canceller)?);
        if let Some(mesh) = &self.mesh {
            let spot = BoundingBox::around(&[point]);
            if !tree.search(&spot, &mut |cell| holds(&mesh.corners(cell), point)) {
                return Ok(());
            }
        }
        let distance = |cell| match self.recipe.is_used(cell) {
            true => self.centre(cell).squared_distance(point),
            false => f64::NAN,
        };
        let best = &mut [(f64::INFINITY, 0); CANDIDATES][..wanted];
        tree.nearest(point, &distance, best);
        for &(_, cell) in best.iter().filter(|found| found.0.is_finite()) {
            terms.push(cell, 1.0);
        }
        Ok(())
    }

    fn centre(&self, cell: usize) -> Vector {
        let (grid, columns) = (self.recipe.source, self.recipe.source.shape().1);
        match &self.mesh {
            None => grid.point(cell / columns, cell % columns),
            Some(mesh) => mesh.centre(cell),
        }
    }

    fn tree(&self, canceller: &Canceller) -> Result<&Tree> {
        let bounds = |cell| match &self.mesh {
            Some(mesh) => BoundingBox::of_cell(&mesh.corners(cell)),
            None if self.recipe.is_used(cell) => BoundingBox::around(&[self.centre(cell)]),
            None => BoundingBox::EMPTY,
        };
        let grow = || Ok(Tree::new(self.recipe.source.shape(), &bounds, canceller)?);
        (self.tree.get_or_init(grow).as_ref()).map_err(|error| Error::from(error.clone()))
    }
}

/// The nearest meridian is the same for every row. It comes closest to the point a little nearer
/// the pole than the point is.
fn nearest_in(axes: &Axes, lat: f64, lon: f64) -> usize {
    let column = axes.lon.nearest(lon);
    let (sine, cosine) = lat.to_radians().sin_cos();
    let aside = (lon - axes.lon.centres[column]).to_radians().cos();
    axes.cell(
        axes.lat.nearest(sine.atan2(cosine * aside).to_degrees()),
        column,
    )
}

fn holds(corners: &[Vector; 4], point: Vector) -> bool {
    let sides = [0, 1, 2, 3].map(|i| {
        (corners[i] - point)
            .cross(corners[(i + 1) % 4] - point)
            .dot(point)
    });
    let slack = 1e-9 * corners[0].squared_distance(corners[2]);
    corners[0].dot(point) > 0.0
        && (sides.iter().all(|&side| side >= -slack) || sides.iter().all(|&side| side <= slack))
        && !is_flat(corners)
}
