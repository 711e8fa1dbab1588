// Local response normalisation of an array seen as (outer, channels, inner).
//
// A thread takes a run of channels in one column, and holds it in registers with its margins.
// Where a step leaves the range in which that is accurate, it starts over with scaled doubles.

#include "common.cuh"

#ifndef REACH
#define REACH 2  // neighbours on each side
#endif
constexpr int RUN = IS_DOUBLE ? 8 : 16;

struct Window {
    double weight, beta, knorm;
};

// The channels of one column, of which a thread's run begins at `first`.
struct Column {
    Index start, channels, inner, first;

    DEVICE Column(Index thread, Index channels, Index inner) : channels(channels), inner(inner) {
        const Index runs = (channels + RUN - 1) / RUN, run = thread / inner, slab = run / runs;
        start = slab * channels * inner + (thread - run * inner);
        first = (run - slab * runs) * RUN;
    }
    DEVICE bool has(Index channel) const { return 0 <= channel && channel < channels; }
    DEVICE Index offset(Index channel) const { return start + channel * inner; }
    DEVICE Real read(const T* array, Index channel) const {
        return widen(has(channel) ? array[offset(channel)] : T());
    }
    // Read the run with `MARGIN` channels on each side.
    template <int MARGIN> DEVICE void load(const T* array, Real (&held)[RUN + 2 * MARGIN]) const {
        const int low = first ? 0 : MARGIN;
        const int high = lesser<Index>(channels - first, 2 * RUN) + MARGIN;
        static_assert(MARGIN <= RUN, "only the first run may reach before the first channel");
        const T* at = array + offset(first - MARGIN);
#pragma unroll
        for (int j = 0; j < RUN + 2 * MARGIN; ++j, at += inner)
            held[j] = widen(low <= j && j < high ? *at : T());
    }
    DEVICE int count() const { return lesser<Index>(channels - first, RUN); }
    DEVICE void store(T* array, const Real (&held)[RUN]) const {
        T* at = array + offset(first);
#pragma unroll
        for (int j = 0; j < RUN; ++j, at += inner)
            if (j < count()) put(*at, held[j]);
    }
};

// The base of a channel's window is `scale * scale * base`.
struct Scaled {
    double scale, base, beta;

    DEVICE Scaled(const Column& column, const T* x, Index channel, Window w) : beta(w.beta) {
        scale = 1, base = w.knorm;
        if (w.weight == 0) return;
        int exponent = exponent_near(sqrt(w.knorm) / sqrt(w.weight));
        for (int j = -REACH; j <= REACH; ++j)
            exponent = greater(exponent, exponent_near((double)column.read(x, channel + j)));
        scale = two_to<double>(exponent);
        double total = 0;
        for (int j = -REACH; j <= REACH; ++j) {
            const double entry = column.read(x, channel + j) / scale;
            total += entry * entry;
        }
        base = w.knorm / scale / scale + w.weight * total;
    }
    DEVICE double shrink(double value) const {
        const double half = pow(scale, -beta);
        return value * half * pow(base, -beta) * half;
    }
};

__device__ __noinline__ void forward_scaled(Column column, const T* x, Window w, T* out) {
    for (Index at = column.first; at < column.first + column.count(); ++at)
        put(out[column.offset(at)], Scaled(column, x, at, w).shrink(column.read(x, at)));
}

__device__ __noinline__ void backward_scaled(Column column, const T* dy, const T* x, Window w,
                                             T* out) {
    for (Index at = column.first; at < column.first + column.count(); ++at) {
        double dx = 0;
#pragma unroll 1
        for (Index other = at - REACH; other <= at + REACH; ++other) {
            if (!column.has(other)) continue;
            const Scaled s(column, x, other, w);
            const double direct = s.shrink(column.read(dy, other));
            const double pull = direct * (column.read(x, other) / s.scale) / s.base;
            dx -= column.read(x, at) / s.scale * (pull * (2 * w.beta * w.weight));
            if (other == at) dx += direct;
        }
        put(out[column.offset(at)], dx);
    }
}

// The plain formula, for bases between `1 / bound` and `bound`.
struct Plain {
    Real weight, beta, knorm, bound;

    DEVICE Real base(const Real* window) const {
        Real total = 0;
#pragma unroll
        for (int j = 0; j <= 2 * REACH; ++j) total += window[j] * window[j];
        return knorm + weight * total;
    }
    DEVICE bool suits(Real base) const { return base < bound && base * bound > 1; }
    DEVICE Real factor(Real base) const { return exp2(-beta * log2(base)); }
};

KERNEL lrn(const T* x, Index threads, Index channels, Index inner, Window window, Real weight,
           Real beta, Real knorm, Real bound, T* out) {
    if (thread_number() >= threads) return;
    const Column column(thread_number(), channels, inner);
    const Plain plain{weight, beta, knorm, bound};
    Real xs[RUN + 2 * REACH], ys[RUN];
    column.load<REACH>(x, xs);
    bool accurate = true;
#pragma unroll
    for (int j = 0; j < RUN; ++j) {
        const Real base = plain.base(xs + j);
        accurate &= plain.suits(base) || j >= column.count();
        ys[j] = xs[j + REACH] * plain.factor(base);
    }
    if (accurate) column.store(out, ys);
    else forward_scaled(column, x, window, out);
}

KERNEL lrn_gradient(const T* dy, const T* x, Index threads, Index channels, Index inner,
                    Window window, Real weight, Real beta, Real knorm, Real bound, T* out) {
    if (thread_number() >= threads) return;
    const Column column(thread_number(), channels, inner);
    const Plain plain{weight, beta, knorm, bound};
    const Real strength = 2 * beta * weight;
    Real xs[RUN + 4 * REACH], direct[RUN + 2 * REACH], pulls[RUN + 2 * REACH], dxs[RUN];
    column.load<2 * REACH>(x, xs);
    column.load<REACH>(dy, direct);
    bool accurate = true;
#pragma unroll
    for (int j = 0; j < RUN + 2 * REACH; ++j) {
        const Real base = column.has(column.first - REACH + j) ? plain.base(xs + j) : 1;
        accurate &= plain.suits(base);
        direct[j] *= plain.factor(base);
        pulls[j] = direct[j] * (xs[j + REACH] * strength / base);
    }
#pragma unroll
    for (int j = 0; j < RUN; ++j) {
        Real pull = 0;
#pragma unroll
        for (int k = 0; k <= 2 * REACH; ++k) pull += pulls[j + k];
        dxs[j] = direct[j + REACH] - xs[j + 2 * REACH] * pull;
        accurate &= fabs(dxs[j]) < infinity();
    }
    if (accurate) column.store(out, dxs);
    else backward_scaled(column, dy, x, window, out);
}
