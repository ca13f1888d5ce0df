//! The NetCDF output: a draft that rank 0 makes, and that every rank writes its part of.

use std::path::Path;

use anabranch_formats::Draft;
use anabranch_formats::netcdf::{Plan, Writer};

use super::pipeline::Plane;
use super::{Job, Prepared};
use crate::error::Result;

pub(super) struct Output<'o> {
    prepared: &'o Prepared,
    writer: Writer<'o>,
    /// The position of the first field in the plan.
    first_field: usize,
    /// On rank 0.
    draft: Option<Draft>,
}

impl<'o> Output<'o> {
    /// All ranks call it. `coordinates` are the values of the plan's first variables.
    pub fn create(
        job: &Job<'_>,
        prepared: &'o Prepared,
        path: &Path,
        plan: &'o Plan,
        coordinates: Vec<Vec<f64>>,
    ) -> Result<Self> {
        let team = job.team;
        let make = || -> Result<Draft> {
            job.inputs().require_apart(path)?;
            let draft = Draft::beside(path)?;
            let writer = Writer::open_as(draft.path(), path, plan)?;
            writer.write_header()?;
            (coordinates.iter().enumerate())
                .try_for_each(|(variable, values)| writer.write(variable, 0, values))?;
            Ok(draft)
        };
        let draft = team.agree((team.rank() == 0).then(make).transpose())?;
        let found = team.find_draft(draft.as_ref().map(Draft::path), path)?;
        let writer = team.agree(Writer::open_as(&found, path, plan).map_err(Into::into))?;
        Ok(Self {
            prepared,
            writer,
            first_field: coordinates.len(),
            draft,
        })
    }

    /// Writes a plane's values from the cell `first` on, and says whether the output has the plane.
    pub fn write(&self, plane: Plane, first: usize, values: &[f32]) -> Result<bool> {
        let Prepared {
            catalog,
            selection,
            target,
            ..
        } = self.prepared;
        let Some(position) = selection
            .written
            .iter()
            .position(|&field| field == plane.field)
        else {
            return Ok(false);
        };
        let earlier = plane.step.unwrap_or(0) * catalog.fields[plane.field].planes() + plane.level;
        self.writer.write_f32(
            self.first_field + position,
            earlier * target.grid.cells() + first,
            values,
        )?;
        Ok(true)
    }

    /// Ends this rank's writing.
    pub fn close(&self, job: &Job<'_>) -> Result {
        job.settle(&self.writer)
    }

    pub fn commit(self) -> Result {
        Ok(self.draft.map_or(Ok(()), Draft::commit)?)
    }
}
