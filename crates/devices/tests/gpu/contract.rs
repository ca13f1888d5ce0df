//! What the engine relies on, of every kind of device.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use anabranch_devices::cache::Cache;
use anabranch_devices::driver::{Driver, Loaded, installed, why_unwanted};
use anabranch_devices::launch::{Argument, Array, Device, Extent, Kernel, Pointer};
use anabranch_devices::{Outcome, discover};
use anabranch_engine::Failure;
use anabranch_engine::Stage;
use anabranch_engine::device::{Allocation, Queueing, Rows, Side, Stream};
use anabranch_engine::{Config, DeviceKind, ErrorKind, Runtime};
use anabranch_kernel::{ElementType, Type};

use crate::case::items;
use crate::cases;

type Gpu = Arc<dyn Driver>;

pub fn runtime(kind: DeviceKind) -> Runtime {
    let config = Config {
        threads: Some(1),
        devices: Some(vec![kind]),
        ..Config::default()
    };
    Runtime::new(config).unwrap()
}

/// Checks the two devices of `kind`.
pub fn all(kind: DeviceKind) {
    let runtime = &runtime(kind);
    let found = discover(runtime);
    let names = found.iter().map(|(device, _)| device.info().to_string());
    assert!(names.eq([0, 1].map(|number| format!("{kind}:{number}"))));
    let kinds = [DeviceKind::Cuda, DeviceKind::Hip, DeviceKind::OpenCl];
    let absent = Vec::from_iter(kinds.iter().filter_map(|&kind| why_unwanted(runtime, kind)));
    assert_eq!(absent.len(), 2);
    assert!(absent.iter().all(|why| why.contains("ANABRANCH_DEVICES")));

    let devices = installed(kind).unwrap();
    for device in devices {
        free_memory_follows_allocations(device);
        a_users_source_gets_its_arguments(runtime, device);
        a_users_mistakes_are_explained(runtime, device);
        a_users_source_runs_on_the_hosts_arrays(runtime, device);
    }
    transfers_pass_a_running_kernel(runtime, &devices[1]);
    let cache = Cache::new(None);
    let saxpy = |device| Loaded::build(device, &cases::saxpy(1, 1).kernel, &cache).unwrap();
    let loaded: Vec<_> = devices.iter().map(saxpy).collect();
    thread::scope(|scope| {
        for (device, loaded) in devices.iter().zip(&loaded).cycle().take(6) {
            scope.spawn(move || {
                copies_move_their_rows_and_no_more(device);
                resident_arrays_keep_their_values(device, loaded);
            });
        }
    });
}

pub fn upload<T: Copy>(device: &Gpu, values: &[T]) -> Result<Box<Allocation>, Failure> {
    let rows = Rows::contiguous(size_of_val(values));
    let allocation = device.allocate(rows.width)?;
    // SAFETY: both sides are as long as the row.
    unsafe { device.upload(values.as_ptr().cast(), &*allocation, rows) }?;
    Ok(allocation)
}

/// The first `count` values, which `from` must hold.
pub fn download<T: Copy + Default>(
    device: &Gpu,
    from: &Allocation,
    count: usize,
) -> Result<Vec<T>, Failure> {
    let mut values = vec![T::default(); count];
    let rows = Rows::contiguous(size_of_val(&*values));
    // SAFETY: both sides are as long as the row, and callers' types are plain numbers.
    unsafe { device.download(from, values.as_mut_ptr().cast(), rows) }?;
    Ok(values)
}

fn free_memory_follows_allocations(device: &Gpu) {
    let before = device.start().unwrap();
    let allocation = device.allocate(1 << 20).unwrap();
    assert_eq!(device.start().unwrap().free, before.free - (1 << 20));
    drop(allocation);
    assert_eq!(device.start().unwrap().free, before.free);
    device.allocate(0).unwrap();
    for bytes in [before.largest + 1, usize::MAX] {
        let error = device.allocate(bytes).err().unwrap();
        assert!(error.stage() == Stage::OutOfMemory, "{error}");
        assert!(error.to_string().contains(&device.info().name), "{error}");
    }
}

/// From an offset and a pitch, to another.
pub fn rows(width: usize, count: usize, from: [usize; 2], to: [usize; 2]) -> Rows {
    let [from, to] = [from, to].map(|[offset, pitch]| Side { offset, pitch });
    Rows {
        width,
        count,
        from,
        to,
    }
}

/// Copies `rows` in each of the three directions, between buffers that end with the last row.
pub fn copy_each_way(device: &Gpu, rows: Rows) -> Result<(), Failure> {
    let start = |side: Side, row: usize| side.offset + row * side.pitch;
    let filled = |side, period: u8| {
        let bytes = start(side, rows.count - 1) + rows.width;
        let mut pattern = Vec::from_iter(0..period).repeat(bytes / usize::from(period) + 1);
        pattern.truncate(bytes);
        pattern
    };
    let (source, before) = (filled(rows.from, 251), filled(rows.to, 241));
    let mut expected = before.clone();
    for row in 0..rows.count {
        expected[start(rows.to, row)..][..rows.width]
            .copy_from_slice(&source[start(rows.from, row)..][..rows.width]);
    }
    let from = upload(device, &source)?;
    let (uploaded, copied) = (upload(device, &before)?, upload(device, &before)?);
    let mut downloaded = before;
    // SAFETY: each buffer holds its side's rows.
    unsafe {
        device.upload(source.as_ptr(), &*uploaded, rows)?;
        device.copy(&*from, &*copied, rows)?;
        device.download(&*from, downloaded.as_mut_ptr(), rows)?;
    }
    assert!(downloaded == expected, "downloading {rows:?}");
    for (what, to) in [("uploading", uploaded), ("copying", copied)] {
        let got: Vec<u8> = download(device, &*to, expected.len())?;
        assert!(got == expected, "{what} {rows:?}");
    }
    Ok(())
}

fn copies_move_their_rows_and_no_more(device: &Gpu) {
    for rows in [
        rows(1, 1, [0, 1], [0, 1]),
        rows(100, 1, [7, 4000], [300, 100]),
        rows(24, 9, [5, 24], [48, 24]),
        rows(24, 9, [0, 24], [0, 64]),
        rows(24, 9, [0, 64], [0, 24]),
        rows(1, 300, [1000, 3], [2, 5]),
        // Rows that start late enough to cross a multiple of the pitch.
        rows(30, 4, [61, 32], [39, 40]),
        // Pitches that a driver may refuse.
        rows(8, 3, [0, 1 << 21], [4, 1 << 21]),
        // Larger than what a driver stages at once, in one row and in many.
        rows((5 << 20) + 3, 1, [1, 6 << 20], [2, 6 << 20]),
        rows(100_003, 50, [9, 100_010], [3, 100_004]),
        rows((2 << 20) + 1, 2, [0, 3 << 20], [5, (2 << 20) + 9]),
    ] {
        copy_each_way(device, rows).unwrap();
    }
}

/// Runs [`cases::saxpy`] on `items` of `y`, and as many of the `length` of `x`.
pub fn saxpy(loaded: &Loaded, n: usize, y: &Allocation, x: (&Allocation, usize)) -> Outcome {
    let arguments = [
        vector(y, Type::F32, n),
        vector(x.0, Type::F32, x.1),
        number(Type::F32, 2.0f32.to_bits().into()),
    ];
    // SAFETY: the arguments are the kernel's, and callers give their lengths.
    unsafe { loaded.run(&items([n as u64, 1, 1]), &arguments) }
}

/// Queues a launch, waits for it, and checks that it is timed if it has items.
///
/// # Safety
/// As for [`Kernel::queue`].
pub unsafe fn run_on(
    device: &Gpu,
    runtime: &Runtime,
    (kernel, extent): (&Kernel, Extent),
    arguments: &[Argument<Pointer<'_>>],
) -> Result<(), Failure> {
    let (on, stream) = (Device::of(device.info()), Stream(1));
    let mut queueing = Queueing {
        stream,
        guards: &[],
        report: None,
    };
    device.start()?;
    let mut timer = device.start_timer(stream).unwrap();
    // SAFETY: the caller promises the same, and we wait.
    let queued = unsafe { kernel.queue(runtime, on, extent, arguments, &mut queueing) };
    timer.stop();
    device.record(stream).wait()?;
    queued?;
    assert!(extent.words().contains(&0) || !timer.read().unwrap().is_zero());
    Ok(())
}

fn vector(memory: &Allocation, ty: Type, length: usize) -> Argument<Pointer<'_>> {
    Argument::Array(Array::new(memory.into(), ty.into(), &[length], &[1], true))
}

fn resident_arrays_keep_their_values(device: &Gpu, loaded: &Loaded) {
    let counting = Vec::from_iter((0..1000).map(|i| i as f32));
    let [y, x, spoilt] = [(); 3].map(|()| upload(device, &counting).unwrap());
    for _ in 0..20 {
        saxpy(loaded, 1000, &*y, (&*x, 1000)).unwrap().unwrap();
        // It must reach neither the next launch nor another thread's.
        let fault = saxpy(loaded, 1000, &*spoilt, (&*x, 999));
        assert!(matches!(fault, Ok(Err(f)) if f.index[0] == 999));
    }
    let got: Vec<f32> = download(device, &*y, 1000).unwrap();
    assert!(got.into_iter().eq(counting.iter().map(|x| 41.0 * x)));
}

/// A function `entry` in the language of `device`, where `GLOBAL` marks a pointer.
pub fn source(device: &Gpu, entry: &str, rest: &str) -> Kernel {
    let kind = device.info().kind;
    let start = match kind {
        DeviceKind::OpenCl => "#define GLOBAL __global\n#define ROW get_global_id(1)\n__kernel",
        _ => {
            "#define GLOBAL\n#define ROW (blockIdx.y * blockDim.y + threadIdx.y)\n\
             extern \"C\" __global__"
        }
    };
    // SAFETY: each test launches its function on the arguments that it takes.
    unsafe { Kernel::from_source(kind, format!("{start} void {rest}"), entry) }
}

fn number(ty: Type, bits: u64) -> Argument<Pointer<'static>> {
    Argument::Number {
        element: ty.into(),
        bits: [bits, 0],
    }
}

fn a_users_source_gets_its_arguments(runtime: &Runtime, device: &Gpu) {
    let text = "pick(char a, GLOBAL double *out, short b, float2 c, float d, double2 e, int f) {
        double all[8] = {(double)a, (double)b, c.x, c.y, d, e.x, e.y, (double)f};
        out[ROW] = all[ROW];
    }";
    let kernel = source(device, "pick", text);
    let out = upload(device, &[0.0; 8]).unwrap();
    let arguments = [
        number(Type::I8, 1),
        vector(&*out, Type::F64, 8),
        number(Type::I16, (-2_i16).cast_unsigned().into()),
        Argument::Number {
            element: ElementType::Complex32,
            bits: [3.0, 4.0].map(|x: f32| x.to_bits().into()),
        },
        number(Type::F32, 5.0_f32.to_bits().into()),
        Argument::Number {
            element: ElementType::Complex64,
            bits: [6.0, 7.0].map(f64::to_bits),
        },
        number(Type::I32, (-8_i32).cast_unsigned().into()),
    ];
    // SAFETY: the arguments are the function's, and no launch has more than 8 rows.
    let run = |extent| unsafe { run_on(device, runtime, (&kernel, extent), &arguments) };
    run(Extent::groups(&[1, 0], &[1, 99])).unwrap();
    run(Extent::groups(&[1, 4], &[1, 2])).unwrap();
    let got: Vec<f64> = download(device, &*out, 8).unwrap();
    assert_eq!(got, [1.0, -2.0, 3.0, 4.0, 5.0, 6.0, 7.0, -8.0]);
    assert_eq!(
        run(Extent::items(&[1, 8])).unwrap_err().stage(),
        Stage::Invalid
    );
}

/// It is told of no strides, so a broadcast array is expanded for it.
fn a_users_source_runs_on_the_hosts_arrays(runtime: &Runtime, device: &Gpu) {
    let text = "add(GLOBAL int *y, GLOBAL const int *x) { y[ROW] += x[ROW]; }";
    let (kernel, on) = (source(device, "add", text), Device::of(device.info()));
    let (mut y, mut x) = ([1, 2, 3, 4], [10, 20]);
    let array = |first: *mut i32, strides: [isize; 2], writable| {
        Argument::Array(Array::new(
            first.cast(),
            ElementType::I32,
            &[2, 2],
            &strides,
            writable,
        ))
    };
    let mut run = |extent, strides| {
        let arguments = [
            array(y.as_mut_ptr(), strides, true),
            array(x.as_mut_ptr(), [0, 1], false),
        ];
        // SAFETY: both arrays have the four elements that it touches.
        unsafe { kernel.run(runtime, on, extent, &arguments) }.map_err(|error| error.to_string())
    };
    let four = Extent::groups(&[1, 4], &[1]);
    run(four, [2, 1]).unwrap();
    assert!(run(four, [1, 2]).unwrap_err().contains("row-major"));
    assert!(
        run(four.at(&[0, 1]), [2, 1])
            .unwrap_err()
            .contains("origin")
    );
    assert_eq!(y, [11, 22, 13, 24]);
}

fn a_users_mistakes_are_explained(runtime: &Runtime, device: &Gpu) {
    let one = Extent::groups(&[1], &[1]);
    let refusal =
        |source: Kernel, device| source.prepare::<()>(runtime, device, one, &[]).unwrap_err();
    for (entry, text, named) in [
        (
            "wrong",
            "wrong(GLOBAL int *x) { *x = undeclared; }",
            "undeclared",
        ),
        (
            "absent",
            "present(GLOBAL int *x) { *x = 1; }",
            "called \"absent\"",
        ),
        (
            "nul\0",
            "nul(GLOBAL int *x) { *x = 1; }",
            "called \"nul\\0\"",
        ),
    ] {
        let failure = refusal(source(device, entry, text), Device::of(device.info()));
        let told = (failure.kind(), failure.stage());
        assert_eq!(told, (ErrorKind::Compile, Stage::NotStarted), "{failure}");
        assert!(failure.to_string().contains(named), "{failure}");
    }
    let failure = refusal(source(device, "f", "f() {}"), Device::Cpu);
    assert!(failure.to_string().contains("not cpu"), "{failure}");
}

/// These devices run on the host, so a kernel can watch the host's flags.
fn transfers_pass_a_running_kernel(runtime: &Runtime, device: &Gpu) {
    let text = "linger(unsigned long address) {
        volatile GLOBAL unsigned *flags = (volatile GLOBAL unsigned *)address;
        flags[0] = 1;
        for (unsigned long i = 0; i < 20000000000ul && !flags[1]; i++) {}
        flags[0] = 2;
    }";
    let kernel = source(device, "linger", text);
    let flags = [const { AtomicU32::new(0) }; 2];
    let address = flags.as_ptr().expose_provenance() as u64;
    thread::scope(|scope| {
        let one = Extent::groups(&[1], &[1]);
        // SAFETY: it touches only the flags, which outlive it.
        let running = scope.spawn(move || unsafe {
            run_on(
                device,
                runtime,
                (&kernel, one),
                &[number(Type::U64, address)],
            )
        });
        while flags[0].load(SeqCst) == 0 && !running.is_finished() {
            thread::yield_now();
        }
        let copied = copy_each_way(device, rows(24, 9, [0, 64], [8, 32]));
        let state = flags[0].load(SeqCst);
        flags[1].store(1, SeqCst);
        copied.unwrap();
        running.join().unwrap().unwrap();
        assert_eq!(state, 1, "the copies waited for the kernel");
    });
}
