//! Source text with indentation.

use std::fmt::{Display, Write};

/// Lines of C.
#[derive(Debug, Default)]
pub(super) struct Text {
    text: String,
    depth: usize,
}

impl Text {
    /// Adds a line. One that ends with `{` indents those after it, up to one that starts with `}`.
    pub fn line(&mut self, line: impl Display) {
        let line = line.to_string();
        self.depth -= usize::from(line.starts_with('}'));
        let indent = 2 * self.depth;
        writeln!(self.text, "{:indent$}{line}", "").expect("a string accepts any text");
        self.depth += usize::from(line.ends_with('{'));
    }

    pub fn finish(self) -> String {
        self.text
    }
}

/// Adds a formatted line to a [`Text`].
macro_rules! put {
    ($text:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $text.line(line)
    }};
}
pub(super) use put;
