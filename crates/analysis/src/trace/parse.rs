//! Reads a trace's JSON one event at a time, and says what a file is when it is not a trace.

use std::fmt;
use std::io::{self, BufReader, Read};

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::error::Category;

use super::builder::Builder;
use super::{About, ArrayNote, FORMAT_VERSION, Trace};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const FOREIGN: &str = "this is not an Anabranch trace";

/// The error is a cause, to follow the file's name.
pub(crate) fn parse(mut input: impl Read) -> Result<Trace, String> {
    let mut start = Vec::new();
    (input.by_ref().take(64).read_to_end(&mut start)).map_err(unreadable)?;
    let start = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&start);
    refuse_other_formats(start)?;

    let input = BufReader::with_capacity(1 << 16, start.chain(input));
    let mut json = serde_json::Deserializer::from_reader(input);
    let mut document = Document::default();
    let parsed = (json.deserialize_map(&mut document)).and_then(|()| json.end());
    match (parsed, document.about.version) {
        (_, Some(version)) if version != FORMAT_VERSION => Err(format!(
            "the trace has format version {version}, but this Anabranch reads version \
             {FORMAT_VERSION}; use the one that recorded it"
        )),
        (Err(error), version) => Err(explain(error, version.is_some())),
        (Ok(()), None) => Err(format!("{FOREIGN}: it has no otherData.anabranch")),
        (Ok(()), _) => {
            let events = document.events.ok_or("the trace has no traceEvents")?;
            let mut trace = events.finish(document.about)?;
            trace.array_notes = document.notes;
            Ok(trace)
        }
    }
}

fn refuse_other_formats(start: &[u8]) -> Result<(), &'static str> {
    Err(match start {
        [] => "the file is empty",
        [0x1f, 0x8b, ..] => "the file is compressed; unpack it with gunzip",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', ..] => {
            "the file is UTF-16; save it as UTF-8"
        }
        _ if start.starts_with(b"digraph") => {
            "this is a DOT graph, which has no times; record to a file that ends in .json"
        }
        _ => return Ok(()),
    })
}

fn unreadable(error: io::Error) -> String {
    format!("cannot read: {error}")
}

fn explain(error: serde_json::Error, is_ours: bool) -> String {
    match error.classify() {
        Category::Io => unreadable(error.into()),
        Category::Eof => format!("the file is cut short at line {}", error.line()),
        Category::Syntax => format!("the file is not valid JSON: {error}"),
        Category::Data if is_ours => error.to_string(),
        Category::Data => format!("{FOREIGN}: {error}"),
    }
}

/// The outermost object. What it has read outlives an error, to explain that.
#[derive(Default)]
struct Document {
    about: About,
    events: Option<Builder>,
    notes: Vec<ArrayNote>,
}

impl<'de> Visitor<'de> for &mut Document {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with traceEvents")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "otherData" => self.about = map.next_value()?,
                "traceEvents" => map.next_value_seed(self.events.get_or_insert_default())?,
                "notes" => self.notes = map.next_value()?,
                _ => map.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Builder {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, events: D) -> Result<(), D::Error> {
        events.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for &mut Builder {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of trace events")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut events: A) -> Result<(), A::Error> {
        while let Some(event) = events.next_element()? {
            self.add(event).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}
