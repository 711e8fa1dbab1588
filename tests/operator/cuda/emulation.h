// Enough of CUDA to run the kernels on the host. A block's threads are fibers, which give way
// at shuffles and barriers. Each warp runs as far ahead as it may, so that a missing barrier shows.
// The compiler's address-sanitizer hooks are used to check each access against the arguments.

#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __shared__ static
#define __launch_bounds__(...)
#define UNCHECKED __attribute__((no_sanitize("kernel-address", "alignment")))

static struct { unsigned x, y; } threadIdx, blockIdx, blockDim, gridDim;
extern "C" char __ehdr_start, _end;  // this library's own memory, which holds what is shared

namespace emulation {

constexpr int THREADS = 1024, STACK = 1 << 15;
enum Wait { RUNNING, SHUFFLE, BARRIER, DONE };

static char stacks[THREADS][STACK];
static jmp_buf scheduler, fibers[THREADS];
static Wait waits[THREADS];
static int offered[THREADS], posted[THREADS], started;
static void (*body)(void**);
static void** arguments;
static char** ranges;  // the begin and end of each array, then a null
static const char* fault;

UNCHECKED static void pause(Wait wait) {
    waits[threadIdx.x] = wait;
    if (!_setjmp(fibers[threadIdx.x])) _longjmp(scheduler, 1);
}

UNCHECKED static void fiber() {
    for (;;) pause(DONE), body(arguments);
}

UNCHECKED static void resume(int thread) {
    threadIdx.x = thread;
    if (!_setjmp(scheduler)) _longjmp(fibers[thread], 1);
}

UNCHECKED static void start(int thread) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[thread], 0, STACK};
    makecontext(&context, fiber, 0);
    threadIdx.x = thread;
    if (!_setjmp(scheduler)) setcontext(&context);
}

UNCHECKED static void fail(const char* why) {
    fault = why;
    _longjmp(scheduler, 1);
}

UNCHECKED static void check(char* at, long size) {
    if (&__ehdr_start <= at && at < &_end) return;
    for (char** range = ranges; *range; range += 2)
        if (range[0] <= at && at + size <= range[1]) return;
    fail("an access is out of bounds");
}

UNCHECKED static Wait run_warp(int first) {
    for (;;) {
        for (int thread = first; thread < first + 32 && !fault; ++thread) resume(thread);
        for (int thread = first; thread < first + 32 && !fault; ++thread)
            if (waits[thread] != waits[first]) fault = "the threads of a warp wait differently";
        if (fault || waits[first] != SHUFFLE) return waits[first];
        memcpy(posted + first, offered + first, 32 * sizeof(int));
    }
}

UNCHECKED static void run_block() {
    for (Wait wait = BARRIER; wait == BARRIER && !fault;) {
        wait = run_warp(0);
        for (unsigned first = 32; first < blockDim.x && !fault; first += 32)
            if (run_warp(first) != wait && !fault) fault = "some threads miss a barrier";
    }
}

template <class Parameter> const char* name_of() { return __PRETTY_FUNCTION__; }

// The type and size of each parameter, for the launcher to compare its arguments with.
template <class... Parameters>
UNCHECKED int describe(void (*)(Parameters...), const char** names, long* sizes) {
    int count = 0;
    ((names[count] = name_of<Parameters>(), sizes[count++] = sizeof(Parameters)), ...);
    return count;
}

template <class... Parameters, size_t... I>
UNCHECKED void call(void (*kernel)(Parameters...), void** values, std::index_sequence<I...>) {
    kernel(*(Parameters*)values[I]...);
}

template <class... Parameters> void call(void (*kernel)(Parameters...), void** values) {
    call(kernel, values, std::index_sequence_for<Parameters...>());
}

}  // namespace emulation

#define HOOKS(size)                                                                         \
    UNCHECKED void __asan_load##size##_noabort(void* at) { emulation::check((char*)at, size); } \
    UNCHECKED void __asan_store##size##_noabort(void* at) { emulation::check((char*)at, size); }

extern "C" {
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
UNCHECKED void __asan_loadN_noabort(void* at, long size) { emulation::check((char*)at, size); }
UNCHECKED void __asan_storeN_noabort(void* at, long size) { emulation::check((char*)at, size); }
UNCHECKED void __asan_handle_no_return() {}

// Null, or what went wrong. Blocks run last to first: no kernel may rely on their order.
UNCHECKED const char* launch(void (*kernel)(void**), int columns, int rows, int threads,
                             void** values, char** arrays) {
    using namespace emulation;
    body = kernel, arguments = values, ranges = arrays, fault = nullptr;
    gridDim = {(unsigned)columns, (unsigned)rows}, blockDim = {(unsigned)threads, 1};
    while (started < threads) start(started++);
    for (long block = (long)columns * rows - 1; block >= 0 && !fault; --block) {
        blockIdx = {unsigned(block % columns), unsigned(block / columns)};
        run_block();
    }
    if (fault) started = 0;  // the fibers stopped midway
    return fault;
}
}

#define EXPORT(kernel)                                                                   \
    extern "C" void call_##kernel(void** values) { emulation::call(kernel, values); }    \
    extern "C" int describe_##kernel(const char** names, long* sizes) {                  \
        return emulation::describe(kernel, names, sizes);                                \
    }

static void __syncthreads() { emulation::pause(emulation::BARRIER); }

UNCHECKED static int __shfl_xor_sync(unsigned mask, int value, int bit) {
    if (mask != 0xffffffff || bit >= 32) emulation::fail("only whole warps may shuffle");
    emulation::offered[threadIdx.x] = value;
    emulation::pause(emulation::SHUFFLE);
    return emulation::posted[threadIdx.x ^ bit];
}

template <class N> void atomicAdd(N* at, N value) { *at += value; }
template <class N> void atomicMax(N* at, N value) { *at = value > *at ? value : *at; }
static long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
static int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
static float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
static double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

// These are far quicker to compile than <cmath>.
#define MATH(name)                                                \
    static float name(float x) { return __builtin_##name##f(x); } \
    static double name(double x) { return __builtin_##name(x); }
#define MATH2(name)                                                           \
    static float name(float x, float y) { return __builtin_##name##f(x, y); } \
    static double name(double x, double y) { return __builtin_##name(x, y); }
MATH(exp) MATH(exp2) MATH(expm1) MATH(log) MATH(log2) MATH(log10) MATH(log1p) MATH(erf) MATH(erfc)
MATH(fabs) MATH(sqrt) MATH(cbrt) MATH(floor) MATH(ceil) MATH(trunc) MATH(rint)
MATH(sin) MATH(cos) MATH(tan) MATH(sinh) MATH(cosh) MATH(tanh)
MATH(asin) MATH(acos) MATH(atan) MATH(asinh) MATH(acosh) MATH(atanh)
MATH2(pow) MATH2(copysign) MATH2(fmax) MATH2(fmod) MATH2(hypot)
template <class N> N rsqrt(N x) { return 1 / sqrt(x); }
