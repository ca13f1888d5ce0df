//! Tasks that communicate: a program's collectives, and the messages of a distributed flow.
//!
//! Ownership: a task that discards a box declares that it writes it.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::ranks::{Ranks, named};
use super::{Flow, TaskId, TaskOptions};
use crate::data::{Access, Bounds, Handle, Mode, Region, volume};
use crate::error::{ErrorKind, Fault};
use crate::ranks::{Exchange, Network, Parcel, Pending, Reservation, Step};
use crate::sched::{Running, SUBMITTER};
use crate::task::Line;
use crate::trace::{Event, Message};

impl Flow {
    /// The body for a task with these `options` that ends when the operation which `start` makes
    /// does. If the task is skipped the job fails, since other ranks count on it.
    pub fn communicate<F>(
        &mut self,
        (network, options): (&Arc<dyn Network>, &mut TaskOptions),
        start: F,
    ) -> impl FnOnce(&mut Running<'_>) -> Result<(), Fault> + Send + use<F>
    where
        F: FnOnce() -> Result<Pending, Fault> + Send,
    {
        if self.ranks.is_some() {
            let message = "is a collective, but a distributed flow moves its data by itself";
            options.refuse(Fault::new(ErrorKind::InvalidArgument, message));
        }
        options.set_worker(SUBMITTER);
        options.priority = i32::MAX;
        let new = || Exchange::new(self.arena.clone(), false);
        self.exchange.get_or_insert_with(new).body(network, start)
    }

    /// Starts the operations that are ready, and moves the others on. It never blocks.
    pub(super) fn poll_exchange(&mut self) {
        if self.can_wait_here() && self.exchange.is_some() {
            self.as_submitter(|flow| {
                while let Some(task) = flow.arena.queues.take_urgent_mail(SUBMITTER) {
                    flow.run_inline(task);
                }
                flow.advance_exchange();
            });
        }
    }

    /// Returns how soon to do so again.
    pub(super) fn advance_exchange(&mut self) -> Option<Duration> {
        self.exchange.as_mut().map(Exchange::poll)
    }

    pub(super) fn submit_message(
        &mut self,
        ranks: &Ranks,
        (accesses, mut options): (&[Access], TaskOptions),
        start: impl FnOnce() -> Result<Pending, Fault> + Send + 'static,
    ) -> TaskId {
        let body = self.communicate((&ranks.member.network, &mut options), start);
        self.submit(accesses, options, body)
    }

    /// Submits what the directory has planned for this rank.
    pub(super) fn submit_steps(&mut self, ranks: &mut Ranks, location: Line) {
        for step in std::mem::take(&mut ranks.directory.steps) {
            let (name, whole, bounds, mode) = match &step {
                Step::Send(whole, bounds, _) => ("send", *whole, bounds, Mode::Read),
                Step::Receive(whole, bounds, _) => ("receive", *whole, bounds, Mode::Write),
                Step::Discard(whole, bounds, _) => ("discard", *whole, bounds, Mode::Write),
            };
            let mut options = TaskOptions::internal(named(name, location));
            let access = self.access_box(whole, bounds, mode, &mut options);
            let region = ranks.directory.region(whole).expect("only numbers move");
            let label = format!("data {} {bounds:?}", ranks.directory.number(whole));
            let elements = region.part(bounds);
            if let Some(discard) = ranks.last_discard.filter(|_| mode == Mode::Write) {
                options.add_after(discard);
            }
            let (reservation, peer) = match step {
                Step::Send(.., to) => (ranks.member.peers.send(to as usize), to),
                Step::Receive(.., from) => (ranks.member.peers.receive(from as usize), from),
                Step::Discard(.., makes_room) => {
                    options.priority = i32::MAX;
                    let task = self.submit(&[access], options, move |_| {
                        // SAFETY: the task may write these elements.
                        unsafe { elements.discard() };
                        Ok(())
                    });
                    ranks.last_discard = makes_room.then_some(task).or(ranks.last_discard);
                    continue;
                }
            };
            let message = Message {
                is_outgoing: mode == Mode::Read,
                peer: peer as usize,
                bytes: volume(bounds) * elements.element_bytes(),
            };
            let start = self.traced(message, reservation, label, elements);
            self.submit_message(ranks, (&[access], options), start);
        }
    }

    fn access_box(
        &mut self,
        whole: Handle,
        bounds: &Bounds,
        mode: Mode,
        options: &mut TaskOptions,
    ) -> Access {
        let handle = match mode {
            Mode::Read => self.table.window(whole, bounds),
            _ => (self.table.parts(whole, std::slice::from_ref(bounds))).map(|parts| parts[0]),
        };
        let refuse = |fault| {
            options.refuse(fault);
            whole
        };
        Access::new(handle.unwrap_or_else(refuse), mode)
    }

    /// Starts a message, and puts it in the trace. A receive shows as its arrival, not as its wait.
    fn traced(
        &self,
        message: Message,
        reservation: Reservation,
        label: String,
        elements: Region,
    ) -> impl FnOnce() -> Result<Pending, Fault> + Send + use<> {
        let (arena, task) = (self.arena.clone(), self.next_position());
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
                    arena.trace(|| Event::Exchanged {
                        task,
                        message,
                        time,
                    });
                } else if !message.is_outgoing {
                    started = Instant::now();
                }
                polled
            }))
        }
    }

    /// Lets the rank `to` know when `task`, of another rank, is done. There, gives what to follow.
    pub(super) fn signal(
        &mut self,
        ranks: &mut Ranks,
        task: TaskId,
        to: u32,
        location: Line,
    ) -> TaskId {
        let mut options = TaskOptions::internal(named("signal", location));
        let reservation = if self.rank == task.rank {
            options.add_after(task);
            ranks.member.peers.send(to as usize)
        } else if self.rank == to {
            ranks.member.peers.receive(task.rank as usize)
        } else {
            return task;
        };
        let (label, elements) = ("a signal".into(), None);
        self.submit_message(ranks, (&[], options), move || {
            reservation(Parcel { label, elements })
        })
    }
}
