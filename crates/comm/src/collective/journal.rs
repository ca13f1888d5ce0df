//! Checking that all ranks submit the same tasks.

use std::fmt::Display;

use super::{Signature, Turn};
use crate::{Error, Operation, wire};

/// The tasks that a rank has submitted, as a running fingerprint.
///
/// Those since the last comparison are kept, each with a `D` that is printed only if ranks differ.
#[derive(Debug)]
pub struct Journal<D> {
    fingerprint: u64,
    compared: u64,
    entries: Vec<(u64, D)>,
}

impl<D> Default for Journal<D> {
    fn default() -> Self {
        Self {
            fingerprint: 0,
            compared: 0,
            entries: Vec::new(),
        }
    }
}

impl<D> Journal<D> {
    /// Adds a task. `facts` are what has to be the same on all ranks, so they hold no addresses.
    pub fn record(&mut self, facts: impl IntoIterator<Item = u64>, description: D) {
        self.fingerprint = wire::mix(facts.into_iter().fold(self.fingerprint, wire::mix), 0);
        self.entries.push((self.fingerprint, description));
    }
}

impl Turn {
    /// Compares the members' journals as they are now. More may be recorded meanwhile.
    ///
    /// If they differ the job fails, with an error that shows the first task on which two ranks do.
    pub fn compare<'a, D>(self, journal: &mut Journal<D>) -> Operation<'a, ()>
    where
        D: Display + Send + 'a,
    {
        let (entries, earlier) = (std::mem::take(&mut journal.entries), journal.compared);
        journal.compared += entries.len() as u64;
        let summary = (journal.compared, journal.fingerprint);
        self.0
            .start("a comparison of submitted tasks", move |call| async move {
                let summaries = call.share(Ok(Signature::Compare), summary, None).await?;
                let Some(dissenter) = summaries.runs.get(1).map(|run| run.members.start) else {
                    return Ok(());
                };
                let witness = [0, dissenter].contains(&call.me());
                let told = entries.into_iter().filter(|_| witness);
                let told: Vec<_> = told.map(|(hash, task)| (hash, task.to_string())).collect();
                let told = call.share(Ok(Signature::Compare), told, None).await?;
                let (ours, theirs) = (told.of(0), told.of(dissenter));
                let same = ours
                    .iter()
                    .zip(theirs)
                    .take_while(|(a, b)| a.0 == b.0)
                    .count();
                let deed = |entries: &[(u64, String)]| match entries.get(same) {
                    Some((_, task)) => format!("submits {task}"),
                    None => "submits nothing more before it waits".to_owned(),
                };
                Err(call.group.endpoint.fail(Error::mismatch(format!(
                    "ranks disagree after {} tasks: rank {} {}, but rank {} {}",
                    earlier + same as u64,
                    call.rank(0),
                    deed(ours),
                    call.rank(dissenter),
                    deed(theirs),
                ))))
            })
    }
}
