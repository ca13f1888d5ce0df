//! The units that weather files use, and converting between them.

/// From one unit to another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Conversion {
    pub scale: f64,
    pub offset: f64,
}

impl Conversion {
    pub const NONE: Self = Self::by(1.0);

    pub const fn by(scale: f64) -> Self {
        Self { scale, offset: 0.0 }
    }
}

/// Of kilograms, metres and seconds.
pub(crate) type Powers = [i32; 3];

pub(crate) const PRESSURE: Powers = [1, -1, -2];

pub(crate) fn to_kelvin(units: &str) -> Option<Conversion> {
    let word = units.to_lowercase().replace([' ', '_', '°'], "");
    let word = ["degrees", "degree", "deg"]
        .iter()
        .fold(&word[..], |word, prefix| word.trim_start_matches(prefix));
    let (scale, offset) = match word {
        "k" | "kelvin" | "kelvins" => (1.0, 0.0),
        "c" | "celsius" | "centigrade" => (1.0, 273.15),
        "f" | "fahrenheit" => (5.0 / 9.0, 459.67 * 5.0 / 9.0),
        _ => return None,
    };
    Some(Conversion { scale, offset })
}

/// Reads a product such as `kg m-2 s-1`, `W/m^2` or `m s**-1`, and gives its size in SI.
pub(crate) fn parse(units: &str) -> Option<(f64, Powers)> {
    // So short that no sum of powers overflows.
    const LONGEST: usize = 100;
    let units = (Some(units).filter(|units| units.len() <= LONGEST)?)
        .replace("**", "")
        .replace(['^', '{', '}'], "")
        .replace('²', "2")
        .replace('¹', "1")
        .replace(['⁻', '−'], "-")
        // These are often written without their space, and mean nothing else in weather files.
        .replace("Wm-2", "W m-2")
        .replace("kgm-2s-1", "kg m-2 s-1")
        .replace("ms-1", "m s-1");
    let units = ["MSL", "above sea level"]
        .iter()
        .fold(&units[..], |units, end| units.trim_end_matches(end));
    let (mut size, mut powers) = (1.0, [0; 3]);
    for (position, group) in units.split('/').enumerate() {
        for factor in group
            .split([' ', '.', '*', '(', ')'])
            .filter(|factor| !factor.is_empty())
        {
            let name =
                factor.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-' || c == '+');
            let ((each, base), power): (_, i8) = match name {
                _ if factor == "1" => ((1.0, [0; 3]), 1),
                _ if factor == name => (named(name)?, 1),
                _ => (named(name)?, factor[name.len()..].parse().ok()?),
            };
            let power = i32::from(power) * if position == 0 { 1 } else { -1 };
            size *= f64::powi(each, power);
            (0..3).for_each(|axis| powers[axis] += base[axis] * power);
        }
    }
    size.is_normal().then_some((size, powers))
}

fn named(name: &str) -> Option<(f64, Powers)> {
    const LENGTH: Powers = [0, 1, 0];
    const TIME: Powers = [0, 0, 1];
    // Only here does the case matter.
    if name == "MJ" {
        return Some((1e6, [1, 2, -2]));
    }
    Some(match name.to_lowercase().as_str() {
        "m" | "meter" | "meters" | "metre" | "metres" | "gpm" => (1.0, LENGTH),
        "mm" => (1e-3, LENGTH),
        "cm" => (1e-2, LENGTH),
        "km" => (1e3, LENGTH),
        "ft" | "foot" | "feet" => (0.3048, LENGTH),
        "kg" => (1.0, [1, 0, 0]),
        "g" => (1e-3, [1, 0, 0]),
        "s" | "sec" | "second" => (1.0, TIME),
        "min" | "minute" => (60.0, TIME),
        "h" | "hr" | "hour" => (3600.0, TIME),
        "d" | "day" => (86_400.0, TIME),
        "pa" | "pascal" | "pascals" => (1.0, PRESSURE),
        "hpa" | "mb" | "mbar" | "millibar" | "millibars" => (100.0, PRESSURE),
        "kpa" => (1e3, PRESSURE),
        "bar" => (1e5, PRESSURE),
        "w" | "watt" | "watts" => (1.0, [1, 2, -3]),
        "j" => (1.0, [1, 2, -2]),
        "kt" | "knot" | "knots" => (1852.0 / 3600.0, [0, 1, -1]),
        _ => return None,
    })
}
