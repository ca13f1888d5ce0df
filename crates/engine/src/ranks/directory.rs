//! Which ranks own and hold each part of a flow's data, and the messages that follow from that.
//!
//! A cell's *home* is the rank that owns it, or else every rank. Its *holders* have its current value.
//! A write leaves one holder. The value goes home when that holder drops it, or the flow lets go of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::cache::{Cache, Key};
use super::marks::{MOST_UNMARKED_BITS, Whereabouts};
use super::stale::StaleParts;
use crate::data::{Bounds, Cells, Handle, Mode, Region, coalesce, volume};

type Rank = u32;

const DEFAULT_CACHE_BYTES: usize = 256 << 20;

/// A task's use of a box. Between ranks, the whole goes by its number and not by its handle.
#[derive(Hash)]
pub(crate) struct BoxAccess<Whole = Handle> {
    pub(crate) whole: Whole,
    pub(crate) mode: Mode,
    pub(crate) bounds: Bounds,
}

pub(crate) struct Directory {
    me: Rank,
    roots: FxHashMap<Handle, Root>,
    registered: u32,
    caches: Box<[Cache]>,
    pub(crate) cache_bytes: usize,
    /// What this rank has to do for the calls so far.
    pub(crate) steps: Vec<Step>,
    /// The first of those calls' uses of a value that an earlier flow left at another rank.
    pub(crate) stale_use: Option<(Handle, Bounds, Whereabouts)>,
}

/// What the directory knows of a whole.
pub(crate) struct Registration {
    /// Without one it cannot be sent.
    pub(crate) region: Option<Arc<Region>>,
    pub(crate) writable: bool,
    /// The program sees it after the flow.
    pub(crate) borrowed: bool,
    pub(crate) unwritten: bool,
    pub(crate) stale: StaleParts,
}

struct Root {
    data: Registration,
    number: u32,
    cells: Cells<Cell>,
    has_owners: bool,
}

#[derive(Clone)]
struct Cell {
    home: Option<Rank>,
    holders: Holders,
    /// This rank has missed a write. The plan never looks at it.
    is_outdated: bool,
}

#[derive(Clone, PartialEq)]
enum Holders {
    All,
    /// In the order in which they got it. With none it is unwritten.
    These(SmallVec<[Rank; 4]>),
}

/// Something for this rank to do with a box.
pub(crate) struct Step {
    pub(crate) whole: Handle,
    pub(crate) bounds: Bounds,
    pub(crate) kind: StepKind,
    /// The cells of a discarded box that the program will see.
    pub(crate) left_behind: Vec<ForeignCell>,
}

pub(crate) struct ForeignCell {
    pub(crate) bounds: Bounds,
    pub(crate) owner: Rank,
    pub(crate) is_outdated: bool,
}

/// Discarding gives the memory of another rank's box back to the system. If it is to make room, what
/// is received later has to wait for that.
#[derive(Clone, Copy)]
pub(crate) enum StepKind {
    Send { to: Rank },
    Receive { from: Rank },
    Discard { makes_room: bool },
}

/// Why a whole cannot be had at a rank. A `why` continues "needs DATA".
pub(crate) enum Problem {
    Unwritten(Handle),
    Immovable { whole: Handle, why: String },
}

/// Boxes by their sender and their receiver.
type Moves = BTreeMap<(Rank, Rank), Vec<Bounds>>;

impl Cell {
    fn is_foreign_to(&self, rank: Rank) -> bool {
        self.home.is_some_and(|home| home != rank)
    }

    fn is_held_by(&self, rank: Rank) -> bool {
        match &self.holders {
            Holders::All => true,
            Holders::These(holders) => holders.contains(&rank),
        }
    }

    fn is_unwritten(&self) -> bool {
        matches!(&self.holders, Holders::These(holders) if holders.is_empty())
    }

    /// Adds a holder, and gives the one that sends to it. Each sends to two, so that a value that
    /// many need spreads along a tree.
    fn add_holder(&mut self, rank: Rank) -> Option<Rank> {
        let Holders::These(holders) = &mut self.holders else {
            return None;
        };
        let sender = *holders.get(holders.len().checked_sub(1)? / 2)?;
        holders.push(rank);
        Some(sender)
    }
}

/// The cells within `bounds` that have an owner. Those too small to be marked alone are joined.
fn foreign_cells(cells: &mut Cells<Cell>, bounds: &Bounds) -> Vec<ForeignCell> {
    let mut kinds = FxHashMap::<_, Vec<Bounds>>::default();
    cells.each(bounds, |cell, bounds| {
        if let Some(owner) = cell.home {
            let is_small = volume(bounds) <= MOST_UNMARKED_BITS;
            let kind = (owner, cell.is_outdated, is_small);
            kinds.entry(kind).or_default().push(bounds.clone());
        }
    });
    let mut found = Vec::new();
    for ((owner, is_outdated, are_small), mut boxes) in kinds {
        if are_small {
            coalesce(&mut boxes);
        }
        found.extend(boxes.into_iter().map(|bounds| ForeignCell {
            bounds,
            owner,
            is_outdated,
        }));
    }
    found
}

impl Directory {
    pub(crate) fn new(me: usize, size: usize) -> Self {
        Self {
            me: me as Rank,
            roots: FxHashMap::default(),
            registered: 0,
            caches: (0..size).map(|_| Cache::default()).collect(),
            cache_bytes: DEFAULT_CACHE_BYTES,
            steps: Vec::new(),
            stale_use: None,
        }
    }

    pub(crate) fn register(&mut self, whole: Handle, data: Registration) {
        // A slice of anything else may yet be cut, at any length.
        let shape = (data.region.as_deref()).map_or(&[usize::MAX][..], Region::shape);
        let holders = match data.unwritten {
            true => Holders::These(SmallVec::new()),
            false => Holders::All,
        };
        self.registered += 1;
        let cell = Cell {
            home: None,
            holders,
            is_outdated: false,
        };
        let root = Root {
            cells: Cells::new(shape, cell),
            number: self.registered,
            has_owners: false,
            data,
        };
        self.roots.insert(whole, root);
    }

    pub(crate) fn forget(&mut self, whole: Handle) {
        self.roots.remove(&whole);
    }

    /// In the order of their registration.
    pub(crate) fn wholes(&self) -> Vec<Handle> {
        let mut wholes = Vec::from_iter(self.roots.keys().copied());
        wholes.sort_unstable_by_key(|&whole| self.number(whole));
        wholes
    }

    pub(crate) fn number(&self, whole: Handle) -> u32 {
        self.roots[&whole].number
    }

    pub(crate) fn region(&self, whole: Handle) -> Option<&Arc<Region>> {
        self.roots[&whole].data.region.as_ref()
    }

    pub(crate) fn extent(&self, whole: Handle) -> &Bounds {
        self.roots[&whole].cells.extent()
    }

    fn root(&mut self, whole: Handle) -> &mut Root {
        self.roots.get_mut(&whole).expect("it is registered")
    }

    pub(crate) fn set_owner(&mut self, whole: Handle, bounds: &Bounds, owner: Rank) {
        let root = self.root(whole);
        root.has_owners = true;
        let element = root.data.region.as_ref().map(|r| r.element_bytes());
        let mut left_behind = BTreeMap::<Rank, usize>::new();
        root.cells.each(bounds, |cell, bounds| {
            let former = cell.home.replace(owner).filter(|&former| former != owner);
            if let Some((former, element)) = former.zip(element) {
                *left_behind.entry(former).or_default() += element * volume(bounds);
            }
            if cell.holders == Holders::All {
                cell.holders = Holders::These(smallvec![owner]);
            }
        });
        for (former, bytes) in left_behind {
            self.caches[former as usize].touch(whole, bounds, bytes);
        }
    }

    pub(crate) fn is_unwritten(&mut self, whole: Handle, bounds: &Bounds) -> bool {
        !(self.root(whole).cells).any(bounds, |cell| !cell.is_unwritten())
    }

    pub(crate) fn has_gaps(&mut self, whole: Handle, bounds: &Bounds) -> bool {
        (self.root(whole).cells).any(bounds, Cell::is_unwritten)
    }

    pub(crate) fn invalidate(&mut self, whole: Handle, bounds: &Bounds) {
        self.set_holders(whole, bounds, Holders::These(SmallVec::new()));
    }

    fn set_holders(&mut self, whole: Handle, bounds: &Bounds, holders: Holders) {
        let (me, root) = (self.me, self.root(whole));
        root.cells.each(bounds, |cell, _| {
            cell.holders.clone_from(&holders);
            cell.is_outdated = !cell.is_held_by(me);
        });
    }

    /// Notes that this rank uses its copy of a box in `mode`.
    fn use_here(&mut self, whole: Handle, bounds: &Bounds, mode: Mode) {
        let stale = &mut self.root(whole).data.stale;
        if mode == Mode::Write {
            stale.renew(bounds);
        } else if let Some((part, whereabouts)) = stale.within(bounds) {
            self.stale_use.get_or_insert((whole, part, whereabouts));
        }
    }

    /// The owner of the first written datum that has one. Without any, the rank that owns most of
    /// what is read, or else the first that holds what is written.
    pub(crate) fn runner(&mut self, accesses: &[BoxAccess]) -> Rank {
        let is_written = |access: &&BoxAccess| matches!(access.mode, Mode::Update | Mode::Write);
        let mut first_holder = None;
        for BoxAccess { whole, bounds, .. } in accesses.iter().filter(is_written) {
            let mut owner = None;
            self.root(*whole).cells.each(bounds, |cell, _| {
                owner = owner.or(cell.home);
                if let Holders::These(holders) = &cell.holders {
                    first_holder = first_holder.or(holders.first().copied());
                }
            });
            if let Some(owner) = owner {
                return owner;
            }
        }
        let mut shares = BTreeMap::<Rank, usize>::new();
        let read = accesses.iter().filter(|access| access.mode == Mode::Read);
        for BoxAccess { whole, bounds, .. } in read {
            let root = self.root(*whole);
            let movable = root.data.region.as_ref().filter(|_| root.data.writable);
            let element = movable.map(|region| region.element_bytes());
            root.cells.each(bounds, |cell, bounds| {
                if let Some(share) = cell.home.map(|home| shares.entry(home).or_default()) {
                    // What cannot be sent decides.
                    let bytes = element.map_or(usize::MAX, |bytes| bytes * volume(bounds));
                    *share = share.saturating_add(bytes);
                }
            });
        }
        let largest = shares.into_iter().rev().max_by_key(|&(_, bytes)| bytes);
        largest.map(|(rank, _)| rank).or(first_holder).unwrap_or(0)
    }

    /// Brings `rank` what a task needs, and notes what it writes.
    pub(crate) fn run(&mut self, accesses: &[BoxAccess], rank: Rank) -> Result<(), Problem> {
        let accesses = accesses.iter().filter(|access| access.mode != Mode::Reduce);
        self.make_room(accesses.clone(), rank)?;
        for access in accesses {
            if access.mode != Mode::Write {
                self.fetch(access.whole, &access.bounds, |_| Some(rank))?;
            }
            if rank == self.me {
                self.use_here(access.whole, &access.bounds, access.mode);
            }
            if access.mode != Mode::Read {
                let holders = Holders::These(smallvec![rank]);
                self.set_holders(access.whole, &access.bounds, holders);
            }
        }
        Ok(())
    }

    /// Lets the program use a box on every rank. It is trusted to write the same on each.
    pub(crate) fn share(&mut self, access: &BoxAccess) -> Result<(), Problem> {
        let (whole, bounds, size) = (access.whole, &access.bounds, self.caches.len() as Rank);
        if self.root(whole).has_owners {
            (0..size).try_for_each(|rank| self.make_room([access].into_iter(), rank))?;
        }
        if access.mode != Mode::Write {
            let mut unwritten = false;
            self.broadcast(whole, bounds, |cell| {
                unwritten |= cell.is_unwritten();
                true
            })?;
            if unwritten {
                return Err(Problem::Unwritten(whole));
            }
        }
        self.use_here(whole, bounds, access.mode);
        self.set_holders(whole, bounds, Holders::All);
        Ok(())
    }

    /// Leaves a box with its owners alone. Caches go on counting it, as it may be some time in going.
    pub(crate) fn drop_copies(&mut self, whole: Handle, bounds: &Bounds) -> Result<(), Problem> {
        let owner = |cell: &Cell| cell.home.filter(|_| !cell.is_unwritten());
        self.fetch(whole, bounds, owner)?;
        self.root(whole).cells.each(bounds, |cell, _| {
            if let Some(home) = owner(cell) {
                cell.holders = Holders::These(smallvec![home]);
            }
        });
        self.discard(whole, bounds, false);
        Ok(())
    }

    /// Leaves a whole at its home, if the program will see it.
    pub(crate) fn send_home(&mut self, whole: Handle) -> Result<(), Problem> {
        let (data, extent) = (&self.roots[&whole].data, self.extent(whole).clone());
        if !(data.borrowed && data.writable) {
            return Ok(());
        }
        self.broadcast(whole, &extent, |cell| cell.home.is_none())?;
        let earlier = self.steps.len();
        self.drop_copies(whole, &extent)?;
        // These cuts differ between ranks, but nothing more is planned for the whole.
        let cells = &mut self.roots.get_mut(&whole).expect("it is registered").cells;
        for step in &mut self.steps[earlier..] {
            if let StepKind::Discard { .. } = step.kind {
                step.left_behind = foreign_cells(cells, &step.bounds);
            }
        }
        Ok(())
    }

    /// Counts the boxes against the cache of `rank`, and drops its oldest others.
    fn make_room<'a>(
        &mut self,
        accesses: impl Iterator<Item = &'a BoxAccess>,
        rank: Rank,
    ) -> Result<(), Problem> {
        let since = self.caches[rank as usize].now();
        for BoxAccess { whole, bounds, .. } in accesses {
            let root = self.root(*whole);
            let Some(region) = root.data.region.as_ref().filter(|_| root.has_owners) else {
                continue;
            };
            let (element, mut bytes) = (region.element_bytes(), 0);
            root.cells.each(bounds, |cell, bounds| {
                bytes += usize::from(cell.is_foreign_to(rank)) * volume(bounds) * element;
            });
            if bytes > 0 {
                self.caches[rank as usize].touch(*whole, bounds, bytes);
            }
        }
        while let Some(Key { whole, bounds }) =
            self.caches[rank as usize].overflow(self.cache_bytes, since)
        {
            if self.roots.contains_key(&whole) {
                self.drop_copy(whole, &bounds, rank)?;
            }
        }
        Ok(())
    }

    fn drop_copy(&mut self, whole: Handle, bounds: &Bounds, rank: Rank) -> Result<(), Problem> {
        let is_dropped = |cell: &Cell| cell.is_foreign_to(rank) && cell.is_held_by(rank);
        self.fetch(whole, bounds, |cell| cell.home.filter(|_| is_dropped(cell)))?;
        let size = self.caches.len() as Rank;
        self.root(whole).cells.each(bounds, |cell, _| {
            if is_dropped(cell) {
                if cell.holders == Holders::All {
                    let others = (0..size).filter(|&other| Some(other) != cell.home);
                    cell.holders = Holders::These(cell.home.into_iter().chain(others).collect());
                }
                if let Holders::These(holders) = &mut cell.holders {
                    holders.retain(|holder| *holder != rank);
                }
            }
        });
        if rank == self.me {
            self.discard(whole, bounds, true);
        }
        Ok(())
    }

    /// This rank holds none of the box that is not its own.
    fn discard(&mut self, whole: Handle, bounds: &Bounds, makes_room: bool) {
        let (me, root, mut boxes) = (self.me, self.root(whole), Vec::new());
        if root.has_owners && root.data.writable && root.data.region.is_some() {
            root.cells.each(bounds, |cell, bounds| {
                boxes.extend(cell.is_foreign_to(me).then(|| bounds.clone()));
            });
        }
        self.add_steps(whole, boxes, StepKind::Discard { makes_room });
    }

    fn add_steps(&mut self, whole: Handle, mut boxes: Vec<Bounds>, kind: StepKind) {
        coalesce(&mut boxes);
        (self.steps).extend(boxes.into_iter().map(|bounds| Step {
            whole,
            bounds,
            kind,
            left_behind: Vec::new(),
        }));
    }

    /// Sends each cell to the rank that `receiver` names for it, if any.
    fn fetch(
        &mut self,
        whole: Handle,
        bounds: &Bounds,
        receiver: impl Fn(&Cell) -> Option<Rank>,
    ) -> Result<(), Problem> {
        let (me, mut moves, mut unwritten) = (self.me, Moves::new(), false);
        self.root(whole).cells.each(bounds, |cell, bounds| {
            if let Some(to) = receiver(cell).filter(|&to| !cell.is_held_by(to)) {
                cell.is_outdated &= to != me;
                match cell.add_holder(to) {
                    Some(from) => moves.entry((from, to)).or_default().push(bounds.clone()),
                    None => unwritten = true,
                }
            }
        });
        match unwritten {
            true => Err(Problem::Unwritten(whole)),
            false => self.carry_out(whole, moves),
        }
    }

    /// Sends each written cell that is `chosen` to all ranks.
    fn broadcast(
        &mut self,
        whole: Handle,
        bounds: &Bounds,
        mut chosen: impl FnMut(&Cell) -> bool,
    ) -> Result<(), Problem> {
        // A rank passes a box on only after the round in which it got it.
        let (size, mut rounds) = (self.caches.len(), Vec::<Moves>::new());
        self.root(whole).cells.each(bounds, |cell, bounds| {
            let (true, Holders::These(holders)) = (chosen(cell), &cell.holders) else {
                return;
            };
            let (mut order, mut lacks) = (holders.to_vec(), vec![true; size]);
            (order.iter()).for_each(|&holder| lacks[holder as usize] = false);
            let mut served = order.len();
            order.extend((0..size as Rank).filter(|&rank| lacks[rank as usize]));
            for round in 0.. {
                if served == 0 || served >= size {
                    break;
                }
                rounds.resize_with(rounds.len().max(round + 1), Moves::new);
                for (&from, &to) in order[..served].iter().zip(&order[served..]) {
                    let boxes = rounds[round].entry((from, to)).or_default();
                    boxes.push(bounds.clone());
                }
                served *= 2;
            }
            if served > 0 {
                (cell.holders, cell.is_outdated) = (Holders::All, false);
            }
        });
        (rounds.into_iter()).try_for_each(|moves| self.carry_out(whole, moves))
    }

    fn carry_out(&mut self, whole: Handle, moves: Moves) -> Result<(), Problem> {
        for ((from, to), boxes) in moves {
            let data = &self.roots[&whole].data;
            if data.region.is_none() || !data.writable {
                let why = match data.region {
                    None => "only arrays, numbers and slices of numbers can be sent",
                    Some(_) => "it is read-only, so there is no room to receive it",
                };
                let why = format!("on rank {to}, but rank {from} has it, and {why}");
                return Err(Problem::Immovable { whole, why });
            } else if from == self.me {
                (boxes.iter()).for_each(|bounds| self.use_here(whole, bounds, Mode::Read));
                self.add_steps(whole, boxes, StepKind::Send { to });
            } else if to == self.me {
                (boxes.iter()).for_each(|bounds| self.use_here(whole, bounds, Mode::Write));
                self.add_steps(whole, boxes, StepKind::Receive { from });
            }
        }
        Ok(())
    }
}
