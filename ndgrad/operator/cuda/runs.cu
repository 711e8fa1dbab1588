// Loops over runs of entries, as `kernels/runs.py` describes them. Sums of runs are in `rows.cu`.

#include "common.cuh"

// One of 2 ** `lane_bits` threads that share one column of one run.
struct Lane {
    Index cell, column, width, first = 0, end = 0;
    int lanes;
    bool leads;

    DEVICE Lane(const Index* starts, Index runs, Index width, Index lane_bits)
        : cell(thread_number() >> lane_bits), width(width), lanes(1 << lane_bits) {
        const Index run = cell / width, lane = threadIdx.x & (lanes - 1);
        column = cell - run * width, leads = run < runs && lane == 0;
        if (run < runs) first = starts[run] + lane, end = starts[run + 1];
    }
    // Call `visit` with each of this thread's entries, and the offset of what that picks.
    template <class Visit> DEVICE void each(const Index* picks, Visit visit) const {
        for (Index entry = first; entry < end; entry += lanes)
            visit(entry, picks[entry] * width + column);
    }
    template <class Term> DEVICE Real sum(const Index* picks, Term term) const {
        Total total{0};
        each(picks, [&](Index, Index at) { total.value += term(at); });
        return merge_lanes(total, 1, lanes).value;
    }
};

// The largest value, which NaN is, and the first entry that has it. Without entries, 0 and -1.
struct Peak {
    Index entry;
    Real value;
};

DEVICE Peak merge(Peak a, Peak b) {
    if (a.entry < 0 || b.entry < 0) return a.entry < 0 ? b : a;
    const bool a_nan = a.value != a.value, b_nan = b.value != b.value;
    if (a.value == b.value || (a_nan && b_nan)) return a.entry < b.entry ? a : b;
    return a_nan || a.value > b.value ? a : b;
}

DEVICE Peak peak_of(const Lane& lane, const T* x, const Index* picks) {
    Peak peak{-1, 0};
    lane.each(picks, [&](Index entry, Index at) { peak = merge(peak, {entry, widen(x[at])}); });
    return merge_lanes(peak, 1, lane.lanes);
}

KERNEL run_maxima(const Index* picks, const Index* starts, Index runs, Index width, Index lane_bits,
                  const T* x, T* values, Index* winners) {
    const Lane lane(starts, runs, width, lane_bits);
    const Peak peak = peak_of(lane, x, picks);
    if (lane.leads) put(values[lane.cell], peak.value), winners[lane.cell] = peak.entry;
}

KERNEL run_softmax(const Index* picks, const Index* starts, Index runs, Index width,
                   Index lane_bits, const T* x, T* y) {
    const Lane lane(starts, runs, width, lane_bits);
    const Real peak = peak_of(lane, x, picks).value;
    auto power = [&](Index at) { return exp(widen(x[at]) - peak); };
    const Real total = lane.sum(picks, power);
    lane.each(picks, [&](Index, Index at) { put(y[at], power(at) / total); });
}

KERNEL run_softmax_gradient(const Index* picks, const Index* starts, Index runs, Index width,
                            Index lane_bits, const T* dy, const T* y, T* dx) {
    const Lane lane(starts, runs, width, lane_bits);
    const Real total = lane.sum(picks, [&](Index at) { return widen(dy[at]) * widen(y[at]); });
    lane.each(picks, [&](Index, Index at) { put(dx[at], widen(y[at]) * (widen(dy[at]) - total)); });
}

// 2 ** `lane_bits` threads share one head of one entry, whose run is `owners[entry]`.
KERNEL run_products(const T* x, const T* rows, const Index* picks, const Index* owners,
                    Index entries, Index heads, Index width, Index lane_bits, T* out) {
    const int lanes = 1 << lane_bits, lane = threadIdx.x & (lanes - 1);
    const Index cell = thread_number() >> lane_bits, entry = cell / heads;
    Total total{0};
    if (entry < entries) {
        const Index head = cell - entry * heads;
        x += (owners[entry] * heads + head) * width, rows += (picks[entry] * heads + head) * width;
#pragma unroll 4
        for (Index at = lane; at < width; at += lanes) total.value += widen(x[at]) * widen(rows[at]);
    }
    total = merge_lanes(total, 1, lanes);
    if (entry < entries && lane == 0) put(out[cell], total.value);
}
