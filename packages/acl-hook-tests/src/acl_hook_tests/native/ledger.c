// The memory that this process holds, on each card and pinned, and the limit on the former.
#include <pthread.h>
#include <search.h>
#include <stdlib.h>

#include "interposer.h"

enum { MAX_CARDS = 128, ACL_MEM_LOCATION_TYPE_DEVICE = 1 };

// The start of aclrtPhysicalMemProp.
typedef struct {
    int32_t handle_type, allocation_type, attribute;
    uint32_t location_id;
    int32_t location_type;
} PhysicalProperties;

typedef struct Block {
    Effect allocated_by;  // a handle and an address may have the same value
    uint64_t address;
    uint64_t size;
    uint32_t record;
    int card;
} Block;

typedef struct {
    uint64_t in_use;
    uint64_t promised;  // to allocations that are under way
} Pool;

uint64_t memory_limit = UINT64_MAX;
// It is held briefly, so spinning costs less than sleeping.
static pthread_mutex_t lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static void *blocks;
static Pool pools[1 + MAX_CARDS];

static Pool *pool_of(int card) { return &pools[card - PINNED]; }

static int compare(const void *left, const void *right) {
    const Block *a = left, *b = right;
    if (a->address != b->address) return a->address < b->address ? -1 : 1;
    return (int)a->allocated_by - (int)b->allocated_by;
}

static int current_card(void) {
    static int (*_Atomic get_device)(int32_t *);
    if (!get_device) get_device = find_next("aclrtGetDevice");
    int32_t card = 0;
    const bool is_known = get_device && get_device(&card) == ACL_SUCCESS;
    return is_known && card >= 0 && card < MAX_CARDS ? card : 0;
}

static int card_of(const Call *call) {
    if (call->effect == ALLOCATE_PINNED) return PINNED;
    if (call->effect == ALLOCATE_DEVICE) return current_card();
    const PhysicalProperties *properties = (void *)call->record->arguments[2];
    if (!properties) return 0;
    if (properties->location_type != ACL_MEM_LOCATION_TYPE_DEVICE) return PINNED;
    return properties->location_id < MAX_CARDS ? properties->location_id : 0;
}

static uint64_t room_on(int card) {
    const uint64_t taken = pool_of(card)->in_use + pool_of(card)->promised;
    return taken < memory_limit ? memory_limit - taken : 0;
}

static bool begin_allocation(Call *call) {
    const Block block = {call->effect, 0, call->record->arguments[1], call->number, card_of(call)};
    call->block = malloc(sizeof block);
    if (!call->block) return false;
    *call->block = block;
    pthread_mutex_lock(&lock);
    const bool is_limited = memory_limit != UINT64_MAX && block.card != PINNED;
    const bool fits = !is_limited || block.size <= room_on(block.card);
    if (fits) pool_of(block.card)->promised += block.size;
    pthread_mutex_unlock(&lock);
    if (!fits) {
        free(call->block);
        call->block = NULL;
    }
    return fits;
}

// The block leaves the tree first: another thread may get its address before this call returns.
static void begin_free(Call *call) {
    const Block key = {.allocated_by = call->effect - FREE_DEVICE + ALLOCATE_DEVICE,
                       .address = call->record->arguments[0]};
    pthread_mutex_lock(&lock);
    Block **found = tfind(&key, &blocks, compare);
    if (found) {
        call->block = *found;
        tdelete(&key, &blocks, compare);
    }
    pthread_mutex_unlock(&lock);
    if (!found && key.address) call->record->flags |= UNMATCHED;
}

bool ledger_begin(Call *call) {
    if (call->effect == REPORT_MEMORY) return true;
    if (call->effect < FREE_DEVICE) return begin_allocation(call);
    begin_free(call);
    return true;
}

static void keep(Block *block) {
    Block **place = tsearch(block, &blocks, compare);
    if (!place || *place == block) return;
    // The address came back, so its last owner was freed unseen, as by a reset of the device.
    pool_of((*place)->card)->in_use -= (*place)->size;
    free(*place);
    *place = block;
}

// Arguments 1 and 2 are the free and the total bytes.
static void cap_report(Call *call) {
    uint64_t *arguments = call->record->arguments;
    const int card = current_card();
    pthread_mutex_lock(&lock);
    const uint64_t room = room_on(card);
    pthread_mutex_unlock(&lock);
    const uint64_t caps[] = {[1] = room, [2] = memory_limit};
    for (int i = 1; i <= 2; i++) {
        if (arguments[i] <= caps[i]) continue;
        arguments[i] = *(uint64_t *)call->given[i] = caps[i];
    }
}

void ledger_end(Call *call) {
    const bool succeeded = call->result == ACL_SUCCESS;
    if (call->effect == REPORT_MEMORY && succeeded && memory_limit != UINT64_MAX) cap_report(call);
    Block *block = call->block;
    if (!block) return;
    Record *record = call->record;
    Pool *pool = pool_of(block->card);
    const bool allocates = call->effect < FREE_DEVICE;
    const bool stays = allocates == succeeded;
    record->size = block->size;
    record->card = block->card;
    record->allocation = block->record;
    block->address = record->arguments[0];

    pthread_mutex_lock(&lock);
    if (allocates) pool->promised -= block->size;
    if (stays) keep(block);
    if (succeeded) {
        pool->in_use += allocates ? block->size : -block->size;
        record->in_use = pool->in_use;
        record->flags |= COUNTED;
        record->end = now();  // under the lock, so that the counter's values are in order of time
    }
    pthread_mutex_unlock(&lock);
    if (!stays) free(block);
}

// A forked child does not own its parent's device memory.
void ledger_forget(void) {
    lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    blocks = NULL;
    for (int card = PINNED; card < MAX_CARDS; card++) *pool_of(card) = (Pool){0, 0};
}
