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
    let json = json!({ "name": name, "models": Value::from_iter(models.iter().map(model_json)) });
    let texts: Vec<_> = models.iter().map(describe).collect();
    console::print(as_json, json, texts.join("\n\n"))
}

fn by_size(model: &StoredModel) -> impl Iterator<Item = &StoredEntry> {
    let mut entries: Vec<_> = model.entries.iter().collect();
    entries.sort_by(|a, b| f64::total_cmp(&a.size, &b.size).then(a.footprint.cmp(&b.footprint)));
    entries.into_iter()
}

fn model_json(model: &StoredModel) -> Value {
    let entry_json = |entry: &StoredEntry| {
        let prediction = entry.prediction();
        json!({
            "footprint": entry.footprint,
            "size": entry.size,
            "runs": entry.count,
            "seconds": prediction.seconds,
            "spread": prediction.spread,
        })
    };
    json!({
        "variant": model.variant,
        "device": model.device,
        "code": format!("{:016x}", model.code),
        "regression": model.curve(),
        "entries": by_size(model).map(entry_json).collect::<Value>(),
    })
}

fn describe(model: &StoredModel) -> String {
    let row = |entry: &StoredEntry| {
        let prediction = entry.prediction();
        [
            entry.footprint.clone(),
            entry.size.to_string(),
            entry.count.to_string(),
            duration(prediction.seconds),
            format!("{:.0}%", 100.0 * prediction.spread),
        ]
    };
    let [variant, device] = [&model.variant, &model.device].map(|name| console::text(name));
    let header = ["footprint", "size", "runs", "time", "spread"];
    let entries = table(header, 1, by_size(model).map(row).collect());
    let mut text = format!("{variant} on {device}, code {:016x}\n{entries}", model.code);
    if let Some(curve) = model.curve() {
        let (factor, exponent, constant) = (curve.factor, curve.exponent, duration(curve.constant));
        text += &format!("\nother sizes: {factor:.2e} s × size^{exponent:.2} + {constant}");
    }
    text
}
