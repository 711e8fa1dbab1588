/* An allocator for NumPy that gives each array pages of its own, between two unreadable ones. */

#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SPACE ((size_t)1 << 40)
#define REUSED 256 /* the most pages of a block that is kept for reuse, to save system calls */
#define FLAGS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *space, *unused, *freed[REUSED + 1];
static size_t page, *sizes; /* by the number of a block's first page */
static int at_end;

static void hold(void) { pthread_mutex_lock(&lock); }
static void release(void) { pthread_mutex_unlock(&lock); }
static size_t pages_for(size_t size) { return size ? (size + page - 1) / page : 1; }
static size_t *size_of(void *data) { return &sizes[((char *)data - space) / page]; }

static void *filled(size_t size, int byte) {
    size_t pages = pages_for(size);
    char *block = NULL;
    hold();
    if (pages <= REUSED && freed[pages]) {
        block = freed[pages];
        freed[pages] = *(char **)block;
    } else if (pages < (space + SPACE - unused) / page &&
               !mprotect(unused, pages * page, PROT_READ | PROT_WRITE)) {
        block = unused;
        unused += (pages + 1) * page;
    }
    release();
    if (!block) return NULL;
    *size_of(block) = size;
    char *data = at_end && size ? block + pages * page - size : block;
    return pages > REUSED && !byte ? data : memset(data, byte, size);
}

/* All ones are NaN, so a result that depends on memory that nobody wrote shows it. */
static void *guarded_malloc(void *context, size_t size) { return filled(size, 0xFF); }

static void *guarded_calloc(void *context, size_t count, size_t each) {
    return filled(count * each, 0);
}

static void guarded_free(void *context, void *data, size_t hint) {
    if (!data) return;
    size_t pages = pages_for(*size_of(data));
    char *block = (char *)data - (uintptr_t)data % page;
    if (pages > REUSED) {
        mmap(block, pages * page, PROT_NONE, FLAGS | MAP_FIXED, -1, 0);
        return;
    }
    hold();
    *(char **)block = freed[pages];
    freed[pages] = block;
    release();
}

static void *guarded_realloc(void *context, void *data, size_t size) {
    void *moved = guarded_malloc(context, size);
    if (moved && data) {
        memcpy(moved, data, *size_of(data) < size ? *size_of(data) : size);
        guarded_free(context, data, 0);
    }
    return moved;
}

/* It has the layout of NumPy's PyDataMem_Handler. */
static struct {
    char name[127];
    uint8_t version;
    void *context, *functions[4];
} handler = {
    "guard_pages", 1, NULL, {guarded_malloc, guarded_calloc, guarded_realloc, guarded_free}};

/* Arrays will end where their last page does if `end`, and else start where their first does. */
void *start_guarding(int end) {
    at_end = end;
    page = sysconf(_SC_PAGESIZE);
    space = mmap(NULL, SPACE, PROT_NONE, FLAGS, -1, 0);
    sizes = mmap(NULL, SPACE / page * sizeof *sizes, PROT_READ | PROT_WRITE, FLAGS, -1, 0);
    unused = space + page;
    pthread_atfork(hold, release, release);
    return space == MAP_FAILED || sizes == MAP_FAILED ? NULL : &handler;
}
