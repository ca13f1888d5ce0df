//! `anabranch model show`.

use anabranch_model::{Folder, StoredEntry, StoredModel, Subject};
use serde_json::{Value, json};

use super::{duration, table, unknown};
use crate::{Result, console};

pub(super) fn run(folder: &Folder, name: &str, as_json: bool) -> Result {
    let document = folder.read(&Subject::Codelet(name.to_owned()));
    let document = document.map_err(|error| console::text(&error.to_string()))?;
    let mut models = document.ok_or_else(|| unknown(folder, name))?.models;
    // Of one variant on one device, the code that ran last comes first.
    models.reverse();
    models.sort_by(|a, b| (&a.variant, &a.device).cmp(&(&b.variant, &b.device)));
    let (models, texts): (Vec<_>, Vec<_>) = models.into_iter().map(describe).unzip();
    let json = json!({ "name": name, "models": models });
    console::print(as_json, json, texts.join("\n\n"))
}

/// As JSON and as text, with its entries by size.
fn describe(model: StoredModel) -> (Value, String) {
    let mut entries = Vec::from_iter(&model.entries);
    entries.sort_by(|a, b| f64::total_cmp(&a.size, &b.size).then(a.footprint.cmp(&b.footprint)));
    let describe = |entry: &StoredEntry| {
        let prediction = entry.prediction();
        let json = json!({
            "footprint": entry.footprint,
            "size": entry.size,
            "runs": entry.count,
            "seconds": prediction.seconds,
            "spread": prediction.spread,
        });
        let row = [
            entry.footprint.clone(),
            entry.size.to_string(),
            entry.count.to_string(),
            duration(prediction.seconds),
            format!("{:.0}%", 100.0 * prediction.spread),
        ];
        (json, row)
    };
    let (entries, rows): (Vec<_>, _) = entries.into_iter().map(describe).unzip();
    let json = json!({
        "variant": model.variant,
        "device": model.device,
        "code": format!("{:016x}", model.code),
        "regression": model.curve(),
        "entries": entries,
    });
    let [variant, device] = [&model.variant, &model.device].map(|name| console::text(name));
    let entries = table(["footprint", "size", "runs", "time", "spread"], 1, rows);
    let mut text = format!("{variant} on {device}, code {:016x}\n{entries}", model.code);
    if let Some(curve) = model.curve() {
        let (factor, exponent, constant) = (curve.factor, curve.exponent, duration(curve.constant));
        text += &format!("\nother sizes: {factor:.2e} s × size^{exponent:.2} + {constant}");
    }
    (json, text)
}
