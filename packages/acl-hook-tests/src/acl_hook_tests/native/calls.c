// What happens around every covered call.
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "interposer.h"

enum { MAX_FAILURES = 64 };

static struct {
    int symbol;
    uint64_t first, last;
} failures[MAX_FAILURES];
static int failure_count;

static _Thread_local struct {
    uint32_t id;
    unsigned depth;
    bool in_memory_call;
} thread;

uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void start_afresh_after_fork(void) {
    thread.id = 0;
    for (size_t i = 0; i < symbol_count; i++) symbols[i].calls = 0;
    log_forget();
    ledger_forget();
}

// Settings lie beside the library, so that two copies in one process can differ.
static void set_up(void) {
    pthread_atfork(NULL, NULL, start_afresh_after_fork);
    char path[PATH_MAX];
    FILE *file = path_beside_library(path, sizeof path, "settings") ? fopen(path, "re") : NULL;
    if (!file) return;
    if (fscanf(file, "%" SCNu64, &memory_limit) == 1) {
        while (failure_count < MAX_FAILURES &&
               fscanf(file, "%d %" SCNu64 " %" SCNu64, &failures[failure_count].symbol,
                      &failures[failure_count].first, &failures[failure_count].last) == 3) {
            failure_count++;
        }
    }
    fclose(file);
}

static void introduce_thread(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    thread.id = syscall(SYS_gettid);
    uint32_t number;
    Record *record = log_append(&number);
    if (!record) return;
    record->symbol = THREAD_NAME;
    record->thread = thread.id;
    prctl(PR_GET_NAME, record->arguments);
    record->state = RETURNED;
}

static bool is_chosen_to_fail(int symbol) {
    if (!failure_count) return false;
    const uint64_t nth = ++symbols[symbol].calls;
    for (int i = 0; i < failure_count; i++) {
        if (failures[i].symbol == symbol && failures[i].first <= nth && nth <= failures[i].last) {
            return true;
        }
    }
    return false;
}

static void *next_function(Symbol *symbol) {
    void *next = symbol->next;
    if (!next) symbol->next = next = find_next(symbol->name);
    if (!next) fprintf(stderr, "acl-trace: no library here defines %s\n", symbol->name);
    return next;
}

static void *refuse(Call *call, int result, int flag) {
    call->result = result;
    call->record->flags |= flag;
    return NULL;
}

void *call_begin(Call *call, int symbol, const uint64_t *arguments, size_t count) {
    if (!thread.id) introduce_thread();
    Record *record = log_append(&call->number);
    if (!record) record = memset(&call->unlogged, 0, sizeof call->unlogged);
    call->record = record;
    call->given = arguments;
    call->effect = NONE;
    call->block = NULL;

    // It is written before the call, so that a crash or a hang inside the call shows.
    record->symbol = symbol;
    record->thread = thread.id;
    record->flags = thread.depth++ ? NESTED : 0;
    memcpy(record->arguments, arguments, count * sizeof *arguments);
    record->start = now();
    atomic_store_explicit(&record->state, ENTERED, memory_order_release);

    const Effect effect = symbols[symbol].effect;
    if (is_chosen_to_fail(symbol)) {
        const bool allocates = effect >= ALLOCATE_DEVICE && effect <= ALLOCATE_PINNED;
        const int error = allocates ? ACL_ERROR_RT_MEMORY_ALLOCATION : ACL_ERROR_RT_INTERNAL_ERROR;
        return refuse(call, error, FAILED_ON_REQUEST);
    }
    void *next = next_function(&symbols[symbol]);
    if (!next) return refuse(call, ACL_ERROR_RT_FEATURE_NOT_SUPPORT, 0);
    if (effect == NONE || thread.in_memory_call) return next;
    call->effect = effect;
    thread.in_memory_call = true;
    return ledger_begin(call) ? next : refuse(call, ACL_ERROR_RT_MEMORY_ALLOCATION, OVER_LIMIT);
}

int call_end(Call *call) {
    Record *record = call->record;
    if (call->effect != NONE) {
        ledger_end(call);
        thread.in_memory_call = false;
    }
    if (!record->end) record->end = now();
    record->result = call->result;
    atomic_store_explicit(&record->state, RETURNED, memory_order_release);
    thread.depth--;
    return call->result;
}
