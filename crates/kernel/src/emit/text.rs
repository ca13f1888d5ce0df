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

    /// Adds each line of `lines`, whatever its own indentation.
    pub fn lines(&mut self, lines: &str) {
        lines.lines().for_each(|line| self.line(line.trim_start()));
    }

    pub fn finish(self) -> String {
        self.text
    }
}

/// Adds formatted lines to a [`Text`].
macro_rules! put {
    ($text:expr, $($format:tt)*) => {{
        let lines = format!($($format)*);
        $text.lines(&lines)
    }};
}
pub(super) use put;
