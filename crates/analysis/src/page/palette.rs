//! Colors for tasks that have none.

use crate::trace::{Category, Kind, Trace};

/// Legible on light and on dark. None is the red that marks a failure.
const PALETTE: [u32; 10] = [
    0x4c8fd6, 0xf2914d, 0x4db6a0, 0xa584d8, 0xe384ab, 0x8fbf5a, 0x5cc0de, 0xe8d05c, 0xb58863,
    0x7480d9,
];
const RUNTIME_GRAY: u32 = 0x9aa3af;

/// The color of each of the trace's kinds.
///
/// A name's color comes from its hash, so that it is the same in other runs. While the palette has
/// colors to spare, a name whose color is taken gets the next free one.
pub(super) fn colors(trace: &Trace) -> Vec<u32> {
    let own = |kind: &Kind| {
        let is_runtime = kind.category == Category::Runtime;
        kind.color.or(is_runtime.then_some(RUNTIME_GRAY))
    };
    let name = |kind: &Kind| trace.strings[kind.name].as_str();
    let plain = trace.kinds.iter().filter(|kind| own(kind).is_none());
    let mut names: Vec<_> = plain.map(name).collect();
    names.sort_unstable();
    names.dedup();

    let mut owners = [None; PALETTE.len()];
    for name in names {
        let mut slots = (0..PALETTE.len()).map(|step| (home(name) + step) % PALETTE.len());
        if let Some(free) = slots.find(|&slot| owners[slot].is_none()) {
            owners[free] = Some(name);
        }
    }
    let by_name = |name| {
        let owned = owners.iter().position(|&owner| owner == Some(name));
        PALETTE[owned.unwrap_or_else(|| home(name))]
    };
    let color = |kind| own(kind).unwrap_or_else(|| by_name(name(kind)));
    trace.kinds.iter().map(color).collect()
}

/// FNV-1a, since the standard library's hash may change between releases.
fn home(name: &str) -> usize {
    let mix = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    name.bytes().fold(0x811c_9dc5, mix) as usize % PALETTE.len()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::testing::{task, trace};

    fn colors_of(names: &[&'static str]) -> Vec<u32> {
        let tasks = (0..)
            .zip(names)
            .map(|(id, name)| task(id, name, 0, id..id + 1));
        colors(&trace(1, tasks))
    }

    #[test]
    fn a_name_keeps_its_color_in_other_runs() {
        assert_eq!(colors_of(&["gemm"])[0], colors_of(&["trsm", "gemm"])[1]);
    }

    #[test]
    fn names_share_a_color_only_when_the_palette_runs_out() {
        let names = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];
        for count in 1..=names.len() {
            let distinct = HashSet::<u32>::from_iter(colors_of(&names[..count]));
            assert_eq!(distinct.len(), count.min(PALETTE.len()));
        }
    }
}
