//! Networks as source code that needs no library: a fixed predictor, followed by their numbers.

mod c;
mod rust;

use super::file::sorted;
use super::{ModelError, Network};

/// Of exported source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// A module that needs only `core`.
    Rust,
    /// C99 that is also C++11, and calls no function of any library.
    C,
}

impl Network {
    /// Source that predicts as these networks do. It does not depend on their order.
    ///
    /// # Errors
    /// If there are none, or two have one key.
    #[doc(hidden)]
    pub fn export(networks: &[Self], language: Language) -> Result<String, ModelError> {
        let networks = sorted(networks)?;
        Ok(match language {
            Language::Rust => rust::source(&networks),
            Language::C => c::source(&networks),
        })
    }
}

/// Each item and a comma, filled into lines that start with `indent` spaces.
fn filled(indent: usize, items: impl Iterator<Item = String>) -> String {
    const WIDTH: usize = 100;
    let (mut text, mut room) = (String::new(), 0);
    for item in items {
        if item.len() + 2 > room {
            text += "\n";
            text += &" ".repeat(indent - 1);
            room = WIDTH - indent;
        }
        text += &format!(" {item},");
        room = room.saturating_sub(item.len() + 2);
    }
    text
}
