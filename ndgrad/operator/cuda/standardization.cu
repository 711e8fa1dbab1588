// LayerNorm. As in `nn/standardization.py`, statistics are taken in doubles, of the halved
// differences to the first entry of each slice. These neither overflow nor lose a small spread.

#include "slices.cuh"

// Sums over a slice of the differences d / 2 ** exponent, and of the heads h = dy * gamma.
struct Moments {
    double d, dd, h, hd;
    int exponent;
};

DEVICE Moments merge(Moments a, Moments b) {
    const int exponent = greater(a.exponent, b.exponent);
    const double p = IS_DOUBLE ? two_to(a.exponent - exponent) : 1;
    const double q = IS_DOUBLE ? two_to(b.exponent - exponent) : 1;
    return {a.d * p + b.d * q, a.dd * p * p + b.dd * q * q, a.h + b.h, a.hd * p + b.hd * q,
            exponent};
}

// What turns the entries of one slice into standard scores.
struct Scoring {
    double pivot, shrink, offset, inverse;

    DEVICE double difference(Real x) const {
        return IS_DOUBLE ? (0.5 * x - pivot) * shrink : 0.5 * x - pivot;
    }
    DEVICE double score(Real x) const { return (difference(x) - offset) * inverse; }
};

template <bool GRADIENT> struct Standardizing {
    static constexpr bool MEASURES = true, WRITES = true;
    typedef Moments State;
    const T* x;
    double length, floor;  // `floor` is half the root of eps
    Scoring scoring;
    Held xs, heads;

    DEVICE Standardizing(const T* x, const Slices& slices, double floor)
        : x(x), length(slices.length), floor(floor) {
        const Index slice = slices.mine();
        scoring.pivot = slice < slices.count ? 0.5 * widen(x[slices.start_of(slice)]) : 0;
    }
    DEVICE Moments nothing() { return {0, 0, 0, 0, IS_DOUBLE ? exponent_near(floor) : 0}; }
    DEVICE Moments measure(const Share& share) {
        Moments m = nothing();
#pragma unroll
        for (int j = 0; j < HELD; ++j)
            if (IS_DOUBLE && j < share.count)
                m.exponent = greater(m.exponent, exponent_near(0.5 * xs[j] - scoring.pivot));
        scoring.shrink = two_to(-m.exponent);
#pragma unroll
        for (int j = 0; j < HELD; ++j) {
            const double d = j < share.count ? scoring.difference(xs[j]) : 0;
            m.d += d, m.dd += d * d;
            if (GRADIENT) m.h += heads[j], m.hd += heads[j] * d;
        }
        return m;
    }
    // Gives the scaled variance.
    DEVICE double settle_scoring(Moments m) {
        scoring.shrink = two_to(-m.exponent);
        scoring.offset = m.d / length;
        const double variance = greater(m.dd / length - scoring.offset * scoring.offset, 0.0);
        const double least = floor * scoring.shrink;
        scoring.inverse = rsqrt(variance + least * least);
        return variance;
    }
};

struct Standardize : Standardizing<false> {
    const Real *gamma, *beta;
    double *means, *deviations;
    T* out;

    DEVICE void load(const Share& share) { share.load(x, xs); }
    DEVICE void settle(Moments m, Index slice, bool leader) {
        const double variance = settle_scoring(m), scale = two_to(m.exponent);
        if (!leader) return;
        means[slice] = (scoring.pivot + scoring.offset * scale) * 2;
        deviations[slice] = sqrt(variance) * scale * 2;
    }
    DEVICE void write(const Share& share) {
        Held gammas, betas;
        share.along().load(gamma, gammas);
        share.along().load(beta, betas);
        share.store(out, [&](int j) { return (Real)scoring.score(xs[j]) * gammas[j] + betas[j]; });
    }
};

LARGE_SLICE_KERNEL standardize(
    Slices slices, Partial* partials, const T* x, const Real* gamma, const Real* beta,
    double floor, double* means, double* deviations, T* out) {
    const Standardize task{{x, slices, floor}, gamma, beta, means, deviations, out};
    for_slices(task, slices, partials, aligned(x, gamma, beta, out));
}

struct StandardizeGradient : Standardizing<true> {
    const T* dy;
    const Real* gamma;
    Scoring* scorings;
    T* out;
    double level, tilt;

    DEVICE void load(const Share& share) {
        Held gammas;
        share.load(x, xs);
        share.load(dy, heads);
        share.along().load(gamma, gammas);
#pragma unroll
        for (int j = 0; j < HELD; ++j) heads[j] *= gammas[j];
    }
    DEVICE void settle(Moments m, Index slice, bool leader) {
        settle_scoring(m);
        level = m.h / length;
        tilt = (m.hd / length - scoring.offset * level) * scoring.inverse + (level - level);
        if (scorings && leader) scorings[slice] = scoring;
    }
    DEVICE void write(const Share& share) {
        if (!out) return;
        share.store(out, [&](int j) {
            const double dx = (heads[j] - level - scoring.score(xs[j]) * tilt) * scoring.inverse;
            return dx * (0.5 * scoring.shrink);
        });
    }
};

// Writes the data's gradient, and the `scorings` that the parameters' need. Either may be null.
LARGE_SLICE_KERNEL standardize_gradient(
    Slices slices, Partial* partials, const T* x, const T* dy, const Real* gamma, double floor,
    Scoring* scorings, T* out) {
    const StandardizeGradient task{{x, slices, floor}, dy, gamma, scorings, out};
    for_slices(task, slices, partials, aligned(x, dy, gamma, out));
}

struct Pulls {
    double gamma, beta;
};

DEVICE Pulls merge(Pulls a, Pulls b) { return {a.gamma + b.gamma, a.beta + b.beta}; }

// Here a slice runs along the outer axis, across the slices that were standardised.
struct ParameterGradients {
    static constexpr bool MEASURES = true, WRITES = false;
    typedef Pulls State;
    const T *x, *dy;
    const Scoring* scorings;
    Index inner;
    double *dgamma, *dbeta;
    Held xs, dys;

    DEVICE void load(const Share& share) { share.load(x, xs), share.load(dy, dys); }
    DEVICE Pulls nothing() { return {0, 0}; }
    DEVICE Pulls measure(const Share& share) {
        const Scoring* column = scorings + share.slice % inner;
        Pulls pulls = nothing();
#pragma unroll
        for (int j = 0; j < HELD; ++j) {
            if (j >= share.count) continue;
            pulls.gamma += dys[j] * column[share.position(j) * inner].score(xs[j]);
            pulls.beta += dys[j];
        }
        return pulls;
    }
    DEVICE void settle(Pulls pulls, Index slice, bool leader) {
        if (leader) dgamma[slice] = pulls.gamma, dbeta[slice] = pulls.beta;
    }
};

LARGE_SLICE_KERNEL parameter_gradients(
    Slices slices, Partial* partials, const T* x, const T* dy, const Scoring* scorings,
    Index inner, double* dgamma, double* dbeta) {
    const ParameterGradients task{x, dy, scorings, inner, dgamma, dbeta};
    for_slices(task, slices, partials, aligned(x, dy));
}
