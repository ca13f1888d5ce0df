//! The bytes of a file: decompressed, with their start on view. Nothing seeks, so pipes work.

use std::fs::File;
use std::io::{self, Chain, Cursor, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use crate::error::Fault;

const GZIP: &[u8] = b"\x1f\x8b";

/// Formats that are refused by name: the signature's offset, the signature, and what to say.
#[rustfmt::skip]
const FOREIGN: &[(usize, &[u8], &str)] = &[
    (0, GZIP, "the file is gzipped twice; unpack it with gunzip"),
    (4, b"1AY&SY", "bzip2 compression is not supported; unpack the file with bunzip2"),
    (0, b"\xfd7zXZ\0", "xz compression is not supported; unpack the file with unxz"),
    (0, b"\x28\xb5\x2f\xfd", "Zstandard compression is not supported; unpack the file with unzstd"),
    (0, b"\x04\x22\x4d\x18", "LZ4 compression is not supported; unpack the file with unlz4"),
    (0, b"\x1f\x9d", "LZW (.Z) compression is not supported; unpack the file with gunzip"),
    (0, b"7z\xbc\xaf\x27\x1c", "this is a 7-Zip archive; extract the matrix with 7z"),
    (257, b"ustar", "this is a tar archive; extract the matrix with tar -xf"),
    (0, b"PK\x03\x04", "this is a zip archive; unzip a .zip or .npz, or save a spreadsheet as CSV"),
    (0, b"MATLAB ", "MATLAB files are not supported; save the matrix as .mtx, .npy or .csv"),
    (0, b"\x89HDF", "HDF5 files are not supported; save the matrix as .mtx, .npy or .csv"),
    (0, b"\xff\xfe\0\0", "UTF-32 text is not supported; save the file as UTF-8"),
    (0, b"\0\0\xfe\xff", "UTF-32 text is not supported; save the file as UTF-8"),
];

pub(crate) struct Source {
    bytes: Chain<Cursor<Vec<u8>>, Box<dyn Read>>,
    gzipped: bool,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self, Fault> {
        let mut source = Self::new(Box::new(File::open(path)?), false)?;
        if source.start().starts_with(GZIP) {
            source = Self::new(Box::new(Gunzip(MultiGzDecoder::new(source))), true)?;
        }
        for &(offset, signature, cause) in FOREIGN {
            if source.start().get(offset..offset + signature.len()) == Some(signature) {
                return Err(Fault::new(cause));
            }
        }
        Ok(source)
    }

    fn new(mut bytes: Box<dyn Read>, gzipped: bool) -> io::Result<Self> {
        let mut start = Vec::new();
        bytes.by_ref().take(512).read_to_end(&mut start)?;
        Ok(Self {
            bytes: Cursor::new(start).chain(bytes),
            gzipped,
        })
    }

    /// Enough of the first bytes to recognise a format. Looking does not consume them.
    pub fn start(&self) -> &[u8] {
        self.bytes.get_ref().0.get_ref()
    }

    /// The real cause of a parser's fault. Corrupt gzip yields nonsense before its checksum fails.
    pub fn root_cause(self, fault: Fault) -> Fault {
        const FURTHEST_CHECKSUM: u64 = 1 << 28;
        if !(self.gzipped && fault.is_malformed_line()) {
            return fault;
        }
        io::copy(&mut self.take(FURTHEST_CHECKSUM), &mut io::sink())
            .map_or_else(Fault::from, |_| fault)
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer)
    }
}

/// A decoder whose errors say that the compression is at fault, not the text inside.
struct Gunzip(MultiGzDecoder<Source>);

impl Read for Gunzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other("the gzip data is truncated"),
            io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
                io::Error::other("the gzip data is corrupt")
            }
            _ => error,
        })
    }
}
