//! Adding one process's news to a file, and keeping the file bounded.

use super::document::{Document, StoredEntry};
use crate::model::MOST_ENTRIES;
use crate::recent::RecentTimings;
use crate::thin::thin;

/// For each variant and device, so that a few programs with a codelet of one name can alternate.
const MOST_CODES: usize = 4;
/// In one file. Each change of driver adds some.
const MOST_MODELS: usize = 256;

impl Document {
    /// The counts and timings of `news` are those that the file has not seen.
    pub(super) fn merge(&mut self, news: Self) {
        for mut model in news.models {
            let old = take(&mut self.models, |old| old.id() == model.id());
            model.entries = merged(old.map(|old| old.entries), model.entries);
            if model.entries.is_empty() {
                continue;
            }
            let mut codes = self.models.iter().enumerate().rev().filter(|(_, other)| {
                (&other.variant, &other.device) == (&model.variant, &model.device)
            });
            if let Some((expired, _)) = codes.nth(MOST_CODES - 1) {
                self.models.remove(expired);
            }
            push_bounded(&mut self.models, model);
        }
        for mut link in news.links {
            let old = take(&mut self.links, |old| old.id() == link.id());
            link.entries = merged(old.map(|old| old.entries), link.entries);
            push_bounded(&mut self.links, link);
        }
    }
}

fn merged(old: Option<Vec<StoredEntry>>, news: Vec<StoredEntry>) -> Vec<StoredEntry> {
    let mut entries = old.unwrap_or_default();
    for mut entry in news {
        if let Some(old) = take(&mut entries, |old| old.footprint == entry.footprint) {
            let mut recent = RecentTimings::of(&old.seconds);
            // Timings that the process has dropped were newer than all of the file's.
            if entry.count > entry.seconds.len() as u64 {
                recent = RecentTimings::default();
            }
            for &seconds in &entry.seconds {
                recent.push(seconds);
            }
            entry.seconds = recent.timings().to_vec();
            entry.count = entry.count.saturating_add(old.count);
        }
        // Credit alone, for an entry that was removed meanwhile, is nothing to keep.
        if !entry.seconds.is_empty() {
            entries.push(entry);
        }
    }
    thin(&mut entries, MOST_ENTRIES, |entry| entry.size);
    entries
}

fn take<T>(items: &mut Vec<T>, wanted: impl Fn(&T) -> bool) -> Option<T> {
    let index = items.iter().position(wanted)?;
    Some(items.remove(index))
}

fn push_bounded<T>(items: &mut Vec<T>, item: T) {
    items.push(item);
    items.drain(..items.len().saturating_sub(MOST_MODELS));
}
