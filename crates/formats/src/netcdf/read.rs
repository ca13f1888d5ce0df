//! Reading boxes of a file's variables.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use netcdf_reader::{
    FileStorage, NcAttrValue, NcAttribute, NcFile, NcOpenOptions, NcSliceInfo, NcSliceInfoElem,
    NcType, NcVariable,
};

use super::classic::Classic;
use super::guard::{guarded, require_whole_hdf5};
use super::packing::Packing;
use super::{Attributes, Dimension, Kind, Value, Variable};
use crate::error::{Error, ErrorKind, Fault};
use crate::memory::available_memory;

/// An open file: classic, 64-bit offset, 64-bit data or NetCDF-4. Threads can read it at once.
///
/// Of NetCDF-4 it shows the root group's numbers and text.
pub struct Dataset {
    path: PathBuf,
    file: NcFile,
    classic: Option<Classic>,
    attributes: Attributes,
    variables: Vec<Variable>,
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
            return Err(Fault::unsupported(
                "NetCDF is read only from a regular file",
            ));
        }
        let file = File::open(path)?;
        require_whole_hdf5(&file, metadata.len())?;
        let options = NcOpenOptions {
            chunk_cache_bytes,
            ..NcOpenOptions::default()
        };
        // A mapping would count as the process's memory, and kill it if the file shrank.
        let (for_values, storage) = (file.try_clone()?, || FileStorage::from_file(file));
        let file = guarded(|| NcFile::from_storage_with_options(Arc::new(storage()?), options))?;
        Ok(Self {
            path: path.to_owned(),
            classic: Classic::of(&file, for_values, metadata.len())?,
            attributes: guarded(|| Ok(attributes(file.global_attributes()?)))?,
            variables: guarded(|| Ok(file.variables()?.iter().filter_map(variable).collect()))?,
            file,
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
        self.variables.iter().find(|variable| variable.name == name)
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
        count_that_fits(variable, variable.shape())
            .and_then(|_| guarded(|| self.file.read_variable_as_strings(&variable.name)))
            .map_err(|fault| fault.in_file(&self.path))
    }

    fn read_as<T>(
        &self,
        variable: &Variable,
        bounds: &[Range<usize>],
        round: impl Fn(f64) -> T,
    ) -> Result<Vec<T>, Fault> {
        let (name, shape) = (&variable.name, variable.shape());
        let is_inside = bounds.iter().zip(&shape).all(|(range, &n)| range.end <= n);
        if variable.kind == Kind::Text || bounds.len() != shape.len() || !is_inside {
            let cause = format!("{name:?}, of shape {shape:?}, has no numbers at {bounds:?}");
            return Err(Fault::unsupported(cause));
        }
        let count = count_that_fits(variable, bounds.iter().map(Range::len))?;
        let (mut values, packing) = (Vec::with_capacity(count), Packing::of(variable));
        let mut take =
            |stored: &[f64]| values.extend(stored.iter().map(|&x| round(packing.unpack(x))));
        match &self.classic {
            _ if count == 0 => {}
            Some(classic) => {
                let start = guarded(|| Ok(self.file.variable(name)?.data_offset))?;
                classic.read((variable, start), bounds, &mut take)?;
            }
            None => {
                let selections =
                    Vec::from_iter(bounds.iter().map(|range| NcSliceInfoElem::Slice {
                        start: range.start as u64,
                        end: range.end as u64,
                        step: 1,
                    }));
                let stored = guarded(|| {
                    self.file
                        .read_variable_slice_as_f64(name, &NcSliceInfo { selections })
                })?;
                take(stored.as_slice().unwrap_or_default());
            }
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

/// A small NetCDF-4 file can declare any size, since what was never written takes no room.
fn count_that_fits(
    variable: &Variable,
    lengths: impl IntoIterator<Item = usize>,
) -> Result<usize, Fault> {
    const ALWAYS_FITS: usize = 1 << 22;
    const BYTES_WHILE_READING: u64 = 24;
    let count = lengths.into_iter().fold(1, usize::saturating_mul);
    let room = || available_memory().unwrap_or(1 << 40) / BYTES_WHILE_READING;
    if count > ALWAYS_FITS && count as u64 > room() {
        let cause = format!("{count} values of {:?} do not fit in memory", variable.name);
        return Err(Fault::new(ErrorKind::TooLarge, cause));
    }
    Ok(count)
}

fn variable(found: &NcVariable) -> Option<Variable> {
    let kind = match found.dtype {
        NcType::Byte => Kind::I8,
        NcType::UByte => Kind::U8,
        NcType::Short => Kind::I16,
        NcType::UShort => Kind::U16,
        NcType::Int => Kind::I32,
        NcType::UInt => Kind::U32,
        NcType::Int64 => Kind::I64,
        NcType::UInt64 => Kind::U64,
        NcType::Float => Kind::F32,
        NcType::Double => Kind::F64,
        NcType::Char | NcType::String => Kind::Text,
        _ => return None,
    };
    let dimensions = found.dimensions.iter().map(|axis| Dimension {
        name: axis.name.clone(),
        length: usize::try_from(axis.size).unwrap_or(usize::MAX),
        is_unlimited: axis.is_unlimited,
    });
    Some(Variable {
        attributes: attributes(&found.attributes),
        ..Variable::new(&found.name, kind, dimensions)
    })
}

fn attributes(found: &[NcAttribute]) -> Attributes {
    let named = |found: &NcAttribute| Some((found.name.clone(), value(&found.value)?));
    Attributes(found.iter().filter_map(named).collect())
}

fn value(found: &NcAttrValue) -> Option<Value> {
    let kind = match found {
        NcAttrValue::Chars(text) => return Some(text.as_str().into()),
        NcAttrValue::Strings(lines) => return Some(lines.join("\n").into()),
        NcAttrValue::UserDefined { .. } => return None,
        NcAttrValue::Bytes(_) => Kind::I8,
        NcAttrValue::UBytes(_) => Kind::U8,
        NcAttrValue::Shorts(_) => Kind::I16,
        NcAttrValue::UShorts(_) => Kind::U16,
        NcAttrValue::Ints(_) => Kind::I32,
        NcAttrValue::UInts(_) => Kind::U32,
        NcAttrValue::Int64s(_) => Kind::I64,
        NcAttrValue::UInt64s(_) => Kind::U64,
        NcAttrValue::Floats(_) => Kind::F32,
        NcAttrValue::Doubles(_) => Kind::F64,
    };
    Some(Value::Numbers(kind, found.as_f64_vec()?))
}
