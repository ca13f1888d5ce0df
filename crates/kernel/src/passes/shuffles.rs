//! Shuffles for devices that have none.

use std::collections::BTreeMap;

use crate::ir::{
    ArrayId, Binary, Builder, Comparison, Id, Kernel, Operation, Place, Space, Statement, ValueId,
};
use crate::launch::{MAX_GROUP_SIZE, SHUFFLE_WIDTH};

/// Replaces each shuffle with an exchange through a shared array, one for each type shuffled, of
/// [`MAX_GROUP_SIZE`] elements. The kernel's own arrays and sites keep their ids.
pub fn lower_shuffles(kernel: &Kernel) -> Kernel {
    let (mut b, mut exchanges) = (Builder::resume((**kernel).clone()), BTreeMap::new());
    let body = std::mem::take(&mut b.program.body);
    b.program.body = b.rewrite(body, &mut |b, statement| match statement {
        Statement::Shuffle {
            result,
            value,
            lane,
            site,
        } => {
            b.line = b.program.sites[site.index()].line.clone();
            let ty = b.type_of(value);
            let array = *exchanges.entry(ty).or_insert_with(|| {
                b.array("shuffle", ty, Space::Shared(vec![MAX_GROUP_SIZE as usize]))
            });
            let item = b.item_in_group();
            let place = in_bounds(b, array, item);
            b.push(Statement::Store(place, value));
            b.push(Statement::Barrier(site));
            receive(b, array, item, lane, result);
            // The next shuffle writes the same array.
            b.push(Statement::Barrier(site));
        }
        other => b.push(other),
    });
    b.finish()
        .expect("a barrier is valid wherever a shuffle is")
}

/// The array has an element for each item of the largest group.
fn in_bounds(b: &mut Builder, array: ArrayId, item: ValueId) -> Place {
    Place {
        proven: 1,
        ..b.place(array, &[item], 0)
    }
}

fn receive(b: &mut Builder, array: ArrayId, item: ValueId, lane: ValueId, result: ValueId) {
    let (lane_bits, run_bits) = (b.u64(SHUFFLE_WIDTH - 1), b.u64(!(SHUFFLE_WIDTH - 1)));
    let run = b.binary(Binary::And, item, run_bits);
    let lane = b.binary(Binary::And, lane, lane_bits);
    let source = b.binary(Binary::Or, run, lane);
    if b.program.whole_runs {
        let place = in_bounds(b, array, source);
        return b.push(Statement::Load(result, place));
    }
    let [x, y, z] = [0, 1, 2].map(|dimension| b.id(Id::LocalSize, dimension));
    let area = b.binary(Binary::Multiply, x, y);
    let items = b.binary(Binary::Multiply, area, z);
    let exists = b.compare(Comparison::Less, source, items);
    let source = b.select(exists, source, item);
    let place = in_bounds(b, array, source);
    let (found, zero) = (b.load_from(place), b.constant(b.type_of(result), 0));
    b.push(Statement::Let(
        result,
        Operation::Select(exists, found, zero),
    ));
}
