//! The quantities that downscaling and WRF-Hydro need, and how to know them in a file.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use anabranch_formats::netcdf::Variable;

use crate::error::{Error, invalid};
use crate::units::{self, Conversion};

/// A quantity near the ground. It is read and printed under WRF-Hydro's name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantity {
    /// `T2D`, at 2 m.
    Temperature,
    /// `PSFC`, at the surface.
    Pressure,
    /// `Q2D`, specific, at 2 m.
    Humidity,
    /// `SWDOWN`, downward.
    Shortwave,
    /// `LWDOWN`, downward.
    Longwave,
    /// `RAINRATE`.
    Precipitation,
    /// `U2D`, at 10 m.
    EastwardWind,
    /// `V2D`, at 10 m.
    NorthwardWind,
}

pub(crate) struct Description {
    /// WRF-Hydro's.
    pub name: &'static str,
    /// What others call it, by preference and between spaces. Case does not count.
    pub aliases: &'static str,
    pub standard_name: &'static str,
    pub long_name: &'static str,
    /// WRF-Hydro's.
    pub units: &'static str,
    /// What WRF-Hydro's forcing engine accepts, in its units.
    pub accepted: RangeInclusive<f32>,
}

impl Quantity {
    pub(crate) const ALL: [Self; 8] = [
        Self::Temperature,
        Self::Pressure,
        Self::Humidity,
        Self::Shortwave,
        Self::Longwave,
        Self::Precipitation,
        Self::EastwardWind,
        Self::NorthwardWind,
    ];

    pub(crate) fn description(self) -> Description {
        match self {
            Self::Temperature => Description {
                name: "T2D",
                aliases: "T2 t2m 2t tas TREFHT Tair Tair_f_inst TMP_2maboveground",
                standard_name: "air_temperature",
                long_name: "temperature at 2 m",
                units: "K",
                accepted: 0.0..=400.0,
            },
            Self::Pressure => Description {
                name: "PSFC",
                aliases: "sp ps Psurf Psurf_f_inst PRES_surface",
                standard_name: "surface_air_pressure",
                long_name: "surface pressure",
                units: "Pa",
                accepted: 0.0..=2e6,
            },
            Self::Humidity => Description {
                name: "Q2D",
                aliases: "Q2 q2m sh2 huss QREFHT Qair Qair_f_inst SPFH_2maboveground",
                standard_name: "specific_humidity",
                long_name: "specific humidity at 2 m",
                units: "kg kg-1",
                accepted: -100.0..=100.0,
            },
            Self::Shortwave => Description {
                name: "SWDOWN",
                aliases: "rsds FSDS msdwswrf avg_sdswrf ssrd SWdown_f_tavg DSWRF_surface",
                standard_name: "surface_downwelling_shortwave_flux_in_air",
                long_name: "downward shortwave",
                units: "W m-2",
                accepted: 0.0..=5000.0,
            },
            Self::Longwave => Description {
                name: "LWDOWN",
                aliases: "GLW rlds FLDS msdwlwrf avg_sdlwrf strd LWdown_f_tavg DLWRF_surface",
                standard_name: "surface_downwelling_longwave_flux_in_air",
                long_name: "downward longwave",
                units: "W m-2",
                accepted: -1000.0..=10_000.0,
            },
            Self::Precipitation => Description {
                name: "RAINRATE",
                aliases: "pr PRATE PRECT mtpr avg_tprate tp Rainf_f_tavg APCP_surface",
                standard_name: "precipitation_flux",
                long_name: "precipitation",
                units: "mm s^-1",
                accepted: 0.0..=100.0,
            },
            Self::EastwardWind => Description {
                name: "U2D",
                aliases: "U10 10u uas Wind_E UGRD_10maboveground",
                standard_name: "eastward_wind",
                long_name: "eastward wind at 10 m",
                units: "m s-1",
                accepted: -500.0..=500.0,
            },
            Self::NorthwardWind => Description {
                name: "V2D",
                aliases: "V10 10v vas Wind_N VGRD_10maboveground",
                standard_name: "northward_wind",
                long_name: "northward wind at 10 m",
                units: "m s-1",
                accepted: -500.0..=500.0,
            },
        }
    }

    /// Into WRF-Hydro's units.
    pub(crate) fn conversion(self, from: &str) -> Option<Conversion> {
        if self == Self::Temperature {
            return units::to_kelvin(from);
        }
        match (units::parse(from)?, units::parse(self.description().units)?) {
            ((size, powers), (wanted_size, wanted)) if powers == wanted => Some(size / wanted_size),
            // A kilogram of water covers a square metre a millimetre deep.
            ((size, [1, -2, -1]), _) if self == Self::Precipitation => Some(size),
            _ => None,
        }
        .map(Conversion::by)
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.description().name)
    }
}

impl FromStr for Quantity {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known = Self::ALL.map(|quantity| quantity.to_string());
        let found = known
            .iter()
            .position(|known| known.eq_ignore_ascii_case(name));
        (found.map(|position| Self::ALL[position]))
            .ok_or_else(|| invalid(format!("{name:?} is none of {}", known.join(", "))))
    }
}

/// The first of `candidates` that has one of `names`, in their order, or else a standard name.
pub(crate) fn recognise(
    candidates: &[&Variable],
    names: &[&str],
    standard_names: &[&str],
) -> Option<usize> {
    let named = |name: &&str| {
        candidates
            .iter()
            .position(|v| v.name.eq_ignore_ascii_case(name))
    };
    let standard = |name: &&str| {
        (candidates.iter()).position(|v| v.attributes.text("standard_name") == Some(name))
    };
    (names.iter().find_map(named)).or_else(|| standard_names.iter().find_map(standard))
}

#[test]
fn units_are_converted_or_refused() {
    use Quantity::*;
    let cases = [
        (Temperature, "degrees_C", 20.0, Some(293.15)),
        (Temperature, "degF", 212.0, Some(373.15)),
        (Temperature, "m", 1.0, None),
        (Pressure, "millibars", 900.0, Some(90_000.0)),
        (Humidity, "g/kg", 8.0, Some(0.008)),
        (Humidity, "kg kg**-1", 0.008, Some(0.008)),
        (Humidity, "1", 0.008, Some(0.008)),
        (Humidity, "%", 50.0, None),
        (Shortwave, "W/m^2", 800.0, Some(800.0)),
        (Shortwave, "J m**-2", 1.0, None),
        (Shortwave, "J m-2 h-1", 3600.0, Some(1.0)),
        (Precipitation, "kg/m2/s", 2.0, Some(2.0)),
        (Precipitation, "m/h", 0.0036, Some(0.001)),
        (Precipitation, "mm", 1.0, None),
        (EastwardWind, "km h-1", 36.0, Some(10.0)),
        (EastwardWind, "ms-1", 2.0, Some(2.0)),
        (EastwardWind, "km127 m-126 s-1", 1.0, None),
        (Precipitation, "mms-1", 2.0, Some(2.0)),
        (Precipitation, "kgm-2s-1", 2.0, Some(2.0)),
        (Longwave, "Wm⁻²", 300.0, Some(300.0)),
    ];
    for (quantity, units, value, expected) in cases {
        let found = quantity
            .conversion(units)
            .map(|c| (value * c.scale + c.offset) as f32);
        assert_eq!(found, expected, "{units}");
    }
}
