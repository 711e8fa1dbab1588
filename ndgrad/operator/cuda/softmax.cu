// Softmax, its logarithm, and the cross-entropy that is made from them.

#include "slices.cuh"

// The sum of exp(sharpness * (x - peak)), where `peak` is the largest x.
struct Partition {
    Real sum, peak, sharpness;
};

DEVICE Partition merge(Partition a, Partition b) {
    if (a.peak == b.peak) return {a.sum + b.sum, a.peak, a.sharpness};  // even if infinite
    const Partition high = a.peak > b.peak ? a : b, low = a.peak > b.peak ? b : a;
    return {high.sum + low.sum * exp((low.peak - high.peak) * a.sharpness), high.peak, a.sharpness};
}

// How many of a share's entries lie within its slice's length.
DEVICE int live_count(const Share& share, const Index* lengths) {
    if (!lengths || !share.count) return share.count;
    const Index length = lengths[share.slice];
    int count = 0;
#pragma unroll
    for (int j = 0; j < HELD; ++j) count += j < share.count && share.position(j) < length;
    return count;
}

struct Partitioning {
    static constexpr bool MEASURES = true;
    typedef Partition State;
    const T* x;
    const Index* lengths;
    Real scale;
    int live;
    Held xs;  // negated if the scale is negative

    DEVICE void load(const Share& share) {
        share.load(x, xs);
        live = live_count(share, lengths);
#pragma unroll
        for (int j = 0; j < HELD; ++j) xs[j] = j >= live ? -infinity() : scale < 0 ? -xs[j] : xs[j];
    }
    DEVICE Partition nothing() { return {0, -infinity(), fabs(scale)}; }
    DEVICE Partition measure(const Share&) {
        Real peak = -infinity(), sum = 0;
#pragma unroll
        for (int j = 0; j < HELD; ++j) peak = greater(peak, xs[j]);
        const Real shift = peak == -infinity() ? 0 : peak;
#pragma unroll
        for (int j = 0; j < HELD; ++j) sum += exp((xs[j] - shift) * fabs(scale));
        return {sum, peak, fabs(scale)};
    }
};

struct NormalizedExp : Partitioning {
    static constexpr bool WRITES = true;
    bool logarithm;
    T* out;
    Real peak, norm;

    DEVICE void settle(Partition whole, Index, bool) {
        peak = whole.peak;
        norm = logarithm ? log(whole.sum) : 1 / whole.sum;
    }
    DEVICE void write(const Share& share) {
        share.store(out, [&](int j) -> Real {
            const Real shifted = (xs[j] - peak) * fabs(scale);
            return j >= live ? 0 : logarithm ? shifted - norm : exp(shifted) * norm;
        });
    }
};

SLICE_KERNEL normalized_exp(Slices slices, Partial* partials, const T* x, const Index* lengths,
                            Real scale, Index logarithm, T* out) {
    const NormalizedExp task{{x, lengths, scale}, logarithm != 0, out};
    for_slices(task, slices, partials, aligned(x, out));
}

struct LogProbability : Partitioning {
    static constexpr bool WRITES = false;
    const Slices& slices;
    const Real* labels;
    Index* picks;
    Real *peaks, *log_sums, *out;

    DEVICE void settle(Partition whole, Index slice, bool leader) {
        if (!leader) return;
        const Index pick = labels[slice] > 0 ? lesser<Real>(labels[slice], slices.length - 1) : 0;
        const Real log_sum = log(whole.sum);
        picks[slice] = pick, peaks[slice] = whole.peak, log_sums[slice] = log_sum;
        out[slice] = widen(x[slices.start_of(slice) + pick * slices.inner]) - whole.peak - log_sum;
    }
};

SLICE_KERNEL log_probabilities(Slices slices, Partial* partials, const T* x, const Real* labels,
                               Index* picks, Real* peaks, Real* log_sums, Real* out) {
    const LogProbability task{{x, nullptr, 1}, slices, labels, picks, peaks, log_sums, out};
    for_slices(task, slices, partials, aligned(x));
}

struct NormalizedExpGradient {
    static constexpr bool MEASURES = true, WRITES = true;
    typedef Total State;
    const T *dy, *y;
    const Index* lengths;
    Real scale;
    bool logarithm;
    T* out;
    Real total;
    Held dys, ys;

    DEVICE void load(const Share& share) {
        share.load(y, ys);
        share.load(dy, dys);
        const int live = live_count(share, lengths);
#pragma unroll
        for (int j = 0; j < HELD; ++j) dys[j] = j < live ? dys[j] : 0;
    }
    DEVICE Total nothing() { return {0}; }
    DEVICE Total measure(const Share&) {
        Real sum = 0;
#pragma unroll
        for (int j = 0; j < HELD; ++j) sum += logarithm ? dys[j] : dys[j] * ys[j];
        return {sum};
    }
    DEVICE void settle(Total whole, Index, bool) { total = whole.value; }
    DEVICE void write(const Share& share) {
        share.store(out, [&](int j) {
            return scale * (logarithm ? dys[j] - exp(ys[j]) * total : ys[j] * (dys[j] - total));
        });
    }
};

SLICE_KERNEL normalized_exp_gradient(Slices slices, Partial* partials, const T* dy, const T* y,
                                     const Index* lengths, Real scale, Index logarithm, T* out) {
    const NormalizedExpGradient task{dy, y, lengths, scale, logarithm != 0, out};
    for_slices(task, slices, partials, aligned(dy, y, out));
}

struct PickedGradient {
    static constexpr bool MEASURES = false, WRITES = true;
    const T* x;
    const Index* picks;
    const Real *heads, *peaks, *log_sums;
    T* out;
    Index pick;
    Real head, peak, log_sum;
    Held xs;

    DEVICE void load(const Share& share) { share.load(x, xs); }
    DEVICE void settle(Index slice) {
        pick = picks[slice], head = heads[slice], peak = peaks[slice], log_sum = log_sums[slice];
    }
    DEVICE void write(const Share& share) {
        share.store(out, [&](int j) {
            return ((share.position(j) == pick) - exp(xs[j] - peak - log_sum)) * head;
        });
    }
};

SLICE_KERNEL picked_gradient(Slices slices, Partial* partials, const T* x, const Index* picks,
                             const Real* heads, const Real* peaks, const Real* log_sums, T* out) {
    const PickedGradient task{x, picks, heads, peaks, log_sums, out};
    for_slices(task, slices, partials, aligned(x, out));
}
