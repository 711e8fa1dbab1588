// Convolution of images, (batch, channels, *extent). See `spatial/correlation.py`.
//
// Most are matrix products, with the taps unfolded as (channels, *size, batch, *count). Those whose
// filters each read one channel would waste that, and are computed directly.
// A thread makes one entry of the result, so no sum depends on the order of threads.

#include "windows.cuh"

#ifndef WIDTH
#define WIDTH 3  // taps along the last axis, whose loop is unrolled
#endif

// This thread's place in (outer, inner, *sizes), which has under 2 ** 31 entries.
struct Entry {
    unsigned outer, inner, place;
    int at[3];

    DEVICE Entry(Index inners, const int (&sizes)[3]) {
        const unsigned plane = (unsigned)thread_number() / volume(sizes);
        place = (unsigned)thread_number() - plane * volume(sizes);
        outer = plane / (unsigned)inners, inner = plane - outer * (unsigned)inners;
        locate(place, sizes, at);
    }
};

// The coordinate of the entry that a window's tap meets, or -1 in the padding.
DEVICE int met(const Windows& w, int axis, int window, int tap) {
    const int at = window * w.stride[axis] + tap * w.dilate[axis] - w.before[axis];
    return (unsigned)at < (unsigned)w.extent[axis] ? at : -1;
}

// The coordinate of the window whose tap meets an entry, or -1 if there is none.
DEVICE int meeting(const Windows& w, int axis, int at, int tap) {
    const int moved = at + w.before[axis] - tap * w.dilate[axis], stride = w.stride[axis];
    const int window = stride <= 2 ? moved >> (stride - 1) : moved / stride;
    return (unsigned)window < (unsigned)w.count[axis] && window * stride == moved ? window : -1;
}

// Call `visit(tap, place)` for each tap: with the entry that it meets from the window `at` or, in
// `REVERSE`, with the window from which it meets the entry `at`. A missing place is -1.
template <bool REVERSE, class Visit>
DEVICE void each_tap(const Windows& w, const int (&at)[3], Visit visit) {
    const int(&sizes)[3] = REVERSE ? w.count : w.extent;
    auto find = [&](int axis, int tap) { return (REVERSE ? meeting : met)(w, axis, at[axis], tap); };
    for (int i = 0, tap = 0; i < w.size[0]; ++i) {
        const int d = find(0, i);
        for (int j = 0; j < w.size[1]; ++j, tap += WIDTH) {
            const int h = find(1, j), row = (d * sizes[1] + h) * sizes[2];
            if (REVERSE && (d | h) < 0) continue;
#pragma unroll 8
            for (int k = 0; k < WIDTH; ++k) {
                const int column = find(2, k);
                visit(tap + k, (d | h | column) < 0 ? -1 : row + column);
            }
        }
    }
}

// A thread for each window of each channel of each image.
KERNEL unfold(Index size, Windows w, Index batch, Index channels, const T* __restrict__ x,
              T* __restrict__ taps) {
    if (thread_number() >= size) return;
    const Entry window(batch, w.count);
    const Index channel = window.outer, image = window.inner, row = batch * volume(w.count);
    x += (image * channels + channel) * volume(w.extent);
    taps += channel * volume(w.size) * row + image * volume(w.count) + window.place;
    each_tap<false>(w, window.at, [&](int tap, int place) {
        taps[tap * row] = place < 0 ? T() : x[place];
    });
}

// The reverse, with a thread for each entry of the images.
KERNEL fold(Index size, Windows w, Index batch, Index channels, const T* taps, Index add, T* x) {
    if (thread_number() >= size) return;
    const Entry entry(channels, w.extent);
    const Index image = entry.outer, channel = entry.inner, row = batch * volume(w.count);
    taps += channel * volume(w.size) * row + image * volume(w.count);
    Real sum = add ? widen(x[thread_number()]) : 0;
    each_tap<true>(w, entry.at, [&](int tap, int place) {
        sum += widen(place < 0 ? T() : taps[tap * row + place]);
    });
    put(x[thread_number()], sum);
}

// In these, each channel has `multiplier` filters of its own.

KERNEL depthwise_responses(Index size, Windows w, Index channels, Index multiplier, const T* x,
                           const T* weight, T* y) {
    if (thread_number() >= size) return;
    const Entry window(channels * multiplier, w.count);
    const unsigned filter = window.inner;
    x += (window.outer * channels + filter / (unsigned)multiplier) * volume(w.extent);
    weight += (Index)filter * volume(w.size);
    Real sum = 0;
    each_tap<false>(w, window.at, [&](int tap, int place) {
        sum += widen(weight[tap]) * widen(place < 0 ? T() : x[place]);
    });
    put(y[thread_number()], sum);
}

KERNEL depthwise_images(Index size, Windows w, Index channels, Index multiplier, const T* y,
                        const T* weight, T* x) {
    if (thread_number() >= size) return;
    const Entry entry(channels, w.extent);
    y += (entry.outer * channels + entry.inner) * multiplier * volume(w.count);
    weight += entry.inner * multiplier * volume(w.size);
    Real sum = 0;
    for (int k = 0; k < multiplier; ++k, y += volume(w.count), weight += volume(w.size))
        each_tap<true>(w, entry.at, [&](int tap, int place) {
            sum += place < 0 ? 0 : widen(weight[tap]) * widen(y[place]);
        });
    put(x[thread_number()], sum);
}

// A block sums one row of one filter's taps, over its part of the batch's windows.
KERNEL depthwise_weights(Index batch, Windows w, Index channels, Index multiplier, const T* x,
                         const T* y, Real* parts) {
    const int rows = w.size[0] * w.size[1], filter = blockIdx.x / rows, row = blockIdx.x % rows;
    const int i = row / w.size[1], j = row % w.size[1], channel = filter / multiplier;
    const unsigned windows = volume(w.count), step = gridDim.y * blockDim.x;
    Real sums[WIDTH] = {};
    for (unsigned n = blockIdx.y * blockDim.x + threadIdx.x; n < batch * windows; n += step) {
        const unsigned image = n / windows, place = n - image * windows;
        int at[3];
        locate(place, w.count, at);
        const int d = met(w, 0, at[0], i), h = met(w, 1, at[1], j);
        const Real head = widen(y[(image * channels * multiplier + filter) * windows + place]);
        const Index first = (image * channels + channel) * volume(w.extent) +
                            (d * w.extent[1] + h) * w.extent[2];
#pragma unroll 16
        for (int k = 0; k < WIDTH; ++k) {
            const int column = met(w, 2, at[2], k);
            sums[k] += head * widen((d | h | column) < 0 ? T() : x[first + column]);
        }
    }
    parts += ((Index)blockIdx.y * gridDim.x + blockIdx.x) * WIDTH;
#pragma unroll 16
    for (int k = 0; k < WIDTH; ++k) {
        const Total total = merge_lanes(Total{sums[k]}, 1, blockDim.x);
        if (threadIdx.x == 0) parts[k] = total.value;
    }
}
