//! Reading the source part of one plane at a time.

use std::sync::Arc;

use anabranch_formats::netcdf::Dataset;

use super::catalog::Catalog;
use super::coordinates::transposed;
use super::series::Frame;
use crate::error::{Result, invalid_in};
use crate::weights::Weights;

/// The files that the steps under way need. A task keeps its own open until it ends.
pub(super) struct OpenFiles<'c> {
    catalog: &'c Catalog,
    /// The one used last is at the end.
    files: Vec<(usize, Arc<Dataset>)>,
    most: usize,
}

impl<'c> OpenFiles<'c> {
    /// For the unpacked chunks of all of them together.
    const CACHE_BYTES: usize = 64 << 20;

    pub fn new(catalog: &'c Catalog, most: usize) -> Self {
        let (files, most) = (Vec::new(), most.min(catalog.files.len()).max(1));
        Self {
            catalog,
            files,
            most,
        }
    }

    pub fn plane(&mut self, field: usize, frame: Frame, level: usize) -> Result<Stored<'c>> {
        let Self {
            catalog,
            files,
            most,
        } = self;
        let file = match files.iter().position(|(file, _)| *file == frame.file) {
            Some(position) => files.remove(position).1,
            None => {
                let source = &catalog.files[frame.file];
                // No chunk of a file with one step serves a later one.
                let bytes = Self::CACHE_BYTES
                    / if source.time.count() > 1 {
                        *most
                    } else {
                        16.max(*most)
                    };
                Arc::new(Dataset::with_cache(&source.path, bytes)?)
            }
        };
        files.push((frame.file, file.clone()));
        if files.len() > *most {
            files.remove(0);
        }
        Ok(Stored {
            catalog,
            file,
            field,
            frame,
            level,
        })
    }
}

/// One two-dimensional field in a file.
pub(super) struct Stored<'c> {
    catalog: &'c Catalog,
    file: Arc<Dataset>,
    field: usize,
    frame: Frame,
    /// Counted through all its level dimensions.
    level: usize,
}

impl Stored<'_> {
    /// The source part of `weights`, in its order.
    pub fn read(&self, Weights { source_part, .. }: &Weights) -> Result<Vec<f32>> {
        let source = &self.catalog.files[self.frame.file];
        let changed = || invalid_in(&source.path, "the file has changed since the run began");
        let variable = self
            .file
            .variable(self.catalog.fields[self.field].name())
            .ok_or_else(changed)?;
        let [y, x] = source.axes.each_ref().map(|axis| variable.axis(&axis.name));
        let (y, x) = y.zip(x).ok_or_else(changed)?;
        let time = source
            .time
            .dimension
            .as_ref()
            .and_then(|axis| variable.axis(&axis.name));

        let mut bounds = vec![source_part.rows.clone(); variable.dimensions.len()];
        let mut level = self.level;
        for (position, axis) in variable.dimensions.iter().enumerate().rev() {
            if Some(position) == time {
                bounds[position] = self.frame.index..self.frame.index + 1;
            } else if position != y && position != x {
                let index = level.checked_rem(axis.length).ok_or_else(changed)?;
                (bounds[position], level) = (index..index + 1, level / axis.length);
            }
        }
        let mut values = Vec::new();
        for columns in &source_part.columns {
            bounds[x] = columns.clone();
            let part = self.file.read_f32(variable, &bounds)?;
            let part = if y > x {
                transposed(&part, source_part.rows.len())
            } else {
                part
            };
            if values.is_empty() {
                values = part
            } else {
                values.extend(part)
            }
        }
        Ok(values)
    }
}
