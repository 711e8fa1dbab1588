// One time step of a recurrent cell and its gradient. See `nn/cells.py`.
//
// A thread takes one of the `count` units of all examples. Arrays that hold a history are read and
// written at `time`. A state that this cell does not have, or does not read, is null.

#include "common.cuh"

#ifndef FORMULA
#define GATES 1
#define FORMULA v[1] = v[0] = v[2] + v[3];
#define GRADIENT v[0] = v[3];
#endif

DEVICE Real read(const T* array, Index at) { return array ? widen(array[at]) : 0; }

// Where the first gate of a unit is. The others follow at steps of `width`.
DEVICE Index first_gate(Index unit, Index width) {
    return unit + unit / width * width * (GATES - 1);
}

KERNEL step(Index time, Index count, Index width, T* gates, const T* recurrent, const T* bias,
            const T* h, const T* c, T* h_after, T* c_after) {
    const Index unit = thread_number(), at = time * count + unit, gate = first_gate(unit, width);
    if (unit >= count) return;
    gates += time * count * GATES + gate, recurrent += gate, bias += unit % width;
    Real v[2 + 2 * GATES] = {read(h, at), read(c, at)};
#pragma unroll
    for (int k = 0; k < GATES; ++k) {
        v[2 + k] = widen(gates[k * width]) + widen(bias[k * width]);
        v[2 + GATES + k] = widen(recurrent[k * width]) + widen(bias[(GATES + k) * width]);
    }
    FORMULA
#pragma unroll
    for (int k = 0; k < GATES; ++k) put(gates[k * width], v[k]);
    put(h_after[at], v[GATES]);
    if (c_after) put(c_after[at], v[GATES + 1]);
}

// The head is `dh`, plus the history `dy` if there is one.
KERNEL step_gradient(Index time, Index count, Index width, const T* gates, const T* h, const T* c,
                     const T* c_after, const T* dy, const T* dh, T* dc, T* d_gates,
                     T* d_recurrent) {
    const Index unit = thread_number(), at = time * count + unit;
    if (unit >= count) return;
    const Index gate = time * count * GATES + first_gate(unit, width);
    Real v[5 + 2 * GATES] = {read(h, at), read(c, at), read(c_after, at),
                             read(dh, unit) + read(dy, at), read(dc, unit)};
#pragma unroll
    for (int k = 0; k < GATES; ++k) v[5 + k] = widen(gates[gate + k * width]);
    GRADIENT
#pragma unroll
    for (int k = 0; k < GATES; ++k) {
        put(d_gates[gate + k * width], v[k]);
        if (GATES == 3) put(d_recurrent[gate + k * width], v[GATES + k]);  // a GRU's differ
    }
    if (dc) put(dc[unit], v[GATES == 3 ? 2 * GATES : GATES]);
}
