//! Atomic operations, checked by what must hold in whatever order the items run.

use anabranch::kernel::*;
use anabranch::ndarray::{Array2, ArrayRef2};

use crate::trial::same;
use crate::{Outcome, Trial};

#[kernel]
fn add_halves(single: &mut [f32], double: &mut [f64]) {
    atomic_add(&mut single[0], 0.5);
    atomic_add(&mut double[0], 0.5);
}

pub(crate) fn float_sums(trial: &Trial<'_>) -> Outcome {
    let (mut single, mut double) = ([0.0], [0.0]);
    trial.groups(add_halves(), 4, 256, (&mut single, &mut double))?;
    same("1024 halves in f32", single, [512.0])?;
    same("1024 halves in f64", double, [512.0])
}

const ITEMS: usize = 70;

/// Each type's values straddle the point where a comparison of the wrong kind would go wrong.
macro_rules! each_type {
    ($($cells:ident, $olds:ident: $ty:ident from $least:expr;)*) => {
        #[kernel]
        fn contend($($cells: &mut [$ty], $olds: &mut ArrayRef2<$ty>),*) {
            $($cells::all($cells, $olds);)*
        }

        /// For one group.
        #[kernel]
        fn contend_in_shared($($cells: &mut [$ty], $olds: &mut ArrayRef2<$ty>),*) {
            let i = local_id(0);
            $(
                let cells = shared::<[$ty; 5]>();
                if i < 5 {
                    cells[i] = $cells[i];
                }
                barrier();
                $cells::all(cells, $olds);
                barrier();
                if i < 5 {
                    $cells[i] = cells[i];
                }
            )*
        }

        $(mod $cells {
            use super::*;

            #[device]
            pub fn all(cells: &mut [$ty], olds: &mut ArrayRef2<$ty>) {
                let (i, least): (usize, $ty) = (global_id(0), $least);
                let mine = least + i as $ty;
                olds[[0, i]] = atomic_add(&mut cells[0], 1 as $ty);
                atomic_min(&mut cells[1], mine);
                atomic_max(&mut cells[2], mine);
                olds[[1, i]] = atomic_exchange(&mut cells[3], mine);
                olds[[2, i]] = atomic_compare_exchange(&mut cells[4], least - 1 as $ty, mine);
            }
        })*

        fn each_operation(trial: &Trial<'_>, is_shared: bool) -> Outcome {
            $(
                let (least, one): ($ty, $ty) = ($least, 1 as $ty);
                let middle = least + 20 as $ty;
                let mut $cells = [least, middle, middle, least - one, least - one];
                let mut $olds = Array2::zeros((3, ITEMS));
            )*
            let arguments = ($(&mut $cells, &mut $olds),*);
            match is_shared {
                true => trial.groups(contend_in_shared(), 1, ITEMS, arguments)?,
                false => trial.forall(contend(), ITEMS, arguments)?,
            }
            $(
                let least: $ty = $least;
                let offset = |value: $ty| value as i128 - least as i128;
                serialised(stringify!($ty), $cells.map(offset), &$olds.mapv(offset))?;
            )*
            Ok(())
        }
    };
}

each_type! {
    i32s, old_i32s: i32 from -30;
    u32s, old_u32s: u32 from 0x7fff_ffe0;
    i64s, old_i64s: i64 from -30;
    u64s, old_u64s: u64 from 0x7fff_ffff_ffff_ffe0;
    f32s, old_f32s: f32 from -30.0;
    f64s, old_f64s: f64 from -30.0;
}

pub(crate) fn operations(trial: &Trial<'_>) -> Outcome {
    each_operation(trial, false)
}

pub(crate) fn operations_in_shared_memory(trial: &Trial<'_>) -> Outcome {
    each_operation(trial, true)
}

/// Checks the final `cells` and the `olds` that items got, all counted from item 0's value.
fn serialised(ty: &str, cells: [i128; 5], olds: &ArrayRef2<i128>) -> Outcome {
    let items = ITEMS as i128;
    let [sum, min, max, last, winner] = cells;
    let sorted = |row, more: &[i128]| {
        let mut values = [&olds.row(row).to_vec(), more].concat();
        values.sort_unstable();
        values
    };
    same(
        &format!("{ty} sum, min and max"),
        [sum, min, max],
        [items, 0, items - 1],
    )?;
    same(
        &format!("{ty} values before each add"),
        sorted(0, &[]),
        0..items,
    )?;
    same(
        &format!("{ty} values exchanged"),
        sorted(1, &[last]),
        -1..items,
    )?;
    // One item finds the first value, and all others find that item's.
    let found = (0..items).map(|item| if item == winner { -1 } else { winner });
    same(&format!("{ty} values compared"), olds.row(2), found)?;
    same(
        &format!("{ty} has a winner"),
        [(0..items).contains(&winner)],
        [true],
    )
}
