//! Weights kept on disk, under a hash of all that they depend on. A cache that cannot be read or
//! written only costs time, so its errors are ignored.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anabranch::Runtime;
use anabranch_base::draft;
use bytemuck::Pod;
use sha2::{Digest, Sha256};

use super::{Block, Recipe};
use crate::memory;

/// To be changed whenever the weights or their files do.
const VERSION: &str = "anabranch weights 2";
/// Beyond either, the entries that were used longest ago go.
const MOST_BYTES: u64 = 2 << 30;
const MOST_ENTRIES: usize = 1000;

pub(crate) struct Cache {
    folder: PathBuf,
    /// Of ranks that find the same weights, one stores them.
    pub(super) stores: bool,
}

impl Cache {
    pub fn of(runtime: &Runtime, stores: bool) -> Option<Self> {
        let folder = runtime.cache_folder()?.join("weights");
        Some(Self { folder, stores })
    }

    /// The file for these weights. It holds each block's three arrays, each followed by its checksum.
    pub(super) fn entry(&self, recipe: &Recipe<'_>, rows: &Range<usize>) -> PathBuf {
        let Recipe {
            source,
            target,
            method,
            mask,
            renormalise,
        } = *recipe;
        let mut hasher = Sha256::new();
        let cells = super::Weights::BLOCK_CELLS;
        hasher.update(format!(
            "{VERSION} {method} {renormalise} {rows:?} {cells};"
        ));
        source.hash(&mut hasher);
        target.hash(&mut hasher);
        hasher.update(bytemuck::cast_slice::<bool, u8>(mask.unwrap_or_default()));
        let name = String::from_iter(hasher.finalize().iter().map(|byte| format!("{byte:02x}")));
        self.folder.join(name)
    }

    pub(super) fn store(&self, entry: &Path, blocks: &[Block]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        draft::write_entry(entry, |out| {
            blocks.iter().try_for_each(|block| {
                write(out, bytemuck::cast_slice(&block.starts))?;
                write(out, bytemuck::cast_slice(&block.sources))?;
                write(out, bytemuck::cast_slice(&block.weights))
            })
        })?;
        make_room(&self.folder, MOST_BYTES)
    }
}

pub(super) fn load(entry: &Path, blocks: &mut [Block]) -> io::Result<()> {
    let mut file = File::open(entry)?;
    for block in blocks {
        block.starts = read(&mut file, block.cells.len() + 1)?;
        let terms = block.starts[block.cells.len()] as usize;
        (block.sources, block.weights) = (read(&mut file, terms)?, read(&mut file, terms)?);
    }
    // The date only decides what is dropped first.
    let _ = file.set_modified(SystemTime::now());
    Ok(())
}

fn write(file: &mut dyn Write, bytes: &[u8]) -> io::Result<()> {
    file.write_all(bytes)?;
    file.write_all(&crc32fast::hash(bytes).to_le_bytes())
}

fn read<T: Pod>(file: &mut File, count: usize) -> io::Result<Vec<T>> {
    let items = memory::collect(std::iter::repeat_n(T::zeroed(), count), "the weights");
    let (mut items, mut checksum) = (items.map_err(io::Error::other)?, [0; 4]);
    let bytes = bytemuck::cast_slice_mut(&mut items);
    file.read_exact(bytes)?;
    file.read_exact(&mut checksum)?;
    match crc32fast::hash(bytes).to_le_bytes() == checksum {
        true => Ok(items),
        false => Err(io::ErrorKind::InvalidData.into()),
    }
}

/// The latest entry stays, whatever its size.
fn make_room(folder: &Path, most_bytes: u64) -> io::Result<()> {
    let mut entries = Vec::from_iter(fs::read_dir(folder)?.filter_map(|entry| {
        let (path, metadata) = entry
            .and_then(|entry| Ok((entry.path(), entry.metadata()?)))
            .ok()?;
        Some((metadata.modified().ok()?, metadata.len(), path))
    }));
    entries.sort();
    let mut total = 0;
    for (newer, (_, bytes, path)) in entries.iter().rev().enumerate() {
        total += bytes;
        if newer > 0 && (total > most_bytes || newer >= MOST_ENTRIES) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[test]
fn the_entries_used_longest_ago_make_room() {
    let folder = tempfile::tempdir().unwrap();
    for (name, seconds) in [("a", 3), ("b", 1), ("c", 2)] {
        let file = File::create(folder.path().join(name)).unwrap();
        file.set_len(10).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(seconds))
            .unwrap();
    }
    for (most_bytes, left) in [(25, [true, false, true]), (5, [true, false, false])] {
        make_room(folder.path(), most_bytes).unwrap();
        assert_eq!(
            ["a", "b", "c"].map(|name| folder.path().join(name).exists()),
            left
        );
    }
}
