//! The first line of a Matrix Market file, and what its four keywords mean.

use std::fmt;

use num_complex::Complex64;

use crate::error::{Fault, quote};
use crate::text::words;

const TAG: &str = "%%MatrixMarket";
/// The format allows no longer line, so only remarks can lie beyond.
const LONGEST: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Object {
    Matrix,
    Vector,
}

/// How a Matrix Market file lists its entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// Every entry, column by column.
    Array,
    /// The nonzero entries, each with its row and column.
    Coordinate,
}

/// The kind of number in a Matrix Market file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Field {
    /// Real numbers.
    Real,
    /// Whole numbers.
    Integer,
    /// Real and imaginary parts.
    Complex,
    /// No numbers: each listed entry is 1. It needs [`Layout::Coordinate`].
    Pattern,
}

/// What a Matrix Market file implies about the triangle that it leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Symmetry {
    /// Nothing is left out.
    General,
    /// The matrix equals its transpose.
    Symmetric,
    /// The matrix equals minus its transpose.
    SkewSymmetric,
    /// The matrix equals its conjugate transpose. Writing it needs [`Field::Complex`].
    Hermitian,
}

impl Symmetry {
    /// The entry across the diagonal from `value`, if the symmetry implies one.
    pub(super) fn mirror(self, value: Complex64) -> Option<Complex64> {
        match self {
            Self::General => None,
            Self::Symmetric => Some(value),
            Self::SkewSymmetric => Some(-value),
            Self::Hermitian => Some(value.conj()),
        }
    }

    /// The rows and columns of the entries that a file stores, in the order of the array layout.
    pub(super) fn stored(
        self,
        (rows, columns): (usize, usize),
    ) -> impl Iterator<Item = (usize, usize)> {
        (0..columns).flat_map(move |column| {
            let top = match self {
                Self::General => 0,
                Self::Symmetric | Self::Hermitian => column,
                Self::SkewSymmetric => column + 1,
            };
            (top..rows).map(move |row| (row, column))
        })
    }
}

/// One of the banner's words.
pub(super) trait Keyword: Copy + PartialEq + 'static {
    /// What the format's specification calls this position in the banner.
    const ROLE: &str;
    /// Every spelling. A value is written with its first.
    const NAMES: &[(&str, Self)];

    fn name(self) -> &'static str {
        let named = Self::NAMES.iter().find(|(_, value)| *value == self);
        named.expect("every keyword has a name").0
    }

    fn named(word: &[u8]) -> Option<Self> {
        let named = Self::NAMES
            .iter()
            .find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()));
        named.map(|&(_, value)| value)
    }

    fn parse(word: Option<&[u8]>) -> Result<Self, Fault> {
        word.and_then(Self::named).ok_or_else(|| {
            let problem = match word {
                Some(word) => format!("unknown Matrix Market {} {}", Self::ROLE, quote(word)),
                None => format!("the Matrix Market banner ends before its {}", Self::ROLE),
            };
            let names: Vec<_> = Self::NAMES.iter().map(|&(name, _)| name).collect();
            Fault::malformed(format!("{problem}; expected one of {}", names.join(", ")))
        })
    }
}

impl Keyword for Object {
    const ROLE: &str = "object";
    const NAMES: &[(&str, Self)] = &[("matrix", Self::Matrix), ("vector", Self::Vector)];
}

impl Keyword for Layout {
    const ROLE: &str = "format";
    const NAMES: &[(&str, Self)] = &[("coordinate", Self::Coordinate), ("array", Self::Array)];
}

impl Keyword for Field {
    const ROLE: &str = "field";
    const NAMES: &[(&str, Self)] = &[
        ("real", Self::Real),
        ("double", Self::Real),
        ("float", Self::Real),
        ("integer", Self::Integer),
        ("unsigned-integer", Self::Integer),
        ("complex", Self::Complex),
        ("pattern", Self::Pattern),
    ];
}

impl Keyword for Symmetry {
    const ROLE: &str = "symmetry";
    const NAMES: &[(&str, Self)] = &[
        ("general", Self::General),
        ("symmetric", Self::Symmetric),
        ("skew-symmetric", Self::SkewSymmetric),
        ("hermitian", Self::Hermitian),
        ("asymmetric", Self::General),
        ("unsymmetric", Self::General),
    ];
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Banner {
    pub object: Object,
    pub layout: Layout,
    pub field: Field,
    pub symmetry: Symmetry,
}

impl Banner {
    pub(super) fn parse(line: &[u8]) -> Result<Self, Fault> {
        // A banner that was copied from a web page has no-break spaces.
        let spaced =
            String::from_utf8_lossy(&line[..line.len().min(LONGEST)]).replace('\u{a0}', " ");
        let mut words = words(spaced.as_bytes());
        if !words.next().is_some_and(is_tag) {
            return Err(Fault::malformed(format!(
                "expected a banner such as \"{TAG} matrix coordinate real general\", found {}",
                quote(line)
            )));
        }
        let banner = Self {
            object: Keyword::parse(words.next())?,
            layout: Keyword::parse(words.next())?,
            field: Keyword::parse(words.next())?,
            symmetry: Keyword::parse(words.next())?,
        };
        // Other words are remarks, but a second field or symmetry leaves the meaning open.
        let is_keyword =
            |word: &&[u8]| Field::named(word).is_some() || Symmetry::named(word).is_some();
        if let Some(extra) = words.next().filter(is_keyword) {
            return Err(Fault::malformed(format!(
                "unexpected {} after the banner",
                quote(extra)
            )));
        }
        if banner.object == Object::Vector && banner.symmetry != Symmetry::General {
            return Err(Fault::malformed(format!(
                "a vector cannot be {}",
                banner.symmetry.name()
            )));
        }
        if (banner.layout, banner.field) == (Layout::Array, Field::Pattern) {
            return Err(Fault::malformed(
                "a pattern needs the coordinate format, not array",
            ));
        }
        Ok(banner)
    }
}

impl fmt::Display for Banner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            object,
            layout,
            field,
            symmetry,
        } = self;
        write!(
            f,
            "{TAG} {} {} {} {}",
            object.name(),
            layout.name(),
            field.name(),
            symmetry.name()
        )
    }
}

/// With any number of percent signs, since `printf` turns two into one.
fn is_tag(word: &[u8]) -> bool {
    let signs = word.iter().take_while(|&&byte| byte == b'%').count();
    signs > 0 && word[signs..].eq_ignore_ascii_case(&TAG.as_bytes()[2..])
}

/// Whether `line` was meant as a banner, even a damaged one that would pass for a comment.
pub(crate) fn resembles_banner(line: &[u8]) -> bool {
    let letters = line
        .iter()
        .filter(|c| c.is_ascii_alphabetic())
        .map(u8::to_ascii_lowercase);
    let has_tag = letters.take(12).eq(*b"matrixmarket");
    let has_keywords = words(line)
        .zip(words(line).skip(1))
        .zip(words(line).skip(2))
        .any(|((layout, field), symmetry)| {
            Layout::named(layout).is_some()
                && Field::named(field).is_some()
                && Symmetry::named(symmetry).is_some()
        });
    has_tag || has_keywords
}
