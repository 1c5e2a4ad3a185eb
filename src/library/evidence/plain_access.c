/* Tells from a kernel's machine code whether an access is plain, and so whether it can race.
 * tests/decoder/test_plain_access.py holds this against the compiler for each architecture. */
#include "evidence/plain_access.h"

#include "evidence/machine_code.h"

enum {
    POLLED_WORDS = 2,  /* the most that a polling loop is taken to load */
    PEELED_LENGTH = 8, /* instructions of its first turn, which the compiler may put before it */
};

/* Volatile, relaxed, acquire and release accesses are all "strong", and so is one that bypasses the
 * first cache. */
static bool is_strong(struct machine_code code, size_t index)
{
    enum { STRONG_SINCE_AMPERE = 1 << 5 | 1 << 6 | 1 << 7 | 1 << 8 | 1 << 10 | 1 << 12 };
    uint64_t order = bits_of(code, index, 77, 4);
    return code.major == MAJOR_TURING ? order >= 8 : STRONG_SINCE_AMPERE >> order & 1;
}

/* Whether each turn of the loop adds to a register of the load's address. */
static bool moves_on(struct machine_code code, size_t first, size_t end, size_t load)
{
    enum {
        ADD_THREE = 0x010,
        ADD_TWO = 0x035,
        ADD_VECTOR = 0x036,
        ADD_UNIFORM = 0x090,
    };
    for (size_t i = first; i < end; i++) {
        unsigned operation = operation_of(code, i), sum = bits_of(code, i, RESULT_AT, 8);
        bool is_address =
            operation == ADD_UNIFORM
                ? bits_of(code, load, UNIFORM_OPERAND_BIT, 1) &&
                      sum == bits_of(code, load, SECOND_AT, 8)
                : (operation == ADD_THREE || operation == ADD_TWO || operation == ADD_VECTOR) &&
                      sum == bits_of(code, load, FIRST_AT, 8);
        if (is_address && sum != RZ && sum == bits_of(code, i, FIRST_AT, 8) &&
            bits_of(code, i, GUARD_AT, 4) == PT)
            return true;
    }
    return false;
}

static bool loads_one_place(struct machine_code code, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        if (operation_of(code, i) == CODE_LOAD_SHARED && !moves_on(code, first, end, i))
            return true;
    }
    return false;
}

/* A volatile access to shared memory looks like any other. But a loop that only waits for a flag
 * has no barrier, stays at one address, and either yields or does little else with shared memory.
 */
static bool is_polled(struct machine_code code, size_t index)
{
    for (size_t end = index + 1;
         end <= code.size / ACCESS_INSTRUCTION_BYTES && operation_of(code, end - 1) != CODE_BARRIER;
         end++) {
        int64_t distance =
            operation_of(code, end - 1) == CODE_BRANCH
                ? branch_distance(instruction_of(code, end - 1), code.major >= MAJOR_HOPPER)
                : 0;
        size_t first = end + distance;
        if (distance >= 0 || first >= end || first > index + PEELED_LENGTH ||
            count_of(code, first < index ? first : index, end, CODE_BARRIER))
            continue;
        size_t loads = count_of(code, first, end, CODE_LOAD_SHARED);
        if (loads_one_place(code, first, end) &&
            (count_of(code, first, end, CODE_YIELD) ||
             (loads <= POLLED_WORDS && !count_of(code, first, end, CODE_STORE_SHARED))))
            return true;
    }
    return false;
}

/* A loop of compare-and-swap starts from a plain load, and so do some of the compiler's atomics. */
static bool may_feed_swap(struct machine_code code, bool shared)
{
    size_t end = code.size / ACCESS_INSTRUCTION_BYTES;
    return count_of(code, 0, end, CODE_SWAP_GENERIC) ||
           count_of(code, 0, end, shared ? CODE_SWAP_SHARED : CODE_SWAP_GLOBAL);
}

bool plain_access_only_stores(struct machine_code code, uint64_t offset)
{
    enum { EXCHANGE = 8 };
    size_t index = offset / ACCESS_INSTRUCTION_BYTES;
    if (!is_known(code, index))
        return false;
    enum operation_code kind = operation_of(code, index);
    return (kind == CODE_ATOMIC_GENERIC || kind == CODE_ATOMIC_GLOBAL ||
            kind == CODE_ATOMIC_SHARED) &&
           bits_of(code, index, 87, 4) == EXCHANGE && bits_of(code, index, RESULT_AT, 8) == RZ;
}

bool plain_access_at(struct machine_code code, uint64_t offset, bool shared)
{
    size_t index = offset / ACCESS_INSTRUCTION_BYTES;
    if (!is_known(code, index))
        return false;
    switch (operation_of(code, index)) {
    case CODE_LOAD_GENERIC:
    case CODE_LOAD_GLOBAL:
    case CODE_LOAD_WIDEST:
        return !is_strong(code, index) && !may_feed_swap(code, shared);
    case CODE_LOAD_SHARED:
        return !is_polled(code, index) && !may_feed_swap(code, true);
    case CODE_STORE_GENERIC:
    case CODE_STORE_GLOBAL:
    case CODE_STORE_WIDEST:
        return !is_strong(code, index);
    case CODE_STORE_SHARED:
    case CODE_ASYNC_COPY:
    case CODE_BULK_COPY:
    case CODE_BULK_REDUCTION:
        return true;
    default:
        return false;
    }
}

bool plain_access_may_await_flag(struct machine_code code, size_t index)
{
    switch (operation_of(code, index)) {
    case CODE_LOAD_SHARED:
        return is_polled(code, index);
    case CODE_LOAD_GENERIC:
    case CODE_LOAD_GLOBAL:
        return is_strong(code, index);
    case CODE_ATOMIC_GENERIC:
    case CODE_ATOMIC_SHARED:
    case CODE_SWAP_GENERIC:
    case CODE_SWAP_SHARED:
        return bits_of(code, index, RESULT_AT, 8) != RZ;
    default:
        return false;
    }
}
