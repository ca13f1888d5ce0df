//! Moving parts of arrays straight to where they belong.

use crate::array::Dense;
use crate::operation::GroupCall;
use crate::{Result, View};

/// A member, and what is sent to it or received from it.
pub(super) type Part<'a> = (usize, View<'a>);
type Staged<'a> = (usize, Dense<'a>);

impl GroupCall {
    /// All members, from the one after this one, so that they do not all turn to the same at once.
    pub(super) fn others_first(&self) -> impl Iterator<Item = usize> + use<> {
        let (me, size) = (self.me(), self.size());
        (me + 1..size).chain(0..=me)
    }

    /// Sends and receives at most one part per member. Empty parts are skipped on both sides, and what
    /// this member sends to itself is copied while the rest is under way.
    pub(super) async fn exchange(&self, sends: Vec<Part<'_>>, receives: Vec<Part<'_>>) -> Result {
        let (kept, sends) = self.stage(sends)?;
        let (place, receives) = self.stage(receives)?;
        let mut sending = Vec::with_capacity(sends.len());
        for (to, part) in &sends {
            part.pack();
            sending.push(self.send(*to, part.span())?);
        }
        let mut receiving = Vec::with_capacity(receives.len());
        for (from, part) in receives.iter().rev() {
            receiving.push((self.receive(*from, part.span()).await?, part));
        }
        if let (Some(kept), Some(place)) = (kept, place) {
            place.copy_from(&kept);
        }
        for (transfer, part) in receiving {
            transfer.done().await?;
            part.unpack();
        }
        for transfer in sending {
            transfer.done().await?;
        }
        Ok(())
    }

    /// This member's own part, and the others.
    fn stage<'a>(&self, parts: Vec<Part<'a>>) -> Result<(Option<View<'a>>, Vec<Staged<'a>>)> {
        let (mut own, mut others) = (None, Vec::new());
        for (member, view) in parts.into_iter().filter(|(_, view)| view.len() > 0) {
            match member == self.me() {
                true => own = Some(view),
                false => others.push((member, self.or_fail(Dense::new(&view))?)),
            }
        }
        Ok((own, others))
    }
}
