//! Numbers and users' text, written for people.

/// `text` without line breaks or terminal commands, cut after `longest` characters.
pub(crate) fn one_line(text: &str, longest: usize) -> String {
    let mut line = String::new();
    for (count, character) in text.chars().enumerate() {
        match character {
            _ if count == longest => return line + "…",
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                line.extend(character.escape_unicode());
            }
            _ if character.is_control() => line.extend(character.escape_debug()),
            _ => line.push(character),
        }
    }
    line
}

/// A name as a sentence quotes it.
pub(crate) fn quoted(name: &str) -> String {
    format!("“{}”", one_line(name, 60))
}

/// Lines of a program without their folders, and with one name for a run of them in one file.
pub(crate) fn place(lines: &[String]) -> String {
    let mut previous = None;
    let short = lines.iter().map(|line| {
        let (folder, short) = line.rsplit_once(['/', '\\']).unwrap_or(("", line));
        let (file, number) = short.split_once(':').unwrap_or((short, short));
        match previous.replace((folder, file)) == Some((folder, file)) {
            true => number,
            false => short,
        }
    });
    Vec::from_iter(short).join(", ")
}

/// Three significant digits, in the unit that suits.
pub(crate) fn duration(nanos: f64) -> String {
    scaled(nanos, &[(1e9, "s"), (1e6, "ms"), (1e3, "µs")], "ns")
}

pub(crate) fn bytes(count: f64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    scaled(count, &units, "B")
}

fn scaled(value: f64, units: &[(f64, &str)], least: &str) -> String {
    let Some((size, unit)) = units.iter().find(|(size, _)| value >= size * 0.9995) else {
        return format!("{value:.0} {least}");
    };
    let value = value / size;
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

pub(crate) fn percent(fraction: f64) -> String {
    format!("{:.1}%", 100.0 * fraction)
}

/// A count with its noun, which must take an "s" in the plural.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    let mut digits = count.to_string();
    for position in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    format!("{digits} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_keep_three_digits_across_units() {
        let shown = [0.0, 999.0, 1e3, 9_996.0, 123_456.0, 999_600.0, 7.2e12].map(duration);
        let expected = [
            "0 ns", "999 ns", "1.00 µs", "10.0 µs", "123 µs", "1.00 ms", "7200 s",
        ];
        assert_eq!(shown, expected);
    }

    #[test]
    fn a_file_is_named_once_for_a_run_of_its_lines() {
        let lines = [
            "/a/x.py:3",
            "/a/x.py:4",
            r"c:\b\y.rs:7:9",
            "x.py:5",
            "/b/x.py:6",
        ];
        let shown = place(&lines.map(String::from));
        assert_eq!(shown, "x.py:3, 4, y.rs:7:9, x.py:5, x.py:6");
    }

    #[test]
    fn counts_are_grouped() {
        let shown = [1, 999, 1000, 1_234_567].map(|count| counted(count, "task"));
        assert_eq!(
            shown,
            ["1 task", "999 tasks", "1,000 tasks", "1,234,567 tasks"]
        );
    }

    #[test]
    fn text_cannot_break_a_line_or_command_a_terminal() {
        assert_eq!(one_line("a\n\x1b[2J\u{2028}é", 9), r"a\n\u{1b}[2J\u{2028}é");
        assert_eq!(one_line("ééé", 3), "ééé");
        assert_eq!(one_line("éééé", 3), "ééé…");
    }
}
