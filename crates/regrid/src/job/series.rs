//! The fields of many files, as one series in time.

use super::catalog::{Catalog, Field};
use super::time_axis::TimeAxis;
use crate::error::{Result, invalid_in, shown};
use crate::time::{Instant, Request, Schedule, Timeline};

/// One time in one file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Frame {
    pub file: usize,
    pub index: usize,
}

pub(super) struct Series {
    /// For each of the catalog's fields, its frames in order. There are none if it is constant, or
    /// is not used.
    pub frames: Vec<Vec<Frame>>,
    /// A field whose times stand for all, unless all are constant.
    pub leader: Option<usize>,
    pub schedule: Schedule,
}

impl Series {
    /// A `terrain` with one time holds at all. `need` says why the times have to be decoded, if they do.
    pub fn of(
        catalog: &Catalog,
        used: &[usize],
        terrain: Option<usize>,
        request: Request,
        need: Option<&str>,
    ) -> Result<Self> {
        let mut frames = vec![Vec::new(); catalog.fields.len()];
        for &field in used {
            frames[field] = frames_of(catalog, field)?;
        }
        let is_series = frames.iter().any(|frames| frames.len() > 1);
        if let Some(terrain) = terrain.filter(|&field| is_series && frames[field].len() == 1) {
            frames[terrain].clear();
        }
        let timed = || {
            used.iter()
                .copied()
                .filter(|&field| !frames[field].is_empty())
        };
        let leader = timed().rev().max_by_key(|&field| frames[field].len());
        for (field, leader) in timed().flat_map(|field| Some(field).zip(leader)) {
            require_same_times(catalog, (field, &frames[field]), (leader, &frames[leader]))?;
        }
        let steps = leader.map_or(&[][..], |leader| &frames[leader]);
        let source = &catalog.files[steps.first().map_or(0, |frame| frame.file)];
        let dated = steps
            .iter()
            .map(|&f| Some((instant(catalog, f)?, &*catalog.files[f.file].path)));
        let schedule = match (dated.collect::<Option<Vec<_>>>(), need) {
            (Some(steps), _) if leader.is_some() => {
                let calendar = source.time.calendar();
                Schedule::new(&Timeline { calendar, steps }, request)?
            }
            (_, None) => Schedule::undated(steps.len().max(1)),
            (_, Some(need)) => {
                let obstacle = match source.time.instants {
                    Some(_) => "the fields do not vary in time".into(),
                    None => source.time.obstacle(),
                };
                return Err(invalid_in(
                    &source.path,
                    format!("{need} needs the time, but {obstacle}"),
                ));
            }
        };
        Ok(Self {
            frames,
            leader,
            schedule,
        })
    }

    /// The leader's frame at or before a step that is written.
    pub fn frame(&self, step: usize) -> Option<Frame> {
        Some(self.frames[self.leader?][self.schedule.blend(step).step])
    }

    pub fn is_constant(&self, field: usize) -> bool {
        self.frames[field].is_empty()
    }
}

fn instant(catalog: &Catalog, frame: Frame) -> Option<Instant> {
    Some(catalog.files[frame.file].time.instants.as_ref()?[frame.index])
}

/// In order of time, or without one in the order of the files.
fn frames_of(catalog: &Catalog, field: usize) -> Result<Vec<Frame>> {
    let Field {
        files,
        has_time,
        conflict,
        variable,
        ..
    } = &catalog.fields[field];
    let (first, name) = (&catalog.files[files[0]], &variable.name);
    let fail = |file: usize, cause: String| Err(invalid_in(&catalog.files[file].path, cause));
    if let Some((file, what)) = *conflict {
        return fail(
            file,
            format!(
                "the {what} of {name:?} are not those in {}",
                shown(&first.path)
            ),
        );
    }
    if !has_time && (first.tells_constants || files.len() == 1) {
        return Ok(Vec::new());
    }
    let mut frames = Vec::new();
    for &file in files {
        require_like(catalog, file, files[0])?;
        frames.extend((0..catalog.files[file].time.count()).map(|index| Frame { file, index }));
    }
    if frames.is_empty() {
        return fail(files[0], format!("{name:?} has no time steps"));
    }
    frames.sort_by_key(|&frame| instant(catalog, frame));
    for pair in frames.windows(2) {
        if let Some(time) =
            instant(catalog, pair[1]).filter(|&time| Some(time) == instant(catalog, pair[0]))
        {
            let place = match pair[0].file == pair[1].file {
                true => "twice".into(),
                false => format!(
                    "both here and in {}",
                    shown(&catalog.files[pair[0].file].path)
                ),
            };
            let date = first.time.calendar().date(time);
            return fail(
                pair[1].file,
                format!("a repeat in time: {name:?} has {date} {place}"),
            );
        }
    }
    Ok(frames)
}

/// The times of two files have to be comparable, or else to pass through under the same units.
fn require_like(catalog: &Catalog, file: usize, other: usize) -> Result {
    let (source, other) = (&catalog.files[file], &catalog.files[other]);
    let (ours, theirs, name) = (&source.time, &other.time, shown(&other.path));
    let units = |time: &TimeAxis| {
        (time.numbers.first()).map(|n| n.variable.attributes.get("units").cloned())
    };
    let unordered = |time: &TimeAxis| {
        let obstacle = time.obstacle();
        format!("it cannot be put in order with {name}, as {obstacle}")
    };
    let cause = match (&ours.instants, &theirs.instants) {
        (Some(_), Some(_)) if ours.calendar().agrees_with(theirs.calendar()) => return Ok(()),
        (Some(_), Some(_)) => format!("its calendar is not that of {name}"),
        (None, None) if units(ours) == units(theirs) => return Ok(()),
        (Some(_), None) => unordered(theirs),
        (None, _) => unordered(ours),
    };
    Err(invalid_in(&source.path, cause))
}

fn require_same_times(
    catalog: &Catalog,
    ours: (usize, &[Frame]),
    leader: (usize, &[Frame]),
) -> Result {
    require_like(catalog, ours.1[0].file, leader.1[0].file)?;
    let time =
        |frames: &[Frame], step: usize| frames.get(step).map(|&frame| instant(catalog, frame));
    let Some(step) = (0..leader.1.len()).find(|&step| time(ours.1, step) != time(leader.1, step))
    else {
        return Ok(());
    };
    let is_ours_earlier = time(ours.1, step).is_some_and(|ours| Some(ours) < time(leader.1, step));
    let (lacking, having) = if is_ours_earlier {
        (leader, ours)
    } else {
        (ours, leader)
    };
    let (frame, name) = (having.1[step], |field: usize| catalog.fields[field].name());
    let source = &catalog.files[frame.file];
    let when = match instant(catalog, frame) {
        Some(time) => source.time.calendar().date(time).to_string(),
        None => format!("step {}", step + 1),
    };
    let (lacking, having) = (name(lacking.0), name(having.0));
    Err(invalid_in(
        &source.path,
        format!("a gap in time: it has {having:?} at {when}, but no file has {lacking:?} then"),
    ))
}
