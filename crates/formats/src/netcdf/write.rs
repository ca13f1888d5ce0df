//! Writing values at their places in a classic file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anabranch_base::draft::check_size;
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

use super::{Kind, Plan};
use crate::atomic::cannot_write;
use crate::error::Error;

/// Writes parts of the file that a [`Plan`] describes. It keeps no values, and threads can share it.
///
/// A variable is named by its position in the plan, and a value by its index in row-major order.
#[derive(Debug)]
pub struct Writer<'p> {
    file: File,
    name: PathBuf,
    plan: &'p Plan,
}

impl<'p> Writer<'p> {
    /// Opens or creates the file, and keeps what others have written to it.
    ///
    /// # Errors
    ///
    /// If the file system fails, here and in the other methods.
    pub fn open(path: impl AsRef<Path>, plan: &'p Plan) -> Result<Self, Error> {
        Self::open_as(path.as_ref(), path.as_ref(), plan)
    }

    /// As [`open`](Self::open), for a [`Draft`](crate::Draft), which errors are to call `name`.
    pub fn open_as(path: &Path, name: &Path, plan: &'p Plan) -> Result<Self, Error> {
        let open = |()| (File::options().write(true).create(true).truncate(false)).open(path);
        let opened = check_size(plan.bytes).and_then(open);
        Ok(Self {
            file: opened.map_err(|error| cannot_write(name, &error))?,
            name: name.to_owned(),
            plan,
        })
    }

    /// Writes the header and reserves the file's room, so that a full disk shows at once. One of a
    /// file's writers does this.
    pub fn write_header(&self) -> Result<(), Error> {
        self.reserve()?;
        let sized = self.file.set_len(self.plan.bytes);
        self.named(sized.and_then(|()| self.file.write_all_at(&self.plan.header, 0)))
    }

    /// Writes values from the index `first` on. A NaN becomes the variable's fill value.
    ///
    /// # Panics
    ///
    /// If the variable has no such values.
    pub fn write(&self, variable: usize, first: usize, values: &[f64]) -> Result<(), Error> {
        let (place, mut bytes) = (&self.plan.places[variable], Vec::new());
        for &value in values {
            let value = if value.is_nan() { place.fill } else { value };
            place.stored.encode(value, &mut bytes);
        }
        self.write_bytes(variable, first, &bytes)
    }

    /// As [`write`](Self::write), and much faster, for a variable of single precision.
    pub fn write_f32(&self, variable: usize, first: usize, values: &[f32]) -> Result<(), Error> {
        let place = &self.plan.places[variable];
        assert_eq!(place.stored, Kind::F32);
        let fill = place.fill as f32;
        let encode = |&value: &f32| if value.is_nan() { fill } else { value }.to_bits().to_be();
        let words: Vec<u32> = values.iter().map(encode).collect();
        self.write_bytes(variable, first, bytemuck::cast_slice(&words))
    }

    /// Returns once what this machine wrote is on the disk.
    pub fn sync(&self) -> Result<(), Error> {
        self.named(self.file.sync_data())
    }

    /// Returns once what this machine wrote is sure to fit. That takes a [`sync`](Self::sync) only
    /// on a file system that cannot reserve room.
    pub fn confirm(&self) -> Result<(), Error> {
        if self.reserve()? { Ok(()) } else { self.sync() }
    }

    fn reserve(&self) -> Result<bool, Error> {
        match fallocate(&self.file, FallocateFlags::empty(), 0, self.plan.bytes) {
            Ok(()) => Ok(true),
            Err(full @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) => {
                Err(cannot_write(&self.name, &full.into()))
            }
            Err(_) => Ok(false),
        }
    }

    fn write_bytes(&self, variable: usize, first: usize, mut bytes: &[u8]) -> Result<(), Error> {
        let place = &self.plan.places[variable];
        let (size, mut index) = (place.stored.bytes(), first as u64);
        let end = index + bytes.len() as u64 / size;
        assert!(end <= place.run * place.records.unwrap_or(1));
        while index < end {
            let (record, within) = (index / place.run, index % place.run);
            let count = (place.run - within).min(end - index);
            let (now, later) = bytes.split_at((count * size) as usize);
            let offset = place.start + record * self.plan.record_bytes + within * size;
            self.named(self.file.write_all_at(now, offset))?;
            (index, bytes) = (index + count, later);
        }
        Ok(())
    }

    fn named(&self, result: io::Result<()>) -> Result<(), Error> {
        result.map_err(|error| cannot_write(&self.name, &error))
    }
}
