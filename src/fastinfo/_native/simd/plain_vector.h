// A stand-in for the compiler's vector extensions. Part of lanes.h.

template <class T> struct PlainVector {
    T lane[WIDTH];
    LANES_INLINE T& operator[](int i) { return lane[i]; }
    LANES_INLINE const T& operator[](int i) const { return lane[i]; }
};

#define PLAIN_LANEWISE(Result, signature, expression) \
    template <class T> LANES_INLINE PlainVector<Result> signature { \
        PlainVector<Result> result; \
        for (int i = 0; i < WIDTH; i++) result[i] = expression; \
        return result; \
    }
#define PLAIN_BINARY(op) \
    PLAIN_LANEWISE(T, operator op(PlainVector<T> a, PlainVector<T> b), a[i] op b[i])
#define PLAIN_COMPARISON(op) \
    PLAIN_LANEWISE(word, operator op(PlainVector<T> a, PlainVector<T> b), \
                   a[i] op b[i] ? ~word(0) : 0)

PLAIN_BINARY(+)
PLAIN_BINARY(-)
PLAIN_BINARY(*)
PLAIN_BINARY(/)
PLAIN_BINARY(&)
PLAIN_BINARY(|)
PLAIN_BINARY(^)
PLAIN_COMPARISON(<)
PLAIN_COMPARISON(<=)
PLAIN_COMPARISON(>)
PLAIN_COMPARISON(>=)
PLAIN_COMPARISON(==)
PLAIN_COMPARISON(!=)
PLAIN_LANEWISE(T, operator-(PlainVector<T> a), -a[i])
PLAIN_LANEWISE(T, operator~(PlainVector<T> a), ~a[i])
PLAIN_LANEWISE(T, operator<<(PlainVector<T> a, int count), a[i] << count)
PLAIN_LANEWISE(T, operator>>(PlainVector<T> a, int count), a[i] >> count)
