typedef i32v k32;
typedef i64v k64;
INLINE u32 pack32(k32 k) { return __builtin_ia32_movmskps256((f32v)k); }
INLINE u32 pack64(k64 k) { return __builtin_ia32_movmskpd256((f64v)k); }
INLINE k32 unpack32(u32 set) { k32 bit = {1, 2, 4, 8, 16, 32, 64, 128}; return (splat_i32(set) & bit) == bit; }
INLINE k64 unpack64(u32 set) { k64 bit = {1, 2, 4, 8}; return (k64)((splat_i64(set) & bit) == bit); }
#ifdef __clang__
INLINE f64v to_double(f32h x) { return CONVERT(x, f64v); }
#else
/* GCC 12 would convert in quarters. */
INLINE f64v to_double(f32h x) { return __builtin_ia32_cvtps2pd256(x); }
#endif

#define LANEWISE(T, n, p) \
  OPERATORS(T, n) \
  INLINE T##v select_##T(k##n k, T##v x, T##v y) { \
    return (T##v)__builtin_ia32_blendv##p##256((f##n##v)y, (f##n##v)x, (f##n##v)k); \
  } \
  INLINE T##v load_##T(u64 at, u32 on) { \
    return (T##v)__builtin_ia32_maskload##p##256(AT(const void, at), unpack##n(on)); \
  } \
  INLINE void store_##T(u64 at, u32 on, T##v x) { \
    __builtin_ia32_maskstore##p##256(AT(void, at), unpack##n(on), (f##n##v)x); \
  }
LANEWISE(i32, 32, ps) LANEWISE(u32, 32, ps) LANEWISE(f32, 32, ps)
LANEWISE(i64, 64, pd) LANEWISE(u64, 64, pd) LANEWISE(f64, 64, pd)

#define ROUND(name, T, p, mode) \
  INLINE T##v name##_##T(T##v x) { return __builtin_ia32_round##p##256(x, mode); }
#define MATHS(T, p) \
  ROUND(rint, T, p, 8) ROUND(floor, T, p, 9) ROUND(ceil, T, p, 10) ROUND(trunc, T, p, 11) \
  INLINE T##v lesser_##T(T##v x, T##v y) { return __builtin_ia32_min##p##256(x, y); } \
  INLINE T##v greater_##T(T##v x, T##v y) { return __builtin_ia32_max##p##256(x, y); } \
  INLINE T##v sqrt_##T(T##v x) { return __builtin_ia32_sqrt##p##256(x); }
MATHS(f32, ps) MATHS(f64, pd)
#if __has_builtin(__builtin_ia32_vfmaddps256)
INLINE f32v fma_f32(f32v x, f32v y, f32v z) { return __builtin_ia32_vfmaddps256(x, y, z); }
INLINE f64v fma_f64(f64v x, f64v y, f64v z) { return __builtin_ia32_vfmaddpd256(x, y, z); }
#else
FMA_BY_LANE(f32, f) FMA_BY_LANE(f64, )
#endif
