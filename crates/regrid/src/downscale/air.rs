//! Temperature, pressure and humidity at another height.

use anabranch::kernel::*;
use anabranch::{Array, Flow, ReadOnlyArray};
use ndarray::{ArrayRef2, Ix1, Ix2};

use crate::units::Conversion;

const GRAVITY: f64 = 9.8;
const DRY_AIR_GAS_CONSTANT: f64 = 287.05;

/// Changes the columns of `batch` from `first` on, for cells that lie `descent` metres lower.
///
/// They are a temperature, then perhaps a pressure, and then perhaps a humidity, since each needs
/// those before it. `units` take them into K, Pa and kg/kg, and `lapse_rate` is in K/km.
pub(crate) fn submit(
    f: &mut Flow<'_>,
    batch: Array<f32, Ix2>,
    first: usize,
    descent: ReadOnlyArray<f32, Ix1>,
    units: &[Conversion],
    lapse_rate: f64,
) {
    let [t, p, q] = [0, 1, 2].map(|i| *units.get(i).unwrap_or(&Conversion::NONE));
    let count = units.len();
    let arguments = (
        batch, descent, first, count, lapse_rate, t.scale, t.offset, p.scale, q.scale,
    );
    f.launch(downscale_air().forall(descent.len()), arguments);
}

/// In kg/kg, from K and Pa.
#[device]
fn saturation(temperature: f64, pressure: f64) -> f64 {
    let vapour = 6.11 * (17.269 * (temperature - 273.15) / (temperature - 35.86)).exp();
    0.622 * vapour / (pressure / 100.0 - 0.378 * vapour)
}

#[kernel]
#[allow(clippy::too_many_arguments, reason = "kernels have no structs")]
fn downscale_air(
    batch: &mut ArrayRef2<f32>,
    descent: &[f32],
    first: usize,
    count: usize,
    lapse_rate: f64,
    kelvin_each: f64,
    kelvin_at_zero: f64,
    pascals_each: f64,
    humidity_each: f64,
) {
    let cell = global_id(0);
    let down = f64::from(descent[cell]);
    let old_temperature = f64::from(batch[[cell, first]]) * kelvin_each + kelvin_at_zero;
    let temperature = old_temperature + lapse_rate * down / 1000.0;
    batch[[cell, first]] = ((temperature - kelvin_at_zero) / kelvin_each) as f32;
    if count > 1 {
        let old_pressure = f64::from(batch[[cell, first + 1]]) * pascals_each;
        let pressure = old_pressure * (1.0 + down * GRAVITY / (DRY_AIR_GAS_CONSTANT * temperature));
        batch[[cell, first + 1]] = (pressure / pascals_each) as f32;
        if count > 2 {
            let specific = f64::from(batch[[cell, first + 2]]) * humidity_each;
            let relative = specific / (1.0 - specific) / saturation(old_temperature, old_pressure);
            let mixing = relative * saturation(temperature, pressure);
            batch[[cell, first + 2]] = (mixing / (1.0 + mixing) / humidity_each) as f32;
        }
    }
}
