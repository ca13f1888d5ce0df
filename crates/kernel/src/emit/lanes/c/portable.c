typedef i32v k32;
typedef i64v k64;
INLINE u32 pack32(k32 k) { k &= (k32){1, 2, 4, 8}; return k[0] | k[1] | k[2] | k[3]; }
INLINE u32 pack64(k64 k) { k &= (k64){1, 2}; return k[0] | k[1]; }
INLINE k32 unpack32(u32 set) { k32 bit = {1, 2, 4, 8}; return (splat_i32(set) & bit) == bit; }
INLINE k64 unpack64(u32 set) { return (k64){-(i64)(set & 1), -(i64)(set >> 1 & 1)}; }
INLINE f64v to_double(f32h x) { return CONVERT(x, f64v); }

#define LANEWISE(T, n) \
  OPERATORS(T, n) LANE_BY_LANE(T, T) \
  INLINE T##v select_##T(k##n k, T##v x, T##v y) { return (T##v)((k & (k##n)x) | (~k & (k##n)y)); }
LANEWISE(i32, 32) LANEWISE(u32, 32) LANEWISE(f32, 32)
LANEWISE(i64, 64) LANEWISE(u64, 64) LANEWISE(f64, 64)

#define MATHS(T, f) \
  BY_LANE(rint, T, f) BY_LANE(floor, T, f) BY_LANE(ceil, T, f) BY_LANE(trunc, T, f) \
  BY_LANE(sqrt, T, f) FMA_BY_LANE(T, f) EXTREMES_BY_SELECT(T)
MATHS(f32, f) MATHS(f64, )
