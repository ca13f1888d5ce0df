//! Lists of numbers as short text, which `web/run.js` reads back.
//!
//! A number is written five bits to a character, the lowest first, and a sixth bit says that more
//! follow. Zeros at the end of a list are left out, so a field that no task uses takes no room.

const DIGITS: &[u8; 64] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";
const MORE: u64 = 32;

pub(super) fn unsigned(values: impl IntoIterator<Item = u64>) -> String {
    let mut text = String::new();
    for mut value in values {
        while value >= MORE {
            text.push(DIGITS[(MORE + value % MORE) as usize].into());
            value /= MORE;
        }
        text.push(DIGITS[value as usize].into());
    }
    text.truncate(text.trim_end_matches('0').len());
    text
}

/// Writes 0, -1, 1, -2 and so on as 0, 1, 2, 3.
pub(super) fn signed(values: impl IntoIterator<Item = i64>) -> String {
    let fold = |value: i64| 2 * value.unsigned_abs() - u64::from(value < 0);
    unsigned(values.into_iter().map(fold))
}

/// Writes how each value differs from the one before.
pub(super) fn differences(values: impl IntoIterator<Item = u64>) -> String {
    let step = |last: &mut u64, value| Some(value as i64 - std::mem::replace(last, value) as i64);
    signed(values.into_iter().scan(0, step))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_take_five_bits_a_character() {
        assert_eq!(unsigned([0, 31, 32, 1025]), "0VW1XW1");
        assert_eq!(signed([0, -1, 1, -2]), "0123");
        assert_eq!(differences([5, 6, 4]), "A23");
    }

    #[test]
    fn final_zeros_are_left_out() {
        assert_eq!(unsigned([0, 32, 0, 0]), "0W1");
        assert_eq!(unsigned([0; 9]), "");
    }
}
