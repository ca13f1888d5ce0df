//! Time by task name.

use std::collections::HashMap;

use serde::Serialize;

use crate::trace::{Category, TaskIndex, Text, Trace};

/// The tasks of one name and category.
#[derive(Serialize)]
pub(crate) struct Codelet {
    pub(crate) name: Text,
    pub(crate) category: Category,
    pub(crate) count: usize,
    pub(crate) total: f64,
    pub(crate) longest: TaskIndex,
}

impl Codelet {
    /// Groups `tasks`, the most time-consuming group first.
    pub(super) fn totals(trace: &Trace, tasks: impl Iterator<Item = TaskIndex>) -> Vec<Self> {
        let mut groups = HashMap::new();
        for index in tasks {
            let task = &trace.tasks[index];
            let kind = trace.kind(task);
            let group = groups.entry((kind.name, kind.category)).or_insert(Self {
                name: kind.name,
                category: kind.category,
                count: 0,
                total: 0.0,
                longest: index,
            });
            group.count += usize::from(!task.is_continued);
            group.total += task.duration() as f64;
            if task.duration() > trace.tasks[group.longest].duration() {
                group.longest = index;
            }
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_unstable_by(|a, b| b.total.total_cmp(&a.total).then(a.longest.cmp(&b.longest)));
        groups
    }
}
