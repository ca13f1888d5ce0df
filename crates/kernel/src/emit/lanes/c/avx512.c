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
/* The empty asm keeps a compiler from loading again a value that has been checked. */
#define LANEWISE(T, n, p, As, compare, ...) \
  COMPARE(equal, T, n, As, __builtin_ia32_##compare##512_mask, 0, __VA_ARGS__) \
  COMPARE(less, T, n, As, __builtin_ia32_##compare##512_mask, 1, __VA_ARGS__) \
  COMPARE(less_or_equal, T, n, As, __builtin_ia32_##compare##512_mask, 2, __VA_ARGS__) \
  COMPARE(not_equal, T, n, As, __builtin_ia32_##compare##512_mask, 4, __VA_ARGS__) \
  INLINE T##v select_##T(k##n k, T##v x, T##v y) { return (T##v)BLEND(p, k, (f##n##v)x, (f##n##v)y); } \
  INLINE T##v load_##T(u64 at, u32 on) { \
    f##n##v x = __builtin_ia32_loadu##p##512_mask(AT(const void, at), (f##n##v){0}, on); \
    __asm__("" : "+v"(x)); \
    return (T##v)x; \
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
INLINE f32v sqrt_f32(f32v x) { return __builtin_ia32_sqrtps512(x, 4); }
INLINE f64v sqrt_f64(f64v x) { return __builtin_ia32_sqrtpd512(x, 4); }
#else
INLINE f32v sqrt_f32(f32v x) { return __builtin_ia32_sqrtps512_mask(x, x, -1, 4); }
INLINE f64v sqrt_f64(f64v x) { return __builtin_ia32_sqrtpd512_mask(x, x, -1, 4); }
#endif
