//! Messages from one rank to another.

use crate::array::{Dense, Form, Span};
use crate::operation::Reservation;
use crate::{Array, Error, Operation, Output, View, wire};

/// A place in the order of messages to a rank. Dropping it unused fails the job.
#[must_use = "dropping it fails the job"]
pub struct Outgoing(pub(crate) Reservation, pub(crate) usize);

/// A place in the order of messages from a rank. Dropping it unused fails the job.
#[must_use = "dropping it fails the job"]
pub struct Incoming(pub(crate) Reservation, pub(crate) usize);

impl Outgoing {
    /// Sends `input`. `label` says what it is, in words that the receiver has to repeat.
    ///
    /// The operation finishes when `input` may be changed, which can be before or after the receiver
    /// has started.
    pub fn send<'a>(self, label: impl Into<String>, input: View<'a>) -> Operation<'a, ()> {
        let (Self(reservation, to), label) = (self, label.into());
        reservation.start("a send", |call| async move {
            let description = wire::encode(&(label, input.form()));
            let input = call.or_fail(Dense::packed(&input))?;
            let first = call.send(to, Span::reading(&description))?;
            let second = call.send(to, input.span())?;
            first.done().await?;
            second.done().await
        })
    }
}

impl Incoming {
    /// Receives an array. The job fails if the sender has another label, or `output` does not suit.
    pub fn receive<'a>(
        self,
        label: impl Into<String>,
        output: Output<'a>,
    ) -> Operation<'a, Option<Array>> {
        let (Self(reservation, from), label) = (self, label.into());
        reservation.start("a receive", |call| async move {
            let description = call.receive_bytes(from).await?;
            let ((sent, form), _) = call.or_fail(wire::decode::<(String, Form)>(&description))?;
            let expected = output.expectation();
            if sent != label || !expected.admits(form.element, &form.shape) {
                let (sender, receiver) = (call.rank(from), call.rank(call.me()));
                return Err(call.group.endpoint.fail(Error::mismatch(format!(
                    "ranks disagree: rank {sender} sends {sent:?} as {form}, but rank {receiver} \
                     expects {label:?} as {expected}"
                ))));
            }
            let result = call.or_fail(Dense::receiving(&output, form.element, &form.shape))?;
            call.receive(from, result.span()).await?.done().await?;
            Ok(result.finish())
        })
    }
}
