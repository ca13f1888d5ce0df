typedef u16 k32;
typedef u8 k64;
INLINE u32 pack32(k32 k) { return k; }
INLINE u32 pack64(k64 k) { return k; }
INLINE k32 unpack32(u32 set) { return set; }
INLINE k64 unpack64(u32 set) { return set; }
INLINE f64v to_double(f32h x) { return CONVERT(x, f64v); }

#ifdef __clang__
#define BLEND(p, k, x, y) __builtin_ia32_select##p##_512(k, x, y)
#else
#define BLEND(p, k, x, y) __builtin_ia32_blendm##p##_512_mask(y, x, k)
#endif
#define COMPARE(name, T, n, As, builtin, ...) \
  INLINE k##n name##_##T(T##v x, T##v y) { return builtin((As)x, (As)y, __VA_ARGS__); }
#define LANEWISE(T, n, p, As, compare, ...) \
  COMPARE(equal, T, n, As, __builtin_ia32_##compare##512_mask, 0, __VA_ARGS__) \
  COMPARE(less, T, n, As, __builtin_ia32_##compare##512_mask, 1, __VA_ARGS__) \
  COMPARE(less_or_equal, T, n, As, __builtin_ia32_##compare##512_mask, 2, __VA_ARGS__) \
  COMPARE(not_equal, T, n, As, __builtin_ia32_##compare##512_mask, 4, __VA_ARGS__) \
  INLINE T##v select_##T(k##n k, T##v x, T##v y) { return (T##v)BLEND(p, k, (f##n##v)x, (f##n##v)y); } \
  INLINE T##v load_##T(u64 at, u32 on) { \
    return (T##v)__builtin_ia32_loadu##p##512_mask(AT(const void, at), (f##n##v){0}, on); \
  } \
  INLINE void store_##T(u64 at, u32 on, T##v x) { \
    __builtin_ia32_storeu##p##512_mask(AT(void, at), (f##n##v)x, on); \
  }
LANEWISE(i32, 32, ps, i32v, cmpd, -1) LANEWISE(i64, 64, pd, i64v, cmpq, -1)
LANEWISE(u32, 32, ps, i32v, ucmpd, -1) LANEWISE(u64, 64, pd, i64v, ucmpq, -1)
LANEWISE(f32, 32, ps, f32v, cmpps, -1, 4) LANEWISE(f64, 64, pd, f64v, cmppd, -1, 4)

#define ROUND(name, T, p, mode) \
  INLINE T##v name##_##T(T##v x) { return __builtin_ia32_rndscale##p##_mask(x, mode, x, -1, 4); }
#define MATHS(T, p) \
  ROUND(rint, T, p, 8) ROUND(floor, T, p, 9) ROUND(ceil, T, p, 10) ROUND(trunc, T, p, 11) \
  EXTREMES_BY_SELECT(T) \
  INLINE T##v fma_##T(T##v x, T##v y, T##v z) { return __builtin_ia32_vfmadd##p##512_mask(x, y, z, -1, 4); }
MATHS(f32, ps) MATHS(f64, pd)
#ifdef __clang__
#define EXACT_SQRT(p, x) __builtin_ia32_sqrt##p##512(x, 4)
#else
#define EXACT_SQRT(p, x) __builtin_ia32_sqrt##p##512_mask(x, x, -1, 4)
#endif
/* Tests define REFINE_ROOTS, to try the other way on any CPU. */
#if defined FAST_ROOTS && !defined REFINE_ROOTS
#define SQRT(T, n, p, rounds) INLINE T##v sqrt_##T(T##v x) { return EXACT_SQRT(p, x); }
#else
/* The instruction is slow, and keeps the divider from dividing. So an estimate is refined by Newton's
   method, and accepted if what is left of x shows that no neighbour is nearer to the root. */
#define SQRT(T, n, p, rounds) \
  INLINE T##v sqrt_##T(T##v x) { \
    const T##v inverse = __builtin_ia32_rsqrt14##p##512_mask(x, x, -1); \
    T##v root = x * inverse, half = inverse * (T)0.5; \
    UNROLL for (int round = 0; round < rounds; round++) { \
      const T##v error = fma_##T(-root, half, splat_##T(0.5)); \
      root = fma_##T(root, error, root), half = fma_##T(half, error, half); \
    } \
    root = fma_##T(fma_##T(-root, root, x), half, root); \
    const T##v left = (T##v)((u##n##v)fma_##T(-root, root, x) & (u##n)-1 >> 1); \
    const k##n is_nearest = less_##T(left, root * (root - (T##v)((u##n##v)root - 1))); \
    return LIKELY(is_nearest == (k##n)-1) ? root : EXACT_SQRT(p, x); \
  }
#endif
SQRT(f32, 32, ps, 1) SQRT(f64, 64, pd, 2)
