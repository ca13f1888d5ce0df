//! Reading the header of a classic file.
//!
//! `netcdf-reader` refuses a long attribute near the start as damage, and reads all of a file into
//! memory when a count in it is wrong.

use std::io::{BufReader, Read};

use super::header::{MOST_DIMENSIONS, MOST_NAME_BYTES, MOST_VARIABLES};
use super::{Attributes, Dimension, Kind, Value, Variable, Version};
use crate::error::Fault;

const MOST_HEADER_BYTES: u64 = 16 << 20;

pub(super) const DIMENSIONS: u32 = 10;
pub(super) const VARIABLES: u32 = 11;
pub(super) const ATTRIBUTES: u32 = 12;

pub(super) struct Header {
    pub attributes: Attributes,
    /// The unlimited axis has no length yet.
    pub variables: Vec<Variable>,
    /// Where each variable's values start.
    pub starts: Vec<u64>,
    /// None if the file was written as a stream, so that its length has to tell.
    pub records: Option<u64>,
    pub bytes: u64,
}

/// `rest` is what follows the four bytes that give the version.
pub(super) fn header(rest: impl Read, version: Version) -> Result<Header, Fault> {
    let mut parser = Parser {
        rest: BufReader::new(rest),
        version,
        position: 4,
    };
    let streamed = match version {
        Version::Data64 => u64::MAX,
        _ => u32::MAX.into(),
    };
    let records = Some(parser.count()?).filter(|&records| records != streamed);
    let dimensions = parser.list(DIMENSIONS, Parser::dimension)?;
    let attributes = parser.attributes()?;
    let variables = parser.list(VARIABLES, |parser| parser.variable(&dimensions))?;
    let (variables, starts) = variables.into_iter().unzip();
    Ok(Header {
        attributes,
        variables,
        starts,
        records,
        bytes: parser.position,
    })
}

struct Parser<R> {
    rest: BufReader<R>,
    version: Version,
    position: u64,
}

impl<R: Read> Parser<R> {
    fn dimension(&mut self) -> Result<Dimension, Fault> {
        let name = self.name()?;
        Ok(match self.count()? {
            0 => Dimension::unlimited(name, 0),
            length => Dimension::new(name, usize::try_from(length).unwrap_or(usize::MAX)),
        })
    }

    fn variable(&mut self, dimensions: &[Dimension]) -> Result<(Variable, u64), Fault> {
        let (name, mut axes) = (self.name()?, Vec::new());
        for position in 0..self.count_up_to(MOST_DIMENSIONS, "dimensions in a variable")? {
            let index = usize::try_from(self.count()?).ok();
            match index.and_then(|index| dimensions.get(index)) {
                Some(axis) if position == 0 || !axis.is_unlimited => axes.push(axis.clone()),
                _ => return Err(self.damaged("a dimension that the variable can have")),
            }
        }
        let variable = Variable {
            attributes: self.attributes()?,
            ..Variable::new(&name, self.kind()?, axes)
        };
        // The size that comes first is wrong for a large variable, and follows from the shape.
        self.count()?;
        Ok((variable, self.number(self.version >= Version::Offset64)?))
    }

    fn attributes(&mut self) -> Result<Attributes, Fault> {
        self.list(ATTRIBUTES, Self::attribute).map(Attributes)
    }

    fn attribute(&mut self) -> Result<(String, Value), Fault> {
        let (name, kind, count) = (self.name()?, self.kind()?, self.count()?);
        let (size, decode) = kind.decoder();
        let bytes = self.padded(count.saturating_mul(size as u64))?;
        if kind == Kind::Text {
            let text = String::from_utf8_lossy(&bytes);
            return Ok((name, text.trim_end_matches('\0').into()));
        }
        let mut numbers = Vec::new();
        decode(&bytes, &mut numbers);
        Ok((name, Value::Numbers(kind, numbers)))
    }

    fn list<T>(
        &mut self,
        tag: u32,
        mut item: impl FnMut(&mut Self) -> Result<T, Fault>,
    ) -> Result<Vec<T>, Fault> {
        let found = self.number(false)?;
        let count = match tag {
            VARIABLES => self.count_up_to(MOST_VARIABLES, "variables")?,
            DIMENSIONS => self.count_up_to(MOST_VARIABLES, "dimensions")?,
            _ => self.count()?,
        };
        if found != tag.into() && (found, count) != (0, 0) {
            return Err(self.damaged("the start of a list"));
        }
        (0..count).map(|_| item(self)).collect()
    }

    fn kind(&mut self) -> Result<Kind, Fault> {
        let kind = Kind::BY_CODE.get((self.number(false)? as usize).wrapping_sub(1));
        kind.copied().ok_or_else(|| self.damaged("a type"))
    }

    fn name(&mut self) -> Result<String, Fault> {
        let length = self.count_up_to(MOST_NAME_BYTES, "bytes in a name")?;
        Ok(String::from_utf8_lossy(&self.padded(length)?).into())
    }

    fn count_up_to(&mut self, most: usize, what: &str) -> Result<u64, Fault> {
        match self.count()? {
            count if count <= most as u64 => Ok(count),
            count => Err(beyond(format!("{count} {what}, and the limit is {most}"))),
        }
    }

    fn count(&mut self) -> Result<u64, Fault> {
        self.number(self.version == Version::Data64)
    }

    fn number(&mut self, is_wide: bool) -> Result<u64, Fault> {
        let mut word = [0; 8];
        self.fill(&mut word[if is_wide { 0 } else { 4 }..])?;
        Ok(u64::from_be_bytes(word))
    }

    fn padded(&mut self, length: u64) -> Result<Vec<u8>, Fault> {
        if length.saturating_add(self.position) > MOST_HEADER_BYTES {
            return Err(beyond(format!("over {} MiB", MOST_HEADER_BYTES >> 20)));
        }
        let mut bytes = vec![0; length.next_multiple_of(4) as usize];
        self.fill(&mut bytes)?;
        bytes.truncate(length as usize);
        Ok(bytes)
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<(), Fault> {
        self.position += bytes.len() as u64;
        let cause = "the file is truncated: it ends within its header";
        (self.rest.read_exact(bytes)).map_err(|error| Fault::of_short_read(error, cause))
    }

    fn damaged(&self, expected: &str) -> Fault {
        let end = self.position;
        Fault::malformed(format!(
            "the file is damaged: expected {expected} before byte {end}"
        ))
    }
}

fn beyond(amount: String) -> Fault {
    let cause = format!("the header is damaged or too large: it declares {amount}");
    Fault::new(cause)
}
