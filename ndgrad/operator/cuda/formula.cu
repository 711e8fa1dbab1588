// An entrywise formula of up to four arrays, in one launch.

#include "formula.cuh"

#ifndef FORMULA
#define ARRAYS 1
#define FORMULA v[0] *= n[0];
#endif

KERNEL entrywise(T* out, const T* first, const T* second, const T* third, const T* fourth,
                 Index size, Numbers numbers) {
    const T* const arrays[] = {first, second, third, fourth};
    Real n[NUMBERS], v[ARRAYS];
#pragma unroll
    for (int k = 0; k < NUMBERS; ++k) n[k] = numbers.values[k];
    (void)n[0];
    for (Index at = thread_number(); at < size; at += (Index)gridDim.x * blockDim.x) {
#pragma unroll
        for (int k = 0; k < ARRAYS; ++k) v[k] = widen(arrays[k][at]);
        FORMULA
        put(out[at], v[0]);
    }
}
