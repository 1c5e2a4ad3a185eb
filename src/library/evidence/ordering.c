/* Tells from a kernel's machine code what orders its threads. tests/decoder/test_ordering.py holds
 * this against the compiler for each architecture. */
#include "evidence/ordering.h"

#include "base/platform.h"
#include "evidence/machine_code.h"

enum { UPDATE_LENGTH = 48 }; /* instructions from a load to its store, at most */

static bool is_among(unsigned operation, const uint16_t *list, size_t count)
{
    while (count && list[count - 1] != operation)
        count--;
    return count;
}

static size_t length_of(struct machine_code code)
{
    return code.size / ACCESS_INSTRUCTION_BYTES;
}

bool ordering_is_by_barriers(struct machine_code code)
{
    static const uint16_t others[] = {CODE_FENCE, CODE_BARRIER_OBJECT, CODE_UNIFORM_BARRIER_OBJECT,
                                      CODE_CLUSTER_BARRIER};
    bool is = is_known(code, 0);
    for (size_t i = 0; is && i < length_of(code); i++)
        is = !is_among(operation_of(code, i), others, LENGTH(others)) &&
             !plain_access_may_await_flag(code, i);
    return is;
}

bool ordering_joins_lanes(struct machine_code code, uint64_t earlier, uint64_t later)
{
    /* VOTE, VOTEU, SHFL, MATCH, REDUX, LDSM, STSM, MOVM, and matrix products */
    static const uint16_t joint[] = {0x006, 0x086, 0x189, 0x1a1, 0x1c4, 0x03b,
                                     0x044, 0x03a, 0x037, 0x03c, 0x03f};
    size_t first = earlier < later ? earlier / ACCESS_INSTRUCTION_BYTES : 0;
    size_t end =
        least(earlier < later ? later / ACCESS_INSTRUCTION_BYTES : SIZE_MAX, length_of(code));
    for (size_t i = first; i < end; i++) {
        if (is_among(operation_of(code, i), joint, LENGTH(joint)))
            return true;
    }
    return false;
}

bool ordering_has_trigger(struct machine_code code)
{
    return is_known(code, 0) && code.major >= MAJOR_HOPPER &&
           count_of(code, 0, length_of(code), CODE_TRIGGER);
}

static bool have_one_address(struct machine_code code, size_t a, size_t b)
{
    return bits_of(code, a, FIRST_AT, 8) == bits_of(code, b, FIRST_AT, 8) &&
           bits_of(code, a, 40, 24) == bits_of(code, b, 40, 24);
}

/* It follows the stored register back, through straight code. */
bool ordering_is_update(struct machine_code code, uint64_t offset)
{
    /* IADD3, LEA, FADD, FFMA, IMAD, DADD, DFMA, HADD2, HFMA2, HMUL2, IADD, VIADD */
    static const uint16_t sums[] = {0x010, 0x011, 0x021, 0x023, 0x024, 0x029,
                                    0x02b, 0x030, 0x031, 0x032, 0x035, 0x036};
    enum { FIRST_CONTROL = 0x140, LAST_CONTROL = 0x15f, ALL_REGISTERS = 1 };
    size_t store = offset / ACCESS_INSTRUCTION_BYTES;
    if (!is_known(code, store) || operation_of(code, store) != CODE_STORE_GLOBAL)
        return false;
    bool wanted[RZ + 1] = {0}, is_sum = false;
    unsigned address = bits_of(code, store, FIRST_AT, 8);
    wanted[bits_of(code, store, SECOND_AT, 8)] = true;
    for (size_t i = store; i-- > store - least(store, UPDATE_LENGTH);) {
        unsigned operation = operation_of(code, i), result = bits_of(code, i, RESULT_AT, 8),
                 form = bits_of(code, i, 9, 3);
        if (operation == CODE_BARRIER ||
            (operation >= FIRST_CONTROL && operation <= LAST_CONTROL) || result / 2 == address / 2)
            return false;
        if (result == RZ || !wanted[result] || operation == CODE_STORE_GLOBAL)
            continue;
        if (operation == CODE_LOAD_GLOBAL && have_one_address(code, i, store))
            return is_sum;
        wanted[result] = false;
        if (!is_among(operation, sums, LENGTH(sums)))
            continue;
        is_sum = true;
        wanted[bits_of(code, i, FIRST_AT, 8)] = wanted[bits_of(code, i, THIRD_AT, 8)] = true;
        wanted[bits_of(code, i, SECOND_AT, 8)] |= form == ALL_REGISTERS;
    }
    return false;
}
