// SPECIALISE(function, a, b) is `function` with its first arguments fixed at compile time, so that
// a step passed this way is inlined. Cython has no spelling for that.
#pragma once

template <auto function, auto... constants> struct Specialised {
    template <class Result, class... Rest> static Result call(Rest... rest) {
        return function(constants..., rest...);
    }
    template <class Result, class... Rest> using Pointer = Result (*)(Rest...);
    template <class Result, class... Rest> operator Pointer<Result, Rest...>() const {
        return call<Result, Rest...>;
    }
};

#define SPECIALISE(...) (Specialised<__VA_ARGS__>())
