// What a printed formula needs. `formula.py` prints one as `FORMULA`: statements that compute the
// entries `v` from themselves and from the numbers `n`.

#include "common.cuh"

constexpr int NUMBERS = 16;

struct Numbers {
    Real values[NUMBERS];
};
