// Sums of segments of a list of rows, in a fixed order. They make the gradient of an embedding,
// and the product of a CSR matrix and a dense one.
//
// Segment `s` is the terms from `starts[s]` to `starts[s + 1]`. One popular id makes a very long
// segment, so every aligned run of terms that lies within a segment is first summed on its own.

#include "common.cuh"

constexpr int RUN = 64;

// Term `i` is the row `order[i]`, times `weights[i]` if there are weights.
struct Terms {
    const T *rows, *weights;
    const Index* order;
    Index width;

    DEVICE double sum(Index begin, Index end, Index column) const {
        double total = 0;
#pragma unroll 4
        for (Index i = begin; i < end; ++i) {
            const double entry = widen(rows[order[i] * width + column]);
            total += weights ? entry * widen(weights[i]) : entry;
        }
        return total;
    }
};

KERNEL sum_runs(const T* rows, const T* weights, const Index* order, Index width,
                const Index* starts, Index segments, Index runs, double* run_sums) {
    const Index run = thread_number() / width, column = thread_number() - run * width;
    if (run >= runs) return;
    Index low = 0, high = segments;  // to find the first start after the run's first term
    while (low < high) {
        const Index middle = (low + high) / 2;
        if (starts[middle] > run * RUN) high = middle;
        else low = middle + 1;
    }
    if (starts[low] < (run + 1) * RUN) return;
    const Terms terms{rows, weights, order, width};
    run_sums[thread_number()] = terms.sum(run * RUN, (run + 1) * RUN, column);
}

KERNEL sum_segments(const T* rows, const T* weights, const Index* order, Index width,
                    const Index* starts, Index segments, const double* run_sums, T* out) {
    const Index segment = thread_number() / width, column = thread_number() - segment * width;
    if (segment >= segments) return;
    const Terms terms{rows, weights, order, width};
    const Index begin = starts[segment], end = starts[segment + 1];
    const Index first_run = (begin + RUN - 1) / RUN, end_run = greater(end / RUN, first_run);
    double total = terms.sum(begin, lesser(first_run * RUN, end), column);
#pragma unroll 8
    for (Index run = first_run; run < end_run; ++run) total += run_sums[run * width + column];
    put(out[thread_number()], total + terms.sum(end_run * RUN, end, column));
}
