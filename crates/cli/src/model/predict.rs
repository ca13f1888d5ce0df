//! `anabranch model predict`.

use std::collections::HashMap;

use anabranch_model::{Estimate, Network};
use clap::Args;
use serde_json::{Value, json};

use super::networks::Chosen;
use super::table;
use super::timings::split_category;
use crate::{Result, console};

#[derive(Args)]
pub(crate) struct Predict {
    #[command(flatten)]
    model: Chosen,
    /// A value for each of the model's features
    #[arg(value_name = "FEATURE=VALUE", value_parser = assignment)]
    values: Vec<(String, String)>,
    /// Choose among these variants [default: those that were trained on cases like this]
    #[arg(long, value_name = "VARIANT", value_delimiter = ',')]
    among: Vec<String>,
}

fn assignment(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').ok_or("write it as FEATURE=VALUE")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

impl Predict {
    pub(super) fn run(self, as_json: bool) -> Result {
        let network = self.model.read()?;
        let values = self.values(&network)?;
        let estimates = (network.predict(&values))
            .ok_or("these values describe no work that is positive and finite")?;
        let variants: Vec<_> = network.variants().zip(estimates).collect();
        let known: Vec<_> = network.variants().collect();
        if let Some(name) = self.among.iter().find(|it| !known.contains(&it.as_str())) {
            return Err(format!("the model has no variant {name:?}, only {known:?}").into());
        }
        let is_near = |name: &str| variants.iter().any(|v| v.0 == name && !v.1.is_far());
        let choice = match &self.among[..] {
            [] => (network.choose(&values, is_near)).or_else(|| network.choose(&values, |_| true)),
            among => network.choose(&values, |name| among.iter().any(|own| own == name)),
        };
        let choice = choice.ok_or("none of those variants was trained")?;
        if !is_near(choice) {
            let warning = "this is far from the training data, so measure instead";
            console::complain("warning", warning);
        }
        let (described, rows): (Vec<_>, _) = variants.iter().map(describe).unzip();
        let json = json!({ "variants": described, "choice": choice });
        let table = table(["variant", "time_ms", "spread"], 1, rows);
        console::print(as_json, json, format!("{table}\nchoice: {choice}"))
    }

    /// In the network's order.
    fn values(&self, network: &Network) -> Result<Vec<f64>> {
        let features: Vec<_> = network.features().map(split_category).collect();
        let mut names: Vec<_> = features.iter().map(|feature| feature.0).collect();
        names.dedup();
        // `N` stands for `n`, unless the model has both.
        let feature_of = |given: &str| {
            let exact = names.iter().find(|name| **name == given);
            exact
                .or_else(|| names.iter().find(|name| name.eq_ignore_ascii_case(given)))
                .copied()
        };
        let mut given = HashMap::new();
        for (name, value) in &self.values {
            let feature = feature_of(name)
                .ok_or_else(|| format!("the model has no feature {name:?}, only {names:?}"))?;
            if given.insert(feature, value.as_str()).is_some() {
                return Err(format!("{feature:?} is given twice").into());
            }
        }
        let missing = Vec::from_iter(names.iter().filter(|&name| !given.contains_key(name)));
        if !missing.is_empty() {
            return Err(format!("the model also needs values for {missing:?}").into());
        }
        let value = |&(name, category): &(&str, Option<&str>)| {
            let text = given[name];
            let own = features.iter().filter(|feature| feature.0 == name);
            let known: Vec<_> = own.filter_map(|feature| feature.1).collect();
            let fault = match (category, text.parse::<f64>()) {
                (Some(own), _) if known.contains(&text) => return Ok(f64::from(own == text)),
                (Some(_), _) => format!("and the model knows only {known:?}"),
                (None, Ok(value)) if value.is_finite() => return Ok(value),
                (None, _) => "which is not a finite number".into(),
            };
            Err(format!("{name:?} is {text:?}, {fault}").into())
        };
        features.iter().map(value).collect()
    }
}

/// A variant's JSON, and its row of the table.
fn describe((name, estimate): &(&str, Estimate)) -> (Value, [String; 3]) {
    let time = 1e3 * estimate.seconds;
    let json = json!({
        "name": name,
        "time_ms": time,
        "spread": Some(estimate.spread).filter(|spread| spread.is_finite()),
        "far": estimate.is_far(),
    });
    let decimals = (4.0 - time.log10().floor()).max(0.0) as usize;
    let time = match (1e-6..1e9).contains(&time) {
        true => format!("{time:.decimals$}"),
        false => format!("{time:.4e}"),
    };
    let spread = match estimate.spread {
        f64::INFINITY => "untrained".to_owned(),
        _ if estimate.is_far() => "far".to_owned(),
        spread => format!("{:.0}%", 100.0 * spread),
    };
    (json, [(*name).to_owned(), time, spread])
}
