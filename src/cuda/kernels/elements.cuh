// Element types on the device, and conversions that agree with the host's.
#pragma once

#include "hardware.cuh"

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;

#define INFINITY __int_as_float(0x7F800000)
#define NAN __int_as_float(0x7FC00000)

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;

// Stands for the type of an operand that is left out.
struct absent {};
template <class T> constexpr bool is_present = !is_same<T, absent>;

struct half {
    uint16_t bits;
};
struct bfloat {
    uint16_t bits;
};

// An integer in the low bits of a byte.
template <int BITS, bool SIGNED> struct Nibble {
    uint8_t bits;
};
typedef Nibble<4, true> int4_t;
typedef Nibble<4, false> uint4_t;
typedef Nibble<2, true> int2_t;
typedef Nibble<2, false> uint2_t;

// `Math` is what arithmetic on a type is done in.
template <class T, class M = T> struct Plain {
    typedef M Math;
    static DEVICE M widen(T x) { return x; }
    static DEVICE T narrow(M x) { return T(x); }
};

template <class T> struct Element : Plain<T> {};
template <> struct Element<int8_t> : Plain<int8_t, int> {};
template <> struct Element<uint8_t> : Plain<uint8_t, int> {};
template <> struct Element<int16_t> : Plain<int16_t, int> {};
template <> struct Element<uint16_t> : Plain<uint16_t, int> {};
template <> struct Element<bool> : Plain<bool, int> {};

template <> struct Element<half> {
    typedef float Math;
    static DEVICE float widen(half x) { return half_to_float(x.bits); }
    static DEVICE half narrow(float x) { return {uint16_t(pack(x, 0))}; }
    static DEVICE unsigned pack(float low, float high) { return pack_halves(low, high); }
};

template <> struct Element<bfloat> {
    typedef float Math;
    static DEVICE float widen(bfloat x) { return __int_as_float(unsigned(x.bits) << 16); }
    static DEVICE bfloat narrow(float x) { return {uint16_t(pack(x, 0))}; }
    static DEVICE unsigned pack(float low, float high) { return pack_bfloats(low, high); }
};

template <int BITS, bool SIGNED> struct Element<Nibble<BITS, SIGNED>> {
    typedef int Math;
    static constexpr int MASK = (1 << BITS) - 1, SIGN = SIGNED << (BITS - 1);
    static DEVICE int widen(Nibble<BITS, SIGNED> x) { return ((x.bits & MASK) ^ SIGN) - SIGN; }
    static DEVICE Nibble<BITS, SIGNED> narrow(int x) { return {uint8_t(x & MASK)}; }
};

template <class T> using Math = typename Element<T>::Math;
template <class T> constexpr bool is_real = is_same<Math<T>, float> || is_same<T, double>;
template <class T> constexpr bool is_16_bit_real = is_real<T> && sizeof(T) == 2;

template <class T> constexpr bool is_nibble = false;
template <int BITS, bool SIGNED> constexpr bool is_nibble<Nibble<BITS, SIGNED>> = true;

template <class T> DEVICE Math<T> widen(T x) { return Element<T>::widen(x); }

// A float that no integer can hold becomes the nearest 64-bit one, and then wraps around.
// For a nibble it becomes zero.
template <class To, class From> DEVICE To convert(From from) {
    if constexpr (is_same<To, From>) {
        return from;
    } else {
        Math<From> x = widen(from);
        if constexpr (is_same<To, bool>) return x != 0;
        else if constexpr (is_real<To> || !is_real<From>) return Element<To>::narrow(Math<To>(x));
        else if constexpr (is_same<To, uint64_t>) return x > 0 ? To(x) : To(convert<int64_t>(x));
        else {
            int64_t whole = x == x ? int64_t(x) : 0;
            To result = Element<To>::narrow(Math<To>(whole));
            return is_nibble<To> && widen(result) != whole ? To{} : result;
        }
    }
}
