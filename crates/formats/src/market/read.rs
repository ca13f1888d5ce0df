//! Reading Matrix Market entries straight into a dense matrix.

use ndarray::Order;
use num_complex::Complex64;

use super::banner::{Banner, Field, Keyword, Layout, Object, Symmetry};
use crate::error::{Fault, ends_after, quote};
use crate::input::Input;
use crate::memory;
use crate::stripes::Stripes;
use crate::text::{Lines, number, words};

/// Reads a file whose banner should be the current line.
pub(crate) fn read(lines: &mut Lines, stripes: Stripes<'_>) -> Result<Input, Fault> {
    let banner = lines.parse(Banner::parse)?;
    if !lines.advance_to_content()? {
        return Err(Fault::malformed("the file ends before the size line").at_line(lines.number()));
    }
    let Size { dim, entries } = lines.parse(|line| parse_size(line, banner))?;
    let complex = banner.field == Field::Complex;
    let mut matrix = lines.parse(|_| Input::zeros(dim, Order::ColumnMajor, complex, stripes))?;
    match entries {
        Some(count) => read_coordinates(lines, banner, count, &mut matrix)?,
        None => read_array(lines, banner, &mut matrix)?,
    }
    matrix.is_vector = banner.object == Object::Vector;
    Ok(matrix)
}

/// What the size line says.
struct Size {
    dim: (usize, usize),
    /// Only the coordinate layout declares it.
    entries: Option<usize>,
}

fn parse_size(line: &[u8], banner: Banner) -> Result<Size, Fault> {
    let mut parts = Parts::of(line);
    let (rows, columns) = match banner.object {
        Object::Matrix => (
            parts.size("number of rows")?,
            parts.size("number of columns")?,
        ),
        Object::Vector => (parts.size("length")?, 1),
    };
    let entries = match banner.layout {
        Layout::Coordinate => Some(parts.size("number of entries")?),
        Layout::Array => None,
    };
    parts.finish()?;
    if banner.symmetry != Symmetry::General && rows != columns {
        let symmetry = banner.symmetry.name();
        let cause = format!("a {symmetry} matrix must be square, not {rows} x {columns}");
        return Err(Fault::malformed(cause));
    }
    let dim = (rows, columns);
    Ok(Size { dim, entries })
}

fn read_array(lines: &mut Lines, banner: Banner, matrix: &mut Input) -> Result<(), Fault> {
    let (n, columns) = matrix.dim();
    let count = match banner.symmetry {
        Symmetry::General => n * columns,
        Symmetry::Symmetric | Symmetry::Hermitian => n * (n + 1) / 2,
        Symmetry::SkewSymmetric => n * (n - 1) / 2,
    };
    for (done, (row, column)) in banner.symmetry.stored((n, columns)).enumerate() {
        advance_to_entry(lines, done, count)?;
        let value = lines.parse(|line| Parts::of(line).last_value(banner.field))?;
        store(matrix, banner.symmetry, row, column, value);
    }
    expect_end(lines, count)
}

fn read_coordinates(
    lines: &mut Lines,
    banner: Banner,
    count: usize,
    matrix: &mut Input,
) -> Result<(), Fault> {
    let (rows, columns) = matrix.dim();
    let mut listed = lines.parse(|_| Listed::new(rows, banner.symmetry))?;
    for done in 0..count {
        advance_to_entry(lines, done, count)?;
        lines.parse(|line| {
            let mut parts = Parts::of(line);
            let row = parts.index("row index", rows)?;
            let column = match banner.object {
                Object::Matrix => parts.index("column index", columns)?,
                Object::Vector => 0,
            };
            let mirrored =
                || (rows == columns).then(|| banner.symmetry.mirror(matrix.entry(column, row)?))?;
            let so_far = matrix.entry(row, column).or_else(mirrored);
            let sum = so_far.unwrap_or_default() + parts.last_value(banner.field)?;
            if !sum.is_finite() {
                let cause = format!(
                    "the entries for row {}, column {} add up to infinity",
                    row + 1,
                    column + 1
                );
                return Err(Fault::new(cause));
            }
            listed.insert(row, column)?;
            store(matrix, banner.symmetry, row, column, sum);
            Ok(())
        })?;
    }
    expect_end(lines, count)
}

/// A diagonal entry is kept as written, even one that the symmetry forbids.
fn store(matrix: &mut Input, symmetry: Symmetry, row: usize, column: usize, value: Complex64) {
    if let Some(mirrored) = symmetry.mirror(value) {
        matrix.set(column, row, mirrored);
    }
    matrix.set(row, column, value);
}

fn advance_to_entry(lines: &mut Lines, done: usize, count: usize) -> Result<(), Fault> {
    if lines.advance_to_content()? {
        return Ok(());
    }
    Err(Fault::malformed(ends_after(done, count)).at_line(lines.number()))
}

fn expect_end(lines: &mut Lines, count: usize) -> Result<(), Fault> {
    if lines.advance_to_content()? {
        let cause = format!("more entries than the {count} that the size line calls for");
        return Err(Fault::malformed(cause).at_line(lines.number()));
    }
    Ok(())
}

/// One bit for each position that a file with a symmetry has listed. Such a file that lists both
/// triangles would otherwise be read with everything off the diagonal doubled.
struct Listed {
    bits: Vec<u8>,
    n: usize,
    symmetry: Symmetry,
}

impl Listed {
    fn new(n: usize, symmetry: Symmetry) -> Result<Self, Fault> {
        let bytes = if symmetry == Symmetry::General {
            0
        } else {
            (n * n).div_ceil(8)
        };
        memory::require(bytes as f64, || "checking the symmetry".to_owned())?;
        Ok(Self {
            bits: vec![0; bytes],
            n,
            symmetry,
        })
    }

    fn insert(&mut self, row: usize, column: usize) -> Result<(), Fault> {
        if self.symmetry == Symmetry::General || row == column {
            return Ok(());
        }
        let (here, across) = (column * self.n + row, row * self.n + column);
        self.bits[here / 8] |= 1 << (here % 8);
        if self.bits[across / 8] & (1 << (across % 8)) == 0 {
            return Ok(());
        }
        let (i, j, symmetry) = (row + 1, column + 1, self.symmetry.name());
        let cause = format!(
            "both ({i}, {j}) and ({j}, {i}) are listed in a {symmetry} matrix; \
             list one triangle, or say general in the banner"
        );
        Err(Fault::new(cause))
    }
}

/// The words of a line that are still to be read, and what the last one read stood for.
struct Parts<I> {
    words: I,
    last: &'static str,
}

impl Parts<()> {
    fn of(line: &[u8]) -> Parts<impl Iterator<Item = &[u8]>> {
        let words = words(line).take_while(|word| !matches!(word[0], b'%' | b'#'));
        Parts { words, last: "" }
    }
}

impl<'a, I: Iterator<Item = &'a [u8]>> Parts<I> {
    fn word(&mut self, role: &'static str) -> Result<&'a [u8], Fault> {
        self.last = role;
        self.words
            .next()
            .ok_or_else(|| Fault::malformed(format!("the {role} is missing")))
    }

    fn size(&mut self, role: &'static str) -> Result<usize, Fault> {
        let word = self.word(role)?;
        number::whole(word).ok_or_else(|| match word.iter().all(u8::is_ascii_digit) {
            true => Fault::new(format!("the {role} {} is too large", quote(word))),
            false => Fault::malformed(format!(
                "the {role} {} is not a whole number, 0 or more",
                quote(word)
            )),
        })
    }

    /// An index, counted from 1 in the file and from 0 in the result.
    fn index(&mut self, role: &'static str, limit: usize) -> Result<usize, Fault> {
        let word = self.word(role)?;
        match number::whole(word) {
            Some(index) if (1..=limit).contains(&index) => Ok(index - 1),
            _ => Err(Fault::malformed(format!(
                "the {role} {} is not a whole number from 1 to {limit}",
                quote(word)
            ))),
        }
    }

    fn real(&mut self, role: &'static str) -> Result<f64, Fault> {
        number::finite_real(self.word(role)?)
    }

    fn last_value(mut self, field: Field) -> Result<Complex64, Fault> {
        let value = match field {
            Field::Real | Field::Integer => self.real("value")?.into(),
            Field::Complex => Complex64::new(self.real("real part")?, self.real("imaginary part")?),
            Field::Pattern => match self.words.next() {
                // Whether it is kept or dropped, an entry of 1 is the same.
                Some(extra) if number::real(extra, b'.') != Some(1.0) => {
                    return Err(Fault::malformed(format!(
                        "unexpected {} in a pattern, which has no values; \
                         to use them, say real in the banner",
                        quote(extra)
                    )));
                }
                _ => Complex64::ONE,
            },
        };
        self.finish().map(|()| value)
    }

    fn finish(mut self) -> Result<(), Fault> {
        match self.words.next() {
            Some(extra) => Err(Fault::malformed(format!(
                "unexpected {} after the {}",
                quote(extra),
                self.last
            ))),
            None => Ok(()),
        }
    }
}
