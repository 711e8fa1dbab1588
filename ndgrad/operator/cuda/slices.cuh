// The frame of kernels that measure each slice of an array, and then may write a value per entry.
//
// The array is (outer, length, inner), and a slice runs along `length`. Its lanes, which are
// threads of one block, take it a chunk at a time and hold the chunk in registers. So a slice that
// fits in one chunk is read once, and a longer one is read again from its end, which is still in
// the cache. If there are too few slices to fill the card, they are cut into parts: one launch
// measures the parts, and a second merges those measures and writes. `slices.py` chooses.
//
// With `RUNS`, a slice is instead made of equal runs of entries, with a gap after each: a channel
// of (batch, channels, positions).

#include "common.cuh"

#ifndef RUNS
#define RUNS 0
#endif

// Two of the largest blocks fit on a multiprocessor, so that one can load while the other writes.
#define SLICE_KERNEL KERNEL __launch_bounds__(MOST_THREADS, 2)
// For a task that needs more registers than that allows.
#define LARGE_SLICE_KERNEL KERNEL __launch_bounds__(MOST_THREADS)

constexpr int HELD = IS_DOUBLE ? 8 : 16;  // entries of a chunk in each lane
typedef Real Held[HELD];

enum Phase { WHOLE, MEASURE, WRITE };

struct Slices {
    Index count, length, inner, run, gap;
    Index column_bits;  // 2 ** this many neighbouring threads take neighbouring slices
    Index lane_bits;    // 2 ** this many lanes share a slice
    Index parts, chunks_in_part, phase;

    // This thread's slice, which may be past the last.
    DEVICE Index mine() const {
        const Index team = thread_number() >> (column_bits + lane_bits);
        return team << column_bits | (threadIdx.x & ((1 << column_bits) - 1));
    }
    DEVICE Index start_of(Index slice) const {
        if (RUNS) return slice * run;
        return slice + (inner == 1 ? slice : slice / inner) * (length - 1) * inner;
    }
};

// Room for the measure of one part of one slice.
struct Partial {
    Index words[6];
};

// The entries of a chunk that one lane holds: the first `count` of a `Held`.
struct Share {
    Index slice, start, inner;  // the slice's number and offset, and the step between its entries
    Index first;                // the position in the slice of the first entry held
    int lanes, count;
    bool packed;
    Index run, gap;

    DEVICE Index position(int j) const {
        return first + (packed ? j / PACK * PACK * lanes + j % PACK : j * lanes);
    }

    DEVICE Index gaps_before(int j) const { return RUNS ? position(j) / run * gap : 0; }

    // The same positions in a vector that all slices share.
    DEVICE Share along() const { return {0, 0, 1, first, lanes, count, packed, 1, 0}; }

    // Entries beyond `count` become zero.
    template <class Entry> DEVICE void load(const Entry* array, Held& held) const {
        const Entry* at = array + start + first * inner;
        Pack<Entry> packs[HELD / PACK] = {};
        if (packed) {
#pragma unroll
            for (int p = 0; p < HELD / PACK; ++p)
                if (p * PACK < count)
                    packs[p] = ((const Pack<Entry>*)(at + gaps_before(p * PACK)))[p * lanes];
        } else {
#pragma unroll
            for (int j = 0; j < HELD; ++j, at += lanes * inner)
                if (j < count) packs[j / PACK].entries[j % PACK] = at[gaps_before(j)];
        }
#pragma unroll
        for (int j = 0; j < HELD; ++j) held[j] = widen(packs[j / PACK].entries[j % PACK]);
    }

    // Write `value(j)` for each entry held.
    template <class Value> DEVICE void store(T* array, Value value) const {
        T* at = array + start + first * inner;
        Pack<T> packs[HELD / PACK];
#pragma unroll
        for (int j = 0; j < HELD; ++j) put(packs[j / PACK].entries[j % PACK], value(j));
        if (packed) {
#pragma unroll
            for (int p = 0; p < HELD / PACK; ++p)
                if (p * PACK < count) ((Pack<T>*)(at + gaps_before(p * PACK)))[p * lanes] = packs[p];
        } else {
#pragma unroll
            for (int j = 0; j < HELD; ++j, at += lanes * inner)
                if (j < count) at[gaps_before(j)] = packs[j / PACK].entries[j % PACK];
        }
    }
};

// A task says whether it `MEASURES` and whether it `WRITES`, and has the steps that these need:
//   load(share)                   read a share into the task's own registers
//   measure(share), nothing()     the `State` of that share, which may be empty, and of no entries
//   settle(state, slice, leader)  learn the `merge` of a slice's states; one thread is its leader
//   settle(slice)                 the same, for a task that measures nothing
//   write(share)                  write the results of the share last loaded
template <class Task>
DEVICE void for_slices(Task task, const Slices& s, Partial* partials, bool is_aligned) {
    const int column_bits = s.column_bits, lane_bits = s.lane_bits, lanes = 1 << lane_bits;
    const int lane = threadIdx.x >> column_bits & (lanes - 1);
    const Index slice = s.mine(), start = s.start_of(slice);
    const bool live = slice < s.count;  // the others still take part in the merge
    const bool packed = is_aligned && s.inner == 1 && (RUNS ? s.run : s.length) % PACK == 0;

    auto share_of = [&](Index chunk) {
        const Index first = (chunk * HELD << lane_bits) + (packed ? lane * PACK : lane);
        const int left = lesser<Index>(live ? greater(s.length - first, 0LL) : 0, HELD * lanes);
        const int packs = ((left + PACK * lanes - 1) >> lane_bits) / PACK;
        const int count = packed ? packs * PACK : (left + lanes - 1) >> lane_bits;
        return Share{slice, start, s.inner, first, lanes, count, packed, s.run, s.gap};
    };
    const Index chunks = ((s.length + HELD * lanes - 1) >> lane_bits) / HELD;
    const Index begin = blockIdx.y * s.chunks_in_part;
    const Index last = lesser(begin + s.chunks_in_part, chunks) - 1;

    if constexpr (Task::MEASURES) {
        typedef typename Task::State State;
        static_assert(sizeof(State) <= sizeof(Partial), "a measure must fit its room");
        State* measures = (State*)partials + slice;
        State state = task.nothing();
        if (s.phase == WRITE) {
            for (Index part = lane; live && part < s.parts; part += lanes)
                state = merge(state, measures[part * s.count]);
        } else {
            for (Index chunk = begin; chunk <= last; ++chunk) {
                const Share share = share_of(chunk);
                task.load(share);
                const State next = task.measure(share);
                state = chunk == begin ? next : merge(state, next);
            }
        }
        state = merge_lanes(state, 1 << column_bits, lanes);
        if (!live) return;
        if (s.phase == MEASURE) {
            if (lane == 0) measures[blockIdx.y * s.count] = state;
            return;
        }
        task.settle(state, slice, lane == 0 && blockIdx.y == 0);
    } else {
        if (!live) return;
        task.settle(slice);
    }

    if constexpr (Task::WRITES) {
        for (Index chunk = last; chunk >= begin; --chunk) {
            const Share share = share_of(chunk);
            if (s.phase == WRITE || chunk != last) task.load(share);
            task.write(share);
        }
    }
}
