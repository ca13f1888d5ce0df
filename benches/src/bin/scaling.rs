//! Counts what one rank of a large job does for a tiled Cholesky, and prints a line of JSON.
//!
//! It plans the real flow, but its tasks are empty and its messages are counted and not sent.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Poll;
use std::time::Instant;

use anabranch::BoxError;
use anabranch::ranks::Distribution;
use anabranch_engine::ranks::{JournalEntry, Membership, Network, Peers, Pending, Reservation};
use anabranch_engine::{
    Access, Config, Datum, ElementType, Fault, Flow, Mode, Region, Runtime, Storage, TaskOptions,
};

const TILE: usize = 288;

static TASKS: AtomicUsize = AtomicUsize::new(0);
static MESSAGES: AtomicUsize = AtomicUsize::new(0);
static BYTES: AtomicUsize = AtomicUsize::new(0);

/// The other ranks, which agree and answer at once.
struct Nobody;

fn main() -> Result<(), BoxError> {
    let numbers = std::env::args().skip(1).map(|word| word.parse());
    let [tiles, rank, size] = numbers.collect::<Result<Vec<usize>, _>>()?[..] else {
        return Err("usage: scaling TILES RANK RANKS".into());
    };
    let threads = Some(1);
    let runtime = Runtime::new(Config {
        threads,
        ..Config::default()
    })?;
    let (mut flow, window) = (runtime.flow()?, runtime.window());
    let (network, peers) = (Arc::new(Nobody), Box::new(Nobody));
    flow.distribute(Membership {
        rank,
        size,
        window,
        network,
        peers,
    });
    let started = Instant::now();
    cholesky(&mut flow, tiles, size)?;
    let seconds = started.elapsed().as_secs_f64();
    let [tasks, messages, bytes] = [&TASKS, &MESSAGES, &BYTES].map(|count| count.load(Relaxed));
    println!(r#"{{"seconds":{seconds:e},"tasks":{tasks},"messages":{messages},"bytes":{bytes}}}"#);
    Ok(())
}

fn cholesky(flow: &mut Flow, count: usize, ranks: usize) -> Result<(), BoxError> {
    flow.keep_received(3 * count * TILE * TILE * size_of::<f64>());
    let mut tiles = vec![Vec::new(); count];
    for (i, j) in (0..count).flat_map(|i| (0..=i).map(move |j| (i, j))) {
        let storage = Arc::new(Storage::sparse(TILE * TILE * size_of::<f64>()));
        // SAFETY: nothing else has the storage.
        #[allow(unsafe_code)]
        let region = Some(unsafe { Region::new(storage, ElementType::F64, &[TILE * TILE], &[1]) });
        tiles[i].push(flow.register(Datum {
            region,
            ..Datum::default()
        }));
        let owner = Distribution::square(ranks).owner(&[i, j], &[count; 2], ranks);
        flow.set_owner(tiles[i][j], owner.ok_or("there are no ranks")?)?;
    }
    let task = |flow: &mut Flow, read: &[(usize, usize)], updated: (usize, usize)| {
        let mut accesses = Vec::from_iter(
            read.iter()
                .map(|&(i, j)| Access::new(tiles[i][j], Mode::Read)),
        );
        accesses.push(Access::new(tiles[updated.0][updated.1], Mode::Update));
        flow.submit(&accesses, TaskOptions::new("tile"), |_| {
            TASKS.fetch_add(1, Relaxed);
            Ok(())
        });
    };
    for k in 0..count {
        task(flow, &[], (k, k));
        (k + 1..count).for_each(|i| task(flow, &[(k, k)], (i, k)));
        for j in k + 1..count {
            task(flow, &[(j, k)], (j, j));
            (j + 1..count).for_each(|i| task(flow, &[(i, k), (j, k)], (i, j)));
        }
        (tiles[k..].iter()).try_for_each(|row| flow.evict(row[k]))?;
    }
    flow.start_write_back();
    Ok(flow.wait_all()?)
}

fn done() -> Pending {
    Box::new(|| Poll::Ready(Ok(())))
}

impl Network for Nobody {
    fn identity(&self) -> usize {
        0
    }

    fn progress(&self) -> Result<u64, Fault> {
        Ok(0)
    }

    fn fail(&self, _: &dyn std::fmt::Display) {}

    fn forbid_blocking(&self) -> Box<dyn Send> {
        Box::new(())
    }
}

impl Peers for Nobody {
    fn send(&mut self, _: usize) -> Reservation {
        Box::new(|parcel| {
            let elements = parcel.elements.map_or(0, |r| r.shape().iter().product());
            MESSAGES.fetch_add(1, Relaxed);
            BYTES.fetch_add(elements * size_of::<f64>(), Relaxed);
            Ok(done())
        })
    }

    fn receive(&mut self, _: usize) -> Reservation {
        Box::new(|_| Ok(done()))
    }

    fn record(&mut self, _: u64, _: JournalEntry) {}

    fn compare(&mut self) -> Pending {
        done()
    }
}
