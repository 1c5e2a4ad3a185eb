/* Decodes machine instructions: what memory they access and which registers they write. */
#include "common/instruction.h"

enum { WIDEST_ACCESS = 32, MATRIX_ROWS = 8, WARP_LANES = 32 };

uint32_t instruction_bits(struct instruction instruction, unsigned first, unsigned count)
{
    return instruction.words[first / 64] >> first % 64 & ((UINT64_C(1) << count) - 1);
}

/* For the tables, in which bit 0 stands for none. */
static bool has_bit(struct instruction instruction, unsigned bit)
{
    return bit && instruction_bits(instruction, bit, 1);
}

struct place instruction_register(struct instruction instruction, unsigned first, bool uniform)
{
    unsigned count = uniform ? instruction.family->uniform_bits : 8;
    unsigned number = instruction_bits(instruction, first, count);
    return (struct place){number + 1 == 1U << count ? ZERO_REGISTER : number, uniform};
}

unsigned instruction_operation(struct instruction instruction)
{
    return instruction_bits(instruction, 0, 9);
}

unsigned instruction_form(struct instruction instruction)
{
    return instruction_bits(instruction, 9, 3);
}

unsigned instruction_guard(struct instruction instruction)
{
    return instruction_bits(instruction, 12, 4);
}

static uint32_t access_size(struct instruction instruction, const struct size_code *code)
{
    unsigned index = instruction_bits(instruction, code->field.first, code->field.count);
    return index < sizeof code->bytes ? code->bytes[index] : 0;
}

static int32_t access_offset(struct instruction instruction, const struct memory_form *form)
{
    struct field field = form->offset;
    /* Without a uniform register there is room for more: a generic load or store takes the bits of
     * that register, and an atomic the bit that says how to add it. */
    if (!has_bit(instruction, UNIFORM_OPERAND_BIT)) {
        if (form->kind == MEMORY_ATOMIC)
            field.count = 24;
        else if (form->space == SASS_GENERIC)
            field = (struct field){32, 32};
    }
    int64_t sign = INT64_C(1) << (field.count - 1);
    int64_t offset = (instruction_bits(instruction, field.first, field.count) ^ sign) - sign;
    /* The 256-bit forms count in units of their own size. */
    bool in_units = access_size(instruction, form->size) == WIDEST_ACCESS;
    return (int32_t)(in_units ? offset * WIDEST_ACCESS : offset);
}

static bool adds_uniform(struct instruction instruction, const struct memory_form *form)
{
    /* In form 6, a copy's uniform register belongs to its address in shared memory. */
    if (form->kind == MEMORY_ASYNC_COPY && instruction_form(instruction) == 6)
        return false;
    return form->uniform && has_bit(instruction, UNIFORM_OPERAND_BIT) &&
           !has_bit(instruction, form->descriptor);
}

bool instruction_access(struct instruction instruction, struct sass_access *access)
{
    const struct memory_form *form =
        family_memory_form(instruction.family, instruction_operation(instruction));
    if (!form)
        return false;
    bool copies = form->kind == MEMORY_ASYNC_COPY;
    bool reads = copies || form->kind == MEMORY_LOAD || form->kind == MEMORY_MATRIX_LOAD;
    *access = (struct sass_access){
        .space = form->space,
        .direction = reads ? ACCESS_READ : ACCESS_WRITE,
        .size = access_size(instruction, form->size),
        .base = instruction_bits(instruction, 24, 8),
        .scale = 1,
        .uniform = ZERO_REGISTER,
        .offset = access_offset(instruction, form),
        .lanes = WARP_LANES,
    };
    if (adds_uniform(instruction, form))
        access->uniform = instruction_register(instruction, form->uniform, true).number;
    else if (may_be_global(form->space))
        access->wide = copies || access->size == WIDEST_ACCESS || has_bit(instruction, 72);

    static const uint8_t scales[4] = {1, 4, 8, 16};
    if (form->kind == MEMORY_MATRIX_LOAD || form->kind == MEMORY_MATRIX_STORE)
        access->lanes = MATRIX_ROWS << instruction_bits(instruction, 72, 2);
    else if (form->space == SASS_SHARED)
        access->scale = scales[instruction_bits(instruction, 78, 2)];
    return access->size != 0;
}

bool instruction_bulk(struct instruction instruction, struct sass_bulk *bulk)
{
    enum { TENSOR_LOAD = 0x1b4, TENSOR_REDUCTION = 0x1b6, BULK_COPY = 0x1ba, BULK_REDUCTION };
    enum { TO_SHARED = 73, FROM_SHARED = 74 };
    unsigned operation = instruction_operation(instruction);
    unsigned first = instruction_register(instruction, 24, true).number;
    unsigned second = instruction_register(instruction, 32, true).number;
    bool is_tensor = operation >= TENSOR_LOAD && operation <= TENSOR_REDUCTION;
    bool reads = is_tensor ? operation == TENSOR_LOAD : has_bit(instruction, TO_SHARED);
    *bulk = (struct sass_bulk){reads ? ACCESS_READ : ACCESS_WRITE, 0, reads ? first : second,
                               instruction_register(instruction, 64, true).number, false};
    /* Coordinates follow the address in shared memory, and for a load that of its barrier. */
    if (is_tensor)
        *bulk = (struct sass_bulk){bulk->direction, instruction_bits(instruction, 79, 3) + 1, first,
                                   second + 1 + reads, !instruction_bits(instruction, 82, 3)};
    return instruction.family->id >= HOPPER &&
           (is_tensor || ((operation == BULK_COPY || operation == BULK_REDUCTION) &&
                          reads != has_bit(instruction, FROM_SHARED)));
}

static struct result_form memory_result(struct instruction instruction,
                                        const struct memory_form *form)
{
    if (form->kind == MEMORY_MATRIX_LOAD)
        return (struct result_form){.registers = 4};
    if (form->kind != MEMORY_LOAD && form->kind != MEMORY_ATOMIC)
        return (struct result_form){0};
    uint32_t size = access_size(instruction, form->size);
    if (!size || size == WIDEST_ACCESS)
        return (struct result_form){.registers = 4, .two_results = size == WIDEST_ACCESS};
    return (struct result_form){.registers = (size + 3) / 4};
}

struct result_form instruction_result(struct instruction instruction)
{
    unsigned operation = instruction_operation(instruction);
    const struct memory_form *memory = family_memory_form(instruction.family, operation);
    if (memory)
        return memory_result(instruction, memory);

    static const uint8_t registers_by_size[8] = {1, 1, 1, 1, 1, 2, 4, 8};
    struct result_form form = family_result_form(instruction.family, operation);
    if (form.sized)
        form.registers = registers_by_size[instruction_bits(instruction, 73, 3)];
    if (has_bit(instruction, form.pair_bit) || form.pair_forms >> instruction_form(instruction) & 1)
        form.registers = 2;
    return form;
}

bool instruction_writes(struct instruction instruction, struct place place)
{
    struct result_form form = instruction_result(instruction);
    return form.uniform == place.uniform &&
           (place.number - instruction_register(instruction, 16, form.uniform).number <
                form.registers ||
            (form.two_results &&
             place.number - instruction_bits(instruction, 64, 8) < form.registers));
}

bool instruction_may_write_predicate(struct instruction instruction, unsigned predicate)
{
    return instruction_bits(instruction, 81, 3) == predicate ||
           instruction_bits(instruction, 84, 3) == predicate;
}
