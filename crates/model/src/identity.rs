//! Telling machines and programs apart, so that timings of one are not used for another.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The processor's name and generation.
pub fn host_identity() -> &'static str {
    static NAME: OnceLock<String> = OnceLock::new();
    NAME.get_or_init(|| {
        let name = lines("/proc/cpuinfo").and_then(processor_name);
        name.unwrap_or_else(|| std::env::consts::ARCH.to_owned())
    })
}

/// Virtual machines give one name, such as "AMD EPYC", to many generations.
fn processor_name(cpuinfo: impl Iterator<Item = String>) -> Option<String> {
    let first: Vec<_> = cpuinfo.take_while(|line| !line.is_empty()).collect();
    let field = |wanted: &str| {
        let mut fields = first.iter().filter_map(|line| line.split_once(':'));
        Some(fields.find(|(key, _)| key.trim() == wanted)?.1.trim())
    };
    if let (Some(maker), Some(part)) = (field("CPU implementer"), field("CPU part")) {
        return Some(format!("Arm {maker} {part}"));
    }
    let name = field("model name").or(field("cpu"))?;
    Some(match (field("cpu family"), field("model")) {
        (Some(family), Some(model)) => format!("{name} (family {family}, model {model})"),
        _ => name.to_owned(),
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
        // Unknown code must not inherit timings, and in containers a process id repeats.
        (code.and_then(identify)).unwrap_or_else(|| RandomState::new().hash_one(()))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processors_of_one_name_differ_by_generation() {
        let name = |text: &str| processor_name(text.lines().map(str::to_owned));
        let x86 = "cpu family\t: 23\nmodel\t\t: 1\nmodel name\t: AMD EPYC\ncpu MHz\t\t: 1996\n";
        assert_eq!(name(x86).unwrap(), "AMD EPYC (family 23, model 1)");
        let arm = "model name\t: ARMv8\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c\n";
        assert_eq!(name(arm).unwrap(), "Arm 0x41 0xd0c");
        assert_eq!(
            name("cpu\t\t: POWER9\n\nmodel\t: 8335\n").unwrap(),
            "POWER9"
        );
        assert_eq!(name(""), None);
    }

    #[test]
    fn a_program_is_known_by_its_build_id_wherever_it_is_copied() {
        let folder = tempfile::tempdir().unwrap();
        let id_of = |name: &str, id: &[u8; 8]| {
            let header = [4u32, 8, 3].map(u32::to_ne_bytes);
            let mut bytes = [b"\x7fELF", header.as_flattened(), b"GNU\0", id].concat();
            bytes.resize(4096, 0);
            let path = folder.path().join(name);
            std::fs::write(&path, bytes).unwrap();
            build_id(&path).unwrap()
        };
        assert_eq!(id_of("program", b"12345678"), id_of("copy", b"12345678"));
        assert_ne!(id_of("program", b"12345678"), id_of("new", b"12345679"));
    }
}
