//! Reading boxes of a file's variables.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::classic::Classic;
use super::hdf5::Hdf5;
use super::packing::Packing;
use super::{Attributes, Kind, Variable};
use crate::error::{Error, Fault};
use crate::memory;

/// An open file: classic, 64-bit offset, 64-bit data or NetCDF-4. Threads can read it at once.
///
/// Of NetCDF-4 it shows the root group's numbers and text.
pub struct Dataset {
    path: PathBuf,
    storage: Storage,
    attributes: Attributes,
    variables: Vec<Variable>,
    /// Of the variables, by name.
    positions: HashMap<String, usize>,
}

enum Storage {
    Classic(Classic),
    Hdf5(Box<Hdf5>),
}

impl Dataset {
    /// Reads the header.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is not NetCDF, or is truncated or damaged.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::with_cache(path, 16 << 20)
    }

    /// As [`open`](Self::open), keeping up to `bytes` of NetCDF-4's chunks once they are unpacked.
    pub fn with_cache(path: impl AsRef<Path>, bytes: usize) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::load(path, bytes).map_err(|fault| fault.in_file(path))
    }

    fn load(path: &Path, chunk_cache_bytes: usize) -> Result<Self, Fault> {
        // Opening a pipe would wait for a writer.
        let metadata = std::fs::metadata(path)?;
        if !metadata.is_file() {
            return Err(Fault::new("NetCDF is read only from a regular file"));
        }
        let (file, length) = (File::open(path)?, metadata.len());
        let (storage, attributes, variables) = match Classic::version(&file) {
            Some(version) => {
                let (file, attributes, variables) = Classic::open(file, version, length)?;
                (Storage::Classic(file), attributes, variables)
            }
            None => {
                let (file, attributes, variables) = Hdf5::open(file, length, chunk_cache_bytes)?;
                (Storage::Hdf5(file.into()), attributes, variables)
            }
        };
        Ok(Self {
            path: path.to_owned(),
            storage,
            attributes,
            positions: positions(&variables)?,
            variables,
        })
    }

    /// The file, as the caller named it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file's own attributes.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// Its variables.
    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// The one of this name.
    pub fn variable(&self, name: &str) -> Option<&Variable> {
        Some(&self.variables[*self.positions.get(name)?])
    }

    /// The numbers in `bounds`, which has a range for each axis, in row-major order. They are
    /// unpacked, and missing ones are NaN.
    ///
    /// # Errors
    ///
    /// If the variable has no such box of numbers, memory cannot hold it, or the file is damaged.
    pub fn read(&self, variable: &Variable, bounds: &[Range<usize>]) -> Result<Vec<f64>, Error> {
        (self.read_as(variable, bounds, |value| value)).map_err(|fault| fault.in_file(&self.path))
    }

    /// As [`read`](Self::read), for all of a variable.
    pub fn read_all(&self, variable: &Variable) -> Result<Vec<f64>, Error> {
        let bounds = variable.dimensions.iter().map(|axis| 0..axis.length);
        self.read(variable, &Vec::from_iter(bounds))
    }

    /// As [`read`](Self::read), rounded to single precision.
    pub fn read_f32(
        &self,
        variable: &Variable,
        bounds: &[Range<usize>],
    ) -> Result<Vec<f32>, Error> {
        (self.read_as(variable, bounds, |value| value as f32))
            .map_err(|fault| fault.in_file(&self.path))
    }

    /// The strings of a text variable. Those of characters lie along its last axis.
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read).
    pub fn read_text(&self, variable: &Variable) -> Result<Vec<String>, Error> {
        self.text(variable)
            .map_err(|fault| fault.in_file(&self.path))
    }

    /// A variable from another file may not be laid out as this file's is.
    fn position(&self, variable: &Variable) -> Result<usize, Fault> {
        let is_alike =
            |own: &Variable| own.kind == variable.kind && own.dimensions == variable.dimensions;
        (self.positions.get(&variable.name).copied())
            .filter(|&position| is_alike(&self.variables[position]))
            .ok_or_else(|| Fault::new(format!("it has no such {:?}", variable.name)))
    }

    fn text(&self, variable: &Variable) -> Result<Vec<String>, Fault> {
        let (position, shape) = (self.position(variable)?, variable.shape());
        let count = count_that_fits(variable, shape.iter().copied())?;
        let classic = match &self.storage {
            _ if count == 0 => return Ok(Vec::new()),
            Storage::Hdf5(file) => return file.read_text(position),
            Storage::Classic(file) => file,
        };
        let (bounds, mut bytes) = (Vec::from_iter(shape.iter().map(|&n| 0..n)), Vec::new());
        classic.read(position, variable, &bounds, &mut |codes| {
            bytes.extend(codes.iter().map(|&code| code as u8));
        })?;
        let string = |bytes| String::from_utf8_lossy(bytes).trim_end_matches('\0').into();
        Ok((bytes.chunks(*shape.last().unwrap_or(&1)).map(string)).collect())
    }

    fn read_as<T>(
        &self,
        variable: &Variable,
        bounds: &[Range<usize>],
        round: impl Fn(f64) -> T,
    ) -> Result<Vec<T>, Fault> {
        let (position, name, shape) = (self.position(variable)?, &variable.name, variable.shape());
        let is_inside = bounds.iter().zip(&shape).all(|(range, &n)| range.end <= n);
        if variable.kind == Kind::Text || bounds.len() != shape.len() || !is_inside {
            let cause = format!("{name:?}, of shape {shape:?}, has no numbers at {bounds:?}");
            return Err(Fault::new(cause));
        }
        let count = count_that_fits(variable, bounds.iter().map(Range::len))?;
        let (mut values, packing) = (Vec::with_capacity(count), Packing::of(variable));
        packing.check(name)?;
        let mut take =
            |stored: &[f64]| values.extend(stored.iter().map(|&x| round(packing.unpack(x))));
        match &self.storage {
            _ if count == 0 => {}
            Storage::Classic(file) => file.read(position, variable, bounds, &mut take)?,
            Storage::Hdf5(file) => file.read(position, bounds, &mut take)?,
        }
        match values.len() == count {
            true => Ok(values),
            false => Err(Fault::malformed(format!(
                "{name:?} lacks some of its values"
            ))),
        }
    }
}

impl std::fmt::Debug for Dataset {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Dataset").field(&self.path).finish()
    }
}

/// Variables and axes are known by their names alone, so none may have two meanings.
fn positions(variables: &[Variable]) -> Result<HashMap<String, usize>, Fault> {
    let (mut positions, mut lengths) = (HashMap::new(), HashMap::new());
    for (position, variable) in variables.iter().enumerate() {
        let twice = |name| Fault::malformed(format!("the file is damaged: it has two of {name:?}"));
        if positions.insert(variable.name.clone(), position).is_some() {
            return Err(twice(&variable.name));
        }
        for axis in &variable.dimensions {
            if *lengths.entry(&axis.name).or_insert(axis.length) != axis.length {
                return Err(twice(&axis.name));
            }
        }
    }
    Ok(positions)
}

/// A small NetCDF-4 file can declare any size, since what was never written takes no room.
fn count_that_fits(
    variable: &Variable,
    lengths: impl IntoIterator<Item = usize>,
) -> Result<usize, Fault> {
    // Asking the system would cost as much as reading a plane.
    const ALWAYS_FITS: usize = 1 << 22;
    const BYTES_WHILE_READING: f64 = 24.0;
    let count = lengths.into_iter().fold(1, usize::saturating_mul);
    if count > ALWAYS_FITS {
        let purpose = || format!("reading {count} values of {:?}", variable.name);
        memory::require(count as f64 * BYTES_WHILE_READING, purpose)?;
    }
    Ok(count)
}
