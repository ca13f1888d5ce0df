//! How a pickle of protocol 0 keeps a string on one line.

/// The bytes of Python 2's `repr` of a string.
pub(super) fn quoted(line: &[u8]) -> Option<Vec<u8>> {
    let ([b'\'', inside @ .., b'\''] | [b'"', inside @ .., b'"']) = line else {
        return None;
    };
    let (mut rest, mut bytes) = (inside, Vec::new());
    while let Some(&byte) = rest.split_off_first() {
        bytes.push(match byte {
            b'\\' => match *rest.split_off_first()? {
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                b'x' => hexadecimal(rest.split_off(..2)?)? as u8,
                escaped => escaped,
            },
            _ => byte,
        });
    }
    Some(bytes)
}

/// UTF-8, from Latin-1 with `\u` escapes.
pub(super) fn text(mut rest: &[u8]) -> Option<Vec<u8>> {
    let mut text = String::new();
    while let Some(&byte) = rest.split_off_first() {
        text.push(match (byte, rest) {
            (b'\\', [b'u', ..]) => char::from_u32(hexadecimal(&rest.split_off(..5)?[1..])?)?,
            _ => byte.into(),
        });
    }
    Some(text.into_bytes())
}

fn hexadecimal(digits: &[u8]) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}
