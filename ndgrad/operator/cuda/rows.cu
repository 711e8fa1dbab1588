// Sums of segments of a list of rows, in a fixed order. They make the gradient of an embedding,
// and the product of a CSR matrix and a dense one.
//
// Segment `s` is the terms from `starts[s]` to `starts[s + 1]`. One popular id makes a very long
// segment, so every aligned run of terms that lies within a segment is first summed on its own.

#include "common.cuh"

constexpr int RUN = 64;

// Term `i` is the row `order[i]`, which has `width` columns for each of its heads. If there are
// weights, each head of each term has one. A thread adds up one pack of one head's columns, for the
// segment or run that is its `item`.
struct Terms {
    const T* rows;
    const Real* weights;
    const Index* order;
    Index heads, width, item, head, column;
    int count;
    Real sums[PACK] = {};

    DEVICE Terms(const T* rows, const Real* weights, const Index* order, Index heads, Index width)
        : rows(rows), weights(weights), order(order), heads(heads), width(width) {
        const Index packs = (width + PACK - 1) / PACK, place = thread_number() / packs;
        const Index first = (thread_number() - place * packs) * PACK;
        item = place / heads, head = place - item * heads, column = head * width + first;
        count = lesser<Index>(width - first, PACK);
    }
    DEVICE Index offset(Index row) const { return row * heads * width + column; }
    template <bool PACKED> DEVICE void add(Index begin, Index end) {
#pragma unroll 4
        for (Index i = begin; i < end; ++i) {
            const T* at = rows + offset(order[i]);
            const Real weight = weights ? weights[i * heads + head] : 1;
            Pack<T> pack = {};
            if (PACKED) pack = *(const Pack<T>*)at;
#pragma unroll
            for (int j = 0; j < PACK; ++j) {
                if (!PACKED && j < count) pack.entries[j] = at[j];
                sums[j] += widen(pack.entries[j]) * weight;
            }
        }
    }
    DEVICE void add(Index begin, Index end) {
        if (width % PACK == 0 && aligned(rows)) add<true>(begin, end);
        else add<false>(begin, end);
    }
    template <class Entry> DEVICE void store(Entry* out) const {
#pragma unroll
        for (int j = 0; j < PACK; ++j)
            if (j < count) put(out[offset(item) + j], sums[j]);
    }
};

KERNEL sum_runs(const T* rows, const Real* weights, const Index* order, Index heads, Index width,
                const Index* starts, Index segments, Index runs, Real* run_sums) {
    Terms terms(rows, weights, order, heads, width);
    const Index run = terms.item;
    if (run >= runs) return;
    Index low = 0, high = segments;  // to find the first start after the run's first term
    while (low < high) {
        const Index middle = (low + high) / 2;
        if (starts[middle] > run * RUN) high = middle;
        else low = middle + 1;
    }
    if (starts[low] < (run + 1) * RUN) return;
    terms.add(run * RUN, (run + 1) * RUN);
    terms.store(run_sums);
}

KERNEL sum_segments(const T* rows, const Real* weights, const Index* order, Index heads,
                    Index width, const Index* starts, Index segments, const Real* run_sums,
                    T* out) {
    Terms terms(rows, weights, order, heads, width);
    if (terms.item >= segments) return;
    const Index begin = starts[terms.item], end = starts[terms.item + 1];
    const Index first_run = (begin + RUN - 1) / RUN, end_run = end / RUN;
    if (first_run < end_run) {
#pragma unroll 4
        for (Index run = first_run; run < end_run; ++run) {
#pragma unroll
            for (int j = 0; j < PACK; ++j)
                if (j < terms.count) terms.sums[j] += run_sums[terms.offset(run) + j];
        }
        terms.add(end_run * RUN, end);
    }
    terms.add(begin, first_run < end_run ? first_run * RUN : end);
    terms.store(out);
}
