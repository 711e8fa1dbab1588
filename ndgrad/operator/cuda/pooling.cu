// Pooling of volumes, (outer, depth, height, width, inner). See `spatial/pools.py`.
// A thread makes one entry of the result, so no sum depends on the order of threads.

#include "windows.cuh"

// A box of positions: from `low` up to `high` on each axis.
struct Box {
    int low[3], high[3];

    // Call `visit` with the number of each position, counted through `sizes`.
    template <class Visit> DEVICE void each(const int (&sizes)[3], Visit visit) const {
        for (int d = low[0]; d < high[0]; ++d)
            for (int h = low[1]; h < high[1]; ++h)
                for (int w = low[2]; w < high[2]; ++w) visit((d * sizes[1] + h) * sizes[2] + w);
    }
};

// Where this thread's entry is, in volumes of the given sizes.
struct Entry {
    Index outer;
    int place, at[3], channel, inner;

    DEVICE Entry(const int (&sizes)[3], int inner) : inner(inner) {
        const Index position = inner == 1 ? thread_number() : thread_number() / inner;
        channel = thread_number() - position * inner;
        outer = position / volume(sizes);
        place = position - outer * volume(sizes);
        locate(place, sizes, at);
    }
    // The offset of another place with the same outer and channel, in volumes of `sizes`.
    DEVICE Index offset(const int (&sizes)[3], int other) const {
        return (outer * volume(sizes) + other) * inner + channel;
    }
    // The entries that this window holds.
    DEVICE Box held(const Windows& w) const {
        Box box;
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            const int first = at[axis] * w.stride[axis] - w.before[axis];
            box.low[axis] = greater(first, 0);
            box.high[axis] = lesser(first + w.size[axis], w.extent[axis]);
        }
        return box;
    }
    // The windows that hold this entry.
    DEVICE Box holders(const Windows& w) const {
        Box box;
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            const int padded = at[axis] + w.before[axis], past = padded - w.size[axis];
            box.low[axis] = past < 0 ? 0 : past / w.stride[axis] + 1;
            box.high[axis] = lesser(padded / w.stride[axis] + 1, w.count[axis]);
        }
        return box;
    }
};

KERNEL max_pool(Index size, Windows w, const T* x, int* places, T* out) {
    if (thread_number() >= size) return;
    const Entry window(w.count, w.inner);
    Real best = 0;
    int winner = -1;
    window.held(w).each(w.extent, [&](int place) {
        const Real entry = widen(x[window.offset(w.extent, place)]);
        if (winner < 0 || entry > best || (entry != entry && best == best))
            best = entry, winner = place;
    });
    put(out[thread_number()], best);
    if (places) places[thread_number()] = winner;
}

KERNEL max_pool_gradient(Index size, Windows w, const T* dy, const int* places, T* out) {
    if (thread_number() >= size) return;
    const Entry entry(w.extent, w.inner);
    Real sum = 0;
    entry.holders(w).each(w.count, [&](int window) {
        const Index at = entry.offset(w.count, window);
        if (places[at] == entry.place) sum += widen(dy[at]);
    });
    put(out[thread_number()], sum);
}

// The same into zeros, with a thread for each window, where windows do not overlap.
KERNEL max_pool_scatter(Index size, Windows w, const T* dy, const int* places, T* out) {
    if (thread_number() >= size) return;
    const int place = places[thread_number()];
    if (place >= 0) out[Entry(w.count, w.inner).offset(w.extent, place)] = dy[thread_number()];
}

KERNEL sum_pool(Index size, Windows w, const T* x, const Real* divisors, T* out) {
    if (thread_number() >= size) return;
    const Entry window(w.count, w.inner);
    Real sum = 0;
    window.held(w).each(w.extent, [&](int at) { sum += widen(x[window.offset(w.extent, at)]); });
    put(out[thread_number()], sum / divisors[window.place]);
}

KERNEL sum_pool_gradient(Index size, Windows w, const T* dy, const Real* divisors, T* out) {
    if (thread_number() >= size) return;
    const Entry entry(w.extent, w.inner);
    Real sum = 0;
    entry.holders(w).each(w.count, [&](int window) {
        sum += widen(dy[entry.offset(w.count, window)]) / divisors[window];
    });
    put(out[thread_number()], sum);
}
