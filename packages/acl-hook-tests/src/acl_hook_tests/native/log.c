// One mapped file of records for each process. The kernel keeps it however the process ends.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "interposer.h"

enum { MAX_RECORDS = 1 << 24, CHUNK_RECORDS = 2048, CHUNK = CHUNK_RECORDS * sizeof(Record) };

// It takes the place of record 0.
typedef struct {
    _Atomic uint64_t lost;
    uint64_t process;
    char program[sizeof(Record) - 16];
} Header;

static pthread_mutex_t growing = PTHREAD_MUTEX_INITIALIZER;
static char path[PATH_MAX];
static Record *records;
static _Atomic uint64_t taken, available;
static _Atomic bool has_stopped;

static int create(void) {
    if (!path_beside_library(path, sizeof path, "log-XXXXXX")) return ENAMETOOLONG;
    const int file = mkostemp(path, O_CLOEXEC);
    if (file < 0) return errno;
    void *mapping = mmap(NULL, (size_t)MAX_RECORDS * sizeof(Record), PROT_READ | PROT_WRITE,
                         MAP_SHARED, file, 0);
    const int error = mapping == MAP_FAILED ? errno : 0;
    close(file);
    if (error) return error;
    records = mapping;
    madvise(records, (size_t)MAX_RECORDS * sizeof(Record), MADV_DONTDUMP);
    return 0;
}

// Writing the zeros claims the disk space: a store into a hole on a full disk would be SIGBUS.
static int extend(off_t size) {
    static char zeros[CHUNK];
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    if (available == MAX_RECORDS || (rlim_t)size + CHUNK > limit.rlim_cur) return EFBIG;
    // No descriptor is kept, since programs close those that they do not know.
    const int file = open(path, O_WRONLY | O_CLOEXEC);
    if (file < 0) return errno;
    const ssize_t written = pwrite(file, zeros, CHUNK, size);
    const int error = written == CHUNK ? 0 : written < 0 ? errno : ENOSPC;
    close(file);
    return error;
}

static int grow(void) {
    int error = records ? 0 : create();
    if (!error) error = extend(available * sizeof(Record));
    if (error) return error;
    if (available == 0) {
        Header *header = (Header *)records;
        header->process = getpid();
        snprintf(header->program, sizeof header->program, "%s", program_invocation_short_name);
    } else if (available >= 2 * CHUNK_RECORDS) {
        // The file keeps the contents, and the program's resident size stays flat.
        madvise(records + available - 2 * CHUNK_RECORDS, CHUNK, MADV_DONTNEED);
    }
    available += CHUNK_RECORDS;
    return 0;
}

static bool make_room(uint64_t number) {
    if (has_stopped) return false;
    pthread_mutex_lock(&growing);
    while (number >= available && !has_stopped) {
        const int error = grow();
        if (!error) continue;
        has_stopped = true;
        fprintf(stderr, "acl-trace: process %d records no more calls: %s: %s\n", getpid(), path,
                strerror(error));
    }
    pthread_mutex_unlock(&growing);
    return number < available;
}

Record *log_append(uint32_t *number) {
    const uint64_t next = atomic_fetch_add_explicit(&taken, 1, memory_order_relaxed) + 1;
    *number = next;
    if (next < available || make_room(next)) return &records[next];
    if (available) ((Header *)records)->lost++;
    return NULL;
}

void log_forget(void) {
    growing = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    records = NULL;
    taken = available = 0;
    has_stopped = false;
}
