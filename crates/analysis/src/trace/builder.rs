//! Turns events, in any order, into a [`Trace`].

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use super::event::Event;
use super::{Category, Kind, Lane, Nanos, Task, TaskIndex, Trace, check};

/// These two keep every number exact in the page, where JavaScript has 53 bits.
const LONGEST_RUN_DAYS: u32 = 25;
const LARGEST_ID: u64 = 1 << 52;

#[derive(Default)]
pub(super) struct Builder {
    tasks: Vec<Task>,
    predecessor_ids: Vec<u64>,
    kinds: Numbering<Kind>,
    strings: Numbering<String>,
    /// By process and thread.
    lanes: BTreeMap<(u32, u32), LaneDraft>,
}

#[derive(Default)]
struct LaneDraft {
    name: Option<String>,
    task_ids: Vec<u64>,
}

impl Builder {
    pub(super) fn add(&mut self, event: Event) -> Result<(), String> {
        match (event.ph.as_str(), event.name.as_deref(), event.tid) {
            ("X", ..) => {
                let id = event.args.id.ok_or("a task has no args.id")?;
                (self.add_task(id, event)).map_err(|cause| format!("task {id} has {cause}"))?;
            }
            ("M", Some("thread_name"), Some(tid)) => {
                self.lanes.entry((event.pid, tid)).or_default().name = event.args.name;
            }
            _ => {}
        }
        Ok(())
    }

    fn add_task(&mut self, id: u64, event: Event) -> Result<(), String> {
        if id > LARGEST_ID {
            return Err("an id above 2^52".into());
        }
        let args = event.args;
        let kind = Kind {
            name: self.strings.number(event.name.ok_or("no name")?),
            category: category(&event.cat.ok_or("no cat")?)?,
            variant: args.variant.map(|text| self.strings.number(text)),
            at: args.at.map(|text| self.strings.number(text)),
            color: args.color.as_deref().map(color).transpose()?,
            outcome: args.outcome,
        };
        let start = nanos("ts", event.ts)?;
        let first_edge = self.predecessor_ids.len();
        self.predecessor_ids
            .extend(args.after.ok_or("no args.after")?);
        self.tasks.push(Task {
            id,
            kind: self.kinds.number(kind),
            submitted: nanos("args.submitted", args.submitted)?,
            start,
            end: start + nanos("dur", event.dur)?,
            priority: args.priority.unwrap_or(0),
            tag: args.tag.map(|text| self.strings.number(text)),
            edges: first_edge..self.predecessor_ids.len(),
        });
        let lane = self.lanes.entry((event.pid, event.tid.ok_or("no tid")?));
        lane.or_default().task_ids.push(id);
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Trace, String> {
        let mut tasks = self.tasks;
        tasks.sort_unstable_by_key(|task| task.id);
        check::tasks(&tasks)?;
        let origin = tasks.iter().map(|task| task.submitted).min().unwrap_or(0);
        for task in &mut tasks {
            task.submitted -= origin;
            task.start -= origin;
            task.end -= origin;
        }
        let lanes = (self.lanes.into_iter()).map(|((_, tid), lane)| lane.finish(tid, &tasks));
        let mut trace = Trace {
            lanes: lanes.collect(),
            edges: resolve_edges(&tasks, &self.predecessor_ids)?,
            makespan: tasks.iter().map(|task| task.end).max().unwrap_or(0),
            tasks,
            kinds: self.kinds.into_list(),
            strings: self.strings.into_list(),
            dependency_order: Vec::new(),
        };
        trace.dependency_order = check::dependency_order(&trace)?;
        check::schedule(&trace)?;
        Ok(trace)
    }
}

impl LaneDraft {
    fn finish(self, tid: u32, all: &[Task]) -> Lane {
        let name = self.name.unwrap_or_else(|| format!("worker {tid}"));
        let indices = self.task_ids.iter().filter_map(|&id| position(all, id));
        let mut tasks: Vec<_> = indices.collect();
        tasks.sort_unstable_by_key(|&index| (all[index].start, all[index].end, index));
        Lane { name, tasks }
    }
}

fn resolve_edges(tasks: &[Task], ids: &[u64]) -> Result<Vec<TaskIndex>, String> {
    let mut edges = vec![0; ids.len()];
    for task in tasks {
        for edge in task.edges.clone() {
            let (id, earlier) = (task.id, ids[edge]);
            edges[edge] = position(tasks, earlier).ok_or_else(|| {
                format!("task {id} follows task {earlier}, which is not in the trace")
            })?;
        }
    }
    Ok(edges)
}

fn position(tasks: &[Task], id: u64) -> Option<TaskIndex> {
    // The runtime numbers tasks without gaps, which makes the search rare.
    let guess = id.checked_sub(tasks.first()?.id)? as usize;
    match tasks.get(guess) {
        Some(task) if task.id == id => Some(guess),
        _ => tasks.binary_search_by_key(&id, |task| task.id).ok(),
    }
}

fn nanos(field: &str, micros: Option<f64>) -> Result<Nanos, String> {
    match micros.ok_or_else(|| format!("no {field}"))? {
        micros if micros < 0.0 => Err(format!("a negative {field}, {micros:?}")),
        micros if micros > f64::from(LONGEST_RUN_DAYS) * 86_400e6 => Err(format!(
            "a {field} of over {LONGEST_RUN_DAYS} days, {micros:e} µs"
        )),
        micros => Ok((micros * 1e3).round() as Nanos),
    }
}

fn category(text: &str) -> Result<Category, String> {
    match text {
        "compute" => Ok(Category::Compute),
        "transfer" => Ok(Category::Transfer),
        "runtime" => Ok(Category::Runtime),
        _ => Err(format!(
            "the cat {text:?}, not compute, transfer or runtime"
        )),
    }
}

fn color(text: &str) -> Result<u32, String> {
    (text.strip_prefix('#'))
        .filter(|digits| digits.len() == 6 && digits.bytes().all(|b| b.is_ascii_hexdigit()))
        .and_then(|digits| u32::from_str_radix(digits, 16).ok())
        .ok_or_else(|| format!("the color {text:?}, not #rrggbb"))
}

/// Numbers distinct values in the order of their first appearance.
struct Numbering<T>(HashMap<T, usize>);

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Eq + Hash> Numbering<T> {
    fn number(&mut self, value: T) -> usize {
        let next = self.0.len();
        *self.0.entry(value).or_insert(next)
    }

    fn into_list(self) -> Vec<T> {
        let mut entries: Vec<_> = self.0.into_iter().collect();
        entries.sort_unstable_by_key(|&(_, number)| number);
        entries.into_iter().map(|(value, _)| value).collect()
    }
}
