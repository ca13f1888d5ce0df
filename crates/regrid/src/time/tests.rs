use anabranch_formats::netcdf::Attributes;

use super::{Calendar, Clock, DAY};

fn decoded(units: &str, calendar: &str, value: f64) -> Option<String> {
    let mut attributes = Attributes::default();
    attributes.set("units", units);
    attributes.set("calendar", calendar);
    let clock = Clock::of(&attributes)?;
    Some(clock.calendar.date(clock.instant(value)?).to_string())
}

/// The dates are cftime's.
#[test]
fn every_unit_and_calendar_is_decoded() {
    let cases = [
        (
            "hours since 1900-01-01",
            "gregorian",
            837_420.0,
            "1995-07-14 12:00",
        ),
        (
            "hours since 1-1-1 00:00:0.0",
            "",
            17_067_072.0,
            "1948-01-01 00:00",
        ),
        (
            "hours since 1-1-1",
            "proleptic_gregorian",
            17_067_072.0,
            "1948-01-03 00:00",
        ),
        ("days since 1582-10-04", "standard", 1.0, "1582-10-15 00:00"),
        ("days since 1900-02-28", "julian", 1.0, "1900-02-29 00:00"),
        ("days since 2000-02-28", "noleap", 366.5, "2001-03-01 12:00"),
        ("days since 2001-02-28", "all_leap", 1.0, "2001-02-29 00:00"),
        (
            "months since 2000-02-30",
            "360_day",
            11.0,
            "2001-01-30 00:00",
        ),
        (
            "Minutes since 1970-01-01 00:00:00 UTC",
            "",
            21_908_820.0,
            "2011-08-28 11:00",
        ),
        (
            "seconds since 1992-10-8 15:15:42.5 -6:00",
            "",
            0.5,
            "1992-10-08 21:15:43",
        ),
        (
            "s since 2020-06-01T00:00:00+0530",
            "",
            0.0,
            "2020-05-31 18:30",
        ),
        (
            "nanoseconds since 2020-06-01T00:00Z",
            "",
            3.6e12,
            "2020-06-01 01:00",
        ),
        (
            "d since 20200601",
            "",
            f64::from(1_f32 / 24.0),
            "2020-06-01 01:00",
        ),
    ];
    for (units, calendar, value, date) in cases {
        assert_eq!(
            decoded(units, calendar, value).as_deref(),
            Some(date),
            "{units}"
        );
    }
    for units in [
        "months",
        "months since 2000-01-01",
        "days since 2001-02-29",
        "days since then",
    ] {
        assert_eq!(decoded(units, "", 1.0), None, "{units}");
    }
    assert_eq!(decoded("days since 2000-01-01", "none", 1.0), None);
    assert_eq!(decoded("days since 2000-01-01", "", f64::NAN), None);
}

#[test]
fn dates_and_instants_are_inverses() {
    use Calendar::*;
    for calendar in [Standard, Gregorian, Julian, NoLeap, AllLeap, Days360] {
        for day in (-800_000..100_000).step_by(997).chain(-141_500..-141_300) {
            assert_eq!(
                calendar.instant(calendar.date(day * DAY)),
                Some(day * DAY),
                "{calendar:?}"
            );
        }
    }
}
