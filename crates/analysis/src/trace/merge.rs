//! Puts the traces of a run's ranks on one time line.

use super::builder::{LONGEST_RUN_DAYS, Numbering};
use super::{Kind, Lane, Nanos, Part, Text, Trace};

/// The error is the position of the trace at fault, and a cause to follow its file's name.
pub(crate) fn merge(mut traces: Vec<Trace>) -> Result<Trace, (usize, String)> {
    if traces.len() == 1 {
        return Ok(traces.remove(0));
    }
    let mut stamps: Vec<(u32, f64)> = Vec::new();
    for (position, trace) in traces.iter().enumerate() {
        let cause = match (trace.about.rank, trace.about.epoch_us) {
            (Some(rank), _) if stamps.iter().any(|stamp| stamp.0 == rank) => {
                format!("an earlier trace is also of rank {rank}")
            }
            (Some(rank), Some(epoch)) => {
                stamps.push((rank, epoch));
                continue;
            }
            _ => "only the traces of a run's ranks can be merged, and this one has no \
                  otherData.rank or otherData.epoch_us"
                .into(),
        };
        return Err((position, cause));
    }
    // Unix times are subtracted first, since floats hold them to a fraction of a microsecond only.
    let start =
        |position: usize| (stamps[position].1 - stamps[0].1) * 1e3 + traces[position].origin as f64;
    let used = (0..traces.len()).filter(|&position| !traces[position].tasks.is_empty());
    let first = used.clone().map(start).fold(f64::INFINITY, f64::min);
    let mut delays = vec![0; traces.len()];
    for position in used {
        let delay = start(position) - first;
        if !(0.0..f64::from(LONGEST_RUN_DAYS) * 86_400e9).contains(&delay) {
            let cause = format!("it starts over {LONGEST_RUN_DAYS} days after another trace");
            return Err((position, cause));
        }
        delays[position] = delay.round() as Nanos;
    }

    let ranks = stamps.into_iter().map(|(rank, _)| rank);
    let mut traces = Vec::from_iter(ranks.zip(delays).zip(traces));
    traces.sort_unstable_by_key(|((rank, _), _)| *rank);
    let mut merger = Merger::default();
    for ((rank, delay), trace) in traces {
        merger.add(trace, rank, delay);
    }
    Ok(Trace {
        kinds: merger.kinds.into_list(),
        strings: merger.strings.into_list(),
        ..merger.whole
    })
}

#[derive(Default)]
struct Merger {
    whole: Trace,
    kinds: Numbering<Kind>,
    strings: Numbering<String>,
}

impl Merger {
    fn add(&mut self, trace: Trace, rank: u32, delay: Nanos) {
        let whole = &mut self.whole;
        let (first_task, first_edge) = (whole.tasks.len(), whole.edges.len());
        let texts = Vec::from_iter(trace.strings.into_iter().map(|s| self.strings.number(s)));
        let text = |old: Text| texts[old];
        let kinds = Vec::from_iter(trace.kinds.into_iter().map(|kind| {
            self.kinds.number(Kind {
                name: text(kind.name),
                variant: kind.variant.map(text),
                at: kind.at.map(text),
                ..kind
            })
        }));
        for mut task in trace.tasks {
            task.kind = kinds[task.kind];
            task.tag = task.tag.map(text);
            task.edges = first_edge + task.edges.start..first_edge + task.edges.end;
            for time in [&mut task.submitted, &mut task.start, &mut task.end] {
                *time += delay;
            }
            if let Some(placement) = &mut task.placement {
                placement.why = text(placement.why);
                for choice in &mut placement.choices {
                    choice.worker = text(choice.worker);
                    choice.variant = choice.variant.map(text);
                }
            }
            if let Some(transfer) = &mut task.transfer {
                transfer.purpose = transfer.purpose.map(|index| first_task + index);
            }
            whole.tasks.push(task);
        }
        let moved = |indices: Vec<usize>| indices.into_iter().map(|index| first_task + index);
        let lane = |lane: Lane| Lane {
            name: format!("rank {rank} {}", lane.name),
            tasks: moved(lane.tasks).collect(),
            ..lane
        };
        whole.parts.push(Part {
            tasks: first_task..whole.tasks.len(),
            lanes: whole.lanes.len()..whole.lanes.len() + trace.lanes.len(),
        });
        whole.lanes.extend(trace.lanes.into_iter().map(lane));
        whole.links.extend(trace.links.into_iter().map(lane));
        whole.edges.extend(moved(trace.edges));
        whole.dependency_order.extend(moved(trace.dependency_order));
        whole.array_notes.extend(trace.array_notes);
        whole.makespan = whole.makespan.max(delay + trace.makespan);
        whole.about.scheduler = whole.about.scheduler.take().or(trace.about.scheduler);
    }
}
