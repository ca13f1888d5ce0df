typedef _Bool boolean;
#define bool boolean
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define INLINE static inline __attribute__((always_inline))
#define LIKELY(x) __builtin_expect(!!(x), 1)
#define UNROLL _Pragma("GCC unroll 32")
/* Keeps a compiler from loading again a register that is about to be checked. */
#define SETTLE(x) __asm__("" : "+m"(x))
/* Addresses are integers, since that of a lane that is off may be outside its array. */
#define AT(T, address) ((T *)(__UINTPTR_TYPE__)(address))
#define KEEP_BITS(A, B) \
  INLINE B A##_as_##B(A x) { return (union { A a; B b; }){x}.b; }
KEEP_BITS(u32, f32) KEEP_BITS(u64, f64) KEEP_BITS(f32, u32) KEEP_BITS(f64, u64)

static __attribute__((noinline, cold)) u32 fault(u64 *report, u32 site, u64 i, u64 j, u64 k, u64 l) {
  report[0] = site, report[1] = i, report[2] = j, report[3] = k, report[4] = l;
  return 1;
}

/* A set of lanes is a u32, with a bit for each. */
#define ALL (~0u >> (32 - LANES))
INLINE u64 least(u64 a, u64 b) { return a < b ? a : b; }
INLINE u32 prefix(u64 n) { return ((u64)1 << least(n, LANES)) - 1; }
INLINE u32 first(u64 n) { return LIKELY(n >= LANES) ? ALL : (1u << n) - 1; }
/* These compare start + lane, which may wrap, with n. */
INLINE bool all_below(u64 start, u64 n) {
  return start < n - least(n, LANES - 1);
}
INLINE u32 below_at_edge(u64 start, u64 n) {
  return prefix(n - least(start, n)) | (u64)prefix(n) << least(-start, LANES);
}
INLINE u32 below(u64 start, u64 n) { return LIKELY(all_below(start, n)) ? ALL : below_at_edge(start, n); }
INLINE u32 up_to(u64 start, u64 n) { return n + 1 ? below(start, n + 1) : ALL; }
INLINE u32 only_at(u64 start, u64 n) { return n - start < LANES ? 1u << (n - start) : 0; }
/* How many lanes a set has before its first gap. */
INLINE u64 leading(u32 set) { return __builtin_ctzll(~(u64)set); }

/* A value is one or more registers (v), and moves to and from memory unaligned (u). */
#define EACH(T, i) for (int i = 0; i < WIDTH / (int)sizeof(T); i++)
#define VECTOR(T, n) \
  typedef T T##v __attribute__((vector_size(WIDTH))); \
  typedef T T##h __attribute__((vector_size(WIDTH / 2))); \
  typedef T T##u __attribute__((vector_size(WIDTH), aligned(1))); \
  typedef union { T##v part[LANES * sizeof(T) / WIDTH]; T lane[LANES]; } T##s; \
  INLINE T##v splat_##T(T x) { return (T##v){REPEAT##n(x)}; }
VECTOR(i32, 32) VECTOR(u32, 32) VECTOR(f32, 32) VECTOR(i64, 64) VECTOR(u64, 64) VECTOR(f64, 64)
#define CONVERT __builtin_convertvector
#define LOW(x) __builtin_shufflevector(x, x, LOW_LANES)
#define HIGH(x) __builtin_shufflevector(x, x, HIGH_LANES)
#define JOIN(x, y) __builtin_shufflevector(x, y, LOW_LANES, HIGH_LANES)

/* Masked accesses for what has no instruction. They never touch a lane that is off. */
#define LANE_BY_LANE(T, H) \
  INLINE H##v load_##T(u64 at, u32 on) { \
    H##v x = {0}; \
    for (on &= (1u << WIDTH / sizeof(H)) - 1; on; on &= on - 1) \
      x[__builtin_ctz(on)] = AT(volatile T, at)[__builtin_ctz(on)]; \
    return x; \
  } \
  INLINE void store_##T(u64 at, u32 on, H##v x) { \
    for (on &= (1u << WIDTH / sizeof(H)) - 1; on; on &= on - 1) \
      AT(volatile T, at)[__builtin_ctz(on)] = x[__builtin_ctz(on)]; \
  }

/* Loads from an address for each lane. That of a lane that is off is the one of `nothing`. */
static const u64 nothing = 0;
/* Compilers join an initialiser's values in pairs, where inserting them would be one long chain. */
#define ELEMENT_AT(i) *AT(volatile Element, at[i])
#define GATHER(T, H, n) \
  INLINE H##v gather_##T(const u64 *at) { \
    typedef T Element; \
    return (H##v){FOR_LANES##n(ELEMENT_AT)}; \
  }
GATHER(i32, i32, 32) GATHER(u32, u32, 32) GATHER(f32, f32, 32)
GATHER(i64, i64, 64) GATHER(u64, u64, 64) GATHER(f64, f64, 64)

/* Loads the elements of a row from `first` on, whose indices count from the end or else are periodic. */
static __attribute__((noinline, cold, unused)) void load_wrapped(void *lanes, u64 size, u64 row, i64 first, i64 length, bool is_periodic, u32 on) {
  for (int lane = 0; lane < LANES; lane++) {
    i64 index = (u64)first + lane;
    if (is_periodic) index = length + 1ull > 1 ? index % length : 0;
    if (index && (index ^ length) < 0) index += length;
    const u64 from = on >> lane & 1 ? row + size * index : (__UINTPTR_TYPE__)&nothing;
    if (size == 4) ((u32 *)lanes)[lane] = *AT(volatile u32, from);
    else ((u64 *)lanes)[lane] = *AT(volatile u64, from);
  }
}

/* Narrow integers are held in lanes of 32 bits. GCC converts them in pieces unless it is told the instruction. */
#if WIDTH == 64
typedef char bytes __attribute__((vector_size(16)));
typedef short halves __attribute__((vector_size(32)));
#ifdef __clang__
#define WIDEN(x, H, V, extend) CONVERT(x, H##v)
#else
#define WIDEN(x, H, V, extend) (H##v)__builtin_ia32_pmov##extend##d512_mask((V)x, (i32v){0}, -1)
#endif
#define CONVERSIONS(T, Step, H, V, extend, to, access) \
  INLINE H##v widen_##T(T##u x) { return WIDEN(x, H, V, extend); } \
  INLINE T##u narrow_##T(H##v x) { return (T##u)__builtin_ia32_pmovd##to##512_mask((i32v)x, (V){0}, -1); } \
  INLINE H##v load_##T(u64 at, u32 on) { \
    return widen_##T((T##u)__builtin_ia32_loaddqu##access##_mask(AT(const void, at), (V){0}, on)); \
  } \
  INLINE void store_##T(u64 at, u32 on, H##v x) { \
    __builtin_ia32_storedqu##access##_mask(AT(void, at), (V)narrow_##T(x), on); \
  }
#else
/* Compilers convert best by doubling or halving. */
#define CONVERSIONS(T, Step, H, ...) \
  INLINE H##v widen_##T(T##u x) { return CONVERT(CONVERT(x, Step##u), H##v); } \
  INLINE T##u narrow_##T(H##v x) { return CONVERT(CONVERT(x, Step##u), T##u); } \
  LANE_BY_LANE(T, H)
#endif
#define NARROW(T, Step, H, ...) \
  typedef T T##u __attribute__((vector_size(WIDTH / 4 * sizeof(T)), aligned(1))); \
  CONVERSIONS(T, Step, H, __VA_ARGS__) GATHER(T, H, 32)
NARROW(i16, i16, i32, halves, sxw, w, hi256) NARROW(u16, u16, u32, halves, zxw, w, hi256)
NARROW(i8, i16, i32, bytes, sxb, b, qi128) NARROW(u8, u16, u32, bytes, zxb, b, qi128)

#define BY_LANE(name, T, f) \
  INLINE T##v name##_##T(T##v x) { EACH(T, i) x[i] = __builtin_##name##f(x[i]); return x; }
#define FMA_BY_LANE(T, f) \
  INLINE T##v fma_##T(T##v x, T##v y, T##v z) { \
    EACH(T, i) z[i] = __builtin_fma##f(x[i], y[i], z[i]); \
    return z; \
  }
#define OPERATOR(name, T, n, symbol) \
  INLINE k##n name##_##T(T##v x, T##v y) { return (k##n)(x symbol y); }
#define OPERATORS(T, n) \
  OPERATOR(equal, T, n, ==) OPERATOR(not_equal, T, n, !=) \
  OPERATOR(less, T, n, <) OPERATOR(less_or_equal, T, n, <=)
/* They give y if the two are equal, or either is NaN. */
#define EXTREMES_BY_SELECT(T) \
  INLINE T##v lesser_##T(T##v x, T##v y) { return select_##T(less_##T(x, y), x, y); } \
  INLINE T##v greater_##T(T##v x, T##v y) { return select_##T(less_##T(y, x), x, y); }

/* Each instruction set adds k32 and k64, the conditions on one register's lanes, and:
   the comparisons, select, pack and unpack (to and from a set), masked load and store, and maths. */
