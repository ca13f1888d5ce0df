//! Timing tables: a row for each case and variant, whose other columns are the features.

use std::collections::{BTreeSet, HashMap};
use std::iter::once;
use std::path::PathBuf;

use anabranch_formats::{Error, Records};
use anabranch_model::{Network, NetworkKey, Samples};
use clap::Args;

const VARIANT: &str = "algorithm";
/// The names of the time's column, with their units in seconds.
const TIMES: [(&str, f64); 3] = [("time_ms", 1e-3), ("time_us", 1e-6), ("time_s", 1.0)];
const CUT_SHORT: &str = "cut_short";
const NOT_FEATURES: [&str; 4] = [VARIANT, CUT_SHORT, "solver", "workspace_bytes"];
/// A column of text with more values is more likely a label than a feature.
const MOST_CATEGORIES: usize = 32;

#[derive(Args)]
pub(crate) struct Timings {
    /// A table with the columns algorithm, time_ms and one for each feature
    #[arg(value_name = "TIMINGS.csv")]
    pub(super) table: PathBuf,
    /// A column that says "train" or "test". Only those rows are used to train, or to evaluate
    #[arg(long, value_name = "COLUMN")]
    split: Option<String>,
    /// Columns that are not features, besides solver, workspace_bytes and split_*
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    ignore: Vec<String>,
}

pub(super) struct Table {
    records: Records,
    variant: usize,
    time: (usize, f64),
    cut_short: Option<usize>,
    features: Vec<usize>,
    /// Whether each row is in the wanted part of the split.
    used: Vec<bool>,
}

/// A column of numbers or, if its name is `NAME=VALUE`, whether a column of text has that value.
struct Feature {
    name: String,
    column: usize,
}

impl Timings {
    /// `part` is what the column of the split must say.
    pub(super) fn read(&self, part: &str) -> Result<Table, Error> {
        let is_time = |name: &str| TIMES.iter().any(|time| time.0 == plain(name));
        let landmark = "the columns \"algorithm\" and \"time_ms\"";
        let records = Records::read(&self.table, landmark, |name| {
            is_time(name) || plain(name) == VARIANT
        })?;
        let names: Vec<_> = records.names().iter().map(|name| plain(name)).collect();
        let is_reserved = |name: &str| NOT_FEATURES.contains(&name) || is_time(name);
        let mut reserved = BTreeSet::new();
        if let Some(name) = (names.iter()).find(|name| is_reserved(name) && !reserved.insert(*name))
        {
            return Err(records.error(None, format!("two columns stand for {name:?}")));
        }
        let find = |wanted: &str| names.iter().position(|name| *name == plain(wanted));
        let require = |wanted: &str| find(wanted).ok_or_else(|| missing(&records, wanted));
        let time = (TIMES.iter()).find_map(|&(name, unit)| Some((find(name)?, unit)));
        let time = time.ok_or_else(|| missing(&records, TIMES[0].0))?;
        let split = self.split.as_deref().map(require).transpose()?;
        let ignored: Vec<_> =
            (self.ignore.iter().map(|name| require(name))).collect::<Result<_, _>>()?;
        let is_feature = |&column: &usize| {
            let name = &*names[column];
            let is_split = name.starts_with("split_") || split == Some(column);
            !(is_reserved(name) || is_split || ignored.contains(&column))
        };
        let table = Table {
            variant: require(VARIANT)?,
            time,
            cut_short: find(CUT_SHORT),
            features: (0..names.len()).filter(is_feature).collect(),
            used: match split {
                Some(column) => in_part(&records, column, part)?,
                None => vec![true; records.rows()],
            },
            records,
        };
        match table.rows() {
            0 if split.is_some() => Err(table.error(format!("no row is marked {part:?}"))),
            0 => Err(table.error("there are no rows under the names")),
            _ => Ok(table),
        }
    }
}

impl Table {
    pub(super) fn rows(&self) -> usize {
        self.used.iter().filter(|&&used| used).count()
    }

    pub(super) fn error(&self, cause: impl std::fmt::Display) -> Error {
        self.records.error(None, cause)
    }

    /// A column of text becomes a feature `NAME=VALUE`, 0 or 1, for each of its values.
    pub(super) fn samples(&self, key: NetworkKey) -> Result<Samples, Error> {
        let mut features = Vec::new();
        for &column in &self.features {
            let name = &self.records.names()[column];
            if name.contains('=') {
                return Err(self.error(format!("the column {name:?} has \"=\" in its name")));
            } else if self.records.is_numeric(column) {
                let is_work = plain(name) == anabranch_model::WORK;
                let name = if is_work { plain(name) } else { name.clone() };
                features.push(Feature { name, column });
                continue;
            }
            let categories: BTreeSet<_> = self.used_cells(column).map(|cell| cell.1).collect();
            if categories.len() > MOST_CATEGORIES {
                return Err(self.error(format!(
                    "the column {name:?} has over {MOST_CATEGORIES} different texts: \
                     if it is not a feature, leave it out with --ignore"
                )));
            }
            self.check_spelling(column)?;
            for category in categories {
                let name = format!("{name}={category}");
                features.push(Feature { name, column });
            }
        }
        if features.is_empty() {
            return Err(self.error("no column is left to be a feature"));
        }
        self.gather(key, &features)
    }

    /// With the features of `network`, in its order.
    pub(super) fn samples_for(&self, network: &Network) -> Result<Samples, Error> {
        let names = self.records.names();
        let feature = |name: &str| {
            let (wanted, name) = (split_category(name).0, name.to_owned());
            let mut columns = self.features.iter().copied();
            let column = columns.find(|&column| names[column].eq_ignore_ascii_case(wanted));
            let column = column.ok_or_else(|| missing(&self.records, wanted))?;
            Ok(Feature { name, column })
        };
        let features: Vec<_> = network.features().map(feature).collect::<Result<_, _>>()?;
        let is_unused = |&&column: &&usize| features.iter().all(|f| f.column != column);
        if let Some(&column) = self.features.iter().find(is_unused) {
            return Err(self.error(format!(
                "the model has no feature {:?}: leave the column out with --ignore",
                names[column]
            )));
        }
        self.gather(network.key().clone(), &features)
    }

    fn used_cells(&self, column: usize) -> impl Iterator<Item = (usize, &str)> {
        (self.records.texts(column).enumerate()).filter(|&(row, _)| self.used[row])
    }

    fn gather(&self, key: NetworkKey, features: &[Feature]) -> Result<Samples, Error> {
        self.check_categories(features)?;
        self.check_spelling(self.variant)?;
        let names = features.iter().map(|f| f.name.clone()).collect();
        let mut samples = Samples::new(key, names).map_err(|error| self.error(error))?;
        let numeric = features
            .iter()
            .filter(|f| split_category(&f.name).1.is_none());
        let numeric = Vec::from_iter(once(self.time.0).chain(numeric.map(|f| f.column)));
        let mut numbers = self.records.numbers(&numeric)?.into_iter();
        let times = numbers.next().unwrap_or_default();
        let column = |feature: &Feature| match split_category(&feature.name).1 {
            Some(category) => (self.records.texts(feature.column))
                .map(|cell| f64::from(cell == category))
                .collect(),
            None => numbers.next().unwrap_or_default(),
        };
        let columns: Vec<Vec<f64>> = features.iter().map(column).collect();
        let cut_short = self.cut_short()?;
        for (row, variant) in self.used_cells(self.variant) {
            let values: Vec<_> = columns.iter().map(|column| column[row]).collect();
            let seconds = times[row] * self.time.1;
            let added = match cut_short[row] {
                true => samples.add_at_least(&values, variant, seconds),
                false => samples.add(&values, variant, seconds),
            };
            added.map_err(|error| self.records.error(Some(row), error))?;
        }
        Ok(samples)
    }

    /// A slip in one cell would otherwise make a variant or a category of its own.
    fn check_spelling(&self, column: usize) -> Result<(), Error> {
        let (name, mut seen) = (&self.records.names()[column], HashMap::new());
        for (row, cell) in self.used_cells(column) {
            let cause = match *seen.entry(gist(cell)).or_insert(cell) {
                _ if cell.contains(char::is_control) => "has a control character".into(),
                earlier if earlier == cell => continue,
                earlier => format!(
                    "is so like {earlier:?} that they may be one: spell them alike, or further apart"
                ),
            };
            return Err((self.records).error(Some(row), format!("in {name:?}, {cell:?} {cause}")));
        }
        Ok(())
    }

    fn check_categories(&self, features: &[Feature]) -> Result<(), Error> {
        for &column in &self.features {
            let own = features.iter().filter(|feature| feature.column == column);
            let known: Vec<_> = own.filter_map(|f| split_category(&f.name).1).collect();
            let name = &self.records.names()[column];
            for (row, cell) in self.used_cells(column).filter(|_| !known.is_empty()) {
                let cause = match cell {
                    "" => format!("in {name:?}, the cell is empty"),
                    _ if known.contains(&cell) => continue,
                    _ => format!("{name:?} is {cell:?}, and the model knows only {known:?}"),
                };
                return Err(self.records.error(Some(row), cause));
            }
        }
        Ok(())
    }

    fn cut_short(&self) -> Result<Vec<bool>, Error> {
        let Some(column) = self.cut_short else {
            return Ok(vec![false; self.used.len()]);
        };
        let flag =
            |(row, cell): (usize, &str)| match &*plain(cell) {
                "" | "0" | "0_0" | "false" | "no" => Ok(false),
                "1" | "1_0" | "true" | "yes" => Ok(true),
                _ => Err((self.records)
                    .error(Some(row), format!("{CUT_SHORT:?} is {cell:?}, not 0 or 1"))),
            };
        self.records.texts(column).enumerate().map(flag).collect()
    }
}

/// A feature's column, and the text that it stands for if it is `NAME=VALUE`.
pub(super) fn split_category(feature: &str) -> (&str, Option<&str>) {
    (feature.split_once('=')).map_or((feature, None), |(name, category)| (name, Some(category)))
}

fn in_part(records: &Records, column: usize, part: &str) -> Result<Vec<bool>, Error> {
    let is_in = |(row, cell): (usize, &str)| match &*plain(cell) {
        own @ ("train" | "test") => Ok(own == part),
        _ => {
            let name = &records.names()[column];
            let cause = format!("{name:?} is {cell:?}, not \"train\" or \"test\"");
            Err(records.error(Some(row), cause))
        }
    };
    records.texts(column).enumerate().map(is_in).collect()
}

fn missing(records: &Records, name: &str) -> Error {
    let names = &records.names()[..records.names().len().min(40)];
    records.error(None, format!("there is no column {name:?} among {names:?}"))
}

/// Without what typing leaves to chance: case, spaces, full-width letters and a final stop.
fn gist(text: &str) -> String {
    let narrow = |c: char| match c {
        '！'..='～' => char::from((u32::from(c) - 0xfee0) as u8),
        _ => c,
    };
    let symbols = text
        .trim_end_matches(['.', ','])
        .chars()
        .filter(|c| !c.is_whitespace());
    symbols.map(narrow).flat_map(char::to_lowercase).collect()
}

/// So that `Time (ms)` is `time_ms`.
fn plain(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join("_").to_lowercase()
}
