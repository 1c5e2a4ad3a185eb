/* Decodes machine instructions: what memory they access and which registers they write. */
#include "diagnose/instruction.h"

#include "diagnose/text.h"

#include <string.h>

/* Each family of memory instructions keeps its size and its uniform register in its own way. */
enum family { LOAD, STORE, INTEGER_ATOMIC, FLOAT_ATOMIC, COMPARE_SWAP, ASYNC_COPY };

static const struct memory_operation {
    unsigned operation;
    enum sass_space space;
    enum family family;
    bool returns; /* it writes a register */
} memory_operations[] = {
    {0x180, SASS_GENERIC, LOAD, true},           /* LD */
    {0x181, SASS_GLOBAL, LOAD, true},            /* LDG */
    {0x183, SASS_LOCAL, LOAD, true},             /* LDL */
    {0x184, SASS_SHARED, LOAD, true},            /* LDS */
    {0x185, SASS_GENERIC, STORE, false},         /* ST */
    {0x186, SASS_GLOBAL, STORE, false},          /* STG */
    {0x187, SASS_LOCAL, STORE, false},           /* STL */
    {0x188, SASS_SHARED, STORE, false},          /* STS */
    {0x18a, SASS_GENERIC, INTEGER_ATOMIC, true}, /* ATOM */
    {0x18b, SASS_GENERIC, COMPARE_SWAP, true},   /* ATOM.CAS */
    {0x18c, SASS_SHARED, INTEGER_ATOMIC, true},  /* ATOMS */
    {0x18d, SASS_SHARED, COMPARE_SWAP, true},    /* ATOMS.CAS */
    {0x18e, SASS_GLOBAL, INTEGER_ATOMIC, false}, /* REDG */
    {0x1a2, SASS_GENERIC, FLOAT_ATOMIC, true},   /* ATOM */
    {0x1a3, SASS_GLOBAL, FLOAT_ATOMIC, true},    /* ATOMG */
    {0x1a6, SASS_GLOBAL, FLOAT_ATOMIC, false},   /* REDG */
    {0x1a8, SASS_GLOBAL, INTEGER_ATOMIC, true},  /* ATOMG */
    {0x1a9, SASS_GLOBAL, COMPARE_SWAP, true},    /* ATOMG.CAS */
    {0x1ae, SASS_GLOBAL, ASYNC_COPY, false},     /* LDGSTS */
};

bool instruction_at(struct cubin_code code, uint64_t address, struct instruction *instruction)
{
    uint64_t offset = address - code.start;
    if (offset >= code.size || code.size - offset < INSTRUCTION_BYTES)
        return false;
    memcpy(instruction, code.bytes + offset, INSTRUCTION_BYTES);
    return true;
}

uint32_t instruction_bits(struct instruction instruction, unsigned first, unsigned count)
{
    return instruction.words[first / 64] >> first % 64 & ((UINT64_C(1) << count) - 1);
}

static int32_t signed_bits(struct instruction instruction, unsigned first, unsigned count)
{
    int32_t sign = 1 << (count - 1);
    return ((int32_t)instruction_bits(instruction, first, count) ^ sign) - sign;
}

unsigned instruction_operation(struct instruction instruction)
{
    return instruction_bits(instruction, 0, 9);
}

unsigned instruction_guard(struct instruction instruction)
{
    return instruction_bits(instruction, 12, 4);
}

bool instruction_is_uniform(struct instruction instruction)
{
    unsigned operation = instruction_operation(instruction);
    return (operation & 0x180) == OP_UNIFORM || operation == OP_S2UR;
}

static const struct memory_operation *find_memory_operation(struct instruction instruction)
{
    for (size_t i = 0; i < COUNT_OF(memory_operations); i++)
        if (memory_operations[i].operation == instruction_operation(instruction))
            return &memory_operations[i];
    return NULL;
}

static uint32_t access_size(struct instruction instruction, enum family family)
{
    static const uint8_t plain[8] = {1, 1, 2, 2, 4, 8, 16, 0};
    static const uint8_t integer[8] = {4, 4, 8, 8, 16, 0, 0, 0};
    static const uint8_t floating[16] = {4, 8, 16, 4, 8, 16, 0, 0, 0, 4, 8, 16, 4, 8, 16, 8};
    if (family == FLOAT_ATOMIC)
        return floating[instruction_bits(instruction, 73, 4)];
    bool atomic = family == INTEGER_ATOMIC || family == COMPARE_SWAP;
    return (atomic ? integer : plain)[instruction_bits(instruction, 73, 3)];
}

bool instruction_access(struct instruction instruction, struct sass_access *access)
{
    const struct memory_operation *operation = find_memory_operation(instruction);
    if (!operation)
        return false;
    enum family family = operation->family;
    *access = (struct sass_access){
        .space = operation->space,
        .direction = family == LOAD || family == ASYNC_COPY ? ACCESS_READ : ACCESS_WRITE,
        .size = access_size(instruction, family),
        .base = instruction_bits(instruction, 24, 8),
        .scale = 1,
        .uniform = ZERO_UNIFORM,
        .offset = signed_bits(instruction, 40, 24),
    };
    if (family == ASYNC_COPY)
        access->offset = signed_bits(instruction, 32, 12);

    /* The uniform register is added to the address, unless it names a memory descriptor. */
    bool far = access->space == SASS_GLOBAL || access->space == SASS_GENERIC;
    bool atomic = family == INTEGER_ATOMIC || family == FLOAT_ATOMIC;
    bool has_uniform = family != COMPARE_SWAP && instruction_bits(instruction, 91, 1);
    if (has_uniform && !(far && instruction_bits(instruction, atomic ? 71 : 76, 1)))
        access->uniform = instruction_bits(instruction, family == LOAD ? 32 : 64, 6);
    access->wide = far && access->uniform == ZERO_UNIFORM && instruction_bits(instruction, 72, 1);

    /* Without a uniform register, a generic load or store has room for a longer offset. */
    if (access->space == SASS_GENERIC && !has_uniform && (family == LOAD || family == STORE))
        access->offset = (int32_t)instruction_bits(instruction, 32, 32);
    static const uint8_t scales[4] = {1, 4, 8, 16};
    if (access->space == SASS_SHARED)
        access->scale = scales[instruction_bits(instruction, 78, 2)];
    return access->size != 0;
}

/* How many registers it writes, starting at the one in bits 16 to 23. */
static unsigned result_width(struct instruction instruction)
{
    const struct memory_operation *memory = find_memory_operation(instruction);
    if (memory)
        return memory->returns ? (access_size(instruction, memory->family) + 3) / 4 : 0;
    unsigned operation = instruction_operation(instruction);
    if ((operation & 0x1e0) == 0x140) /* branches, calls and exits */
        return 0;
    switch (operation) {
    case OP_LDC:
    case OP_ULDC:
        return (access_size(instruction, LOAD) + 3) / 4;
    case 0x00b: /* FSETP */
    case 0x00c: /* ISETP */
    case 0x08c: /* UISETP */
    case 0x01c: /* PLOP3 */
    case 0x118: /* NOP */
    case 0x11a: /* DEPBAR */
    case 0x11d: /* BAR */
    case 0x1af: /* LDGDEPBAR */
        return 0;
    case OP_IMAD_WIDE:
    case OP_IMAD_WIDE | OP_UNIFORM:
    case 0x005: /* CS2R */
    case 0x028: /* DMUL */
    case 0x029: /* DADD */
    case 0x02b: /* DFMA */
    case 0x110: /* F2F, F2I and I2F with 64 bits */
    case 0x111:
    case 0x112:
        return 2;
    case 0x037: /* IMMA */
    case 0x03b: /* LDSM */
    case 0x03c: /* HMMA */
    case 0x03f: /* DMMA */
        return 4;
    default:
        return 1;
    }
}

bool instruction_writes(struct instruction instruction, struct place place)
{
    return instruction_is_uniform(instruction) == place.uniform &&
           place.number - instruction_bits(instruction, 16, 8) < result_width(instruction);
}

bool instruction_may_write_predicate(struct instruction instruction, unsigned predicate)
{
    return instruction_bits(instruction, 81, 3) == predicate ||
           instruction_bits(instruction, 84, 3) == predicate;
}
