//! The findings about devices, links and ranks.

use super::{CRITICAL_SHARE, Cause, Finding, Run};
use crate::text::{bytes, duration, percent, quoted};

/// Predictions that are off by this share of the real times mislead a scheduler.
const LARGE_ERROR: f64 = 0.3;

impl Run<'_> {
    pub(super) fn placement(&self, share: f64) -> Finding {
        let detail = format!(
            "For {} of their time, workers were idle while ready tasks waited for other workers or \
             for data. That is no loss where the idle ones are much slower. Select a task to see \
             why it ran where it did.",
            percent(share),
        );
        Cause::Placement.found("The scheduler kept tasks from idle workers", detail)
    }

    pub(super) fn busy_link(&self) -> Option<Finding> {
        let links = self.measures.traffic.iter();
        let link = links.max_by(|a, b| a.busy.total_cmp(&b.busy))?;
        let detail = format!(
            "{} was busy for {} of the run, with {}. Do more work on data each time it moves, or \
             keep it where it is used.",
            quoted(&link.name),
            percent(link.busy),
            bytes(link.bytes),
        );
        (link.busy >= CRITICAL_SHARE)
            .then(|| Cause::BusyLink.found("A link was nearly full", detail))
    }

    pub(super) fn poor_predictions(&self) -> Option<Finding> {
        let placements = &self.measures.placements;
        let error = placements.error().filter(|&error| error >= LARGE_ERROR)?;
        let worst = (placements.predictions.iter()).max_by(|a, b| a.error.total_cmp(&b.error))?;
        let name = self.trace.kind(&self.trace.tasks[worst.worst]).name;
        let detail = format!(
            "They were off by {} of the real times, most of all for {}, which took {} on average \
             where {} was predicted. If a time depends on more than the data's shapes, give the \
             codelet a cost function.",
            percent(error),
            quoted(&self.trace.strings[name]),
            duration(worst.real / worst.count as f64),
            duration(worst.predicted / worst.count as f64),
        );
        Some(Finding {
            example: Some(worst.worst),
            ..Cause::Predictions.found("Predictions were poor", detail)
        })
    }

    pub(super) fn ranks_apart(&self) -> Option<Finding> {
        let parts = self.trace.parts.iter();
        let parts = parts.map(|part| self.trace.tasks[part.tasks.clone()].iter());
        let starts = (parts.clone()).filter_map(|tasks| tasks.map(|task| task.submitted).min());
        let ends = parts.filter_map(|tasks| tasks.map(|task| task.end).max());
        let gap = starts.max()?.checked_sub(ends.min()?)?;
        let detail = format!(
            "One began {} after another had ended. Check that the traces are of one run, and that \
             the nodes' clocks agree.",
            duration(gap as f64),
        );
        (gap > 0).then(|| Cause::RanksApart.found("The ranks did not all run at once", detail))
    }
}
