// An entrywise formula of up to four arrays, in one launch.

#include "formula.cuh"

#ifndef FORMULA
#define ARRAYS 1
#define FORMULA v[0] *= n[0];
#endif

DEVICE void evaluate(Real (&v)[ARRAYS], const Numbers& numbers, T& result) {
    [[maybe_unused]] const Real* n = numbers.values;
    FORMULA
    put(result, v[0]);
}

// For contiguous arrays of one shape, with a thread for each pack.
KERNEL entrywise(T* out, const T* first, const T* second, const T* third, const T* fourth,
                 Index size, Numbers numbers) {
    const T* const arrays[] = {first, second, third, fourth};
    Real v[ARRAYS];
    Index done = 0;
    if (aligned(out, first, second, third, fourth)) {
        done = size - size % PACK;
        if (thread_number() * PACK < done) {
            Pack<T> packs[ARRAYS], results;
#pragma unroll
            for (int k = 0; k < ARRAYS; ++k) packs[k] = ((const Pack<T>*)arrays[k])[thread_number()];
#pragma unroll
            for (int j = 0; j < PACK; ++j) {
#pragma unroll
                for (int k = 0; k < ARRAYS; ++k) v[k] = widen(packs[k].entries[j]);
                evaluate(v, numbers, results.entries[j]);
            }
            ((Pack<T>*)out)[thread_number()] = results;
        }
    }
#pragma unroll 1
    for (Index at = done + thread_number(); at < size; at += (Index)gridDim.x * blockDim.x) {
#pragma unroll
        for (int k = 0; k < ARRAYS; ++k) v[k] = widen(arrays[k][at]);
        evaluate(v, numbers, out[at]);
    }
}

constexpr int AXES = 4, AT_ONCE = 4;

// The result's axes from the last to the first, and each array's step along them.
struct Steps {
    Index rank, sizes[AXES], steps[4][AXES];
};

// For arrays that are broadcast, or are views. The result has under 2 ** 31 entries.
KERNEL entrywise_strided(T* out, const Strided* first, const Strided* second, const Strided* third,
                         const Strided* fourth, Index size, Numbers numbers, Steps s) {
    const Strided* const arrays[] = {first, second, third, fourth};
    const unsigned start = blockIdx.x * blockDim.x * AT_ONCE + threadIdx.x;
    Real v[AT_ONCE][ARRAYS];
#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j) {
        unsigned rest = lesser<unsigned>(start + j * blockDim.x, size - 1);
        Index offsets[ARRAYS] = {};
#pragma unroll
        for (int axis = 0; axis < AXES; ++axis) {
            if (axis >= s.rank) break;
            const unsigned outer = axis + 1 < s.rank ? rest / (unsigned)s.sizes[axis] : 0;
            const unsigned index = rest - outer * (unsigned)s.sizes[axis];
#pragma unroll
            for (int k = 0; k < ARRAYS; ++k) offsets[k] += index * s.steps[k][axis];
            rest = outer;
        }
#pragma unroll
        for (int k = 0; k < ARRAYS; ++k) v[j][k] = widen(arrays[k][offsets[k]].entry);
    }
#pragma unroll
    for (int j = 0; j < AT_ONCE; ++j)
        if (start + j * blockDim.x < size) evaluate(v[j], numbers, out[start + j * blockDim.x]);
}
