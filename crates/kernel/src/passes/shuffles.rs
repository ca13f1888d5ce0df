//! Shuffles for devices that have none.

use std::collections::BTreeMap;

use crate::Type;
use crate::ir::{ArrayId, Binary, Builder, Kernel, SiteId, Space, Statement, ValueId};
use crate::launch::{MAX_GROUP_SIZE, SHUFFLE_WIDTH};

/// Replaces each shuffle with an exchange through a shared array, one for each type shuffled, of
/// [`MAX_GROUP_SIZE`] elements. The kernel's own arrays and sites keep their ids.
pub fn lower_shuffles(kernel: &Kernel) -> Kernel {
    let mut builder = Builder::new(&kernel.name, kernel.signature.clone());
    builder.program = (**kernel).clone();
    let body = std::mem::take(&mut builder.program.body);
    let mut lowering = Lowering {
        builder,
        exchanges: BTreeMap::new(),
    };
    lowering.builder.program.body = lowering.block(body);
    let lowered = lowering.builder.finish();
    lowered.expect("a barrier is valid wherever a shuffle is")
}

struct Lowering {
    builder: Builder,
    exchanges: BTreeMap<Type, ArrayId>,
}

impl Lowering {
    fn block(&mut self, block: Vec<Statement>) -> Vec<Statement> {
        let outer = std::mem::take(&mut self.builder.program.body);
        for mut statement in block {
            for inner in statement.blocks_mut() {
                *inner = self.block(std::mem::take(inner));
            }
            if let Statement::Shuffle {
                result,
                value,
                lane,
                site,
            } = statement
            {
                self.exchange(result, value, lane, site);
                // The next shuffle writes the same array.
                statement = Statement::Barrier(site);
            }
            self.builder.push(statement);
        }
        std::mem::replace(&mut self.builder.program.body, outer)
    }

    fn exchange(&mut self, result: ValueId, value: ValueId, lane: ValueId, site: SiteId) {
        let b = &mut self.builder;
        b.line = b.program.sites[site.index()].line.clone();
        let ty = b.type_of(value);
        let array = *self.exchanges.entry(ty).or_insert_with(|| {
            b.array("shuffle", ty, Space::Shared(vec![MAX_GROUP_SIZE as usize]))
        });
        let item = b.item_in_group();
        b.store(array, &[item], value);
        b.push(Statement::Barrier(site));
        let (lane_bits, run_bits) = (b.u64(SHUFFLE_WIDTH - 1), b.u64(!(SHUFFLE_WIDTH - 1)));
        let run = b.binary(Binary::And, item, run_bits);
        let lane = b.binary(Binary::And, lane, lane_bits);
        let source = b.binary(Binary::Or, run, lane);
        let place = b.place(array, &[source], 0);
        b.push(Statement::Load(result, place));
    }
}
