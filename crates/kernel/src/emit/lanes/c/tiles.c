/* Transposes the given columns of the rows of the lanes that are on. Each round of interleaving
   moves one bit of a row's number into its column's. Other rows are passed over rather than masked,
   since they may lie in a page that is not mapped, and then a masked load takes hundreds of cycles. */
#define FILL_TILE(T, n) \
  INLINE void fill_tile_##T(T##s *tile, u64 at, u64 stride, u32 on, u32 columns) { \
    enum { SIDE = WIDTH / sizeof(T) }; \
    for (int part = 0; part < LANES / SIDE; part++, on >>= SIDE) { \
      T##v x[SIDE], y[SIDE]; \
      if (LIKELY(!(~(on & columns) & ((1u << SIDE) - 1)))) \
        UNROLL EACH(T, i) x[i] = *AT(T##u, at), at += stride; \
      else \
        UNROLL EACH(T, i) x[i] = on >> i & 1 ? load_##T(at, columns) : (T##v){0}, at += stride; \
      UNROLL for (int round = 1; round < SIDE; round *= 2) { \
        UNROLL for (int i = 0; i < SIDE / 2; i++) { \
          y[2 * i] = __builtin_shufflevector(x[i], x[i + SIDE / 2], ZIP_LOW##n); \
          y[2 * i + 1] = __builtin_shufflevector(x[i], x[i + SIDE / 2], ZIP_HIGH##n); \
        } \
        UNROLL EACH(T, i) x[i] = y[i]; \
      } \
      UNROLL EACH(T, i) tile[i].part[part] = x[i]; \
    } \
  }
FILL_TILE(i32, 32) FILL_TILE(u32, 32) FILL_TILE(f32, 32)
FILL_TILE(i64, 64) FILL_TILE(u64, 64) FILL_TILE(f64, 64)
