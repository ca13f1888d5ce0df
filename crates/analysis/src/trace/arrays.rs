//! The file's `notes`: what lazy arrays did, summed by the runtime.

use serde::Deserialize;

use super::Nanos;
use super::builder::LARGEST_ID;

#[derive(Deserialize)]
#[serde(try_from = "Listed")]
pub(crate) struct ArrayNote {
    pub(crate) kind: NoteKind,
    pub(crate) what: String,
    pub(crate) lines: Vec<String>,
    pub(crate) count: u64,
    pub(crate) time: Nanos,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum NoteKind {
    Kernel,
    Wait,
    Fallback,
    /// A later release may add kinds, which are ignored as other events are.
    #[serde(other)]
    Unknown,
}

#[derive(Deserialize)]
#[serde(expecting = "a note")]
struct Listed {
    kind: NoteKind,
    what: String,
    lines: Vec<String>,
    count: u64,
    dur: f64,
}

impl TryFrom<Listed> for ArrayNote {
    type Error = String;

    fn try_from(note: Listed) -> Result<Self, String> {
        let Listed { count, dur, .. } = note;
        if !(1..=LARGEST_ID).contains(&count) {
            return Err(format!("a note has the count {count}, not 1 to 2^52"));
        }
        // A sum over many threads can be far longer than the longest run.
        if !(0.0..Nanos::MAX as f64).contains(&(dur * 1e3)) {
            return Err(format!("a note has the dur {dur:?}, not 0 to 2^64 ns"));
        }
        Ok(Self {
            kind: note.kind,
            what: note.what,
            lines: note.lines,
            count,
            time: (dur * 1e3).round() as Nanos,
        })
    }
}
