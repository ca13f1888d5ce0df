//! The networks that serve until a machine is tuned. `scripts/default_conv_model` writes their files.

use std::io::Read;

use anabranch::{Codelet, Network};
use flate2::read::GzDecoder;

use crate::codelets::{Accesses, Direction, Workload};

/// Gives `codelet` the default network of `direction`, if that was trained for `library`.
pub fn add_network(
    codelet: Codelet<Accesses, Workload>,
    direction: Direction,
    library: &str,
) -> Codelet<Accesses, Workload> {
    let network = load(direction);
    if network.key().library != library {
        return codelet;
    }
    let names = network.clone();
    let (features, variants) = (
        Vec::from_iter(names.features()),
        Vec::from_iter(names.variants()),
    );
    codelet.default_network(&features, &variants, move |values, seconds, spreads| {
        let Some(estimates) = network.predict(values) else {
            return false;
        };
        for (index, estimate) in estimates.iter().enumerate() {
            (seconds[index], spreads[index]) = (estimate.seconds, estimate.spread);
        }
        true
    })
}

fn load(direction: Direction) -> Network {
    let file: &[u8] = match direction {
        Direction::Forward => include_bytes!("../default-model/conv.forward.json.gz"),
        Direction::BackwardData => include_bytes!("../default-model/conv.backward_data.json.gz"),
        Direction::BackwardFilter => {
            include_bytes!("../default-model/conv.backward_filter.json.gz")
        }
    };
    let mut text = Vec::new();
    GzDecoder::new(file)
        .read_to_end(&mut text)
        .expect("the default model is gzipped");
    Network::parse_all(&text)
        .expect("the default model is a file of networks")
        .swap_remove(0)
}
