//! The code with which a kernel reports a fault, and stops after those of others.

use super::atomics::{Helper, Kind};
use super::dialects::Gpu;
use super::interface::{Report, SLOT_BITS};
use crate::Type;
use crate::emit::text::{Text, put};
use crate::launch::REPORTED_AXES;

/// The atomic with which an item claims a report.
pub(super) fn claim() -> Helper {
    Helper::new(Kind::CompareExchange, Type::U32, false)
}

/// Defines `fail` and `is_stopped`. A launch's guards have ended, so all its items agree on the latter.
pub(super) fn define(dialect: &Gpu, text: &mut Text) {
    let (helper, global) = (dialect.helper, dialect.global_pointer);
    let (words, mask, claim) = (1 + REPORTED_AXES, Report::SLOTS - 1, claim().name());
    let indices = String::from_iter((0..REPORTED_AXES).map(|i| format!(", u64 index{i}")));
    put!(
        text,
        "{helper}bool fail({global}u64 *reports, u64 guards0, u32 site{indices}) {{
           {global}u64 *report = reports + {words} * (guards0 & {mask});
           if ({claim}(({global}u32 *)report, site + 1, 0) == 0) {{
             reports[0] = 1;"
    );
    for axis in 0..REPORTED_AXES {
        put!(text, "report[{}] = index{axis};", axis + 1);
    }
    put!(
        text,
        "}}
           return true;
         }}
         {helper}bool is_stopped({global}u64 *reports, u64 guards0, u64 guards1) {{
           if (reports[0] == 0) return false;
           u64 claimed = 0, slots = guards0 >> {SLOT_BITS}, later = guards1;
           #pragma unroll 1
           while (slots != 0) {{
             claimed |= reports[{words} * (slots & {mask})];
             slots >>= {SLOT_BITS};
             if (slots == 0) slots = later, later = 0;
           }}
           if (claimed != 0) reports[{words} * (guards0 & {mask})] = 1;
           return claimed != 0;
         }}"
    );
}

/// The statement that ends an item which a guard stops.
pub(super) fn check_guards() -> String {
    format!("if (guards0 >> {SLOT_BITS} != 0 && is_stopped(reports, guards0, guards1)) return;")
}
