//! Turns events, in any order, into a [`Trace`].

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use super::event::{Arguments, Event};
use super::{About, Category, Choice, Kind, Lane, Nanos, Part, Placement};
use super::{Task, TaskIndex, Trace, Transfer, check};

/// These two keep every number exact in the page, where JavaScript has 53 bits.
pub(super) const LONGEST_RUN_DAYS: u32 = 25;
pub(super) const LARGEST_ID: u64 = 1 << 52;

#[derive(Default)]
pub(super) struct Builder {
    tasks: Vec<Task>,
    predecessor_ids: Vec<u64>,
    /// The ids of transfers, and of the tasks that needed them.
    purposes: Vec<(u64, u64)>,
    kinds: Numbering<Kind>,
    strings: Numbering<String>,
    /// By process and thread.
    lanes: BTreeMap<(u32, u32), LaneDraft>,
}

#[derive(Default)]
struct LaneDraft {
    name: Option<String>,
    kind: Option<String>,
    task_ids: Vec<u64>,
}

impl Builder {
    pub(super) fn add(&mut self, mut event: Event) -> Result<(), String> {
        match (event.ph.as_str(), event.name.as_deref(), event.tid) {
            ("X", ..) if event.args.id.is_none() && event.cat.as_deref() == Some("transfer") => {
                // It is no part of the graph, and gets an id that no task can have.
                let id = LARGEST_ID + 1 + self.tasks.len() as u64;
                (event.args.submitted, event.args.after) = (event.ts, Some(Vec::new()));
                (self.add_task(id, event)).map_err(|cause| format!("a transfer has {cause}"))?;
            }
            ("X", ..) => {
                let id = event.args.id.ok_or("a task has no args.id")?;
                if id > LARGEST_ID {
                    return Err(format!("task {id} has an id above 2^52"));
                }
                (self.add_task(id, event)).map_err(|cause| format!("task {id} has {cause}"))?;
            }
            ("M", Some("thread_name"), Some(tid)) => {
                let lane = self.lanes.entry((event.pid, tid)).or_default();
                (lane.name, lane.kind) = (event.args.name, event.args.kind);
            }
            _ => {}
        }
        Ok(())
    }

    fn add_task(&mut self, id: u64, event: Event) -> Result<(), String> {
        let mut args = event.args;
        if args.bytes.is_some_and(|bytes| bytes > LARGEST_ID) {
            return Err("args.bytes above 2^52".into());
        }
        self.purposes.extend(args.task.map(|task| (id, task)));
        let transfer = args.bytes.map(|bytes| Transfer {
            bytes,
            purpose: None,
            peer: args.peer,
        });
        let placement = self.placement(&mut args);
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
            is_on_link: false,
            is_continued: args.slice_of.is_some(),
            placement: placement.map(Box::new),
            transfer: transfer.map(Box::new),
            edges: first_edge..self.predecessor_ids.len(),
        });
        let lane = self.lanes.entry((event.pid, event.tid.ok_or("no tid")?));
        lane.or_default().task_ids.push(id);
        Ok(())
    }

    fn placement(&mut self, args: &mut Arguments) -> Option<Placement> {
        let why = args.why.take().filter(|_| args.bytes.is_none())?;
        let options = args.options.take().into_iter().flatten();
        let choices = options.map(|option| Choice {
            worker: self.strings.number(option.worker),
            variant: option.variant.map(|text| self.strings.number(text)),
            predicted: option.predicted.map(forecast),
            transfer: option.transfer.map_or(0, forecast),
        });
        Some(Placement {
            choices: choices.collect(),
            why: self.strings.number(why),
            predicted: args.predicted.map(forecast),
        })
    }

    pub(super) fn finish(self, about: About) -> Result<Trace, String> {
        let mut tasks = self.tasks;
        tasks.sort_unstable_by_key(|task| task.id);
        check::tasks(&tasks)?;
        let origin = tasks.iter().map(|task| task.submitted).min().unwrap_or(0);
        for task in &mut tasks {
            task.submitted -= origin;
            task.start -= origin;
            task.end -= origin;
        }
        for (transfer, task) in self.purposes {
            let purpose = position(&tasks, task);
            let transfer = position(&tasks, transfer).and_then(|t| tasks[t].transfer.as_mut());
            if let Some(transfer) = transfer {
                transfer.purpose = purpose;
            }
        }
        let mut trace = Trace {
            about,
            edges: resolve_edges(&tasks, &self.predecessor_ids)?,
            makespan: tasks.iter().map(|task| task.end).max().unwrap_or(0),
            origin,
            tasks,
            kinds: self.kinds.into_list(),
            strings: self.strings.into_list(),
            ..Trace::default()
        };
        for ((_, tid), lane) in self.lanes {
            lane.finish(tid, &mut trace);
        }
        trace.parts.push(Part {
            tasks: 0..trace.tasks.len(),
            lanes: 0..trace.lanes.len(),
        });
        trace.dependency_order = check::dependency_order(&trace)?;
        check::schedule(&trace)?;
        Ok(trace)
    }
}

impl LaneDraft {
    /// Transfers that are no tasks go on a link, even if the file has them on a worker.
    fn finish(self, tid: u32, trace: &mut Trace) {
        let all = &mut trace.tasks;
        let name = self.name.unwrap_or_else(|| format!("worker {tid}"));
        let [is_device, is_link] = ["device", "link"].map(|k| self.kind.as_deref() == Some(k));
        let mut tasks = Vec::from_iter(self.task_ids.iter().filter_map(|&id| position(all, id)));
        tasks.sort_unstable_by_key(|&index| (all[index].start, all[index].end, index));
        let is_on_link = |index: &mut TaskIndex| is_link || all[*index].id > LARGEST_ID;
        let transfers = Vec::from_iter(tasks.extract_if(.., is_on_link));
        (transfers.iter()).for_each(|&index| all[index].is_on_link = true);
        if !transfers.is_empty() {
            trace.links.push(Lane {
                name: name.clone() + if is_link { "" } else { " transfers" },
                is_device: false,
                tasks: transfers,
            });
        }
        if !is_link {
            trace.lanes.push(Lane {
                name,
                is_device,
                tasks,
            });
        }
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

/// A wild prediction is worth showing, and no reason to refuse the trace.
fn forecast(micros: f64) -> Nanos {
    (micros.clamp(0.0, f64::from(LONGEST_RUN_DAYS) * 86_400e6) * 1e3).round() as Nanos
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
pub(super) struct Numbering<T>(HashMap<T, usize>);

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Eq + Hash> Numbering<T> {
    pub(super) fn number(&mut self, value: T) -> usize {
        let next = self.0.len();
        *self.0.entry(value).or_insert(next)
    }

    pub(super) fn into_list(self) -> Vec<T> {
        let mut entries: Vec<_> = self.0.into_iter().collect();
        entries.sort_unstable_by_key(|&(_, number)| number);
        entries.into_iter().map(|(value, _)| value).collect()
    }
}
