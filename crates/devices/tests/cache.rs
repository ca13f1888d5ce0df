//! What is compiled once stays compiled, and no state of the cache's folder gives a wrong result.
#![cfg(unix)]
#![allow(unsafe_code)]

#[path = "../../kernel/tests/support/shorthand.rs"]
mod shorthand;

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anabranch_devices::cache::{Cache, Key};
use anabranch_devices::cpu::{Compiler, Loaded, instruction_sets};
use anabranch_devices::launch::{Argument, Array};
use anabranch_engine::ErrorKind;
use anabranch_kernel::ir::{ArrayId, Builder, Kernel, Space};
use anabranch_kernel::launch::{Fault, Grid};
use anabranch_kernel::{ParameterType, Signature, Type};
use shorthand::Shorthand;

/// Stores `number`, by way of the last element of a local array.
fn kernel(number: u64, local_length: usize) -> Kernel {
    let parameters = vec![ParameterType::Array {
        element: Type::U64.into(),
        axes: 1,
        unit_stride: Some(0),
    }];
    let mut b = Builder::new(
        "answer",
        Signature {
            parameters,
            grouped: false,
        },
    );
    let local = b.array("local", Type::U64, Space::Local(vec![local_length]));
    let [number, first, last] = [number, 0, local_length as u64 - 1].map(|n| b.u64(n));
    b.store(local, &[last], number);
    let number = b.load(local, &[last]);
    b.store(ArrayId(0), &[first], number);
    b.finish().unwrap()
}

fn run(loaded: &Loaded) -> Result<u64, Fault> {
    let mut answer = 0_u64;
    let array = Array::new((&raw mut answer).cast(), Type::U64.into(), &[1], &[1], true);
    let grid = Grid::Items {
        dimensions: 1,
        items: [1; 3],
    };
    // SAFETY: the kernel takes one array of `u64`.
    unsafe { loaded.run(&grid, &[Argument::Array(array)], 0..1) }.unwrap()?;
    Ok(answer)
}

/// A cache, and a compiler that counts its runs.
struct Bench(tempfile::TempDir);

impl Bench {
    fn new() -> Option<Self> {
        if let Err(error) = Compiler::new("cc", instruction_sets()[0]) {
            let line = format!("skipped: {error}\n");
            std::io::stderr().write_all(line.as_bytes()).unwrap();
            return None;
        }
        let bench = Self(tempfile::tempdir().unwrap());
        fs::write(bench.path("runs"), "").unwrap();
        bench.install_compiler("1.0");
        Some(bench)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn install_compiler(&self, version: &str) {
        let script = format!("# {version}\necho >> \"${{0%/*}}/runs\"\nexec cc \"$@\"\n");
        fs::write(self.path("cc"), script).unwrap();
    }

    fn command(&self) -> String {
        format!("sh {}", self.path("cc").display())
    }

    fn compilations(&self) -> usize {
        fs::read(self.path("runs")).unwrap().len()
    }

    fn entries(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path("cache/kernels")).unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    fn load(&self, kernel: &Kernel, options: &str) -> Loaded {
        let compiler = Compiler::new(&(self.command() + options), instruction_sets()[0]).unwrap();
        Loaded::build(kernel, &Cache::new(Some(&self.path("cache"))), &compiler).unwrap()
    }

    /// Runs a kernel, and says how often the compiler has run so far.
    fn compilations_after(&self, number: u64, options: &str) -> usize {
        assert_eq!(
            run(&self.load(&kernel(number, 1), options)).unwrap(),
            number
        );
        self.compilations()
    }

    fn process(&self, number: u64) -> Child {
        Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "processes_share_the_cache"])
            .env("ANSWER", number.to_string())
            .env("ANABRANCH_CACHE", self.path("cache"))
            .env("CC", self.command())
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    }
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn processes_share_the_cache() {
    if let Ok(number) = std::env::var("ANSWER") {
        let number = number.parse().unwrap();
        let loaded = Loaded::build(
            &kernel(number, 1),
            &Cache::new(None),
            &Compiler::find().unwrap(),
        )
        .unwrap();
        return assert_eq!(run(&loaded).unwrap(), number);
    }
    let Some(bench) = Bench::new() else { return };
    let finish = |mut process: Child| assert!(process.wait().unwrap().success());
    let together = [7; 6].map(|number| bench.process(number));
    together.into_iter().for_each(finish);
    let compilations = bench.compilations();
    assert!(compilations >= 1);
    assert_eq!(bench.entries().len(), 1);

    finish(bench.process(7));
    assert_eq!(bench.compilations(), compilations);
    finish(bench.process(8));
    assert_eq!(bench.compilations(), compilations + 1);
}

#[test]
fn another_compiler_or_option_compiles_again() {
    let Some(bench) = Bench::new() else { return };
    assert_eq!(bench.compilations_after(7, ""), 1);
    assert_eq!(bench.compilations_after(7, ""), 1);
    assert_eq!(bench.compilations_after(7, " -g"), 2);
    bench.install_compiler("1.0.1");
    assert_eq!(bench.compilations_after(7, ""), 3);
}

#[test]
fn a_damaged_entry_is_replaced() {
    let Some(bench) = Bench::new() else { return };
    bench.compilations_after(8, "");
    let other = bench.entries().remove(0);
    let misplaced = fs::read(&other).unwrap();
    fs::remove_file(other).unwrap();
    bench.compilations_after(7, "");
    let entry = bench.entries().remove(0);
    let whole = fs::read(&entry).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&[], &whole[..whole.len() / 2], &flipped, &misplaced] {
        let before = bench.compilations();
        fs::write(&entry, damaged).unwrap();
        assert_eq!(bench.compilations_after(7, ""), before + 1);
        assert_eq!(bench.compilations_after(7, ""), before + 1);
    }
}

#[test]
fn a_loaded_kernel_outlives_its_entry() {
    let Some(bench) = Bench::new() else { return };
    bench.compilations_after(7, "");
    let loaded = bench.load(&kernel(7, 1), "");
    fs::write(&bench.entries()[0], "").unwrap();
    assert_eq!(run(&loaded).unwrap(), 7);
}

#[test]
fn kernels_run_without_a_usable_folder() {
    let Some(bench) = Bench::new() else { return };
    fs::write(bench.path("cache"), "a file").unwrap();
    assert_eq!(bench.compilations_after(7, ""), 1);
    assert_eq!(bench.compilations_after(7, ""), 2);
}

#[test]
fn only_private_folders_and_entries_are_used() {
    let folder = tempfile::tempdir().unwrap();
    let (cache, key) = (Cache::new(Some(folder.path())), Key::new(["a", "b"]));
    cache.put(&key, b"code");
    assert_eq!(cache.get(&key).unwrap(), b"code");
    assert_eq!(cache.get(&Key::new(["ab", ""])), None);
    let kernels = cache.folder().unwrap();
    let entry = fs::read_dir(kernels)
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    assert_eq!((mode(kernels), mode(&entry)), (0o700, 0o600));

    fs::set_permissions(&entry, Permissions::from_mode(0o666)).unwrap();
    assert_eq!(cache.get(&key), None);
    cache.put(&key, b"code");
    fs::set_permissions(kernels, Permissions::from_mode(0o770)).unwrap();
    let shared = Cache::new(Some(folder.path()));
    assert!(shared.folder().unwrap_err().contains("another user"));
    assert_eq!(shared.get(&key), None);
}

#[test]
fn a_missing_or_failing_compiler_is_an_error() {
    let set = instruction_sets()[0];
    let missing = Compiler::new("no-such-compiler", set);
    let missing = missing.unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::Unavailable);
    assert!(missing.to_string().contains("no-such-compiler"));
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::new(Some(folder.path()));
    for command in ["false", "true"] {
        let built = Loaded::build(&kernel(7, 1), &cache, &Compiler::new(command, set).unwrap());
        assert_eq!(built.unwrap_err().kind(), ErrorKind::Compile);
    }
    assert_eq!(fs::read_dir(cache.folder().unwrap()).unwrap().count(), 0);
}

#[test]
fn a_large_local_array_does_not_use_the_stack() {
    let Some(bench) = Bench::new() else { return };
    let loaded = bench.load(&kernel(7, 2048), "");
    let thread = std::thread::Builder::new().stack_size(64 << 10);
    assert_eq!(
        thread
            .spawn(move || run(&loaded))
            .unwrap()
            .join()
            .unwrap()
            .unwrap(),
        7
    );
}
