//! The contents of one file, as docs/cost-models.md describes them.

use std::collections::HashSet;
use std::fmt::Debug;
use std::hash::Hash;
use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::folder::{StoreError, Subject, damaged};
use crate::entry::Prediction;
use crate::history::{SECONDS, SIZES};
use crate::recent::RecentTimings;
use crate::regression::{Curve, Point, Regression};
use crate::transfer::fit_line;

pub(super) const VERSION: u64 = 1;

/// One file: the models of a name, or all links. Every list has its most recently used item last.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Document {
    pub(super) version: u64,
    /// The codelet's name. The file of links has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// One for each variant, device and code.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub models: Vec<StoredModel>,
    /// One for each direction between two memories.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<StoredLink>,
}

/// A [`Model`](crate::Model) on disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredModel {
    /// As in its [`Key`](crate::Key).
    pub variant: String,
    /// As in its key.
    pub device: String,
    /// As in its key.
    #[serde(serialize_with = "to_hex", deserialize_with = "from_hex")]
    pub code: u64,
    #[serde(default)]
    pub(crate) credit: f64,
    /// One for each footprint.
    pub entries: Vec<StoredEntry>,
}

/// A [`TransferModel`](crate::TransferModel) on disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredLink {
    /// The memory that is read.
    pub from: String,
    /// The memory that is written.
    pub to: String,
    /// One for each size, in bytes.
    pub entries: Vec<StoredEntry>,
}

/// An [`Entry`](crate::Entry) on disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredEntry {
    /// Element types and shapes.
    pub footprint: String,
    /// The amount of work.
    pub size: f64,
    /// How many runs were ever recorded.
    pub count: u64,
    #[serde(default)]
    pub(crate) credit: f64,
    /// The seconds that a network predicted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) predicted: Option<f64>,
    /// The latest timings, oldest first.
    #[serde(serialize_with = "to_seven_digits")]
    pub(crate) seconds: Vec<f64>,
}

impl Document {
    pub(super) fn new(subject: &Subject) -> Self {
        Self {
            version: VERSION,
            name: match subject {
                Subject::Codelet(name) => Some(name.clone()),
                Subject::Links => None,
            },
            models: Vec::new(),
            links: Vec::new(),
        }
    }

    /// `path` is where the bytes came from.
    pub(super) fn parse(bytes: &[u8], path: &Path) -> Result<Self, StoreError> {
        /// All that every version has in common.
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let parsed = serde_json::from_slice::<Self>(bytes);
        let version = match &parsed {
            Ok(document) => Ok(document.version),
            Err(_) => serde_json::from_slice(bytes).map(|header: Header| header.version),
        };
        if let Some(version) = version.ok().filter(|&version| version > VERSION) {
            let path = path.to_owned();
            return Err(StoreError::Newer { path, version });
        }
        let document = parsed.map_err(|error| damaged(path, error))?;
        document.check(path).map_err(|why| damaged(path, why))?;
        Ok(document)
    }

    fn check(&self, path: &Path) -> Result<(), String> {
        if self.version != VERSION {
            return Err(format!("there is no version {}", self.version));
        }
        if self.models.iter().any(|m| !(0.0..=1.0).contains(&m.credit)) {
            return Err("a model's credit is not between 0 and 1".into());
        }
        if self.name.is_some() && !self.links.is_empty() {
            return Err("a codelet has links".into());
        }
        if self.name.is_none() && !self.models.is_empty() {
            return Err("its models have no name".into());
        }
        distinct(self.models.iter().map(StoredModel::id))?;
        distinct(self.links.iter().map(StoredLink::id))?;
        let of_models = self.models.iter().map(|model| &model.entries);
        for entries in of_models.chain(self.links.iter().map(|link| &link.entries)) {
            distinct(entries.iter().map(|entry| &entry.footprint))?;
            for entry in entries {
                if let Some(fault) = entry.fault() {
                    return Err(format!("{:?} has {fault}", entry.footprint));
                }
            }
        }
        let subject = self.name.clone().map_or(Subject::Links, Subject::Codelet);
        match path.ends_with(subject.file_name()) {
            true => Ok(()),
            false => Err("the name inside is not that of the file".into()),
        }
    }
}

/// With a key twice, reading would use one item and merging the other.
fn distinct<K: Copy + Debug + Eq + Hash>(mut keys: impl Iterator<Item = K>) -> Result<(), String> {
    let mut seen = HashSet::new();
    let repeated = keys.find(|&key| !seen.insert(key));
    repeated.map_or(Ok(()), |key| Err(format!("{key:?} appears twice")))
}

impl StoredModel {
    pub(super) fn id(&self) -> (&str, &str, u64) {
        (&self.variant, &self.device, self.code)
    }

    /// The regression across its entries, if there are enough.
    pub fn curve(&self) -> Option<Curve> {
        Some(Regression::fit(points(&self.entries))?.curve)
    }
}

impl StoredLink {
    pub(super) fn id(&self) -> (&str, &str) {
        (&self.from, &self.to)
    }

    /// Its constant is the latency, and its factor the seconds for each byte.
    pub fn line(&self) -> Option<Curve> {
        Some(fit_line(&points(&self.entries))?.0)
    }
}

impl StoredEntry {
    /// What its timings say.
    pub fn prediction(&self) -> Prediction {
        let (seconds, spread) = RecentTimings::of(&self.seconds).estimate();
        Prediction { seconds, spread }
    }

    fn fault(&self) -> Option<&'static str> {
        if self.seconds.is_empty() {
            Some("no timings")
        } else if self.count < self.seconds.len() as u64 {
            Some("more timings than its count")
        } else if !self.seconds.iter().all(|seconds| SECONDS.contains(seconds)) {
            Some("a timing that is not between 1e-12 and 1e9 seconds")
        } else if self.predicted.iter().any(|it| !SECONDS.contains(it)) {
            Some("a prediction that is not between 1e-12 and 1e9 seconds")
        } else if !SIZES.contains(&self.size) {
            Some("a size that is not between 1e-12 and 1e30")
        } else if !(0.0..=1.0).contains(&self.credit) {
            Some("a credit that is not between 0 and 1")
        } else {
            None
        }
    }
}

fn points(entries: &[StoredEntry]) -> Vec<Point> {
    let point = |entry: &StoredEntry| Point {
        size: entry.size,
        seconds: entry.prediction().seconds,
        count: entry.count,
    };
    entries.iter().map(point).collect()
}

/// Many readers of JSON would round a number of 64 bits.
fn to_hex<S: Serializer>(code: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{code:016x}"))
}

fn from_hex<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let text = String::deserialize(deserializer)?;
    let code = u64::from_str_radix(&text, 16).ok();
    (code.filter(|_| text.len() == 16))
        .ok_or_else(|| serde::de::Error::custom("a code is not 16 hexadecimal digits"))
}

fn to_seven_digits<S: Serializer>(seconds: &[f64], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(seconds.iter().map(|&seconds| seconds as f32))
}
