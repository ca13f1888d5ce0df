//! The tables of OpenCL C, CUDA C and HIP.

use crate::emit::dialect::Dialect;

/// How one target spells what threads do. Qualifiers that are not empty end with a space.
pub(super) struct Gpu {
    pub scalar: Dialect,
    /// The functions that divide two `f32` and take a root, where `/` and `sqrt` may not do.
    pub rounded: Option<[&'static str; 2]>,
    /// Goes before the entry function's name. `THREADS` stands for the size of the largest group.
    pub entry: &'static str,
    /// Goes before a helper function.
    pub helper: &'static str,
    /// Qualifies a pointer into an argument.
    pub global_pointer: &'static str,
    /// Qualifies a pointer into a shared array.
    pub shared_pointer: &'static str,
    /// Declares a shared array.
    pub shared: &'static str,
    pub restrict: &'static str,
    /// Qualifies a variable on whose value the compiler must not shortcut branches.
    pub opaque: &'static str,
    pub local_id: [&'static str; 3],
    pub group_id: [&'static str; 3],
    pub barrier: &'static str,
    pub fence: &'static str,
    /// On integers of 32 and of 64 bits.
    pub atomics: [Atomics; 2],
    /// The `u32 v` of the thread in `u32 lane` of this thread's run, if the target can tell.
    pub shuffle: Option<&'static str>,
}

/// Expressions that combine `v` into `*p` and give the old value.
#[derive(Clone, Copy)]
pub(super) struct Atomics {
    pub add: &'static str,
    pub min: &'static str,
    pub max: &'static str,
    pub and: &'static str,
    pub or: &'static str,
    pub xor: &'static str,
    pub exchange: &'static str,
    /// May change `expected`.
    pub compare_exchange: &'static str,
    /// A statement that returns the old value of a float addition, when the target can do it.
    pub float_add: Option<&'static str>,
}

pub(super) const OPENCL: Gpu = Gpu {
    scalar: Dialect {
        preamble: "\
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
#ifdef cl_khr_int64_extended_atomics
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#endif
typedef char i8; typedef short i16; typedef int i32; typedef long i64;
typedef uchar u8; typedef ushort u16; typedef uint u32; typedef ulong u64;
typedef float f32;
#ifndef OPAQUE
#define OPAQUE
#endif
#ifdef ROUND_THROUGH_F64
#define divide_f32(a, b) (f32)((f64)a / (f64)b)
#define sqrt_f32(a) (f32)sqrt((f64)a)
#else
#define divide_f32(a, b) a / b
#define sqrt_f32(a) sqrt(a)
#endif
",
        likely: "",
        maths_prefix: "",
        f32_suffix: "",
        from_bits: ["as_float", "as_double"],
        to_bits: ["as_uint", "as_ulong"],
    },
    rounded: Some(["divide_f32", "sqrt_f32"]),
    entry: "__kernel void ",
    helper: "static ",
    global_pointer: "__global ",
    shared_pointer: "__local ",
    shared: "__local ",
    restrict: "restrict ",
    opaque: "OPAQUE ",
    local_id: ["get_local_id(0)", "get_local_id(1)", "get_local_id(2)"],
    group_id: ["get_group_id(0)", "get_group_id(1)", "get_group_id(2)"],
    barrier: "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
    fence: "mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
    atomics: [
        Atomics {
            add: "atomic_add(p, v)",
            min: "atomic_min(p, v)",
            max: "atomic_max(p, v)",
            and: "atomic_and(p, v)",
            or: "atomic_or(p, v)",
            xor: "atomic_xor(p, v)",
            exchange: "atomic_xchg(p, v)",
            compare_exchange: "atomic_cmpxchg(p, expected, v)",
            float_add: None,
        },
        Atomics {
            add: "atom_add(p, v)",
            min: "atom_min(p, v)",
            max: "atom_max(p, v)",
            and: "atom_and(p, v)",
            or: "atom_or(p, v)",
            xor: "atom_xor(p, v)",
            exchange: "atom_xchg(p, v)",
            compare_exchange: "atom_cmpxchg(p, expected, v)",
            float_add: None,
        },
    ],
    shuffle: None,
};

/// The preamble of CUDA and HIP, and then `$rest`.
macro_rules! cpp_preamble {
    ($rest:literal) => {
        concat!(
            "\
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;
typedef unsigned long long u64; typedef float f32; typedef double f64;
",
            $rest
        )
    };
}

const CUDA_ATOMICS: Atomics = Atomics {
    add: "atomicAdd(p, v)",
    min: "atomicMin(p, v)",
    max: "atomicMax(p, v)",
    and: "atomicAnd(p, v)",
    or: "atomicOr(p, v)",
    xor: "atomicXor(p, v)",
    exchange: "atomicExch(p, v)",
    compare_exchange: "atomicCAS(p, expected, v)",
    float_add: Some("return atomicAdd(p, v);"),
};

pub(super) const CUDA: Gpu = Gpu {
    scalar: Dialect {
        preamble: cpp_preamble!(""),
        likely: "",
        maths_prefix: "",
        f32_suffix: "f",
        from_bits: ["__uint_as_float", "__longlong_as_double"],
        to_bits: ["__float_as_uint", "__double_as_longlong"],
    },
    rounded: None,
    entry: "extern \"C\" __global__ void __launch_bounds__(THREADS) ",
    helper: "static __device__ ",
    global_pointer: "",
    shared_pointer: "",
    shared: "__shared__ ",
    restrict: "__restrict__ ",
    opaque: "",
    local_id: ["threadIdx.x", "threadIdx.y", "threadIdx.z"],
    group_id: ["blockIdx.x", "blockIdx.y", "blockIdx.z"],
    barrier: "__syncthreads()",
    fence: "__threadfence()",
    atomics: [
        Atomics {
            // The instruction flushes subnormal numbers to zero. Beside an operand of 2⁻¹⁰⁰ or
            // more, a subnormal is rounded away anyhow, and no sum is one.
            float_add: Some("if (fabsf(v) >= 1e-30f) return atomicAdd(p, v);"),
            ..CUDA_ATOMICS
        },
        CUDA_ATOMICS,
    ],
    shuffle: Some("__shfl_sync(0xffffffffu, v, lane)"),
};

const HIP_ATOMICS: Atomics = Atomics {
    add: "__hip_atomic_fetch_add(p, v, RELAXED)",
    min: "__hip_atomic_fetch_min(p, v, RELAXED)",
    max: "__hip_atomic_fetch_max(p, v, RELAXED)",
    and: "__hip_atomic_fetch_and(p, v, RELAXED)",
    or: "__hip_atomic_fetch_or(p, v, RELAXED)",
    xor: "__hip_atomic_fetch_xor(p, v, RELAXED)",
    exchange: "__hip_atomic_exchange(p, v, RELAXED)",
    compare_exchange: "(__hip_atomic_compare_exchange_strong(p, &expected, v, __ATOMIC_RELAXED, \
                       RELAXED), expected)",
    float_add: Some("return __hip_atomic_fetch_add(p, v, RELAXED);"),
};

pub(super) const HIP: Gpu = Gpu {
    scalar: Dialect {
        preamble: cpp_preamble!(
            "\
#if defined(__clang__) && __clang_major__ < 18
#error square roots are not rounded correctly before Clang 18
#endif
#pragma clang fp contract(off)
#define RELAXED __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT
#define as_f32(a) __builtin_bit_cast(f32, a)
#define as_f64(a) __builtin_bit_cast(f64, a)
#define as_u32(a) __builtin_bit_cast(u32, a)
#define as_u64(a) __builtin_bit_cast(u64, a)
#define wave_lane() __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0))
#define group_fence(order) __builtin_amdgcn_fence(order, \"workgroup\")
#define group_barrier() \\
  group_fence(__ATOMIC_RELEASE), __builtin_amdgcn_s_barrier(), group_fence(__ATOMIC_ACQUIRE)
"
        ),
        likely: "",
        maths_prefix: "__builtin_",
        f32_suffix: "f",
        from_bits: ["as_f32", "as_f64"],
        to_bits: ["as_u32", "as_u64"],
    },
    rounded: None,
    entry: "extern \"C\" __attribute__((global, amdgpu_flat_work_group_size(1, THREADS))) void ",
    helper: "static __attribute__((device)) ",
    global_pointer: "",
    shared_pointer: "",
    shared: "__attribute__((shared)) ",
    restrict: "__restrict__ ",
    opaque: "",
    local_id: [
        "__builtin_amdgcn_workitem_id_x()",
        "__builtin_amdgcn_workitem_id_y()",
        "__builtin_amdgcn_workitem_id_z()",
    ],
    group_id: [
        "__builtin_amdgcn_workgroup_id_x()",
        "__builtin_amdgcn_workgroup_id_y()",
        "__builtin_amdgcn_workgroup_id_z()",
    ],
    barrier: "group_barrier()",
    fence: "__builtin_amdgcn_fence(__ATOMIC_SEQ_CST, \"agent\")",
    atomics: [HIP_ATOMICS; 2],
    // A wave of 64 holds two runs, and the instruction takes its lane as an offset in bytes.
    shuffle: Some("__builtin_amdgcn_ds_bpermute(((wave_lane() & 32) | lane) << 2, v)"),
};
