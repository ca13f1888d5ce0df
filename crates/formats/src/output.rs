//! Choosing an output's format and writing it.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::atomic::{check_writable, write_atomically};
use crate::error::{Error, Fault};
use crate::market::{self, Banner, Field, Layout, Object, Symmetry};
use crate::matrix::{Matrix, require_entries, require_finite};
use crate::{npy, table};

/// Writes `matrix` in the format that the extension names, whole or not at all.
///
/// The extensions are `.mtx`, `.mtx.gz`, `.npy`, `.csv` and `.txt`. Text has the fewest digits that
/// read back as the same numbers.
///
/// # Errors
///
/// As for [`Output::new`] and [`Output::write`].
pub fn write_matrix(path: impl AsRef<Path>, matrix: &Matrix) -> Result<(), Error> {
    Output::new(path)?.write(matrix)
}

#[derive(Clone, Copy, Debug)]
enum Format {
    Market,
    GzippedMarket,
    Npy,
    Table { separator: char },
}

const EXTENSIONS: [(&str, Format); 5] = [
    (".mtx", Format::Market),
    (".mtx.gz", Format::GzippedMarket),
    (".npy", Format::Npy),
    (".csv", Format::Table { separator: ',' }),
    (".txt", Format::Table { separator: ' ' }),
];

/// A checked destination for a matrix. Make it before long work, so that a bad path fails early.
///
/// ```
/// use anabranch_formats::{Layout, Matrix, Output, Symmetry};
///
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("a.mtx");
/// let output = Output::new(&path)?.layout(Layout::Coordinate).symmetry(Symmetry::Symmetric);
/// output.write(&Matrix::Real(ndarray::array![[0.0, 0.5], [0.5, 0.0]]))?;
/// assert_eq!(
///     std::fs::read_to_string(&path)?,
///     "%%MatrixMarket matrix coordinate real symmetric\n2 2 1\n2 1 0.5\n"
/// );
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is written until `write` is called"]
pub struct Output {
    path: PathBuf,
    format: Format,
    vector: bool,
    layout: Layout,
    field: Option<Field>,
    symmetry: Symmetry,
}

impl Output {
    /// Checks `path`, and leaves nothing there yet.
    ///
    /// # Errors
    ///
    /// If the extension is not one that [`write_matrix`] knows, or [`check_writable`] fails.
    pub fn new(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let name = path.to_string_lossy().to_ascii_lowercase();
        let Some(&(_, format)) = EXTENSIONS.iter().find(|(end, _)| name.ends_with(end)) else {
            let known = EXTENSIONS.map(|(extension, _)| extension).join(", ");
            let cause = format!("unknown output format; end the name in one of {known}");
            return Err(Fault::new(cause).in_file(path));
        };
        check_writable(path)?;
        Ok(Self {
            path: path.to_owned(),
            format,
            vector: false,
            layout: Layout::Array,
            field: None,
            symmetry: Symmetry::General,
        })
    }

    /// Whether the matrix is one column that `.npy` should hold as a 1-D array.
    ///
    /// Matrix Market keeps it as a column, because few programs read `vector` objects.
    pub fn vector(self, vector: bool) -> Self {
        Self { vector, ..self }
    }

    /// The layout of a Matrix Market file. The default is [`Layout::Array`].
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// The field of a Matrix Market file. The default is real or complex, as the matrix is.
    pub fn field(self, field: Field) -> Self {
        Self {
            field: Some(field),
            ..self
        }
    }

    /// The symmetry of a Matrix Market file. The default is [`Symmetry::General`].
    pub fn symmetry(self, symmetry: Symmetry) -> Self {
        Self { symmetry, ..self }
    }

    /// Writes `matrix`, whole or not at all.
    ///
    /// # Errors
    ///
    /// If writing fails, or if the file would not read back as `matrix`: it is empty, holds NaN or
    /// infinity, or does not have the chosen shape, field or symmetry.
    pub fn write(&self, matrix: &Matrix) -> Result<(), Error> {
        self.check(matrix)
            .map_err(|fault| fault.in_file(&self.path))?;
        write_atomically(&self.path, |out| match self.format {
            Format::Market => market::write(out, matrix, self.banner(matrix)),
            Format::GzippedMarket => {
                gzip(out, |out| market::write(out, matrix, self.banner(matrix)))
            }
            Format::Npy => npy::write(out, matrix, self.vector),
            Format::Table { separator } => table::write(out, matrix, separator),
        })
    }

    fn check(&self, matrix: &Matrix) -> Result<(), Fault> {
        let (rows, columns) = matrix.dim();
        require_entries((rows, columns))?;
        if self.vector && columns != 1 {
            let cause = format!("a {rows} x {columns} matrix cannot be written as a vector");
            return Err(Fault::new(cause));
        }
        for (row, column) in ndarray::indices((rows, columns)) {
            require_finite(row, column, matrix.entry(row, column))?;
        }
        match self.format {
            Format::Market | Format::GzippedMarket => market::check(matrix, self.banner(matrix)),
            Format::Npy | Format::Table { .. } => Ok(()),
        }
    }

    fn banner(&self, matrix: &Matrix) -> Banner {
        let natural = if matrix.is_complex() {
            Field::Complex
        } else {
            Field::Real
        };
        Banner {
            object: Object::Matrix,
            layout: self.layout,
            field: self.field.unwrap_or(natural),
            symmetry: self.symmetry,
        }
    }
}

fn gzip(
    out: &mut dyn Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut text = BufWriter::new(GzEncoder::new(out, Compression::default()));
    write(&mut text)?;
    text.into_inner()
        .map_err(io::IntoInnerError::into_error)?
        .try_finish()
}
