//! What the text formats share: encodings, lines and numbers.

mod encoding;
mod lines;
pub(crate) mod number;

pub(crate) use lines::Lines;

/// Removes spaces from both ends, with the invisible marks that editors and web pages leave there:
/// no-break and zero-width spaces, byte-order marks and the end-of-file mark of DOS.
pub(crate) fn trim(text: &[u8]) -> &[u8] {
    const INVISIBLE: [&str; 4] = ["\u{a0}", "\u{200b}", "\u{feff}", "\x1a"];
    let mut text = text.trim_ascii();
    while let Some(shorter) = INVISIBLE
        .iter()
        .map(|mark| mark.as_bytes())
        .find_map(|mark| text.strip_prefix(mark).or_else(|| text.strip_suffix(mark)))
    {
        text = shorter.trim_ascii();
    }
    text
}

/// Whether a trimmed line says nothing. A spreadsheet's `#N/A` or `#DIV/0!` is a bad value, and
/// skipping it as a comment would shift the rows below.
pub(crate) fn is_blank_or_comment(line: &[u8]) -> bool {
    const CELL_ERRORS: [&str; 7] = ["N/A", "DIV/0!", "VALUE!", "REF!", "NAME?", "NUM!", "NULL!"];
    match line {
        [] | [b'%', ..] | [b'/', b'/', ..] => true,
        [b'#', rest @ ..] => !CELL_ERRORS
            .iter()
            .any(|name| rest.starts_with(name.as_bytes())),
        _ => false,
    }
}

/// The runs of text between spaces and tabs.
pub(crate) fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty())
}
