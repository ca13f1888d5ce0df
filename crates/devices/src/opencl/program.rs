//! Builds programs.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::ptr;

use anabranch_kernel::emit::Source;
use anabranch_kernel::emit::items::{self, Language};
use anabranch_kernel::ir::Kernel;
use opencl3::error_codes::CL_BUILD_PROGRAM_FAILURE;
use opencl3::program::{
    CL_PROGRAM_BINARIES, CL_PROGRAM_BUILD_LOG, build_program, create_program_with_binary,
    create_program_with_source, get_program_build_info, get_program_info, release_program,
};
use opencl3::types::cl_int;

use super::context::Handle;
use super::device::OpenCl;
use super::entry::Function;
use super::needs::{self, Need};
use crate::cache::{Cache, Key};
use crate::driver::{Author, CopyOrder, Driver, Entry, Properties, ReportTables, title};
use crate::{Artifact, Failure, Result};

impl Driver for OpenCl {
    fn properties(&self) -> &Properties {
        &self.description.properties
    }

    fn translate(&self, kernel: &Kernel) -> Result<Source> {
        let device = &self.description;
        let has = |name| device.extensions.split_whitespace().any(|e| e == name);
        let needs = needs::extensions(kernel, device.rounds);
        match needs.into_iter().find(|need| !has(need.extension)) {
            None => Ok(items::emit(kernel, Language::OpenCl)),
            Some(Need { extension, purpose }) => Err(Failure::unavailable(format!(
                "{} lacks {extension}, which the kernel needs for {purpose}: use another device",
                title(&device.info)
            ))),
        }
    }

    fn load(&self, source: &Source, author: Author, cache: &Cache) -> Result<Box<dyn Entry>> {
        let (context, device) = (self.context()?, &self.description);
        let options = match author {
            Author::Compiler => device.options.as_str(),
            Author::User => "",
        };
        let key = Key::new(["opencl", options, &source.text, &device.identity]);
        let cached = cache.get(&key).and_then(|binary| {
            let (context, id) = (context.handle.get(), device.raw.id());
            // SAFETY: the device is the context's.
            let program = unsafe { create_program_with_binary(context, &[id], &[&binary]) };
            let program = Handle::new(program.ok()?, release_program);
            self.build(&program, options).ok().map(|()| program)
        });
        let program = match cached {
            Some(program) => program,
            None => {
                let program = self.build_source(&source.text, options)?;
                if let Ok(binary) = binary(&program) {
                    cache.put(&key, &binary);
                }
                program
            }
        };
        let function = Function::new(context, device.raw.id(), &program, &source.entry_name)?;
        Ok(Box::new(function))
    }

    fn reports(&self) -> &ReportTables {
        &self.reports
    }

    fn copy_order(&self) -> &CopyOrder {
        &self.copy_order
    }
}

impl OpenCl {
    /// Compiles `kernel` to a program binary. OpenCL has no call that gives assembly, so that is
    /// empty unless the binary is text, as NVIDIA's PTX is.
    pub fn compile(&self, kernel: &Kernel) -> Result<Artifact> {
        let (context, source) = (self.context()?, self.translate(kernel)?);
        let binary = binary(&self.build_source(&source.text, &self.description.options)?)
            .map_err(|status| context.failed("give the program binary", status))?;
        let text = str::from_utf8(&binary).map(|text| text.trim_end_matches('\0'));
        let assembly = text.ok().filter(|text| !text.contains('\0'));
        Ok(Artifact::new(
            source,
            assembly.unwrap_or_default().to_owned(),
            binary,
        ))
    }

    fn build_source(&self, text: &str, options: &str) -> Result<Handle> {
        let context = self.context()?;
        let failed = |status| context.failed("build the kernel", status);
        // An empty text has a length of 0, which would tell the driver to look for a NUL.
        let text = format!("{text}\n");
        let program = create_program_with_source(context.handle.get(), &[&text]).map_err(failed)?;
        let program = Handle::new(program, release_program);
        match self.build(&program, options) {
            Ok(()) => Ok(program),
            Err(status @ CL_BUILD_PROGRAM_FAILURE) => {
                let id = self.description.raw.id();
                let log = get_program_build_info(program.get(), id, CL_PROGRAM_BUILD_LOG);
                let log = log.map(String::from).unwrap_or_default();
                Err(Failure::not_compiled(format!(
                    "{}\n{}",
                    failed(status),
                    log.trim_end()
                )))
            }
            Err(status) => Err(failed(status)),
        }
    }

    fn build(&self, program: &Handle, options: &str) -> Result<(), cl_int> {
        let options = CString::new(options).expect("the options are our own");
        let id = self.description.raw.id();
        build_program(program.get(), &[id], &options, None, ptr::null_mut())
    }
}

fn binary(program: &Handle) -> Result<Vec<u8>, cl_int> {
    let mut binaries = get_program_info(program.get(), CL_PROGRAM_BINARIES)?.to_vec_vec_uchar();
    Ok(binaries.pop().unwrap_or_default())
}
