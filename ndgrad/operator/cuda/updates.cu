// One optimizer step, fused. Its formula replaces the weight and states `v`, by the gradient `g`.

#include "formula.cuh"

#ifndef FORMULA
#define ARRAYS 1
#define FORMULA v[0] -= n[LEARNING_RATE] * g;
#endif
constexpr int LEARNING_RATE = 2;

// Update the entries at `at` of the arrays, by those at `from` of the gradient.
template <class Entries>
DEVICE void step(T* const (&arrays)[5], const T* grad, Index at, Index from,
                 const Real (&n)[NUMBERS]) {
    Entries held[ARRAYS], gradients = grad ? *(const Entries*)(grad + from) : Entries();
#pragma unroll
    for (int k = 0; k < ARRAYS; ++k) held[k] = *(const Entries*)(arrays[k] + at);
#pragma unroll
    for (int j = 0; j < sizeof(Entries) / sizeof(T); ++j) {
        const Real g = widen(gradients.entries[j]);
        Real v[ARRAYS];
#pragma unroll
        for (int k = 0; k < ARRAYS; ++k) v[k] = widen(held[k].entries[j]);
        FORMULA
#pragma unroll
        for (int k = 0; k < ARRAYS; ++k) put(held[k].entries[j], v[k]);
    }
#pragma unroll
    for (int k = 0; k < ARRAYS; ++k) *(Entries*)(arrays[k] + at) = held[k];
}

struct Single {
    T entries[1];
};

// A null `grad` is zeros. Given `slots`, its rows of `width` entries belong to those rows.
// Given `learning_rate`, that replaces the one among the numbers.
KERNEL update(T* weight, T* first, T* second, T* third, T* fourth, const T* grad, Index size,
              const Index* slots, Index width, Numbers numbers, const double* learning_rate) {
    T* const arrays[] = {weight, first, second, third, fourth};
    Real n[NUMBERS];
#pragma unroll
    for (int k = 0; k < NUMBERS; ++k) n[k] = numbers.values[k];
    if (learning_rate) n[LEARNING_RATE] = *learning_rate;
    auto place = [&](Index from) {
        return slots ? from + (slots[from / width] - from / width) * width : from;
    };
    if (width % PACK == 0 && aligned(weight, first, second, third, fourth, grad)) {
        const Index from = thread_number() * PACK;
        if (from < size) step<Pack<T>>(arrays, grad, place(from), from, n);
        return;
    }
    for (Index from = thread_number(); from < size; from += (Index)gridDim.x * blockDim.x)
        step<Single>(arrays, grad, place(from), from, n);
}
