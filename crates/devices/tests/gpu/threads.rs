//! Runs the generated CUDA C and HIP on the host's threads, through `threads.h`.

use std::fmt::Write;
use std::process::Command;

use anabranch_devices::{Argument, Error};
use anabranch_kernel::emit::items::{self, Language, Report, Slot};
use anabranch_kernel::ir::Kernel;
use anabranch_kernel::launch::Grid;
use libloading::Library;

use crate::{cases, skip};

type Run = unsafe extern "C" fn(dispatch: *const u64, words: *const u64);

/// A library with a function `runN` for each kernel, or `None` without g++.
pub fn compile(kernels: &[&Kernel], language: Language) -> Option<Library> {
    let mut text = include_str!("threads.h").to_owned();
    for (n, kernel) in kernels.iter().enumerate() {
        let source = items::emit(kernel, language);
        let (entry, source) = (source.entry_name, source.text);
        writeln!(
            text,
            "namespace kernel{n} {{\n#define {entry} entry{n}\n{source}#undef {entry}\n\
             extern \"C\" void run{n}(const Word *d, const Word *w) {{ run(entry{n}, d, w); }}\n}}"
        )
        .unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("kernels.cpp"), text).unwrap();
    // Undefined behaviour in the source would differ on a GPU, so it traps here.
    let flags = "-std=c++20 -w -shared -fPIC -pthread -ffp-contract=off -fsanitize=undefined \
                 -fsanitize=float-cast-overflow -fno-sanitize=vptr,null,alignment,pointer-overflow \
                 -fsanitize-undefined-trap-on-error kernels.cpp -o kernels.so";
    let mut command = Command::new("g++");
    let Ok(output) = command.args(flags.split(' ')).current_dir(&folder).output() else {
        skip("g++ is not installed");
        return None;
    };
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    // SAFETY: the library's initialisers only construct its own variables.
    Some(unsafe { Library::new(folder.path().join("kernels.so")) }.unwrap())
}

/// Runs kernel `n` of `library` in place, as a launcher would on device memory.
///
/// # Safety
///
/// It is `kernel`, the arguments fit that, and nothing else uses their arrays or the library.
pub unsafe fn launch(
    (library, n): (&Library, usize),
    kernel: &Kernel,
    grid: &Grid,
    arguments: &[Argument],
) -> Result<(), Error> {
    let array = |position: usize| match arguments[position] {
        Argument::Array(first, layout) => (first, layout),
        Argument::Scalar(_) => unreachable!(),
    };
    let mut report = Report::default();
    let address = (&raw mut report.0) as u64;
    for dispatch in items::dispatches(kernel, grid, 16) {
        let words = items::slots(kernel).into_iter().map(|slot| match slot {
            Slot::Report => address,
            Slot::Grid(index) => dispatch.words()[index],
            Slot::Array(position) => array(position).0 as u64,
            Slot::Origin(_) => 0,
            Slot::Length(position, axis) => array(position).1.shape[axis] as u64,
            Slot::Stride(position, axis) => array(position).1.strides[axis] as u64,
            Slot::Scalar(position, part) => match arguments[position] {
                Argument::Scalar(parts) => parts[part],
                Argument::Array(..) => unreachable!(),
            },
        });
        let words: Vec<u64> = words.collect();
        let dispatch = [dispatch.groups, dispatch.size].concat();
        // SAFETY: `compile` wrote the function with this type, and the caller vouches for the rest.
        unsafe {
            let run = library.get::<Run>(format!("run{n}").as_bytes()).unwrap();
            run(dispatch.as_ptr(), words.as_ptr());
        }
    }
    report
        .fault()
        .map_or(Ok(()), |fault| Err(Error::Fault(fault)))
}

fn agrees_with_the_interpreter(language: Language) {
    let cases = cases::all();
    let kernels: Vec<_> = cases.iter().map(|case| &case.kernel).collect();
    let Some(library) = compile(&kernels, language) else {
        return;
    };
    for (n, case) in cases.iter().enumerate() {
        // SAFETY: a case's arguments fit its kernel.
        case.check(|grid, arguments| unsafe {
            launch((&library, n), &case.kernel, grid, arguments)
        });
    }
}

#[test]
fn cuda_agrees_with_the_interpreter() {
    agrees_with_the_interpreter(Language::Cuda);
}

#[test]
fn hip_agrees_with_the_interpreter() {
    agrees_with_the_interpreter(Language::Hip);
}
