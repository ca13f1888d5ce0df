//! A line of the program, in one word.
//!
//! Ownership: the word is a `&'static` to one of two types, and its lowest bit says which.
#![allow(unsafe_code)]

use std::fmt;
use std::panic::Location;
use std::ptr::NonNull;

const IS_FOREIGN: usize = 1;
const _: () = assert!(align_of::<Location>() > IS_FOREIGN && align_of::<Foreign>() > IS_FOREIGN);

/// A call in Rust, or a line of a program in another language.
#[derive(Clone, Copy)]
pub struct Line(NonNull<()>);

// SAFETY: it is a shared reference to plain data.
unsafe impl Send for Line {}
// SAFETY: as for `Send`.
unsafe impl Sync for Line {}

struct Foreign {
    file: Box<str>,
    number: u32,
}

impl Line {
    /// That of the caller.
    #[inline]
    #[track_caller]
    pub fn caller() -> Self {
        Self::of(Location::caller())
    }

    /// A call in Rust.
    #[inline]
    pub fn of(location: &'static Location<'static>) -> Self {
        Self(NonNull::from(location).cast())
    }

    /// It is never freed, so a front end makes one for each line and keeps it.
    pub fn foreign(file: &str, number: u32) -> Self {
        let file = file.into();
        let line = NonNull::from(&*Box::leak(Box::new(Foreign { file, number })));
        Self(line.cast().map_addr(|address| address | IS_FOREIGN))
    }

    fn get(self) -> Result<&'static Location<'static>, &'static Foreign> {
        // SAFETY: see the module's rules.
        unsafe {
            match self.identity() & IS_FOREIGN {
                0 => Ok(self.0.cast().as_ref()),
                _ => Err(self.0.byte_sub(IS_FOREIGN).cast().as_ref()),
            }
        }
    }

    pub(crate) fn in_rust(self) -> Option<&'static Location<'static>> {
        self.get().ok()
    }

    pub(crate) fn file(self) -> &'static str {
        self.get().map_or_else(|line| &*line.file, Location::file)
    }

    pub(crate) fn number(self) -> u32 {
        self.get().map_or_else(|line| line.number, Location::line)
    }

    /// What tells it from other lines.
    #[inline]
    pub fn identity(self) -> usize {
        self.0.addr().get()
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.get() {
            Ok(location) => location.fmt(f),
            Err(line) => write!(f, "{}:{}", line.file, line.number),
        }
    }
}

impl fmt::Debug for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
