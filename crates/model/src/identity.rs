//! Telling machines and programs apart, so that timings of one are not used for another.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The processor's name.
pub fn host_identity() -> &'static str {
    static NAME: OnceLock<String> = OnceLock::new();
    NAME.get_or_init(|| processor_name().unwrap_or_else(|| std::env::consts::ARCH.to_owned()))
}

fn processor_name() -> Option<String> {
    lines("/proc/cpuinfo")?.find_map(|line| {
        let (key, value) = line.split_once(':')?;
        match key.trim() {
            "model name" | "cpu" => Some(value.trim().to_owned()),
            "CPU part" => Some(format!("Arm part {}", value.trim())),
            _ => None,
        }
    })
}

/// Identifies the executable or shared object that this crate is linked into: by its GNU build id,
/// or else by its size and time.
pub fn program_code() -> u64 {
    static CODE: OnceLock<u64> = OnceLock::new();
    *CODE.get_or_init(|| {
        let identify = |path: PathBuf| build_id(&path).or_else(|| size_and_time(&path));
        let path = mapped_file(program_code as *const () as usize);
        let code = path.or_else(|| std::env::current_exe().ok());
        // Unknown code must not inherit timings.
        (code.and_then(identify)).unwrap_or_else(|| hash(&std::process::id().to_le_bytes()))
    })
}

fn lines(path: &str) -> Option<impl Iterator<Item = String>> {
    let lines = BufReader::new(File::open(path).ok()?).split(b'\n');
    Some(lines.map_while(|line| Some(String::from_utf8_lossy(&line.ok()?).into_owned())))
}

fn mapped_file(address: usize) -> Option<PathBuf> {
    lines("/proc/self/maps")?.find_map(|line| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let parse = |hex| usize::from_str_radix(hex, 16).ok();
        let path = &line[line.find('/')?..];
        ((parse(start)?..parse(end)?).contains(&address)).then(|| path.into())
    })
}

/// Linkers put the note in the first page, after the program headers.
fn build_id(path: &Path) -> Option<u64> {
    let mut page = [0; 4096];
    File::open(path).ok()?.read_exact(&mut page).ok()?;
    // A note is the lengths of its owner and its contents, its type, its owner and its contents.
    let type_and_owner = [3u32.to_ne_bytes(), *b"GNU\0"];
    let (words, _) = page.strip_prefix(b"\x7fELF")?.as_chunks::<4>();
    let note = (words.windows(4))
        .position(|note| note[0] == 4u32.to_ne_bytes() && note[2..] == type_and_owner)?;
    let length = u32::from_ne_bytes(words[note + 1]) as usize;
    Some(hash(words[note + 4..].as_flattened().get(..length)?))
}

fn size_and_time(path: &Path) -> Option<u64> {
    let metadata = path.metadata().ok()?;
    let time = (metadata.modified().ok()?).duration_since(std::time::UNIX_EPOCH);
    let parts = [u128::from(metadata.len()), time.ok()?.as_nanos()];
    Some(hash(parts.map(u128::to_le_bytes).as_flattened()))
}

/// FNV-1a, which unlike the standard hasher is the same in every build.
pub(crate) fn hash(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}
