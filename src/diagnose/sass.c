/* Recovers a lane's address from its registers.
 *
 * A lane stops a few instructions after the fault, and a load often overwrites its own address. A
 * lost register is worked out again from the instruction that set it, and so on back to registers
 * that survive, the thread's index and the kernel's parameters. That walk ignores branches, so its
 * result needs confirming.
 */
#include "diagnose/instruction.h"

/* In instructions: how far a lane may have run on, and how far back a register may have been set.
 */
enum { RUN_ON_LIMIT = 64, LOOK_BACK_LIMIT = 4096, STEP_LIMIT = 64 };

enum { SPECIAL_THREAD = 0x21, SPECIAL_BLOCK = 0x25 };
/* Constant bank 0 starts with the size of a block, then that of the grid. */
enum { CONSTANT_GRID_SIZE = 12, CONSTANT_SIZES_END = 24 };

struct value {
    bool known;
    uint32_t bits;
};

struct walk {
    const struct sass_thread *thread;
    unsigned steps;
    uint32_t *sources; /* if set, the constants met are listed here */
    size_t source_count;
};

static struct value known(uint32_t bits)
{
    return (struct value){true, bits};
}

static struct value word_at(struct dump_bytes bytes, size_t offset)
{
    struct value value = {0};
    value.known = dump_word(bytes, offset, &value.bits);
    return value;
}

static bool ran_straight_on(const struct sass_thread *thread)
{
    return thread->lane->pc - thread->pc <= RUN_ON_LIMIT * INSTRUCTION_BYTES;
}

/* The end of the instructions that the lane is known to have run. */
static uint64_t stop_address(const struct sass_thread *thread)
{
    bool ahead = ran_straight_on(thread) && thread->lane->pc != thread->pc;
    return ahead ? thread->lane->pc : thread->pc + INSTRUCTION_BYTES;
}

/* The value that a register had before the instruction at `address`, if it still has it. */
static struct value surviving(const struct sass_thread *thread, struct place place,
                              uint64_t address)
{
    if (place.number == (place.uniform ? ZERO_UNIFORM : ZERO_REGISTER))
        return known(0);
    if (!thread->lane)
        return (struct value){0};
    struct instruction instruction;
    for (; address < stop_address(thread); address += INSTRUCTION_BYTES)
        if (!instruction_at(thread->code, address, &instruction) ||
            instruction_writes(instruction, place))
            return (struct value){0};
    return word_at(place.uniform ? thread->warp->uniform_registers : thread->lane->registers,
                   place.number * sizeof(uint32_t));
}

static struct value constant(struct walk *walk, struct instruction instruction, unsigned word)
{
    uint32_t offset = instruction_bits(instruction, 38, 16) + 4 * word;
    if (instruction_bits(instruction, 54, 5) != 0)
        return (struct value){0};
    if (walk->sources && walk->source_count < SASS_SOURCE_LIMIT)
        walk->sources[walk->source_count++] = offset;
    if (!walk->thread->warp)
        return (struct value){0};
    const struct dump_grid *grid = &walk->thread->warp->grid;
    if (offset >= CONSTANT_SIZES_END)
        return word_at(grid->parameters, offset - grid->parameters_offset);
    return known((offset < CONSTANT_GRID_SIZE ? grid->block_size : grid->size)[offset / 4 % 3]);
}

static struct value special(const struct walk *walk, unsigned number)
{
    if (!walk->thread->warp || !walk->thread->lane)
        return (struct value){0};
    if (number - SPECIAL_THREAD < 3)
        return known(walk->thread->lane->thread[number - SPECIAL_THREAD]);
    if (number - SPECIAL_BLOCK < 3)
        return known(walk->thread->warp->block[number - SPECIAL_BLOCK]);
    return (struct value){0};
}

static struct value recover(struct walk *walk, struct place place, uint64_t address);

static struct value register_operand(struct walk *walk, struct instruction instruction,
                                     uint64_t address, unsigned first_bit, bool uniform)
{
    uniform |= instruction_is_uniform(instruction);
    struct place place = {instruction_bits(instruction, first_bit, uniform ? 6 : 8), uniform};
    return recover(walk, place, address);
}

/* The second or third operand. Bits 9 to 11 say which of them lies in bits 32 to 63, and as what.
 */
static struct value later_operand(struct walk *walk, struct instruction instruction,
                                  uint64_t address, bool third)
{
    unsigned form = instruction_bits(instruction, 9, 3);
    bool third_is_in_middle = form == 2 || form == 3 || form == 7;
    struct value value;
    if (third != third_is_in_middle)
        return register_operand(walk, instruction, address, 64, false);
    if (form == 2 || form == 4)
        return known(instruction_bits(instruction, 32, 32));
    if (form == 3 || form == 5)
        value = constant(walk, instruction, 0);
    else
        value = register_operand(walk, instruction, address, 32, form != 1);
    if (instruction_bits(instruction, 63, 1))
        value.bits = -value.bits;
    return value;
}

static uint32_t look_up_bits(uint32_t table, uint32_t a, uint32_t b, uint32_t c)
{
    uint32_t result = 0;
    for (unsigned row = 0; row < 8; row++)
        if (table >> row & 1)
            result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

/* The low word of an integer instruction's result. Carries only reach high words. */
static struct value calculate(struct walk *walk, struct instruction instruction, uint64_t address)
{
    unsigned operation = instruction_operation(instruction) & ~OP_UNIFORM;
    if (operation == OP_MOV)
        return later_operand(walk, instruction, address, false);
    bool multiplies = operation == OP_IMAD || operation == OP_IMAD_WIDE;
    bool has_third = multiplies || operation == OP_IADD3 || operation == OP_LOP3;
    bool shifts = operation == OP_LEA || operation == OP_SHF;
    bool high = shifts && instruction_bits(instruction, 80, 1);
    bool carries =
        operation != OP_LOP3 && operation != OP_SHF && instruction_bits(instruction, 74, 1);
    bool right = operation == OP_SHF && instruction_bits(instruction, 76, 1);
    if (!(has_third || shifts || operation == OP_VIADD) || high || carries || right)
        return (struct value){0};

    /* The addend comes first: it is the likeliest to lead to a pointer before the steps run out. */
    struct value c = has_third ? later_operand(walk, instruction, address, true) : known(0);
    struct value b = later_operand(walk, instruction, address, false);
    struct value a = register_operand(walk, instruction, address, 24, false);
    if (!a.known || !b.known || !c.known)
        return (struct value){0};
    if (operation == OP_LOP3)
        return known(look_up_bits(instruction_bits(instruction, 72, 8), a.bits, b.bits, c.bits));
    if (operation == OP_SHF)
        return known(b.bits < 32 ? a.bits << b.bits : 0);

    uint32_t first = instruction_bits(instruction, 72, 1) ? -a.bits : a.bits;
    if (operation == OP_LEA)
        return known((first << instruction_bits(instruction, 75, 5)) + b.bits);
    uint32_t third = instruction_bits(instruction, 75, 1) ? -c.bits : c.bits;
    return known(multiplies ? first * b.bits + third : first + b.bits + third);
}

/* What the instruction at `address` left in `place`. */
static struct value result(struct walk *walk, struct instruction instruction, uint64_t address,
                           struct place place)
{
    unsigned word = place.number - instruction_bits(instruction, 16, 8);
    bool whole_words = instruction_bits(instruction, 73, 3) >= 4;
    switch (instruction_operation(instruction)) {
    case OP_LDC:
        whole_words &= instruction_bits(instruction, 24, 8) == ZERO_REGISTER;
        /* fall through */
    case OP_ULDC:
        return whole_words ? constant(walk, instruction, word) : (struct value){0};
    case OP_S2R:
    case OP_S2UR:
        return special(walk, instruction_bits(instruction, 72, 8));
    default:
        return word == 0 ? calculate(walk, instruction, address) : (struct value){0};
    }
}

/* The value that a register had before the instruction at `address`. */
static struct value recover(struct walk *walk, struct place place, uint64_t address)
{
    const struct sass_thread *thread = walk->thread;
    struct value value = surviving(thread, place, address);
    struct instruction faulting, setter;
    if (value.known || walk->steps++ >= STEP_LIMIT ||
        !instruction_at(thread->code, thread->pc, &faulting))
        return value;

    for (unsigned back = 0; back < LOOK_BACK_LIMIT; back++) {
        address -= INSTRUCTION_BYTES;
        if (!instruction_at(thread->code, address, &setter))
            break;
        if (!instruction_writes(setter, place))
            continue;
        unsigned guard = instruction_guard(setter);
        if (guard == TRUE_PREDICATE || guard == instruction_guard(faulting))
            value = result(walk, setter, address, place);
        break;
    }
    return value;
}

bool sass_decode(const struct sass_thread *thread, struct sass_access *access)
{
    struct instruction instruction;
    return instruction_at(thread->code, thread->pc, &instruction) &&
           instruction_access(instruction, access);
}

bool sass_skipped(const struct sass_thread *thread)
{
    struct instruction instruction;
    if (!instruction_at(thread->code, thread->pc, &instruction) || !ran_straight_on(thread))
        return false;
    unsigned guard = instruction_guard(instruction), predicate = guard % 8;
    if (predicate == TRUE_PREDICATE)
        return false;
    for (uint64_t at = thread->pc + INSTRUCTION_BYTES; at < stop_address(thread);
         at += INSTRUCTION_BYTES) {
        if (!instruction_at(thread->code, at, &instruction) ||
            instruction_may_write_predicate(instruction, predicate))
            return false;
    }
    struct value value = word_at(thread->lane->predicates, predicate * sizeof(uint32_t));
    return value.known && (value.bits != 0) == (guard >= 8);
}

struct sass_address sass_address(const struct sass_thread *thread, const struct sass_access *access)
{
    struct walk walk = {.thread = thread};
    struct place base = {access->base, false}, uniform = {access->uniform, true};
    struct value low = recover(&walk, base, thread->pc),
                 added = recover(&walk, uniform, thread->pc);
    struct value high = {0};
    if (access->wide) {
        unsigned number = base.number == ZERO_REGISTER ? ZERO_REGISTER : base.number + 1;
        high = surviving(thread, (struct place){number, false}, thread->pc);
    }

    uint64_t value = ((uint64_t)high.bits << 32 | low.bits) * access->scale + added.bits +
                     (uint64_t)(int64_t)access->offset;
    return (struct sass_address){
        .has_low = low.known && added.known,
        .has_high = high.known,
        .intact = low.known && added.known && walk.steps == 0 && ran_straight_on(thread),
        .value = high.known ? value : (uint32_t)value,
    };
}

size_t sass_sources(const struct sass_thread *thread, const struct sass_access *access,
                    uint32_t offsets[SASS_SOURCE_LIMIT])
{
    struct sass_thread code_only = {.code = thread->code, .pc = thread->pc};
    struct walk walk = {.thread = &code_only, .sources = offsets};
    recover(&walk, (struct place){access->uniform, true}, thread->pc);
    recover(&walk, (struct place){access->base, false}, thread->pc);
    return walk.source_count;
}
