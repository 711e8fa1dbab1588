// What every kernel shares. A file is compiled once for each element type `T`.
// It needs no header of the CUDA toolkit, which a machine with only a driver and NVRTC lacks.

#define KERNEL extern "C" __global__ void
#define DEVICE __device__ __forceinline__

typedef long long Index;

struct Half {
    unsigned short bits;
};

#ifdef __CUDACC__
DEVICE float widen(Half x) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}
DEVICE void put(Half& target, float x) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(target.bits) : "f"(x));
}
DEVICE void put(Half& target, double x) {
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(target.bits) : "d"(x));
}
#else  // built for the host, to be tested
DEVICE float widen(Half x) { return __builtin_bit_cast(_Float16, x); }
DEVICE void put(Half& target, double x) { target = __builtin_bit_cast(Half, (_Float16)x); }
#endif
DEVICE float widen(float x) { return x; }
DEVICE double widen(double x) { return x; }
template <class Wide> DEVICE void put(float& target, Wide x) { target = x; }
DEVICE void put(double& target, double x) { target = x; }

#ifndef ELEMENT
#define ELEMENT float
#endif
typedef ELEMENT T;
typedef decltype(widen(T())) Real;  // what `T` is computed in

#define WARP 32
#define MOST_THREADS 512  // in a block
#define IS_DOUBLE (sizeof(T) == 8)

// As many entries as one instruction moves.
#define PACK int(16 / sizeof(T))
template <class Entry> struct alignas(16) Pack {
    Entry entries[PACK];
};

// An entry of an array that may have gaps or repeats. Its kernel is given the steps too.
struct Strided {
    T entry;
};

template <class... Pointers> DEVICE bool aligned(Pointers... pointers) {
    return (((unsigned long long)pointers | ...) & 15) == 0;
}

template <class N> DEVICE N lesser(N a, N b) { return b < a ? b : a; }
template <class N> DEVICE N greater(N a, N b) { return b > a ? b : a; }

DEVICE Real infinity() { return __longlong_as_double(0x7ffLL << 52); }
DEVICE Index thread_number() { return (Index)blockIdx.x * blockDim.x + threadIdx.x; }

// The `value` of the thread whose number differs in `bit`. The whole block must call it.
template <class Value> DEVICE Value exchange(Value value, int bit) {
    if (bit < WARP) {
        int words[sizeof(Value) / 4];
        memcpy(words, &value, sizeof(Value));
        for (int& word : words) word = __shfl_xor_sync(0xffffffff, word, bit);
        memcpy(&value, words, sizeof(Value));
        return value;
    }
    __shared__ Value posted[MOST_THREADS];
    __syncthreads();
    posted[threadIdx.x] = value;
    __syncthreads();
    return posted[threadIdx.x ^ bit];
}

struct Total {
    Real value;
};

DEVICE Total merge(Total a, Total b) { return {a.value + b.value}; }

// The `merge` of the states of `lanes` threads that are `apart`, both powers of two.
// Each of them merges in the same order, and so gets the same bits.
template <class State> DEVICE State merge_lanes(State state, int apart, int lanes) {
    for (int bit = apart; bit < apart * lanes; bit *= 2) {
        State other = exchange(state, bit);
        bool second = threadIdx.x & bit;
        state = merge(second ? other : state, second ? state : other);
    }
    return state;
}

// Values are divided by a power of two near the largest of them before they are squared, so that
// float needs no help from double, which most cards run slowly. Its exponent is kept where its
// inverse is a normal number too.
DEVICE int exponent_near(double largest) {
    return lesser(greater((int)(__double_as_longlong(largest) >> 52 & 0x7ff), 1), 2045) - 1023;
}
DEVICE int exponent_near(float largest) {
    return lesser(greater(__float_as_int(largest) >> 23 & 0xff, 1), 253) - 127;
}
template <class N = Real> DEVICE N two_to(int exponent) {
    if constexpr (sizeof(N) == 8)
        return exponent < -1022 ? 0 : __longlong_as_double((Index)(exponent + 1023) << 52);
    else return exponent < -126 ? 0 : __int_as_float((exponent + 127) << 23);
}
