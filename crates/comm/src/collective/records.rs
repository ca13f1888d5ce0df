//! An opening that tells each member what every other one has and wants.
//!
//! All members then check the same facts, and so come to the same error or the same plan. Neighbours
//! with equal records share one, which keeps the usual opening short on any number of ranks.

use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Signature;
use super::opening::Position;
use crate::array::{Expectation, Form, Span};
use crate::operation::GroupCall;
use crate::{Bounds, Datatype, Error, Output, Result, View, wire};

/// A member's record in the collectives that only move data.
#[derive(Serialize, Deserialize)]
pub(super) struct Stake {
    pub input: Option<Form>,
    pub expects: Expectation,
    pub bounds: Option<Bounds>,
}

impl Stake {
    pub fn new(input: Option<&View<'_>>, output: &Output<'_>) -> Self {
        Self {
            input: input.map(View::form),
            expects: output.expectation(),
            bounds: None,
        }
    }
}

/// Consecutive members with one record.
pub(super) struct Run<R> {
    pub members: Range<usize>,
    pub record: R,
    /// Where the data that came with it lies in the payload.
    enclosure: Range<usize>,
}

pub(super) struct Records<R> {
    position: Position,
    pub runs: Vec<Run<R>>,
}

/// A payload is a list of frames: a count of members, a length, and that many bytes.
fn frames(mut payload: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    std::iter::from_fn(move || {
        let ((count, len), rest) = wire::decode::<(usize, usize)>(payload).ok()?;
        let bytes;
        (bytes, payload) = rest.split_at_checked(len)?;
        Some((count, bytes))
    })
}

fn append_frame(payload: &mut Vec<u8>, count: usize, bytes: &[u8]) {
    wire::append(payload, &(count, bytes.len()));
    payload.extend_from_slice(bytes);
}

fn join(joined: &mut Vec<u8>, start: usize, upper: &[u8]) {
    let lower = joined.split_off(start);
    let mut frames = frames(&lower).chain(frames(upper)).peekable();
    while let Some((mut count, bytes)) = frames.next() {
        while let Some((more, _)) = frames.next_if(|next| next.1 == bytes) {
            count += more;
        }
        append_frame(joined, count, bytes);
    }
}

impl GroupCall {
    /// Gives every member each one's `record`, with the elements of `enclosure`.
    pub(super) async fn share<R: Serialize + DeserializeOwned>(
        &self,
        proposal: Result<Signature>,
        record: R,
        enclosure: Option<&View<'_>>,
    ) -> Result<Records<R>> {
        let mut bytes = wire::encode(&record);
        if let Some(view) = enclosure {
            let start = bytes.len();
            bytes.resize(start + view.bytes(), 0);
            let room = Span::writing(&mut bytes[start..]);
            room.leading(view).copy_from(view);
        }
        let mut position = self.position(proposal);
        position.contribute(|payload| append_frame(payload, 1, &bytes));
        self.open(&mut position, &join).await?;
        let (payload, mut runs) = (position.payload(), Vec::<Run<R>>::new());
        for (count, bytes) in frames(payload) {
            let (record, rest) = wire::decode(bytes)?;
            let first = runs.last().map_or(0, |run| run.members.end);
            let end = bytes.as_ptr_range().end.addr() - payload.as_ptr().addr();
            runs.push(Run {
                members: first..first + count,
                record,
                enclosure: end - rest.len()..end,
            });
        }
        Ok(Records { position, runs })
    }
}

impl<R> Records<R> {
    fn run(&self, member: usize) -> &Run<R> {
        &self.runs[self.runs.partition_point(|run| run.members.end <= member)]
    }

    pub fn of(&self, member: usize) -> &R {
        &self.run(member).record
    }

    pub fn enclosure(&self, member: usize) -> Span<'_> {
        Span::reading(&self.position.payload()[self.run(member).enclosure.clone()])
    }
}

impl Records<Stake> {
    /// The input of a member that has to have one.
    pub fn input(&self, member: usize) -> &Form {
        (self.of(member).input.as_ref()).expect("a member without its input refuses the call")
    }

    /// The one type of all inputs. They must have one shape, except along the axes that are `free`.
    pub fn element(&self, call: &GroupCall, free: impl Fn(usize) -> bool) -> Result<Datatype> {
        let first = self.input(0);
        for member in self.runs.iter().map(|run| run.members.start) {
            let other = self.input(member);
            let same = |axis| free(axis) || first.shape[axis] == other.shape[axis];
            if (first.element, first.shape.len()) != (other.element, other.shape.len())
                || !(0..first.shape.len()).all(same)
            {
                let (name, a, b) = (call.name, call.rank(0), call.rank(member));
                return Err(Error::mismatch(format!(
                    "ranks disagree in {name}: rank {a} has {first}, but rank {b} has {other}"
                )));
            }
        }
        Ok(first.element)
    }

    /// Checks that `member` expects what it is going to get from `source`.
    pub fn check_output(
        &self,
        call: &GroupCall,
        member: usize,
        source: usize,
        element: Datatype,
        shape: &[usize],
    ) -> Result {
        let expected = &self.of(member).expects;
        if expected.admits(element, shape) {
            return Ok(());
        }
        let (name, input) = (call.name, self.input(source));
        let (member, source) = (call.rank(member), call.rank(source));
        Err(Error::mismatch(format!(
            "ranks disagree in {name}: rank {source} has {input}, so rank {member} would get \
             {element}{shape:?}, but it expects {expected}"
        )))
    }
}
