//! Numbers whose thousands are grouped, as in `1,234.5`, `1.234,5` or `1 234,5`.

use std::borrow::Cow;

/// What groups thousands in some locale, besides the point and the comma.
const GAPS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// The decimal mark, if `cell` can be read with only one.
pub(super) fn proven_mark(cell: &str) -> Option<u8> {
    let fits = |mark: u8, other: u8| {
        let plain = without_groups(cell, mark);
        !plain.contains(&other) && plain.iter().filter(|&&byte| byte == mark).count() <= 1
    };
    match (fits(b'.', b','), fits(b',', b'.')) {
        (true, false) => Some(b'.'),
        (false, true) => Some(b','),
        _ => None,
    }
}

/// `cell` without its thousands separators, if they are all in their proper places.
pub(super) fn without_groups(cell: &str, decimal_mark: u8) -> Cow<'_, [u8]> {
    let other = if decimal_mark == b'.' { ',' } else { '.' };
    let is_separator = |c: char| c == other || GAPS.contains(&c);
    let (whole, fraction) =
        cell.split_at(cell.find(char::from(decimal_mark)).unwrap_or(cell.len()));
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let mut groups = whole.trim_start_matches(['-', '+']).split(is_separator);
    let first = groups.next().unwrap_or_default();
    let is_grouped = whole.contains(is_separator)
        && (1..=3).contains(&first.len())
        && is_digits(first)
        && !first.starts_with('0')
        && groups.all(|group| group.len() == 3 && is_digits(group));
    match is_grouped {
        true => Cow::Owned((whole.replace(is_separator, "") + fraction).into_bytes()),
        false => Cow::Borrowed(cell.as_bytes()),
    }
}
