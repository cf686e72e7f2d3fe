// Looking up a word for each lane in a table of 2^TABLE_BITS. Part of lanes.h.

// A table fits in one or two registers, except for doubles on AVX2, where one that small would gain
// nothing. With narrower vectors no table pays.
#if defined(LANES_AVX512)
#define LANES_TABLE_BITS BY_TYPE(5, 4)
#elif defined(LANES_AVX2)
#define LANES_TABLE_BITS BY_TYPE(3, 8)
#else
#define LANES_TABLE_BITS 0
#endif
constexpr int TABLE_BITS = LANES_TABLE_BITS;
constexpr bool TABLE_IN_MEMORY = TABLE_BITS == 8;

// The entries that the lowest bits of each lane of `index` name.
#if LANES_TABLE_BITS == 8
LANES_INLINE Reals entry_at(const word* table, uint8_t place) {
    Reals entry = _mm256_broadcast_sd(reinterpret_cast<const real*>(table + place));
    __asm__("" : "+x"(entry));  // or Clang inserts each entry by a shuffle
    return entry;
}
LANES_INLINE Bits entries_at(const word* table, uint8_t a, uint8_t b, uint8_t c, uint8_t d) {
    return bits_of(_mm256_blend_pd(_mm256_blend_pd(entry_at(table, a), entry_at(table, b), 0b0010),
                                   _mm256_blend_pd(entry_at(table, c), entry_at(table, d), 0b1000),
                                   0b1100));
}
LANES_INLINE Bits look_up(const word* table, Lanes index) {
    Words places = bits_of(index).v;
    return entries_at(table, places[0], places[1], places[2], places[3]);
}
// Loads leave the arithmetic units free, where a gather or an extraction would not.
LANES_INLINE Bits look_up_stored(const word* table, const Lanes* index) {
    auto bytes = reinterpret_cast<const volatile uint8_t*>(index);
    return entries_at(table, bytes[0], bytes[8], bytes[16], bytes[24]);
}
#else
LANES_INLINE Bits look_up(const word* table, Lanes index) {
#if defined(LANES_AVX512)
    auto entries = reinterpret_cast<const real*>(table);
    Reals low = load(entries).v, high = load(entries + WIDTH).v;
    return bits_of(X86(permutex2var)(low, __m512i(index.v), high));
#elif defined(LANES_AVX2)
    auto entries = reinterpret_cast<const real*>(table);
    return bits_of(_mm256_permutevar8x32_ps(load(entries).v, __m256i(index.v)));
#else
    (void)index;
    return table[0];
#endif
}
LANES_INLINE Bits look_up_stored(const word* table, const Lanes* index) {
    return look_up(table, *index);
}
#endif
