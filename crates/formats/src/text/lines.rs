//! Numbered lines, whatever ends them, in one reused buffer.

use std::io::{self, BufRead, BufReader, Read};

use super::{encoding, is_blank_or_comment, trim};
use crate::error::Fault;
use crate::memory;
use crate::source::Source;

/// Room for a row of two million numbers, and a bound on what a file with no line ends can take.
const LONGEST_LINE: usize = 64_000_000;

/// A cursor over lines that end in LF, CR LF or CR. It starts before the first.
pub(crate) struct Lines<'a> {
    reader: BufReader<Box<dyn Read + 'a>>,
    line: Vec<u8>,
    number: u64,
    after_cr: bool,
}

impl<'a> Lines<'a> {
    pub fn new(source: &'a mut Source) -> Result<Self, Fault> {
        let reader = BufReader::with_capacity(1 << 16, encoding::decode(source)?);
        Ok(Self {
            reader,
            line: Vec::new(),
            number: 0,
            after_cr: false,
        })
    }

    /// The current line, trimmed.
    pub fn text(&self) -> &[u8] {
        trim(&self.line)
    }

    /// The current line with its indent, which in a tab-separated table marks empty cells.
    pub fn untrimmed(&self) -> &[u8] {
        &self.line
    }

    /// The number of the current line, or of the last one once the file has ended.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Runs `parse` on the current line, and blames that line if it fails.
    pub fn parse<T>(&self, parse: impl FnOnce(&[u8]) -> Result<T, Fault>) -> Result<T, Fault> {
        parse(self.text()).map_err(|fault| fault.at_line(self.number))
    }

    /// Moves to the next line that is neither blank nor a comment, if there is one.
    pub fn advance_to_content(&mut self) -> Result<bool, Fault> {
        while self.advance()? {
            if !is_blank_or_comment(self.text()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Moves to the next line, if there is one.
    pub fn advance(&mut self) -> Result<bool, Fault> {
        self.line.clear();
        loop {
            let block = match self.reader.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                block => block?,
            };
            if block.is_empty() {
                self.number += u64::from(!self.line.is_empty());
                return Ok(!self.line.is_empty());
            }
            if std::mem::take(&mut self.after_cr) && block[0] == b'\n' {
                self.reader.consume(1);
                continue;
            }
            let end = block
                .iter()
                .position(|&byte| byte == b'\n' || byte == b'\r');
            let length = end.unwrap_or(block.len());
            if self.line.len() + length > LONGEST_LINE {
                let cause = format!("the line is longer than {} MB", LONGEST_LINE / 1_000_000);
                return Err(Fault::new(cause).at_line(self.number + 1));
            }
            memory::reserve(&mut self.line, length).map_err(|f| f.at_line(self.number + 1))?;
            self.line.extend_from_slice(&block[..length]);
            if end.is_some() {
                self.after_cr = block[length] == b'\r';
                self.reader.consume(length + 1);
                self.number += 1;
                return Ok(true);
            }
            self.reader.consume(length);
        }
    }
}
