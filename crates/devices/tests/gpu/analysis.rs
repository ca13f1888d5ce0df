//! Kernels that are built as IR: their boxes, their variants, wide signatures and NumPy's rules.

use anabranch_devices::launch::{Argument, Array, Device, Extent, Kernel, Target};
use anabranch_engine::ErrorKind;
use anabranch_kernel::ir::Binary::{Add, Modulo, Subtract};
use anabranch_kernel::ir::{
    self, ArrayId, Builder, Comparison, Id, NumPy, Operation, Unary, ValueId,
};
use anabranch_kernel::launch::Grid;
use anabranch_kernel::passes::{Analysis, Arguments, Touched};
use anabranch_kernel::{ElementType, ParameterType, Signature, Type};

use crate::contract::runtime;
use crate::opencl;
use crate::shorthand::Shorthand;

fn build(parameters: Vec<ParameterType>, body: impl FnOnce(&mut Builder)) -> ir::Kernel {
    let mut b = Builder::new(
        "built",
        Signature {
            parameters,
            grouped: false,
        },
    );
    body(&mut b);
    b.finish().unwrap()
}

fn of(element: impl Into<ElementType>, axes: usize) -> ParameterType {
    ParameterType::Array {
        element: element.into(),
        axes,
        unit_stride: Some(axes - 1),
    }
}

fn array<T>(elements: &mut [T], element: Type, shape: &[usize]) -> Argument<*mut u8> {
    assert_eq!(
        size_of_val(elements),
        element.size() * shape.iter().product::<usize>()
    );
    let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as isize;
    let strides = Vec::from_iter((0..shape.len()).map(stride));
    Argument::Array(Array::new(
        elements.as_mut_ptr().cast(),
        element.into(),
        shape,
        &strides,
        true,
    ))
}

fn number(value: u64) -> Argument<*mut u8> {
    Argument::Number {
        element: ElementType::U64,
        bits: [value, 0],
    }
}

fn run(
    kernel: &Kernel,
    device: Device,
    items: usize,
    arguments: &[Argument<*mut u8>],
) -> Result<(), anabranch_engine::Error> {
    // SAFETY: `array` has checked each array's size, and its elements are still borrowed for this.
    unsafe {
        kernel.run(
            &runtime(device.kind()),
            device,
            Extent::items(&[items]),
            arguments,
        )
    }
}

fn devices() -> impl Iterator<Item = Device> {
    [Device::Cpu, Device::Interpreter]
        .into_iter()
        .chain(opencl::device().map(|_| Device::OpenCl(0)))
}

/// `y[i] = x[i + shift]`.
fn shift() -> ir::Kernel {
    build(
        vec![
            of(Type::U64, 1),
            of(Type::U64, 1),
            ParameterType::Scalar(ElementType::U64),
        ],
        |b| {
            let (i, shift) = (b.id(Id::Global, 0), b.parameter(2, 0));
            let from = b.binary(Add, i, shift);
            let element = b.load(ArrayId(1), &[from]);
            b.store(ArrayId(0), &[i], element);
        },
    )
}

#[test]
fn code_without_checks_serves_no_launch_that_needs_them() {
    for device in devices() {
        let kernel = Kernel::from_ir(shift());
        let (mut x, mut y) = (Vec::from_iter(0..100_u64), [0_u64; 100]);
        let mut launch = |items, length, shift| {
            let arguments = [
                array(&mut y, Type::U64, &[100]),
                array(&mut x[..length], Type::U64, &[length]),
                number(shift),
            ];
            run(&kernel, device, items, &arguments).map(|()| y[items - 1])
        };
        assert_eq!(launch(90, 100, 10).unwrap(), 99);
        for (items, length, shift) in [
            (90, 100, 11),
            (91, 100, 10),
            (90, 99, 10),
            (90, 100, u64::MAX),
            (101, 100, 0),
        ] {
            let error = launch(items, length, shift).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::KernelFault, "{error} on {device}");
            assert_eq!(launch(50, 100, 7).unwrap(), 56);
        }
    }
}

#[test]
fn a_launch_in_bounds_has_no_checks_and_small_indices() {
    let kernel = Kernel::from_ir(shift());
    let source = |length: usize, shift| {
        let array = || Argument::Array(Array::new((), ElementType::U64, &[length], &[1], true));
        let arguments = [
            array(),
            array(),
            Argument::Number {
                element: ElementType::U64,
                bits: [shift, 0],
            },
        ];
        let compiled =
            kernel.compile_launch(&Target::OpenCl, Extent::items(&[length - 1]), &arguments);
        compiled.unwrap().source
    };
    if opencl::device().is_some() {
        let has =
            |source: String| ["= fail(", "const u32 global0"].map(|text| source.contains(text));
        assert_eq!(has(source(100, 1)), [false, true]);
        assert_eq!(has(source(100, 2)), [true, true]);
        assert_eq!(has(source(1 << 33, 1)), [false, false]);
    }
}

struct Shapes(Vec<usize>);

impl Arguments for Shapes {
    fn scalar(&self, _: usize) -> u64 {
        unreachable!("there are only arrays")
    }

    fn shape(&self, _: usize) -> &[usize] {
        &self.0
    }
}

#[test]
fn a_band_of_a_stencil_touches_its_rows_and_a_halo() {
    let kernel = build(vec![of(Type::F32, 2); 3], |b| {
        let ([i, j], one, zero) = ([0, 1].map(|d| b.id(Id::Global, d)), b.u64(1), b.u64(0));
        let is_inner = b.compare(Comparison::Less, zero, i);
        b.when(is_inner, |b| {
            let (up, down, right, columns) = (
                b.binary(Subtract, i, one),
                b.binary(Add, i, one),
                b.binary(Add, j, one),
                b.length(ArrayId(1), 1),
            );
            let wrapped = b.binary(Modulo, right, columns);
            let (above, below) = (
                b.load(ArrayId(1), &[up, j]),
                b.load(ArrayId(1), &[down, wrapped]),
            );
            let sum = b.binary(Add, above, below);
            b.store(ArrayId(0), &[i, j], sum);
        });
    });
    let grid = Grid::Items {
        dimensions: 2,
        items: [50, 80, 1],
    };
    let touched = |rows, columns| {
        Analysis::new(&kernel).touched(&grid, &Shapes(vec![50, 80]), &[rows, columns, 0..1])
    };
    let expected = |written, read| {
        let [written, read] = [written, read].map(|axes: [_; 2]| Some(axes.into()));
        [
            Touched {
                read: None,
                written,
            },
            Touched {
                read,
                written: None,
            },
            Touched::default(),
        ]
    };
    assert_eq!(
        touched(10..20, 5..9),
        expected([10..20, 5..9], [9..21, 5..10])
    );
    assert_eq!(
        touched(0..50, 70..80),
        expected([1..50, 70..80], [0..50, 0..80])
    );
    assert_eq!(touched(0..1, 0..80), [(); 3].map(|()| Touched::default()));
}

#[test]
fn a_kernel_takes_six_axes_and_twenty_parameters() {
    const SHAPE: [usize; 6] = [2, 1, 3, 1, 2, 5];
    let parameters = [
        vec![of(Type::U64, 6)],
        vec![ParameterType::Scalar(ElementType::U64); 19],
    ];
    let kernel = Kernel::from_ir(build(parameters.concat(), |b| {
        let mut indices = [1, 2, 3, 4, 5, 6].map(|position| b.parameter(position, 0));
        indices[5] = b.id(Id::Global, 0);
        let last = b.parameter(19, 0);
        b.store(ArrayId(0), &indices, last);
    }));
    for device in devices() {
        let mut y = [0_u64; 60];
        let mut launch = |items| {
            let numbers = [1, 0, 2, 0, 1].into_iter().chain(6..20).map(number);
            run(
                &kernel,
                device,
                items,
                &Vec::from_iter(
                    [array(&mut y, Type::U64, &SHAPE)]
                        .into_iter()
                        .chain(numbers),
                ),
            )
        };
        launch(5).unwrap();
        let error = launch(6).unwrap_err().to_string();
        assert!(
            error.contains(
                "[1, 0, 2, 0, ...] is out of bounds for `p0`, of shape [2, 1, 3, 1, 2, 5]"
            ),
            "{error}"
        );
        assert_eq!(
            (&y[..55], &y[55..]),
            (&[0; 55][..], &[19; 5][..]),
            "{device}"
        );
    }
}

/// What `compute` makes of each pair, as bits. All devices must agree, and all NaNs are alike.
fn results(
    pairs: &[[f64; 2]],
    compute: impl FnOnce(&mut Builder, [ValueId; 2]) -> ValueId,
) -> Vec<u64> {
    let kernel = Kernel::from_ir(build(vec![of(Type::U64, 1), of(Type::F64, 2)], |b| {
        let i = b.id(Id::Global, 0);
        let operands = [0, 1].map(|column| {
            let column = b.u64(column);
            b.load(ArrayId(1), &[i, column])
        });
        let mut result = compute(b, operands);
        if b.type_of(result).is_float() {
            let wide = b.cast(result, Type::F64);
            let (is_number, nan) = (
                b.compare(Comparison::Equal, wide, wide),
                b.constant(Type::F64, f64::NAN.to_bits()),
            );
            let wide = b.select(is_number, wide, nan);
            result = b.define(Type::U64, Operation::Reinterpret(wide));
        }
        let result = b.cast(result, Type::U64);
        b.store(ArrayId(0), &[i], result);
    }));
    let mut all = Vec::from_iter(devices().map(|device| {
        let (mut y, mut x, n) = (vec![0_u64; pairs.len()], pairs.to_vec(), pairs.len());
        run(
            &kernel,
            device,
            n,
            &[
                array(&mut y, Type::U64, &[n]),
                array(&mut x, Type::F64, &[n, 2]),
            ],
        )
        .unwrap();
        y
    }));
    all.dedup();
    assert_eq!(all.len(), 1);
    all.remove(0)
}

/// The expected values are NumPy 2.4's.
#[test]
fn numpys_rules_give_numpys_values() {
    const NAN: f64 = f64::NAN;
    const INFINITY: f64 = f64::INFINITY;
    let pairs = [
        [7.0, -2.0],
        [-7.5, 2.0],
        [6.0, -3.0],
        [1.0, 0.0],
        [1.0, 0.1],
        [-1.0, INFINITY],
        [NAN, 1.0],
        [1.0, NAN],
    ];
    let check = |compute: fn(&mut NumPy, ValueId, ValueId) -> ValueId, expected: [f64; 8]| {
        assert_eq!(
            results(&pairs, |b, [x, y]| compute(&mut NumPy(b), x, y)),
            expected.map(f64::to_bits)
        );
    };
    check(
        |np, x, y| np.divmod(x, y)[0],
        [-4.0, -4.0, -2.0, INFINITY, 9.0, -1.0, NAN, NAN],
    );
    check(
        |np, x, y| np.divmod(x, y)[1],
        [
            -1.0,
            0.5,
            -0.0,
            NAN,
            0.09999999999999995,
            INFINITY,
            NAN,
            NAN,
        ],
    );
    check(
        |np, x, y| np.minimum(x, y),
        [-2.0, -7.5, -3.0, 0.0, 0.1, -1.0, NAN, NAN],
    );
    check(
        |np, x, y| np.maximum(x, y),
        [7.0, 2.0, 6.0, 1.0, 1.0, INFINITY, NAN, NAN],
    );

    let whole = |part: usize| {
        results(
            &[[7.0, -2.0], [-7.0, 2.0], [5.0, 0.0], [-128.0, -1.0]],
            |b, operands| {
                let [x, y] = operands.map(|operand| b.cast(operand, Type::I8));
                NumPy(b).divmod(x, y)[part]
            },
        )
    };
    assert_eq!(
        [whole(0), whole(1)],
        [[-4, -4, 0, -128], [-1, 1, 0, 0]].map(|row| row.map(|n: i64| n as u64))
    );

    let floats = [-1.5, 300.0, 3e9, 1e19, NAN].map(|x| [x, 0.0]);
    let (low32, low64) = (i64::from(i32::MIN), i64::MIN);
    for (ty, expected) in [
        (Type::U8, [255, 44, 0, 0, 0]),
        (Type::I32, [-1, 300, low32, low32, low32]),
        (Type::I64, [-1, 300, 3_000_000_000, low64, low64]),
        (
            Type::U64,
            [
                -1,
                300,
                3_000_000_000,
                10_000_000_000_000_000_000_u64 as i64,
                low64,
            ],
        ),
        (Type::Bool, [1; 5]),
    ] {
        assert_eq!(
            results(&floats, |b, [x, _]| NumPy(b).cast(x, ty)),
            expected.map(|n| n as u64),
            "{ty}"
        );
    }
}

/// With AVX-512 a root is refined from an estimate, and the hardest lie beside a midpoint's square.
#[test]
fn square_roots_are_correctly_rounded() {
    for (ty, digits) in [(Type::F32, 24), (Type::F64, 53)] {
        let round = |x: f64| {
            if ty == Type::F32 {
                f64::from(x as f32)
            } else {
                x
            }
        };
        let near_one = (1..2000).flat_map(|k| {
            [1.0, -0.5].map(|side| 1.0 + side * f64::from(k) * 2_f64.powi(1 - digits))
        });
        let spread = (0..4000).map(|k| 1.013_f64.powi(k * 3 - 8000));
        let special = [
            0.0,
            -0.0,
            -1.0,
            f64::INFINITY,
            f64::NAN,
            5e-324,
            f64::MAX,
            f32::MAX.into(),
        ];
        let pairs = Vec::from_iter(
            near_one
                .chain(spread)
                .chain(special)
                .map(|x| [round(x), 0.0]),
        );
        let roots = results(&pairs, |b, [x, _]| {
            let x = b.cast(x, ty);
            b.unary(Unary::Sqrt, x)
        });
        for ([x, _], root) in pairs.into_iter().zip(roots) {
            let expected = if x.sqrt().is_nan() {
                f64::NAN
            } else {
                round(x.sqrt())
            };
            assert_eq!(root, expected.to_bits(), "{x:e} as {ty}");
        }
    }
}
