//! NetCDF-4, which `netcdf-reader` reads.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use netcdf_reader::{
    FileStorage, NcAttrValue, NcAttribute, NcFile, NcOpenOptions, NcSliceInfo, NcSliceInfoElem,
    NcType, NcVariable,
};

use super::guard::{guarded, require_whole_hdf5};
use super::header::MOST_VARIABLES;
use super::{Attributes, Dimension, Kind, Value, Variable};
use crate::error::Fault;

/// HDF5 has this before a variable that has the name of a dimension, and is not its coordinate.
const NAMESAKE: &str = "_nc4_non_coord_";

pub(super) struct Hdf5 {
    file: NcFile,
    /// Each variable's, as HDF5 has it.
    names: Vec<String>,
}

impl Hdf5 {
    pub fn open(
        file: File,
        length: u64,
        chunk_cache_bytes: usize,
    ) -> Result<(Self, Attributes, Vec<Variable>), Fault> {
        require_whole_hdf5(&file, length)?;
        let options = NcOpenOptions {
            chunk_cache_bytes,
            ..NcOpenOptions::default()
        };
        let (file, attributes, mut variables) = guarded(|| {
            // A mapping would count as the process's memory, and kill it if the file shrank.
            let storage = Arc::new(FileStorage::from_file(file)?);
            let file = NcFile::from_storage_with_options(storage, options)?;
            let attributes = attributes(file.global_attributes()?);
            let variables = Vec::from_iter(file.variables()?.iter().filter_map(variable));
            Ok((file, attributes, variables))
        })?;
        if variables.len() > MOST_VARIABLES {
            let cause = format!("the file has over {MOST_VARIABLES} variables");
            return Err(Fault::new(cause));
        }
        let rename = |variable: &mut Variable| {
            let plain = variable.name.trim_start_matches(NAMESAKE).into();
            std::mem::replace(&mut variable.name, plain)
        };
        let names = variables.iter_mut().map(rename).collect();
        Ok((Self { file, names }, attributes, variables))
    }

    /// Gives `take` the stored numbers in `bounds`.
    pub fn read(
        &self,
        index: usize,
        bounds: &[Range<usize>],
        take: &mut dyn FnMut(&[f64]),
    ) -> Result<(), Fault> {
        let selections = Vec::from_iter(bounds.iter().map(|range| NcSliceInfoElem::Slice {
            start: range.start as u64,
            end: range.end as u64,
            step: 1,
        }));
        let (name, slice) = (&self.names[index], NcSliceInfo { selections });
        let stored = guarded(|| self.file.read_variable_slice_as_f64(name, &slice))?;
        take(stored.as_slice().unwrap_or_default());
        Ok(())
    }

    pub fn read_text(&self, index: usize) -> Result<Vec<String>, Fault> {
        guarded(|| self.file.read_variable_as_strings(&self.names[index]))
    }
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
