//! The task graph in Graphviz's DOT language.

use std::io::{self, Write};

use super::Trace;

pub(super) fn write(trace: &Trace, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "digraph tasks {{")?;
    writeln!(out, "  node [shape=box, style=filled, fillcolor=white];")?;
    for task in trace.tasks() {
        write!(out, "  t{} [label=\"{}", task.id, escape(&task.title()))?;
        if let Some(tag) = task.tag {
            write!(out, "\\ntag {tag}")?;
        }
        if let Some(outcome) = task.outcome {
            write!(out, "\\n({outcome})")?;
        }
        write!(out, "\"")?;
        if let Some(color) = task.color {
            write!(out, ", fillcolor=\"#{:06x}\"", color & 0xff_ffff)?;
        }
        if task.internal {
            write!(out, ", style=dashed")?;
        }
        writeln!(out, "];")?;
        for earlier in &task.after {
            writeln!(out, "  t{earlier} -> t{};", task.id)?;
        }
    }
    writeln!(out, "}}")
}

/// In a label Graphviz expands backslash sequences and HTML entities.
fn escape(text: &str) -> String {
    text.replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
        .replace('\n', r"\n")
        .replace(char::is_control, "\u{fffd}")
}
