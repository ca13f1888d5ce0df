//! Which of the vendors' libraries and compilers are chosen. The stand-in driver runs CUDA 13.5, on
//! GPUs of `sm_90` and `sm_107`.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::devices::{column, on_stand_ins};
use crate::launch::skip;
use crate::run;

const PACKAGES: &str = "lib/python3.12/site-packages";

/// `anabranch devices` for one `kind`, with nothing to say where the library in `variable` is.
fn searching(kind: &str, variable: &str) -> Option<(Command, TempDir)> {
    let mut command = on_stand_ins(&["devices", "--json"])?;
    let places = "CUDA_PATH CUDA_HOME ROCM_PATH VIRTUAL_ENV CONDA_PREFIX LD_LIBRARY_PATH";
    for name in places.split(' ').chain([variable]) {
        command.env_remove(name);
    }
    command.env("ANABRANCH_DEVICES", kind);
    Some((
        command,
        tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
    ))
}

/// A path whose folder exists.
fn within(root: &Path, file: &str) -> PathBuf {
    let path = root.join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    path
}

fn fake_nvrtc(root: &Path, file: &str, major: u32, architecture: u32) -> PathBuf {
    let path = within(root, file);
    let mut compiler = Command::new("cc");
    compiler
        .args(["-shared", "-fPIC", "tests/command/fake_nvrtc.c", "-o"])
        .arg(&path);
    compiler.args([
        format!("-DMAJOR={major}"),
        format!("-DARCHITECTURE={architecture}"),
    ]);
    assert!(compiler.status().unwrap().success());
    path
}

fn reasons(found: &Value) -> Vec<&str> {
    column(&found["unused"], "reason")
}

#[test]
fn each_gpu_gets_the_first_nvrtc_that_suits_it_or_every_refusal() {
    let Some((mut command, folder)) = searching("cuda", "ANABRANCH_NVRTC") else {
        return;
    };
    if Path::new("/usr/local/cuda").exists() {
        return skip("refusing every NVRTC needs a machine without the CUDA toolkit");
    }
    let root = folder.path();
    let missing = run(&mut command).json();
    assert!(reasons(&missing)[0].starts_with("libnvrtc.so was not found: run `pip install"));

    let packaged = format!("venv/{PACKAGES}/nvidia/cuda_nvrtc/lib/libnvrtc.so.12");
    let copies = [
        fake_nvrtc(root, "bundle/libnvrtc-0123abcd.so", 14, 90),
        fake_nvrtc(root, "toolkit/lib64/libnvrtc.so.15", 15, 90),
        within(root, &packaged),
        fake_nvrtc(root, "module/libnvrtc.so.13", 13, 100),
    ];
    fs::write(&copies[2], "").unwrap();
    symlink(&copies[1], root.join("toolkit/lib64/libnvrtc.so")).unwrap();
    command
        .env("LD_PRELOAD", &copies[0])
        .env("CUDA_PATH", root.join("toolkit"))
        .env("VIRTUAL_ENV", root.join("venv"))
        .env("LD_LIBRARY_PATH", root.join("module"));
    let found = run(&mut command).json();
    assert_eq!(column(&found["devices"], "name"), ["Stand-in sm_107"]);
    let refusals = Vec::from_iter(reasons(&found)[0].split("; "));
    let words = [
        "14.0 is newer than the driver",
        "15.0 is newer",
        "too short",
        "for sm_90",
    ];
    assert_eq!(refusals.len(), copies.len(), "{refusals:#?}");
    for ((refusal, copy), words) in refusals.iter().zip(&copies).zip(words) {
        assert!(refusal.contains(copy.to_str().unwrap()), "{refusals:#?}");
        assert!(refusal.contains(words), "{refusals:#?}");
    }

    let named = run(command.env("ANABRANCH_NVRTC", &copies[1])).json();
    assert!(reasons(&named)[1].starts_with("ANABRANCH_NVRTC cannot be used: NVRTC 15.0"));
}

#[test]
fn a_real_nvrtc_needs_its_builtins_and_gets_them() {
    let Some((mut command, folder)) = searching("cuda", "ANABRANCH_NVRTC") else {
        return;
    };
    let pythons =
        std::env::var_os("VIRTUAL_ENV").and_then(|it| Path::new(&it).join("lib").read_dir().ok());
    let real = (pythons.into_iter().flatten().flatten())
        .map(|python| {
            python
                .path()
                .join("site-packages/nvidia/cu13/lib/libnvrtc.so.13")
        })
        .find(|path| path.exists());
    let Some(real) = real else {
        return skip("the package nvidia-cuda-nvrtc is not in the active environment");
    };

    // Through a link, it does not find its builtins by itself, as 13.0 never does.
    let link = within(folder.path(), "linked/libnvrtc.so.13");
    symlink(&real, &link).unwrap();
    let found = run(command.env("ANABRANCH_NVRTC", link)).json();
    assert_eq!(
        column(&found["devices"], "kind"),
        ["cuda", "cuda"],
        "{found}"
    );

    let alone = within(folder.path(), "alone/libnvrtc.so.13");
    (fs::hard_link(&real, &alone).or_else(|_| fs::copy(&real, &alone).map(drop))).unwrap();
    let found = run(command.env("ANABRANCH_NVRTC", alone)).json();
    let reason = reasons(&found)[0];
    assert!(
        reason.contains("failed to open libnvrtc-builtins") && !reason.contains('\n'),
        "{reason}"
    );
}

#[test]
fn a_loaded_hip_runtime_is_preferred_and_so_is_the_hiprtc_beside_it() {
    let Some((mut command, folder)) = searching("hip", "ANABRANCH_HIP") else {
        return;
    };
    let root = folder.path();
    let mut variables = command.get_envs();
    let stand_in = variables.find(|pair| pair.0 == "ANABRANCH_CUDA").unwrap().1;
    let stand_in = PathBuf::from(stand_in.unwrap());
    // ROCm's would do as well, so only its absence from the loader's log shows the choice.
    let [bundled, installed] = ["bundle/libamdhip64.so", "rocm/lib/libamdhip64.so.6"].map(|file| {
        let path = within(root, file);
        fs::copy(&stand_in, &path).unwrap();
        path
    });
    for name in ["libhiprtc.so", "libamd_comgr.so"] {
        symlink(&stand_in, bundled.with_file_name(name)).unwrap();
    }
    let clang = within(root, "rocm/llvm/bin/clang");
    let answers =
        "case $1 in -dumpversion) echo 19.1;; -print-targets) echo amdgcn;; *) exit 1;; esac";
    fs::write(&clang, format!("#!/bin/sh\n{answers}\n")).unwrap();
    fs::set_permissions(&clang, fs::Permissions::from_mode(0o700)).unwrap();
    let loads_rocm = |command: &mut Command| {
        let outcome = run(command);
        (
            outcome.json(),
            outcome.stderr.contains(installed.to_str().unwrap()),
        )
    };

    command
        .env("ROCM_PATH", root.join("rocm"))
        .env("LD_DEBUG", "files");
    let (found, has_loaded) = loads_rocm(command.env("ANABRANCH_HIP_COMPILER", &clang));
    assert!(has_loaded);
    assert!(reasons(&found)[0].contains("clang failed"), "{found}");

    // The compiler of the stand-in hiprtc is g++, so only Clang is hidden.
    let path = std::env::var_os("PATH").unwrap();
    for tool in ["g++", "as", "ld"] {
        let mut programs = std::env::split_paths(&path).map(|folder| folder.join(tool));
        symlink(
            programs.find(|it| it.exists()).unwrap(),
            within(root, &format!("bin/{tool}")),
        )
        .unwrap();
    }
    command
        .env_remove("ANABRANCH_HIP_COMPILER")
        .env("PATH", root.join("bin"));
    // The stand-in looks for its headers beside the path by which it was first loaded.
    let preloaded = std::env::join_paths([&stand_in, &bundled]).unwrap();
    let (found, has_loaded) = loads_rocm(command.env("LD_PRELOAD", preloaded));
    assert!(!has_loaded);
    assert_eq!(column(&found["devices"], "kind"), ["hip", "hip"], "{found}");
}

#[test]
fn work_goes_elsewhere_when_a_gpu_has_no_compiler() {
    let Some(mut command) = on_stand_ins(&["solve", "--random", "64", "--tile", "16", "--json"])
    else {
        return;
    };
    command.env("ANABRANCH_DEVICES", "cpu,cuda");
    let outcome = run(command.env("ANABRANCH_NVRTC", "/absent/libnvrtc.so"));
    outcome.json();
    let warning = "cuda:1 (Stand-in sm_107) is left out: ANABRANCH_NVRTC cannot be used";
    assert_eq!(
        outcome.stderr.matches(warning).count(),
        1,
        "{}",
        outcome.stderr
    );
}

#[test]
fn an_opencl_loader_that_is_there_but_broken_is_named() {
    let Some((mut command, folder)) = searching("opencl", "OPENCL_DYLIB_PATH") else {
        return;
    };
    let broken = within(folder.path(), "libOpenCL.so.1");
    fs::write(&broken, "not a library").unwrap();
    command.env("OPENCL_DYLIB_PATH", "/nowhere/libOpenCL.so");
    let found = run(command.env("LD_LIBRARY_PATH", folder.path())).json();
    let absent = column(&found["absent"], "reason").join("\n");
    assert!(absent.contains("nor did /nowhere/libOpenCL.so"), "{absent}");
    assert!(absent.contains(broken.to_str().unwrap()), "{absent}");
}
