//! Numbers as C, Fortran, Python and people write them.

use num_complex::Complex64;

use crate::error::{Fault, quote};

/// A count or an index, or `None` if `text` is not a whole number that fits.
pub(crate) fn whole(text: &[u8]) -> Option<usize> {
    let digits = text.strip_prefix(b"+").unwrap_or(text);
    let value = digits.iter().try_fold(0usize, |value, &digit| {
        let digit = char::from(digit).to_digit(10)?;
        value.checked_mul(10)?.checked_add(digit as usize)
    });
    value.filter(|_| !digits.is_empty())
}

/// A finite number with a decimal point.
pub(crate) fn finite_real(text: &[u8]) -> Result<f64, Fault> {
    real(text, b'.')
        .filter(|value| value.is_finite())
        .ok_or_else(|| refusal(text, b'.'))
}

/// Why `text` is not a finite number.
pub(crate) fn refusal(text: &[u8], decimal_mark: u8) -> Fault {
    let value = real(text, decimal_mark)
        .map(Complex64::from)
        .or_else(|| complex(text, decimal_mark));
    // "nan" and "inf" both have an n; a number that merely overflows has none.
    let is_spelled_out = text.iter().any(|c| c.eq_ignore_ascii_case(&b'n'));
    let cause = |problem| format!("{} {problem}", quote(text));
    match value.filter(|value| !value.is_finite()) {
        None => Fault::malformed(cause("is not a number")),
        Some(_) if is_spelled_out => Fault::new(cause("is not finite")),
        Some(_) => Fault::new(cause("is too large for double precision")),
    }
}

/// A number, which may be NaN or infinite.
pub(crate) fn real(text: &[u8], decimal_mark: u8) -> Option<f64> {
    let text = str::from_utf8(text).ok()?;
    text.parse().ok().or_else(|| respelled(text, decimal_mark))
}

/// Reads what Rust's own syntax lacks: a decimal comma, a typeset minus and Fortran's exponents.
fn respelled(text: &str, decimal_mark: u8) -> Option<f64> {
    // The exact decimal expansion of any double fits.
    const LONGEST: usize = 1100;
    let mut plain = [0; LONGEST + 1];
    let mut length = 0;
    for c in text.chars() {
        *plain[..LONGEST].get_mut(length)? = match c {
            'd' | 'D' | 'q' | 'Q' => b'e',
            '\u{2212}' => b'-',
            _ if c == char::from(decimal_mark) => b'.',
            _ => u8::try_from(c).ok()?,
        };
        length += 1;
    }
    // Fortran drops the letter to make room for a third exponent digit: 1.0+100.
    if let [.., b'0'..=b'9' | b'.', b'+' | b'-', _, _, _] = plain[..length]
        && plain[..length].contains(&b'.')
    {
        plain.copy_within(length - 4..length, length - 3);
        plain[length - 4] = b'e';
        length += 1;
    }
    str::from_utf8(&plain[..length]).ok()?.parse().ok()
}

/// A number with an imaginary part: `1+2j`, `(1-2j)`, `1+2i` or `2j`.
pub(crate) fn complex(text: &[u8], decimal_mark: u8) -> Option<Complex64> {
    let ([b'(', text @ .., b')'] | text) = text;
    let [parts @ .., b'i' | b'j' | b'I' | b'J'] = text else {
        return None;
    };
    let between_parts = |pair: &[u8]| b"+-".contains(&pair[1]) && !b"eEdD".contains(&pair[0]);
    let (re, im) = match parts.windows(2).rposition(between_parts) {
        Some(end) => (real(&parts[..=end], decimal_mark)?, &parts[end + 1..]),
        None => (0.0, parts),
    };
    Some(Complex64::new(re, real(im, decimal_mark)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling() {
        for (text, value) in [
            ("+.5", 0.5),
            ("12.", 12.0),
            ("1.0D+03", 1e3),
            ("-2.5d-1", -0.25),
            ("1.0Q0", 1.0),
            ("1.0+100", 1e100),
            ("-0.25-101", -0.25e-101),
            ("\u{2212}3", -3.0),
            ("1e-999", 0.0),
        ] {
            assert_eq!(finite_real(text.as_bytes()).unwrap(), value, "{text}");
        }
    }

    #[test]
    fn refuses_near_misses() {
        for text in [
            "", "-", "1e", "1,5", "1.5.2", "100-200", "1.5-2", "0x10", "1_000", "1+2j",
        ] {
            let fault = finite_real(text.as_bytes()).unwrap_err();
            assert_eq!(fault.to_string(), format!("{text:?} is not a number"));
        }
    }

    #[test]
    fn splits_complex_numbers_outside_exponents() {
        assert_eq!(
            complex(b"(1e-3-2e+2j)", b'.'),
            Some(Complex64::new(1e-3, -200.0))
        );
        assert_eq!(complex(b"-1,5e-1i", b','), Some(Complex64::new(0.0, -0.15)));
        assert_eq!(complex(b"phi", b'.'), None);
    }

    #[test]
    fn whole_numbers_do_not_wrap() {
        assert_eq!(whole(b"+007"), Some(7));
        for text in ["", "+", "-1", "1.0", "18446744073709551616"] {
            assert_eq!(whole(text.as_bytes()), None, "{text}");
        }
    }
}
