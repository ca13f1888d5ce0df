//! The timings that a network learns from.

use std::collections::{HashMap, HashSet};

use super::error::require;
use super::{MOST_FEATURES, MOST_NAME_BYTES, MOST_VARIANTS, ModelError, NetworkKey, WORK};
use crate::history::{SECONDS, SIZES};

/// Times of an operation's variants, by case. A case is one value for each feature.
#[derive(Clone, Debug)]
pub struct Samples {
    pub(super) key: NetworkKey,
    pub(super) features: Vec<String>,
    pub(super) variants: Vec<String>,
    pub(super) cases: Vec<Case>,
    /// Where each case is, by the bits of its values.
    positions: HashMap<Vec<u64>, usize>,
}

#[derive(Clone, Debug)]
pub(super) struct Case {
    pub values: Vec<f64>,
    /// At most one for each variant, and at least one in all.
    pub timings: Vec<Timing>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    pub variant: usize,
    pub seconds: f64,
    /// The variant would have taken longer.
    pub cut_short: bool,
}

impl Samples {
    /// None yet. Times are taken to be roughly proportional to a feature called `work`.
    ///
    /// # Errors
    /// Unless there are 1 to 128 features, with distinct names.
    pub fn new(key: NetworkKey, features: Vec<String>) -> Result<Self, ModelError> {
        key.check()?;
        check_names("feature", features.iter(), MOST_FEATURES)?;
        Ok(Self {
            key,
            features,
            variants: Vec::new(),
            cases: Vec::new(),
            positions: HashMap::new(),
        })
    }

    /// What they are timings of.
    pub fn key(&self) -> &NetworkKey {
        &self.key
    }

    /// The names of a case's values.
    pub fn features(&self) -> &[String] {
        &self.features
    }

    /// The names of the variants that have been timed.
    #[doc(hidden)]
    pub fn variants(&self) -> &[String] {
        &self.variants
    }

    /// How many distinct cases there are.
    pub fn cases(&self) -> usize {
        self.cases.len()
    }

    /// Forgets every timing.
    pub fn clear(&mut self) {
        self.variants.clear();
        self.cases.clear();
        self.positions.clear();
    }

    /// Adds a measurement. Of several of one variant and case, the least counts.
    ///
    /// # Errors
    /// If the values do not fit the features, the time or the work is not positive, or there would
    /// be over 64 variants.
    pub fn add(&mut self, values: &[f64], variant: &str, seconds: f64) -> Result<(), ModelError> {
        self.insert(values, variant, seconds, false)
    }

    /// As [`Self::add`], for a variant that is only known to take longer than `seconds`.
    pub fn add_at_least(
        &mut self,
        values: &[f64],
        variant: &str,
        seconds: f64,
    ) -> Result<(), ModelError> {
        self.insert(values, variant, seconds, true)
    }

    pub(super) fn insert(
        &mut self,
        values: &[f64],
        variant: &str,
        seconds: f64,
        cut_short: bool,
    ) -> Result<(), ModelError> {
        self.check(values, seconds)?;
        let known = self.variants.iter().position(|name| name == variant);
        if known.is_none() {
            let name = variant.to_owned();
            let names = self.variants.iter().chain([&name]);
            check_names("variant", names, MOST_VARIANTS)?;
            self.variants.push(name);
        }
        let new = Timing {
            variant: known.unwrap_or(self.variants.len() - 1),
            seconds,
            cut_short,
        };
        // Adding zero turns -0 into 0.
        let bits = values.iter().map(|value| (value + 0.0).to_bits()).collect();
        let position = *self.positions.entry(bits).or_insert_with(|| {
            let (values, timings) = (values.to_vec(), Vec::new());
            self.cases.push(Case { values, timings });
            self.cases.len() - 1
        });
        let timings = &mut self.cases[position].timings;
        match timings.iter_mut().find(|old| old.variant == new.variant) {
            Some(old) if new.says_more_than(old) => *old = new,
            Some(_) => {}
            None => timings.push(new),
        }
        Ok(())
    }

    fn check(&self, values: &[f64], seconds: f64) -> Result<(), ModelError> {
        let (given, names) = (values.len(), &self.features);
        require!(
            given == names.len(),
            "{given} values were given for the features {names:?}"
        );
        for (name, value) in names.iter().zip(values) {
            require!(
                value.abs() <= *SIZES.end(),
                "{name:?} is {value:?}, and must be between -1e30 and 1e30"
            );
            require!(
                name != WORK || SIZES.contains(value),
                "the work is {value:?}, and must be positive: at least 1e-12"
            );
        }
        require!(seconds > 0.0, "the time is not positive");
        require!(
            SECONDS.contains(&seconds),
            "a time of {seconds:?} s is not between 1e-12 and 1e9 s"
        );
        Ok(())
    }

    /// As a timing table in CSV.
    pub fn table(&self) -> String {
        let quoted = |name: &String| match name.chars().all(|c| c.is_alphanumeric() || c == '_') {
            true => name.clone(),
            false => format!("\"{}\"", name.replace('"', "\"\"")),
        };
        let names: Vec<_> = self.features.iter().map(quoted).collect();
        let mut text = format!("{},algorithm,time_ms,cut_short\n", names.join(","));
        for case in &self.cases {
            let values: Vec<_> = case.values.iter().map(f64::to_string).collect();
            for timing in &case.timings {
                let (values, variant) = (values.join(","), quoted(&self.variants[timing.variant]));
                let (time, cut_short) = ((1e3 * timing.seconds) as f32, u8::from(timing.cut_short));
                text += &format!("{values},{variant},{time},{cut_short}\n");
            }
        }
        text
    }
}

impl Timing {
    fn says_more_than(&self, other: &Self) -> bool {
        match (self.cut_short, other.cut_short) {
            (false, false) => self.seconds < other.seconds,
            (true, true) => self.seconds > other.seconds,
            (cut_short, _) => !cut_short,
        }
    }
}

impl NetworkKey {
    pub(super) fn check(&self) -> Result<(), ModelError> {
        check_text("library", &self.library)?;
        check_text("device", &self.device)?;
        check_text("operation", &self.operation)
    }
}

fn check_text(role: &str, name: &str) -> Result<(), ModelError> {
    require!(
        name.len() <= MOST_NAME_BYTES,
        "the {role} \"{name:.20}...\" has a name of over {MOST_NAME_BYTES} bytes"
    );
    require!(
        !name.contains(char::is_control),
        "the {role} {name:?} has a control character in its name"
    );
    Ok(())
}

pub(super) fn check_names<'a>(
    role: &str,
    names: impl Iterator<Item = &'a String>,
    most: usize,
) -> Result<(), ModelError> {
    let mut seen = HashSet::new();
    for name in names {
        require!(!name.is_empty(), "a {role} has no name");
        check_text(role, name)?;
        require!(seen.insert(name), "the {role} {name:?} appears twice");
        require!(seen.len() <= most, "there are over {most} {role}s");
    }
    require!(!seen.is_empty(), "there are no {role}s");
    Ok(())
}
