// What the parts of the interposer share. generated.py writes the wrappers and `symbols`.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

enum {
    ACL_SUCCESS = 0,
    ACL_ERROR_RT_FEATURE_NOT_SUPPORT = 207000,
    ACL_ERROR_RT_MEMORY_ALLOCATION = 207001,
    ACL_ERROR_RT_INTERNAL_ERROR = 507000,
};

enum { MAX_ARGUMENTS = 10, THREAD_NAME = 255, PINNED = -1 };

typedef enum {
    NONE,
    ALLOCATE_DEVICE,
    ALLOCATE_PHYSICAL,
    ALLOCATE_PINNED,
    FREE_DEVICE,
    FREE_PHYSICAL,
    FREE_PINNED,
    REPORT_MEMORY,
} Effect;

typedef struct {
    const char *name;
    Effect effect;
    void *_Atomic next;
    _Atomic uint64_t calls;
} Symbol;

extern Symbol symbols[];
extern const size_t symbol_count;

// records.py reads these.
enum { UNUSED, ENTERED, RETURNED };
enum { NESTED = 1, FAILED_ON_REQUEST = 2, OVER_LIMIT = 4, COUNTED = 8, UNMATCHED = 16 };

typedef struct {
    uint64_t start, end;
    uint64_t size;    // what the call allocated or freed
    uint64_t in_use;  // on `card`, after the call
    uint32_t thread;
    int32_t result;
    uint32_t allocation;  // the number of the record that allocated this memory
    uint8_t symbol;
    _Atomic uint8_t state;
    uint8_t flags;
    int8_t card;
    uint64_t arguments[MAX_ARGUMENTS];
} Record;

_Static_assert(sizeof(Record) == 128, "records.py expects this size");

typedef struct {
    Record *record;
    const uint64_t *given;  // as passed: in the record, outputs replace their addresses
    uint32_t number;
    int result;
    Effect effect;  // NONE inside another memory call, whose bytes would count twice
    struct Block *block;
    Record unlogged;  // stands in when the log is full
} Call;

// calls.c. `call_begin` returns the function to call, or null if it has set the result itself.
void *call_begin(Call *call, int symbol, const uint64_t *arguments, size_t count);
int call_end(Call *call);
uint64_t now(void);

// resolve.c
void *find_next(const char *name);
bool path_beside_library(char *path, size_t size, const char *name);

// log.c. `log_append` returns null if the record cannot be kept.
Record *log_append(uint32_t *number);
void log_forget(void);

// ledger.c. `ledger_begin` refuses an allocation that would pass the limit.
extern uint64_t memory_limit;
bool ledger_begin(Call *call);
void ledger_end(Call *call);
void ledger_forget(void);
