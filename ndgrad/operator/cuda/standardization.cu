// The normalisation layers. As in `nn/standardization.py`, statistics are taken of the halved
// differences to the first entry of each slice. These neither overflow nor lose a small spread.
// Sums are kept about their own means, which float needs if that first entry is an outlier.

#include "slices.cuh"

// Whether a slice lies within one channel. Otherwise it runs across the channels: LayerNorm.
#ifndef IN_CHANNEL
#define IN_CHANNEL 0
#endif

// Of the differences d / 2 ** exponent: their count, mean and squares about the mean.
// Of the heads h: their sum, and that of their products with d less its mean.
struct Moments {
    Real count, mean, squares, h, hd;
    int exponent;
};

DEVICE Moments merge(Moments a, Moments b) {
    const int exponent = greater(a.exponent, b.exponent);
    const Real p = two_to(a.exponent - exponent), q = two_to(b.exponent - exponent);
    const Real count = a.count + b.count, each = 1 / greater<Real>(count, 1);
    const Real of_a = a.count * each, of_b = b.count * each, gap = b.mean * q - a.mean * p;
    return {count,
            a.mean * p * of_a + b.mean * q * of_b,
            a.squares * p * p + b.squares * q * q + gap * gap * a.count * of_b,
            a.h + b.h,
            a.hd * p + b.hd * q + gap * (b.h * of_a - a.h * of_b),
            exponent};
}

// What turns the entries of one slice into standard scores.
struct alignas(16) Scoring {
    Real pivot, shrink, offset, inverse;

    DEVICE Real difference(Real x) const { return (Real(0.5) * x - pivot) * shrink; }
    DEVICE Real score(Real x) const { return (difference(x) - offset) * inverse; }
};

template <bool GRADIENT> struct Standardizing {
    static constexpr bool MEASURES = true, WRITES = true;
    typedef Moments State;
    const T* x;
    Index channels;
    Real floor;  // half the root of eps
    Scoring scoring;
    Held xs, heads;

    DEVICE Standardizing(const T* x, const Slices& slices, Index channels, Real floor)
        : x(x), channels(channels), floor(floor) {
        const Index slice = slices.mine();
        scoring.pivot = slice < slices.count ? Real(0.5) * widen(x[slices.start_of(slice)]) : 0;
    }
    DEVICE Moments nothing() { return {0, 0, 0, 0, 0, exponent_near(floor)}; }
    DEVICE Moments measure(const Share& share) {
        Held ds;
        Real largest = floor, sum = 0;
#pragma unroll
        for (int j = 0; j < HELD; ++j) {
            ds[j] = j < share.count ? Real(0.5) * xs[j] - scoring.pivot : 0;
            largest = fmax(largest, fabs(ds[j]));
        }
        Moments m{(Real)share.count, 0, 0, 0, 0, exponent_near(largest)};
        const Real shrink = two_to(-m.exponent);
#pragma unroll
        for (int j = 0; j < HELD; ++j) sum += ds[j] * shrink;
        m.mean = sum / greater<Real>(m.count, 1);
#pragma unroll
        for (int j = 0; j < HELD; ++j) {
            const Real d = j < share.count ? ds[j] * shrink - m.mean : 0;
            m.squares += d * d;
            if (GRADIENT) m.h += heads[j], m.hd += heads[j] * d;
        }
        return m;
    }
    // Gives the scaled variance.
    DEVICE Real settle_scoring(Moments m) {
        scoring.shrink = two_to(-m.exponent), scoring.offset = m.mean;
        const Real variance = m.squares / m.count, least = floor * scoring.shrink;
        scoring.inverse = rsqrt(variance + least * least);
        return variance;
    }
};

struct Standardize : Standardizing<false> {
    const Real *gamma, *beta;
    Real *means, *deviations;
    T* out;
    Real gain, shift;

    DEVICE void load(const Share& share) { share.load(x, xs); }
    DEVICE void settle(Moments m, Index slice, bool leader) {
        const Real variance = settle_scoring(m), scale = two_to(m.exponent);
        if (IN_CHANNEL) gain = gamma[slice % channels], shift = beta[slice % channels];
        if (!leader) return;
        means[slice] = (scoring.pivot + scoring.offset * scale) * 2;
        deviations[slice] = sqrt(variance) * scale * 2;
    }
    DEVICE void write(const Share& share) {
        if (IN_CHANNEL)
            return share.store(out, [&](int j) { return scoring.score(xs[j]) * gain + shift; });
        Held gammas, betas;
        share.along().load(gamma, gammas);
        share.along().load(beta, betas);
        share.store(out, [&](int j) { return scoring.score(xs[j]) * gammas[j] + betas[j]; });
    }
};

LARGE_SLICE_KERNEL standardize(
    Slices slices, Partial* partials, const T* x, const Real* gamma, const Real* beta,
    Index channels, Real floor, Real* means, Real* deviations, T* out) {
    const Standardize task{{x, slices, channels, floor}, gamma, beta, means, deviations, out};
    for_slices(task, slices, partials, aligned(x, out) && (IN_CHANNEL || aligned(gamma, beta)));
}

struct StandardizeGradient : Standardizing<true> {
    const T* dy;
    const Real* gamma;
    Scoring* scorings;
    Real *dgamma, *dbeta;
    T* out;
    Real level, tilt, gain;

    DEVICE void load(const Share& share) {
        share.load(x, xs);
        share.load(dy, heads);
        if (IN_CHANNEL) return;
        Held gammas;
        share.along().load(gamma, gammas);
#pragma unroll
        for (int j = 0; j < HELD; ++j) heads[j] *= gammas[j];
    }
    // Adding `a - a` makes NaN of an infinity, as the other tiers do.
    DEVICE void settle(Moments m, Index slice, bool leader) {
        settle_scoring(m);
        const Real pull = m.hd * scoring.inverse + (m.h - m.h);
        level = m.h / m.count, tilt = pull / m.count;
        gain = IN_CHANNEL ? gamma[slice % channels] : 1;
        gain = (gain + (gain - gain)) * scoring.inverse * Real(0.5);
        if (scorings && leader) scorings[slice] = scoring;
        if (dgamma && leader) dgamma[slice] = pull, dbeta[slice] = m.h;
    }
    DEVICE void write(const Share& share) {
        if (!out) return;
        share.store(out, [&](int j) {
            return (heads[j] - level - scoring.score(xs[j]) * tilt) * gain * scoring.shrink;
        });
    }
};

// Writes the data's gradient. For the parameters' it writes each slice's own term `IN_CHANNEL`, and
// otherwise the `scorings` that the next kernel needs. What is not wanted is null.
LARGE_SLICE_KERNEL standardize_gradient(
    Slices slices, Partial* partials, const T* x, const T* dy, const Real* gamma, Index channels,
    Real floor, Real* scorings, Real* dgamma, Real* dbeta, T* out) {
    const StandardizeGradient task{
        {x, slices, channels, floor}, dy, gamma, (Scoring*)scorings, dgamma, dbeta, out};
    for_slices(task, slices, partials, aligned(x, dy, out) && (IN_CHANNEL || aligned(gamma)));
}

struct Pulls {
    Real gamma, beta;
};

DEVICE Pulls merge(Pulls a, Pulls b) { return {a.gamma + b.gamma, a.beta + b.beta}; }

// Here a slice runs along the outer axis, across the slices that were standardised.
struct ParameterGradients {
    static constexpr bool MEASURES = true, WRITES = false;
    typedef Pulls State;
    const T *x, *dy;
    const Scoring* scorings;
    Index inner;
    Real *dgamma, *dbeta;
    Held xs, dys;

    DEVICE void load(const Share& share) { share.load(x, xs), share.load(dy, dys); }
    DEVICE Pulls nothing() { return {0, 0}; }
    DEVICE Pulls measure(const Share& share) {
        const Scoring* column = scorings + share.slice % inner;
        Pulls pulls = nothing();
#pragma unroll
        for (int j = 0; j < HELD; ++j) {
            if (j >= share.count) continue;
            const Scoring scoring = column[share.position(j) * inner];
            pulls.gamma += dys[j] * scoring.score(xs[j]);
            pulls.beta += dys[j];
        }
        return pulls;
    }
    DEVICE void settle(Pulls pulls, Index slice, bool leader) {
        if (leader) dgamma[slice] = pulls.gamma, dbeta[slice] = pulls.beta;
    }
};

LARGE_SLICE_KERNEL parameter_gradients(
    Slices slices, Partial* partials, const T* x, const T* dy, const Real* scorings, Index inner,
    Real* dgamma, Real* dbeta) {
    const ParameterGradients task{x, dy, (const Scoring*)scorings, inner, dgamma, dbeta};
    for_slices(task, slices, partials, aligned(x, dy));
}

// With given statistics, for slices that each lie within a channel.
struct Rescale {
    static constexpr bool MEASURES = false, WRITES = true;
    const T* x;
    const Real *means, *scales, *betas;
    Index channels;
    T* out;
    Real half_mean, scale, beta;
    Held xs;

    DEVICE void load(const Share& share) { share.load(x, xs); }
    DEVICE void settle(Index slice) {
        const Index channel = slice % channels;
        half_mean = Real(0.5) * means[channel], scale = scales[channel], beta = betas[channel];
    }
    DEVICE void write(const Share& share) {
        share.store(out, [&](int j) { return (Real(0.5) * xs[j] - half_mean) * scale * 2 + beta; });
    }
};

SLICE_KERNEL rescale(Slices slices, Partial* partials, const T* x, const Real* means,
                     const Real* scales, const Real* betas, Index channels, T* out) {
    for_slices(Rescale{x, means, scales, betas, channels, out}, slices, partials, aligned(x, out));
}
