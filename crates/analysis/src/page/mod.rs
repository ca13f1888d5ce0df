//! Writes the HTML page: fixed markup, style and scripts around one block of JSON.
//!
//! Users' text is only ever in that block, and the scripts only ever show it as text.

mod columns;
mod data;
mod notes;
mod palette;

use std::io::{self, BufWriter, Write};

use crate::Report;

const MARKUP: &str = include_str!("web/page.html");
const STYLE: &str = include_str!("web/page.css");
/// Each may use those before it.
const SCRIPTS: [&str; 11] = [
    include_str!("web/text.js"),
    include_str!("web/run.js"),
    include_str!("web/notes.js"),
    include_str!("web/track.js"),
    include_str!("web/timeline.js"),
    include_str!("web/details.js"),
    include_str!("web/controls.js"),
    include_str!("web/summary.js"),
    include_str!("web/placing.js"),
    include_str!("web/arrays.js"),
    include_str!("web/main.js"),
];

pub(crate) fn write(report: &Report, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    let (head, body) = (MARKUP.split_once("</head>")).expect("the markup has a head");
    write!(out, "{head}<style>\n{STYLE}</style>\n</head>{body}")?;
    write!(out, r#"<script id="data" type="application/json">"#)?;
    serde_json::to_writer(InScript(&mut out), &data::PageData::of(report))?;
    writeln!(out, "</script>\n<script>\n\"use strict\";")?;
    writeln!(out, "{}</script>", SCRIPTS.join("\n"))?;
    out.flush()
}

/// Passes JSON on without `<`, the only character that can end a script element or change how it
/// ends. In JSON it occurs only in strings, where an escape means the same.
struct InScript<W>(W);

impl<W: Write> Write for InScript<W> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        for (index, piece) in json.split(|&byte| byte == b'<').enumerate() {
            if index > 0 {
                self.0.write_all(br"\u003c")?;
            }
            self.0.write_all(piece)?;
        }
        Ok(json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
