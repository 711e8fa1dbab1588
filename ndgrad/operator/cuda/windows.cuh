// Where sliding windows lie in a volume, as `spatial/windows.py` has it.

#include "common.cuh"

// Positions within a volume fit in an int. `inner` is the number of channels after the volume.
struct Windows {
    int extent[3], size[3], stride[3], dilate[3], before[3], count[3], inner;
};

DEVICE int volume(const int (&sizes)[3]) { return sizes[0] * sizes[1] * sizes[2]; }

// The three coordinates of a place in a volume.
DEVICE void locate(unsigned place, const int (&sizes)[3], int (&at)[3]) {
    const unsigned row = place / sizes[2], plane = sizes[0] == 1 ? 0 : row / sizes[1];
    at[2] = place - row * sizes[2], at[1] = row - plane * sizes[1], at[0] = plane;
}
