//! Says in plain words what held a run back.

mod placing;

use serde::Serialize;

use crate::measure::{Codelet, Measures, ratio};
use crate::text::{counted, duration, percent, quoted};
use crate::trace::{Lane, Outcome, TaskIndex, Trace};

/// The share of the workers' time from which a loss is worth a finding.
const NOTABLE: f64 = 0.1;
/// From this share of the makespan, the critical path is what sets it.
const CRITICAL_SHARE: f64 = 0.7;
/// A run that gets through a task every this many nanoseconds nears the cost of handling one.
const HURRIED_PACE: f64 = 3e3;
/// Tasks of this many nanoseconds dwarf that cost.
const AMPLE_DURATION: f64 = 50e3;
/// A worker whose tasks did this share of all waiting is a bottleneck.
const BOTTLENECK_SHARE: f64 = 0.8;

#[derive(Serialize)]
pub(crate) struct Finding {
    pub(crate) cause: Cause,
    pub(crate) headline: String,
    pub(crate) detail: String,
    /// A task that shows it.
    pub(crate) example: Option<TaskIndex>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cause {
    NoTasks,
    Failure,
    Busy,
    ShortTasks,
    CriticalPath,
    Dependencies,
    LateSubmission,
    Submitting,
    OneWorker,
    ReadyTasks,
    Transfers,
    Bookkeeping,
    Placement,
    BusyLink,
    Predictions,
    RanksApart,
}

impl Cause {
    fn found(self, headline: impl Into<String>, detail: impl Into<String>) -> Finding {
        Finding {
            cause: self,
            headline: headline.into(),
            detail: detail.into(),
            example: None,
        }
    }
}

/// At least one finding: failures first, then losses from the largest, then possible reasons.
pub(crate) fn diagnose(trace: &Trace, measures: &Measures) -> Vec<Finding> {
    if measures.codelets.is_empty() {
        let detail = "A trace holds the tasks of the flows that ended before it was saved.";
        return vec![Cause::NoTasks.found("The trace has no tasks", detail)];
    }
    let run = Run { trace, measures };
    let mut findings = Vec::from_iter(run.ranks_apart().into_iter().chain(run.failure()));
    let losses = run.losses();
    let notable = losses.iter().filter(|(share, _)| *share >= NOTABLE).count();
    let lost: f64 = losses.iter().map(|(share, _)| share).sum();
    if notable == 0 && lost < 2.0 * NOTABLE {
        findings.push(run.busy());
    } else {
        // Small losses can add up, and then the largest is the place to start.
        let shown = &losses[..notable.max(1)];
        findings.extend(shown.iter().map(|(share, explain)| explain(&run, *share)));
    }
    findings.extend(run.busy_link());
    findings.extend(run.poor_predictions());
    findings
}

struct Run<'a> {
    trace: &'a Trace,
    measures: &'a Measures,
}

/// A share of the workers' time, and how to explain it.
type Loss<'a> = (f64, fn(&Run<'a>, f64) -> Finding);

impl<'a> Run<'a> {
    fn losses(&self) -> Vec<Loss<'a>> {
        let Measures { idle, overall, .. } = self.measures;
        let mut losses: Vec<Loss<'a>> = vec![
            (idle.late_submission, Self::late_submission),
            (idle.submitting, Self::submitting),
            (idle.ready, Self::ready_tasks),
        ];
        if self.pace() < HURRIED_PACE && self.mean_duration() < AMPLE_DURATION {
            // At this pace the three are symptoms of one thing.
            losses = vec![(losses.iter().map(|loss| loss.0).sum(), Self::short_tasks)];
        }
        losses.push((idle.dependencies, Self::dependencies));
        losses.push((idle.placement, Self::placement));
        losses.push((overall.transfer, Self::transfers));
        losses.push((overall.runtime, Self::bookkeeping));
        losses.sort_by(|a, b| b.0.total_cmp(&a.0));
        losses
    }

    fn pace(&self) -> f64 {
        self.measures.makespan / self.count()
    }

    fn mean_duration(&self) -> f64 {
        self.measures.work / self.count()
    }

    /// Of the tasks that workers ran.
    fn count(&self) -> f64 {
        let lanes = self.trace.lanes.iter();
        lanes.map(|lane| lane.tasks.len() as f64).sum()
    }

    fn name(&self, codelet: &Codelet) -> String {
        quoted(&self.trace.strings[codelet.name])
    }

    fn failure(&self) -> Option<Finding> {
        let Trace { tasks, strings, .. } = self.trace;
        let kind = |index: TaskIndex| self.trace.kind(&tasks[index]);
        let with = |outcome| (0..tasks.len()).filter(move |&i| kind(i).outcome == Some(outcome));
        let first = with(Outcome::Failed).chain(with(Outcome::Skipped)).next()?;
        let headline = format!(
            "The run had {} and {}",
            counted(with(Outcome::Failed).count(), "failed task"),
            counted(with(Outcome::Skipped).count(), "skipped task"),
        );
        let detail = format!(
            "The first is task {}, {}. The times are those of an incomplete run.",
            tasks[first].id,
            quoted(&strings[kind(first).name]),
        );
        Some(Finding {
            example: Some(first),
            ..Cause::Failure.found(headline, detail)
        })
    }

    fn busy(&self) -> Finding {
        let (measures, top) = (self.measures, &self.measures.codelets[0]);
        let detail = format!(
            "They computed for {} of the time, and {} is {} of the work. Faster tasks would \
             shorten the run; more workers could shorten it to {} at best.",
            percent(measures.overall.compute),
            self.name(top),
            percent(ratio(top.total, measures.work)),
            duration(measures.critical_path.length),
        );
        Cause::Busy.found("The workers were kept busy", detail)
    }

    fn short_tasks(&self, share: f64) -> Finding {
        let detail = format!(
            "They last {} on average, and {} of the workers' time went by while tasks were \
             submitted and handed over. Give each task more work. Tracing adds to this cost.",
            duration(self.mean_duration()),
            percent(share),
        );
        Cause::ShortTasks.found("Tasks are too short for their overhead", detail)
    }

    fn dependencies(&self, share: f64) -> Finding {
        let (measures, path) = (self.measures, &self.measures.critical_path);
        if measures.critical_share() < CRITICAL_SHARE {
            let detail = format!(
                "For {} of their time, every task left needed one that had not ended. The graph \
                 has work for {:.1} workers on average, but not at all times. Split the tasks \
                 where it narrows, or raise the priority of those on the critical path.",
                percent(share),
                measures.parallelism(),
            );
            return Cause::Dependencies.found("Workers waited for dependencies", detail);
        }
        let top = &path.codelets[0];
        let detail = format!(
            "A chain of {} takes {} of the run, so on average there is work for {:.1} workers. \
             Adding workers will do little: shorten or split {}, which is {} of the chain.",
            counted(path.tasks.len(), "task"),
            percent(measures.critical_share()),
            measures.parallelism(),
            self.name(top),
            percent(ratio(top.total, path.length)),
        );
        Finding {
            example: Some(top.longest),
            ..Cause::CriticalPath.found("The run is bound by its critical path", detail)
        }
    }

    fn late_submission(&self, share: f64) -> Finding {
        if !self.measures.arrays.waits.is_empty() {
            let detail = format!(
                "The workers had nothing to do for {} of their time. The tables of waits and of calls \
                 left to NumPy say where the program stopped, and the rest was its own code.",
                percent(share)
            );
            return Cause::LateSubmission
                .found("The program ran alone between its array statements", detail);
        }
        let (trace, example) = (self.trace, self.measures.idle.latest);
        let place = example.map_or(String::new(), |index| {
            let task = &trace.tasks[index];
            let name = quoted(&trace.strings[trace.kind(task).name]);
            format!(", above all before task {}, {name}", task.id)
        });
        let detail = format!(
            "For {} of their time, workers had nothing to do while tasks that could have run were \
             not yet submitted{place}. Look for a wait, the end of a flow, the program's own work \
             or a full window.",
            percent(share),
        );
        Finding {
            example,
            ..Cause::LateSubmission.found("Tasks were submitted late", detail)
        }
    }

    fn submitting(&self, share: f64) -> Finding {
        let detail = format!(
            "It is also a worker, but spent {} of the run in the program while tasks were ready. \
             Move what the program does between submissions into tasks.",
            percent(share * self.trace.lanes.len() as f64 / self.trace.parts.len() as f64),
        );
        Cause::Submitting.found("The submitting thread had other work", detail)
    }

    fn ready_tasks(&self, share: f64) -> Finding {
        let lost = format!("For {} of their time, workers were idle", percent(share));
        let Some(lane) = self.bottleneck() else {
            let detail = format!(
                "{lost} although tasks had all their inputs. Such tasks may be pinned, take turns \
                 on commuting data or wait for a notifier; or the workers lacked free cores."
            );
            return Cause::ReadyTasks.found("Ready tasks were left waiting", detail);
        };
        let detail = format!(
            "{lost} while ready tasks queued for {}. Look for tasks that are pinned to it or take \
             turns on commuting data, and check that the other workers have free cores.",
            quoted(&lane.name),
        );
        Cause::OneWorker.found("Tasks queued for one worker", detail)
    }

    /// A worker that was mostly busy, and whose tasks did most of the waiting.
    fn bottleneck(&self) -> Option<&Lane> {
        let trace = self.trace;
        let waiting = |lane| -> f64 {
            let waits = trace
                .tasks_on(lane)
                .map(|task| task.start - trace.ready(task));
            waits.map(|wait| wait as f64).sum()
        };
        let most = BOTTLENECK_SHARE * trace.lanes.iter().map(waiting).sum::<f64>();
        let mut lanes = trace.lanes.iter().zip(&self.measures.lanes);
        let found = lanes.find(|(lane, shares)| shares.idle < 0.5 && waiting(lane) >= most);
        found.map(|(lane, _)| lane)
    }

    fn transfers(&self, share: f64) -> Finding {
        let detail = format!(
            "They took {} of the workers' time. Do more work on data each time it moves.",
            percent(share),
        );
        Cause::Transfers.found("Transfers were costly", detail)
    }

    fn bookkeeping(&self, share: f64) -> Finding {
        let detail = format!(
            "Merging reductions, joining groups and releasing data took {} of the workers' time. \
             Use fewer, larger tasks, or smaller reductions.",
            percent(share),
        );
        Cause::Bookkeeping.found("The runtime's own tasks were costly", detail)
    }
}

#[cfg(test)]
mod tests;
