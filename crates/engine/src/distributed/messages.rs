//! The tasks that send, receive and discard what the directory has planned.
//!
//! Ownership: a task that discards a box declares that it writes it.
#![allow(unsafe_code)]

use std::task::Poll;
use std::time::Instant;

use super::Ranks;
use crate::data::{Access, Mode, Region, volume};
use crate::error::Fault;
use crate::local::{LocalFlow, TaskId, TaskOptions};
use crate::origin::{Line, Origin};
use crate::ranks::marks::{self, Whereabouts};
use crate::ranks::{Parcel, Pending, Reservation, StepKind};
use crate::trace::{Event, Message};

impl Ranks {
    pub(super) fn submit_message(
        &self,
        local: &mut LocalFlow,
        accesses: &[Access],
        mut options: TaskOptions,
        start: impl FnOnce() -> Result<Pending, Fault> + Send + 'static,
    ) -> TaskId {
        let body = (local.communicate(&mut options)).body(&self.member.network, start);
        local.submit(accesses, options, body)
    }

    /// Submits what the directory has planned for this rank.
    pub(super) fn submit_steps(&mut self, local: &mut LocalFlow, location: Line) {
        for step in std::mem::take(&mut self.directory.steps) {
            let (whole, bounds) = (step.whole, step.bounds);
            let (name, mode) = match step.kind {
                StepKind::Send { .. } => ("send", Mode::Read),
                StepKind::Receive { .. } => ("receive", Mode::Write),
                StepKind::Discard { .. } => ("discard", Mode::Write),
            };
            let mut options = TaskOptions::internal(Origin::at(name, location));
            let handle = match mode {
                Mode::Read => local.table.read_only_part(whole, &bounds),
                _ => (local.parts(whole, std::slice::from_ref(&bounds), location))
                    .map(|parts| parts[0]),
            };
            let handle = handle.map_err(|fault| options.refuse(fault));
            let access = Access::new(handle.unwrap_or(whole), mode);
            let region = self.directory.region(whole).expect("only numbers move");
            let elements = region.part(&bounds);
            if let Some(discard) = self.last_discard.filter(|_| mode == Mode::Write) {
                options.add_after(discard);
            }
            let (reservation, peer) = match step.kind {
                StepKind::Send { to } => (self.member.peers.send(to as usize), to),
                StepKind::Receive { from } => (self.member.peers.receive(from as usize), from),
                StepKind::Discard { makes_room } => {
                    options.priority = i32::MAX;
                    let (region, line) = (region.clone(), local.blamed.unwrap_or(location));
                    let task = local.submit(&[access], options, move |_| {
                        // SAFETY: the task may write these elements.
                        let is_freed = unsafe { elements.discard() };
                        let lost = step.left_behind.iter();
                        for cell in lost.filter(|cell| is_freed || cell.is_outdated) {
                            let owner = cell.owner;
                            // SAFETY: the cell is among them.
                            unsafe {
                                marks::leave(&region, &cell.bounds, Whereabouts { owner, line })
                            };
                        }
                        Ok(())
                    });
                    self.last_discard = makes_room.then_some(task).or(self.last_discard);
                    continue;
                }
            };
            let message = Message {
                task: local.submitted + 1,
                is_outgoing: mode == Mode::Read,
                peer: peer as usize,
                bytes: volume(&bounds) * elements.element_bytes(),
            };
            let label = format!("data {} {bounds:?}", self.directory.number(whole));
            let start = traced(local, message, reservation, label, elements);
            self.submit_message(local, &[access], options, start);
        }
    }

    /// Lets the rank `to` know when `task`, of another rank, is done. There, gives what to follow.
    pub(super) fn signal(
        &mut self,
        local: &mut LocalFlow,
        task: TaskId,
        to: u32,
        location: Line,
    ) -> TaskId {
        let mut options = TaskOptions::internal(Origin::at("signal", location));
        let reservation = if local.rank == task.rank {
            options.add_after(task);
            self.member.peers.send(to as usize)
        } else if local.rank == to {
            self.member.peers.receive(task.rank as usize)
        } else {
            return task;
        };
        let (label, elements) = ("a signal".into(), None);
        let start = move || reservation(Parcel { label, elements });
        self.submit_message(local, &[], options, start)
    }
}

/// Starts a message, and puts it in the trace. A receive shows as its arrival, not as its wait.
fn traced(
    local: &LocalFlow,
    message: Message,
    reservation: Reservation,
    label: String,
    elements: Region,
) -> impl FnOnce() -> Result<Pending, Fault> + Send + use<> {
    let arena = local.arena.clone();
    move || {
        let (elements, mut started) = (Some(&elements), Instant::now());
        let mut operation = reservation(Parcel { label, elements })?;
        if arena.events.is_none() {
            return Ok(operation);
        }
        Ok(Box::new(move || {
            let polled = operation();
            if let Poll::Ready(Ok(())) = polled {
                let time = started..Instant::now();
                arena.trace(|| Event::Exchanged { message, time });
            } else if !message.is_outgoing {
                started = Instant::now();
            }
            polled
        }))
    }
}
