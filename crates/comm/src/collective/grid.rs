//! Grids that are cut into boxes: scatter, gather and halo exchange.

use anabranch_base::bounds::{intersection, lengths, relative, whole};

use super::records::{Records, Stake};
use super::signature::Cut;
use super::{Signature, Turn};
use crate::operation::GroupCall;
use crate::{Array, Bounds, Error, Layout, Operation, Output, Result, View, ViewMut};

/// Which box of a grid each member has.
#[derive(Clone, Debug)]
pub enum Parts {
    /// Slabs along the first axis, in the order of ranks. A scatter balances them, and a gather
    /// stacks whatever it is given.
    Slabs,
    /// This member's box, given as loosely as a [`Layout`] allows. The others are told in the call.
    Own(Bounds),
    /// The boxes of all members.
    Layout(Layout),
}

impl Parts {
    fn cut(&self, call: &GroupCall) -> Result<Cut> {
        match self {
            Self::Slabs => Ok(Cut::Slabs),
            Self::Own(_) => Ok(Cut::Own),
            Self::Layout(layout) => cut(layout, call),
        }
    }

    /// Adds this member's box to its record, if the others do not know it.
    fn added_to(&self, mut stake: Stake) -> Stake {
        if let Self::Own(bounds) = self {
            stake.bounds = Some(bounds.clone());
        }
        stake
    }

    fn layout(
        self,
        call: &GroupCall,
        records: &Records<Stake>,
        slabs: impl FnOnce() -> Result<Layout>,
    ) -> Result<Layout> {
        let own = |member| records.of(member).bounds.clone().unwrap_or_default();
        match self {
            Self::Slabs => slabs(),
            Self::Own(_) => Layout::new((0..call.size()).map(own).collect(), None),
            Self::Layout(layout) => Ok(layout),
        }
    }
}

fn cut(layout: &Layout, call: &GroupCall) -> Result<Cut> {
    let (boxes, size) = (layout.boxes().len(), call.size());
    if boxes != size {
        let message = format!("the layout has {boxes} parts, but there are {size} ranks");
        return Err(Error::invalid(message));
    }
    Ok(Cut::Layout {
        digest: layout.digest,
        shape: layout.shape().map(<[usize]>::to_vec),
    })
}

impl Turn {
    /// The layout in which each member has the box that it gives.
    pub fn layout(self, bounds: Bounds) -> Operation<'static, Layout> {
        self.0.start("layout", |call| async move {
            let records = call.share(Ok(Signature::Layout), bounds, None).await?;
            let boxes = (0..call.size()).map(|member| records.of(member).clone());
            Layout::new(boxes.collect(), None).map_err(|error| call.blame(error))
        })
    }

    /// Gives each member its box of the `input` of `root`. Boxes may overlap and leave gaps.
    pub fn scatter<'a>(
        self,
        input: Option<View<'a>>,
        root: usize,
        parts: Parts,
        output: Output<'a>,
    ) -> Operation<'a, Option<Array>> {
        self.0.start("scatter", move |call| async move {
            let input = input.filter(|_| call.me() == root);
            let cut = call.check_source(root, &input).and(parts.cut(&call));
            let stake = parts.added_to(Stake::new(input.as_ref(), &output));
            let proposal = cut.map(|cut| Signature::Scatter { root, cut });
            let records = call.share(proposal, stake, None).await?;
            let form = records.input(root);
            let slabs = || Layout::slabs(&form.shape, 0, call.size());
            let boxes = parts
                .layout(&call, &records, slabs)
                .and_then(|layout| layout.within(&form.shape, |member| call.rank(member)))
                .map_err(|error| call.blame(error))?;
            for (member, bounds) in boxes.iter().enumerate() {
                records.check_output(&call, member, root, form.element, &lengths(bounds))?;
            }

            let shape = lengths(&boxes[call.me()]);
            let destination = call.or_fail(output.provide(form.element, &shape))?;
            let part = |to: usize| Some((to, input.as_ref()?.part(&boxes[to])));
            let sends = call.others_first().filter_map(part).collect();
            let receives = vec![(root, destination.view())];
            call.exchange(sends, receives).await?;
            Ok(destination.finish())
        })
    }

    /// Gives `root` the grid that the members' boxes cover exactly once. The others' `output` is not
    /// used.
    pub fn gather<'a>(
        self,
        input: View<'a>,
        root: usize,
        parts: Parts,
        output: Output<'a>,
    ) -> Operation<'a, Option<Array>> {
        self.0.start("gather", move |call| async move {
            let is_root = call.me() == root;
            let cut = call.check_root(root).and(parts.cut(&call));
            let wanted = if is_root { &output } else { &Output::Any };
            let stake = parts.added_to(Stake::new(Some(&input), wanted));
            let proposal = cut.map(|cut| Signature::Gather { root, cut });
            let records = call.share(proposal, stake, None).await?;
            let stacked = matches!(parts, Parts::Slabs);
            let element = records.element(&call, |axis| axis == 0 || !stacked)?;
            let (shape, boxes) = parts
                .layout(&call, &records, || stack(&call, &records))
                .and_then(|layout| {
                    let shape = layout.shape().map_or(extent(&layout, &records), Vec::from);
                    let boxes = layout.tiling(&shape, |member| call.rank(member))?;
                    check_parts(&call, &records, &boxes).map(|()| (shape, boxes))
                })
                .map_err(|error| call.blame(error))?;
            records.check_output(&call, root, root, element, &shape)?;

            let sends = vec![(root, input)];
            if !is_root {
                return call.exchange(sends, Vec::new()).await.map(|()| None);
            }
            let destination = call.or_fail(output.provide(element, &shape))?;
            let place = |from: usize| (from, destination.view().part(&boxes[from]));
            let receives = call.others_first().map(place).collect();
            call.exchange(sends, receives).await?;
            Ok(destination.finish())
        })
    }

    /// Fills the halo of `part`, corners included, from the members that own those indices.
    ///
    /// `layout` says what each member owns, and `part` is this member's box of
    /// [`layout.with_halo(widths)`](Layout::with_halo).
    pub fn exchange_halos(
        self,
        part: ViewMut<'_>,
        layout: Layout,
        widths: Vec<usize>,
    ) -> Operation<'_, ()> {
        self.0.start("exchange_halos", |call| async move {
            let (part, grown) = (part.0, layout.with_halo(&widths));
            let proposal = (grown.clone().and(cut(&layout, &call)))
                .map(|cut| Signature::Halos { cut, widths });
            let stake = Stake::new(Some(&part), &Output::Any);
            let records = call.share(proposal, stake, None).await?;
            records.element(&call, |_| true)?;
            let (grown, me) = (grown?, call.me());
            let (shape, grown) = (grown.shape().unwrap_or_default(), grown.boxes());
            let owned = check_parts(&call, &records, grown)
                .and_then(|()| layout.tiling(shape, |member| call.rank(member)))
                .map_err(|error| call.blame(error))?;

            let common = |member: usize, owner: usize, reader: usize| {
                let bounds = intersection(&owned[owner], &grown[reader])?;
                (member != me).then(|| (member, part.part(&relative(&bounds, &grown[me]))))
            };
            let sends = call.others_first().filter_map(|to| common(to, me, to));
            let receives = call
                .others_first()
                .filter_map(|from| common(from, from, me));
            call.exchange(sends.collect(), receives.collect()).await
        })
    }
}

/// The members' inputs, one after the other along the first axis.
fn stack(call: &GroupCall, records: &Records<Stake>) -> Result<Layout> {
    crate::resolve_axis(0, records.input(0).shape.len())?;
    let mut rows = 0_usize;
    let slab = |member| {
        let mut bounds = whole(&records.input(member).shape);
        bounds[0] = rows..rows.saturating_add(bounds[0].end);
        rows = bounds[0].end;
        bounds
    };
    Layout::new((0..call.size()).map(slab).collect(), None)
}

/// The shape of the smallest grid that holds each member's input at the corner of its box.
fn extent(layout: &Layout, records: &Records<Stake>) -> Vec<usize> {
    let mut shape = vec![0; records.input(0).shape.len()];
    for (member, bounds) in layout.boxes().iter().enumerate() {
        for (axis, &len) in records.input(member).shape.iter().enumerate() {
            let end = match bounds.get(axis) {
                Some(range) if range.end != usize::MAX => range.end,
                loose => len.saturating_add(loose.map_or(0, |range| range.start)),
            };
            shape[axis] = end.max(shape[axis]);
        }
    }
    shape
}

fn check_parts(call: &GroupCall, records: &Records<Stake>, boxes: &[Bounds]) -> Result {
    for (member, bounds) in boxes.iter().enumerate() {
        let (rank, part) = (call.rank(member), records.input(member));
        if lengths(bounds)[..] != part.shape {
            let message = format!("rank {rank} has {part}, but its part of the grid is {bounds:?}");
            return Err(Error::invalid(message));
        }
    }
    Ok(())
}
