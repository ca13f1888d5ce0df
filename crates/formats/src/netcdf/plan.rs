//! The header of a classic file, and where each value lies.

use std::collections::HashSet;

use super::parse::{ATTRIBUTES, DIMENSIONS, VARIABLES};
use super::{Attributes, Dimension, Kind, Value, Variable};

/// The classic formats, each of which holds more than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// CDF-1, whose variables start in the first 2 GiB.
    Classic = 1,
    /// CDF-2, with up to 4 GiB in a variable or in one record of it.
    Offset64 = 2,
    /// CDF-5.
    Data64 = 5,
}

impl Version {
    pub(super) const ALL: [Self; 3] = [Self::Classic, Self::Offset64, Self::Data64];

    pub(super) fn signature(self) -> [u8; 4] {
        [b'C', b'D', b'F', self as u8]
    }
}

/// Why variables cannot share a classic file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PlanError(String);

/// The layout of a file. It follows from the header alone, so threads and processes that have the
/// same plan can write their parts in any order.
///
/// Unsigned and 64-bit integers are stored in the next wider classic type, or as doubles.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(super) header: Vec<u8>,
    pub(super) places: Vec<Place>,
    pub(super) record_bytes: u64,
    pub(super) bytes: u64,
}

/// Where one variable is.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub stored: Kind,
    pub fill: f64,
    pub start: u64,
    /// How many values lie together: those of one record, or all.
    pub run: u64,
    pub records: Option<u64>,
}

impl Place {
    fn padded_bytes(&self) -> u64 {
        (self.run * self.stored.bytes()).next_multiple_of(4)
    }
}

impl Plan {
    /// Lays the variables out in the first version from `oldest` on that can hold them.
    ///
    /// # Errors
    ///
    /// If two variables or two different axes share a name, an axis of fixed length is empty, or an
    /// unlimited one is not the only such axis and the first of its variables.
    pub fn new(
        attributes: &Attributes,
        variables: &[Variable],
        oldest: Version,
    ) -> Result<Self, PlanError> {
        let dimensions = dimensions_of(variables)?;
        let mut places = variables.iter().map(place).collect::<Result<Vec<_>, _>>()?;
        let in_records = Vec::from_iter(places.iter().filter(|place| place.records.is_some()));
        let record_bytes = match in_records[..] {
            [only] => only.run * only.stored.bytes(),
            _ => in_records.iter().map(|place| place.padded_bytes()).sum(),
        };
        let records = in_records.iter().find_map(|place| place.records);
        for version in Version::ALL
            .into_iter()
            .filter(|&version| version >= oldest)
        {
            let encode = |places: &[Place]| {
                let mut header = Header {
                    version,
                    bytes: version.signature().into(),
                    fits: true,
                };
                header.count(records.unwrap_or(0));
                header.lists(&dimensions, attributes, variables, places);
                header
            };
            let fixed_end = assign(&mut places, encode(&[]).bytes.len() as u64);
            let header = encode(&places);
            if header.fits {
                return Ok(Self {
                    header: header.bytes,
                    places,
                    record_bytes,
                    bytes: fixed_end + records.unwrap_or(0) * record_bytes,
                });
            }
        }
        Err(PlanError("the variables are too large for NetCDF".into()))
    }

    /// The size of the file.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

fn dimensions_of(variables: &[Variable]) -> Result<Vec<&Dimension>, PlanError> {
    let (mut all, mut names) = (Vec::<&Dimension>::new(), HashSet::new());
    for variable in variables {
        let (name, dimensions) = (&variable.name, &variable.dimensions);
        if !names.insert(name) {
            return Err(PlanError(format!("two variables are called {name:?}")));
        }
        for (position, axis) in dimensions.iter().enumerate() {
            let problem = match all.iter().find(|known| known.name == axis.name) {
                _ if axis.is_unlimited && position > 0 => "is unlimited, and not its first",
                Some(known) if *known != axis => "differs from another of that name",
                Some(_) => continue,
                None if axis.is_unlimited && all.iter().any(|known| known.is_unlimited) => {
                    "is a second unlimited one"
                }
                None if !axis.is_unlimited && axis.length == 0 => "is empty",
                None => {
                    all.push(axis);
                    continue;
                }
            };
            let axis = &axis.name;
            return Err(PlanError(format!(
                "the dimension {axis:?} of {name:?} {problem}"
            )));
        }
    }
    Ok(all)
}

fn place(variable: &Variable) -> Result<Place, PlanError> {
    // Small enough that the sizes of all the variables that a reader takes add up without overflow.
    const MOST_VALUES: u64 = 1 << 45;
    let stored = variable.kind.written_as();
    let values = |is_unlimited: bool| {
        let axes = (variable.dimensions.iter()).filter(|axis| axis.is_unlimited == is_unlimited);
        axes.map(|axis| axis.length as u64)
            .reduce(u64::saturating_mul)
    };
    let (run, records) = (values(false).unwrap_or(1), values(true));
    if run.saturating_mul(records.unwrap_or(1).max(1)) > MOST_VALUES {
        return Err(PlanError(format!("{:?} is too large", variable.name)));
    }
    Ok(Place {
        stored,
        fill: (variable.attributes.number("_FillValue")).unwrap_or(stored.default_fill()),
        start: 0,
        run,
        records,
    })
}

/// Gives each variable its start, and returns that of the records.
fn assign(places: &mut [Place], header_bytes: u64) -> u64 {
    let mut lay = |mut next: u64, in_records: bool| {
        for place in places
            .iter_mut()
            .filter(|p| p.records.is_some() == in_records)
        {
            place.start = next;
            next += place.padded_bytes();
        }
        next
    };
    let fixed_end = lay(header_bytes, false);
    lay(fixed_end, true);
    fixed_end
}

struct Header {
    version: Version,
    bytes: Vec<u8>,
    /// Whether every number so far had room in its field.
    fits: bool,
}

impl Header {
    /// Without `places` it only has the right length.
    fn lists(
        &mut self,
        dimensions: &[&Dimension],
        attributes: &Attributes,
        variables: &[Variable],
        places: &[Place],
    ) {
        self.list(DIMENSIONS, dimensions.len());
        for axis in dimensions {
            self.text(&axis.name);
            self.count(if axis.is_unlimited {
                0
            } else {
                axis.length as u64
            });
        }
        self.attributes(attributes);
        self.list(VARIABLES, variables.len());
        for (index, variable) in variables.iter().enumerate() {
            self.text(&variable.name);
            self.count(variable.dimensions.len() as u64);
            for axis in &variable.dimensions {
                let earlier = dimensions.iter().take_while(|&&known| known != axis);
                self.count(earlier.count() as u64);
            }
            self.attributes(&variable.attributes);
            self.code(variable.kind.written_as().code());
            let (bytes, start) =
                (places.get(index)).map_or((0, 0), |p| (p.padded_bytes(), p.start));
            self.number(bytes, Version::Data64, u64::from(u32::MAX - 3));
            self.number(start, Version::Offset64, i32::MAX as u64);
        }
    }

    fn attributes(&mut self, attributes: &Attributes) {
        self.list(ATTRIBUTES, attributes.iter().len());
        for (name, value) in attributes.iter() {
            self.text(name);
            match value {
                Value::Text(text) => {
                    self.code(Kind::Text.code());
                    self.text(text);
                }
                Value::Numbers(kind, numbers) => {
                    let stored = kind.written_as();
                    self.code(stored.code());
                    self.count(numbers.len() as u64);
                    (numbers.iter()).for_each(|&number| stored.encode(number, &mut self.bytes));
                    self.pad();
                }
            }
        }
    }

    fn list(&mut self, tag: u32, length: usize) {
        self.code(if length == 0 { 0 } else { tag });
        self.count(length as u64);
    }

    fn text(&mut self, text: &str) {
        self.count(text.len() as u64);
        self.bytes.extend_from_slice(text.as_bytes());
        self.pad();
    }

    fn pad(&mut self) {
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
    }

    fn code(&mut self, code: u32) {
        self.bytes.extend_from_slice(&code.to_be_bytes());
    }

    fn count(&mut self, count: u64) {
        self.number(count, Version::Data64, i32::MAX as u64);
    }

    /// A field that has 64 bits from the version `wide` on, and before that holds up to `most`.
    fn number(&mut self, number: u64, wide: Version, most: u64) {
        if self.version >= wide {
            self.bytes.extend_from_slice(&number.to_be_bytes());
        } else {
            self.fits &= number <= most;
            self.code(number as u32);
        }
    }
}
