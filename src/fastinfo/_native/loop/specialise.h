// SPECIALISE(function, a, b) is `function` with its first arguments fixed at compile time, so that
// a step passed this way is inlined. Cython has no spelling for that.
#pragma once

template <auto function, auto... constants> struct Specialised {
    template <class... Rest> static void call(Rest... rest) { function(constants..., rest...); }
    template <class... Rest> using Pointer = void (*)(Rest...);
    template <class... Rest> operator Pointer<Rest...>() const { return call<Rest...>; }
};

#define SPECIALISE(...) (Specialised<__VA_ARGS__>())
