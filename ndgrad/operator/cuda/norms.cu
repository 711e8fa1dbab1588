// Sums of powers, and what the norm family makes of them. See `kernels/power_sums.py` for their
// form. An `ord` of 0 asks for the plain sum, which `WIDE_SUMS` takes in doubles.

#include "slices.cuh"

#if WIDE_SUMS
typedef double Sum;
#else
typedef Real Sum;
#endif

// Sums over x / 2 ** exponent: of its powers, and of its products with dy.
struct Sums {
    Sum total, dot;
    int exponent;
};

DEVICE Sums merge(Sums a, Sums b) {
    const int exponent = greater(a.exponent, b.exponent);
    const Sum p = two_to<Sum>(a.exponent - exponent), q = two_to<Sum>(b.exponent - exponent);
    return {a.total * p * p + b.total * q * q, a.dot * p + b.dot * q, exponent};
}

DEVICE Sums no_sums(int ord, Real floor) { return {0, 0, ord == 2 ? exponent_near(floor) : 0}; }

template <int N> DEVICE Sums sums_of(const Real (&x)[N], int ord, Real floor) {
    if (ord != 2) {
        Sum total = 0;
#pragma unroll
        for (int j = 0; j < N; ++j) total += ord ? fabs(x[j]) : x[j];
        return {total, 0, 0};
    }
    Real largest = floor, total = 0;
#pragma unroll
    for (int j = 0; j < N; ++j) largest = fmax(largest, fabs(x[j]));
    const int exponent = exponent_near(largest);
#pragma unroll
    for (int j = 0; j < N; ++j) {
        const Real entry = x[j] * two_to(-exponent);
        total += entry * entry;
    }
    return {total, 0, exponent};
}

DEVICE void report(Sums sums, Index slice, Sum* scale, Sum* total) {
    total[slice] = sums.total;
    if (scale) scale[slice] = two_to(sums.exponent);
}

struct PowerSums {
    static constexpr bool MEASURES = true, WRITES = false;
    typedef Sums State;
    const T* x;
    Index ord;
    Real floor;
    Sum *scale, *total;
    Held xs;

    DEVICE void load(const Share& share) { share.load(x, xs); }
    DEVICE Sums nothing() { return no_sums(ord, floor); }
    DEVICE Sums measure(const Share&) { return sums_of(xs, ord, floor); }
    DEVICE void settle(Sums sums, Index slice, bool leader) {
        if (leader) report(sums, slice, scale, total);
    }
};

SLICE_KERNEL power_sums(Slices slices, Partial* partials, const T* x, Index ord, Real floor,
                        Sum* scale, Sum* total) {
    for_slices(PowerSums{x, ord, floor, scale, total}, slices, partials, aligned(x));
}

struct SpreadSlopes {
    static constexpr bool MEASURES = false, WRITES = true;
    const T* x;
    bool squares;
    const Real *scale, *slopes;
    T* out;
    Real inverse_scale, slope;
    Held xs;

    DEVICE void load(const Share& share) { share.load(x, xs); }
    DEVICE void settle(Index slice) {
        inverse_scale = scale ? 1 / scale[slice] : 1;
        slope = slopes[slice];
    }
    DEVICE void write(const Share& share) {
        share.store(out, [&](int j) {
            const Real entry = xs[j], sign = entry > 0 ? 1 : entry < 0 ? -1 : entry;
            return (squares ? entry * inverse_scale : sign) * slope;
        });
    }
};

SLICE_KERNEL spread_slopes(Slices slices, Partial* partials, const T* x, Index ord,
                           const Real* scale, const Real* slopes, T* out) {
    for_slices(SpreadSlopes{x, ord == 2, scale, slopes, out}, slices, partials, aligned(x, out));
}

// A slice over its length or, with `GRADIENT`, the gradient of that.
template <bool GRADIENT> struct Unit {
    static constexpr bool MEASURES = true, WRITES = true;
    typedef Sums State;
    const T *dy, *x;
    Real floor;  // the root of eps
    bool clamp;
    T* out;
    Real shrink, inverse_length, along;
    Held dys, xs;

    DEVICE void load(const Share& share) {
        share.load(x, xs);
        if (GRADIENT) share.load(dy, dys);
    }
    DEVICE Sums nothing() { return no_sums(2, floor); }
    DEVICE Sums measure(const Share&) {
        Sums sums = sums_of(xs, 2, floor);
#pragma unroll
        for (int j = 0; j < HELD; ++j)
            if (GRADIENT) sums.dot += dys[j] * (xs[j] * two_to(-sums.exponent));
        return sums;
    }
    DEVICE void settle(Sums sums, Index, bool) {
        shrink = two_to(-sums.exponent);
        const Real root = floor * shrink, least = root * root;
        const bool clamped = clamp && sums.total < least;
        inverse_length = rsqrt(clamped ? least : clamp ? sums.total : sums.total + least);
        along = clamped ? 0 : sums.dot * inverse_length;
    }
    DEVICE void write(const Share& share) {
        share.store(out, [&](int j) {
            const Real y = xs[j] * shrink * inverse_length;
            return GRADIENT ? (dys[j] - y * along) * inverse_length * shrink : y;
        });
    }
};

SLICE_KERNEL unit(Slices slices, Partial* partials, const T* x, Real floor, Index clamp, T* out) {
    for_slices(Unit<false>{nullptr, x, floor, clamp != 0, out}, slices, partials, aligned(x, out));
}

SLICE_KERNEL unit_gradient(Slices slices, Partial* partials, const T* dy, const T* x, Real floor,
                           Index clamp, T* out) {
    for_slices(Unit<true>{dy, x, floor, clamp != 0, out}, slices, partials, aligned(dy, x, out));
}

SLICE_KERNEL csr_row_sums(const T* data, const Index* indptr, Index rows, Index lane_bits,
                          Index ord, Real floor, Sum* scale, Sum* total) {
    constexpr int AT_ONCE = 4;
    const int lanes = 1 << lane_bits, lane = threadIdx.x & (lanes - 1);
    const Index row = thread_number() >> lane_bits;
    const Index begin = row < rows ? indptr[row] : 0, end = row < rows ? indptr[row + 1] : 0;
    Sums sums = no_sums(ord, floor);
    for (Index at = begin + lane; at < end; at += AT_ONCE * lanes) {
        Real entries[AT_ONCE];
#pragma unroll
        for (int j = 0; j < AT_ONCE; ++j)
            entries[j] = widen(at + j * lanes < end ? data[at + j * lanes] : T());
        sums = merge(sums, sums_of(entries, ord, floor));
    }
    sums = merge_lanes(sums, 1, lanes);
    if (row < rows && lane == 0) report(sums, row, scale, total);
}

// Columns are added up atomically, in any order, which only doubles make accurate.
// Raise each column's `scale` to the power of two near its entries.
KERNEL csr_column_scales(const T* data, const Index* columns, Index size, double* scale) {
    const Index at = thread_number();
    if (at >= size) return;
    // Positive doubles are in the order of their bits.
    const Index bits = __double_as_longlong(two_to<double>(exponent_near(widen(data[at]))));
    atomicMax((unsigned long long*)scale + columns[at], (unsigned long long)bits);
}

KERNEL csr_column_sums(const T* data, const Index* columns, Index size, Index ord,
                       const double* scale, double* total) {
    const Index at = thread_number();
    if (at >= size) return;
    const Index column = columns[at];
    const double entry = scale ? widen(data[at]) / scale[column] : widen(data[at]);
    atomicAdd(total + column, ord == 2 ? entry * entry : ord ? fabs(entry) : entry);
}
