// Sums of powers, and what the norm family makes of them. See `norms/sums.py` for their form.
// An `ord` of 0 asks for the plain sum.

#include "slices.cuh"

// Sums over x / 2 ** exponent: of its powers, and of its products with dy.
struct Sums {
    double total, dot;
    int exponent;
};

DEVICE Sums merge(Sums a, Sums b) {
    if (!IS_DOUBLE) return {a.total + b.total, a.dot + b.dot, 0};
    const int exponent = greater(a.exponent, b.exponent);
    const double p = two_to(a.exponent - exponent), q = two_to(b.exponent - exponent);
    return {a.total * p * p + b.total * q * q, a.dot * p + b.dot * q, exponent};
}

DEVICE Sums no_sums(int ord, double floor) {
    return {0, 0, IS_DOUBLE && ord == 2 ? exponent_near(floor) : 0};
}

DEVICE double shrunk(Real x, int exponent) { return IS_DOUBLE ? x * two_to(-exponent) : x; }

template <int N> DEVICE Sums sums_of(const Real (&x)[N], int ord, double floor) {
    Sums sums = no_sums(ord, floor);
    if (ord == 2) {
#pragma unroll
        for (int j = 0; j < N; ++j)
            if (IS_DOUBLE) sums.exponent = greater(sums.exponent, exponent_near(x[j]));
#pragma unroll
        for (int j = 0; j < N; ++j) {
            const double entry = shrunk(x[j], sums.exponent);
            sums.total += entry * entry;
        }
    } else {
#pragma unroll
        for (int j = 0; j < N; ++j) sums.total += ord ? fabs(x[j]) : x[j];
    }
    return sums;
}

DEVICE void report(Sums sums, Index slice, double* scale, double* total) {
    total[slice] = sums.total;
    if (scale) scale[slice] = two_to(sums.exponent);
}

struct PowerSums {
    static constexpr bool MEASURES = true, WRITES = false;
    typedef Sums State;
    const T* x;
    Index ord;
    double floor, *scale, *total;
    Held xs;

    DEVICE void load(const Share& share) { share.load(x, xs); }
    DEVICE Sums nothing() { return no_sums(ord, floor); }
    DEVICE Sums measure(const Share&) { return sums_of(xs, ord, floor); }
    DEVICE void settle(Sums sums, Index slice, bool leader) {
        if (leader) report(sums, slice, scale, total);
    }
};

SLICE_KERNEL power_sums(Slices slices, Partial* partials, const T* x, Index ord, double floor,
                        double* scale, double* total) {
    for_slices(PowerSums{x, ord, floor, scale, total}, slices, partials, aligned(x));
}

struct SpreadSlopes {
    static constexpr bool MEASURES = false, WRITES = true;
    const T* x;
    bool squares;
    const double *scale, *slopes;
    T* out;
    double inverse_scale, slope;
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
                           const double* scale, const double* slopes, T* out) {
    for_slices(SpreadSlopes{x, ord == 2, scale, slopes, out}, slices, partials, aligned(x, out));
}

// A slice over its length or, with `GRADIENT`, the gradient of that.
template <bool GRADIENT> struct Unit {
    static constexpr bool MEASURES = true, WRITES = true;
    typedef Sums State;
    const T *dy, *x;
    double floor;  // the root of eps
    bool clamp;
    T* out;
    int exponent;
    double inverse_length, along;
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
            if (GRADIENT) sums.dot += dys[j] * shrunk(xs[j], sums.exponent);
        return sums;
    }
    DEVICE void settle(Sums sums, Index, bool) {
        exponent = sums.exponent;
        const double root = floor * two_to(-exponent), least = root * root;
        const bool clamped = clamp && sums.total < least;
        inverse_length = rsqrt(clamped ? least : clamp ? sums.total : sums.total + least);
        along = clamped ? 0 : sums.dot * inverse_length;
    }
    DEVICE void write(const Share& share) {
        share.store(out, [&](int j) {
            const double y = shrunk(xs[j], exponent) * inverse_length;
            if (!GRADIENT) return y;
            const double dx = (dys[j] - y * along) * inverse_length;
            return IS_DOUBLE ? dx * two_to(-exponent) : dx;
        });
    }
};

SLICE_KERNEL unit(Slices slices, Partial* partials, const T* x, double floor, Index clamp, T* out) {
    for_slices(Unit<false>{nullptr, x, floor, clamp != 0, out}, slices, partials, aligned(x, out));
}

SLICE_KERNEL unit_gradient(Slices slices, Partial* partials, const T* dy, const T* x, double floor,
                           Index clamp, T* out) {
    for_slices(Unit<true>{dy, x, floor, clamp != 0, out}, slices, partials, aligned(dy, x, out));
}

SLICE_KERNEL csr_row_sums(const T* data, const Index* indptr, Index rows, Index lane_bits,
                          Index ord, double floor, double* scale, double* total) {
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

// Raise each column's `scale` to the power of two near its entries.
KERNEL csr_column_scales(const T* data, const Index* columns, Index size, double* scale) {
    const Index at = thread_number();
    if (at >= size) return;
    // Positive doubles are in the order of their bits.
    const Index bits = __double_as_longlong(two_to(exponent_near(widen(data[at]))));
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
