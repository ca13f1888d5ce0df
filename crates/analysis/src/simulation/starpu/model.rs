//! A codelet's measured times, from a model file of version 44 or 45.

use std::str::FromStr;

use super::words::{Word, lines};

/// Longer times than this many microseconds, a day, can only be damage.
const LONGEST_MICROS: f64 = 86_400e6;

/// The mean time of one implementation, on one processor, for one shape of data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Entry {
    /// StarPU's number for the kind of processor.
    pub(super) architecture: u32,
    pub(super) device: u32,
    pub(super) footprint: u32,
    pub(super) bytes: u64,
    pub(super) seconds: f64,
}

/// Leaves out the entries without samples, and those of several cores or devices together.
pub(super) fn parse(text: &str) -> Result<Vec<Entry>, String> {
    let words = Vec::from_iter(lines(text).flat_map(|line| line.words()));
    let Some((version, words)) = words.split_first() else {
        return Err("the file is empty".into());
    };
    let read = |has_coefficients| {
        let reader = Reader {
            words: words.iter(),
            has_coefficients,
            entries: Vec::new(),
        };
        reader.combinations()
    };
    match version.parse::<u32>("the version of a StarPU model")? {
        45 => read(true),
        // Only a multiple regression has them, and the file does not say whether it is one.
        44 => read(false).or_else(|error| read(true).map_err(|_| error)),
        other => Err(format!(
            "the model has version {other}, but only 44 and 45, of StarPU 1.2 to 1.4, can be read"
        )),
    }
}

struct Reader<'a> {
    words: std::slice::Iter<'a, Word<'a>>,
    has_coefficients: bool,
    entries: Vec<Entry>,
}

impl<'a> Reader<'a> {
    fn word(&mut self, what: &str) -> Result<Word<'a>, String> {
        let word = self.words.next().copied();
        word.ok_or_else(|| format!("the file is cut short: expected {what}"))
    }

    fn number<T: FromStr>(&mut self, what: &str) -> Result<T, String> {
        self.word(what)?.parse(what)
    }

    fn skip(&mut self, count: usize, what: &str) -> Result<(), String> {
        (0..count).try_for_each(|_| self.number::<f64>(what).map(drop))
    }

    fn combinations(mut self) -> Result<Vec<Entry>, String> {
        for _ in 0..self.number::<usize>("the number of combinations")? {
            let mut devices = Vec::new();
            for _ in 0..self.number::<usize>("a number of devices")? {
                let architecture = self.number("a device's type")?;
                let device = self.number("a device's id")?;
                devices.push((architecture, device, self.number("a number of cores")?));
            }
            let single = match devices[..] {
                [(architecture, device, 1_u32)] => Some((architecture, device)),
                _ => None,
            };
            for _ in 0..self.number::<usize>("a number of implementations")? {
                self.implementation(single)?;
            }
        }
        match self.words.next() {
            Some(word) => Err(word.is_not("the end of the file")),
            None => Ok(self.entries),
        }
    }

    fn implementation(&mut self, processor: Option<(u32, u32)>) -> Result<(), String> {
        const MEAN: &str = "a mean time above zero and under a day, in microseconds";
        const FOOTPRINT: &str = "a footprint of 8 hexadecimal digits";
        let entries: usize = self.number("a number of entries")?;
        self.skip(9 + 3, "a term of a regression")?;
        if self.has_coefficients {
            let count = self.number("a number of coefficients")?;
            self.skip(count, "a coefficient")?;
        }
        for _ in 0..entries {
            let word = self.word(FOOTPRINT)?;
            let footprint = u32::from_str_radix(word.text, 16).ok();
            let footprint = (footprint.filter(|_| word.text.len() == 8))
                .ok_or_else(|| word.is_not(FOOTPRINT))?;
            let bytes = self.number("a size in bytes")?;
            self.skip(1, "a number of operations")?;
            let mean = self.word(MEAN)?;
            let micros: f64 = mean.parse(MEAN)?;
            self.skip(3, "a deviation or a sum")?;
            if self.number::<u64>("a number of samples")? == 0 {
                continue;
            }
            if !(micros > 0.0 && micros < LONGEST_MICROS) {
                return Err(mean.is_not(MEAN));
            }
            (self.entries).extend(processor.map(|(architecture, device)| Entry {
                architecture,
                device,
                footprint,
                bytes,
                seconds: micros / 1e6,
            }));
        }
        Ok(())
    }
}
