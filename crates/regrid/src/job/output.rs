//! The NetCDF output: a draft that rank 0 makes, and that every rank writes its part of.

use std::path::Path;

use anabranch_base::draft::Reach;
use anabranch_formats::Draft;
use anabranch_formats::netcdf::Writer;

use super::layout::Layout;
use super::pipeline::Plane;
use super::{Job, Prepared};
use crate::error::Result;

pub(super) struct Output<'o> {
    prepared: &'o Prepared,
    pub writer: Writer<'o>,
    /// The position of the first field in the plan.
    first_field: usize,
    /// On rank 0.
    draft: Option<Draft>,
}

impl<'o> Output<'o> {
    /// All ranks call it. It takes the layout's coordinates, which may be large.
    pub fn create(
        job: &Job<'_>,
        prepared: &'o Prepared,
        path: &Path,
        layout: &'o mut Layout,
    ) -> Result<Self> {
        let coordinates = std::mem::take(&mut layout.coordinates);
        let (team, plan) = (job.team, &layout.plan);
        let make = |reach| {
            let make = || -> Result<Draft> {
                job.output_check()(path)?;
                Ok(Draft::beside(path, reach)?)
            };
            team.agree((team.rank() == 0).then(make).transpose())
        };
        let mut draft = make(Reach::Machine)?;
        if !team.all_reach(draft.as_ref().map(Draft::path))? {
            draft = make(Reach::FileSystem)?;
        }
        let start = |draft: &Draft| -> Result {
            let writer = Writer::open_as(draft.path(), path, plan)?;
            writer.write_header()?;
            Ok((coordinates.iter().enumerate())
                .try_for_each(|(variable, values)| writer.write(variable, 0, values))?)
        };
        team.agree(draft.iter().try_for_each(start))?;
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
        let (prepared, written) = (self.prepared, &self.prepared.selection.written);
        let Some(position) = written.iter().position(|&field| field == plane.field) else {
            return Ok(false);
        };
        let earlier = plane.step.unwrap_or(0) * prepared.planes(plane.field) + plane.level;
        let first = earlier * prepared.target.grid.cells() + first;
        (self.writer).write_f32(self.first_field + position, first, values)?;
        Ok(true)
    }

    pub fn commit(self) -> Result {
        Ok(self.draft.map_or(Ok(()), Draft::commit)?)
    }
}
