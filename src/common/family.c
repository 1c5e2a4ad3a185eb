/* The tables for each GPU family, from Turing to Blackwell. */
#include "common/family.h"

#include <stddef.h>

enum {
    SINCE_HOPPER = HOPPER | BLACKWELL,
    SINCE_AMPERE = AMPERE | SINCE_HOPPER,
    BEFORE_HOPPER = TURING | AMPERE,
    BEFORE_BLACKWELL = BEFORE_HOPPER | HOPPER,
    ALL = TURING | SINCE_AMPERE,
};

static const struct family turing = {TURING, 6, 0, 12, 0x160, 0, 0, 0};
static const struct family ampere = {AMPERE, 6, 0, 12, 0x160, 1024, 0, 0};
static const struct family hopper = {HOPPER, 6, 0, 12, 0x210, 1024, 1024, 0x198};
static const struct family blackwell_10 = {BLACKWELL_10, 8, 0x360, 0x370, 0x380, 1024, 1024, 0x348};
static const struct family blackwell_12 = {BLACKWELL_12, 8, 0x360, 0x370, 0x380, 1024, 1024, 0x348};

/* Each is listed, since a new minor version may come with new encodings. */
static const struct {
    unsigned major, minor;
    const struct family *family;
} capabilities[] = {
    {7, 5, &turing},        {8, 0, &ampere},        {8, 6, &ampere},        {8, 7, &ampere},
    {8, 8, &ampere},        {8, 9, &ampere},        {9, 0, &hopper},        {10, 0, &blackwell_10},
    {10, 3, &blackwell_10}, {11, 0, &blackwell_10}, {12, 0, &blackwell_12}, {12, 1, &blackwell_12},
};

static const struct size_code plain = {{73, 3}, {1, 1, 2, 2, 4, 8, 16, 16}};
/* Before Hopper, one instruction serves integers and floats. */
static const struct size_code any_atomic = {{73, 3}, {4, 4, 8, 4, 4, 8, 8}};
static const struct size_code integer = {{73, 3}, {4, 4, 8, 8, 16}};
static const struct size_code narrow = {{73, 2}, {4, 4, 8, 8}};
static const struct size_code floating = {{73, 4},
                                          {4, 8, 16, 4, 8, 16, 0, 0, 0, 4, 8, 16, 4, 8, 16, 8}};
static const struct size_code copy = {{74, 2}, {4, 8, 16}};
static const struct size_code whole = {{0, 0}, {32}}; /* the 256-bit forms */
/* A lane gives one row of 16-bit numbers, transposed or not. Other shapes are not known. */
static const struct size_code row = {{75, 6}, {[0] = 16, [8] = 16}};

/* The first row that fits an instruction counts. */
// clang-format off
static const struct memory_form memory_forms[] = {
    {TURING,       0x180, SASS_GENERIC, MEMORY_LOAD,  &plain, {40, 24}, 32, 0}, /* LD */
    {SINCE_AMPERE, 0x180, SASS_GENERIC, MEMORY_LOAD,  &plain, {40, 24}, 32, 76},
    {TURING,       0x181, SASS_GLOBAL,  MEMORY_LOAD,  &plain, {40, 24}, 32, 0}, /* LDG */
    {SINCE_AMPERE, 0x181, SASS_GLOBAL,  MEMORY_LOAD,  &plain, {40, 24}, 32, 76},
    {BLACKWELL,    0x17e, SASS_GLOBAL,  MEMORY_LOAD,  &whole, {40, 17}, 32, 76},
    {TURING,       0x183, SASS_LOCAL,   MEMORY_LOAD,  &plain, {40, 24}, 32, 0}, /* LDL */
    {SINCE_AMPERE, 0x183, SASS_LOCAL,   MEMORY_LOAD,  &plain, {40, 24}, 32, 76},
    {ALL,          0x184, SASS_SHARED,  MEMORY_LOAD,  &plain, {40, 24}, 32, 0}, /* LDS */
    {TURING,       0x185, SASS_GENERIC, MEMORY_STORE, &plain, {40, 24}, 64, 0}, /* ST */
    {SINCE_AMPERE, 0x185, SASS_GENERIC, MEMORY_STORE, &plain, {40, 24}, 64, 76},
    {TURING,       0x186, SASS_GLOBAL,  MEMORY_STORE, &plain, {40, 24}, 64, 0}, /* STG */
    {SINCE_AMPERE, 0x186, SASS_GLOBAL,  MEMORY_STORE, &plain, {40, 24}, 64, 76},
    {BLACKWELL,    0x17f, SASS_GLOBAL,  MEMORY_STORE, &whole, {40, 19}, 64, 76},
    {TURING,       0x187, SASS_LOCAL,   MEMORY_STORE, &plain, {40, 24}, 64, 0}, /* STL */
    {SINCE_AMPERE, 0x187, SASS_LOCAL,   MEMORY_STORE, &plain, {40, 24}, 64, 76},
    {ALL,          0x188, SASS_SHARED,  MEMORY_STORE, &plain, {40, 24}, 64, 0}, /* STS */

    {TURING,       0x18a, SASS_GENERIC, MEMORY_ATOMIC, &any_atomic, {40, 24}, 64, 0}, /* ATOM */
    {AMPERE,       0x18a, SASS_GENERIC, MEMORY_ATOMIC, &any_atomic, {40, 24}, 64, 71},
    {HOPPER,       0x18a, SASS_GENERIC, MEMORY_ATOMIC, &integer,    {40, 24}, 64, 71},
    {HOPPER,       0x1a2, SASS_GENERIC, MEMORY_ATOMIC, &floating,   {40, 24}, 64, 71},
    {BLACKWELL,    0x18a, SASS_GENERIC, MEMORY_ATOMIC, &integer,    {40, 23}, 64, 76},
    {BLACKWELL,    0x1a2, SASS_GENERIC, MEMORY_ATOMIC, &floating,   {40, 23}, 64, 90},
    {TURING,       0x1a8, SASS_GLOBAL,  MEMORY_ATOMIC, &any_atomic, {40, 24}, 64, 0}, /* ATOMG */
    {AMPERE,       0x1a8, SASS_GLOBAL,  MEMORY_ATOMIC, &any_atomic, {40, 24}, 64, 71},
    {HOPPER,       0x1a8, SASS_GLOBAL,  MEMORY_ATOMIC, &integer,    {40, 24}, 64, 71},
    {HOPPER,       0x1a3, SASS_GLOBAL,  MEMORY_ATOMIC, &floating,   {40, 24}, 64, 71},
    {BLACKWELL,    0x1a8, SASS_GLOBAL,  MEMORY_ATOMIC, &integer,    {40, 23}, 64, 76},
    {BLACKWELL,    0x1a3, SASS_GLOBAL,  MEMORY_ATOMIC, &floating,   {40, 23}, 64, 90},
    {TURING,       0x18e, SASS_GLOBAL,  MEMORY_REDUCTION, &any_atomic, {40, 24}, 64, 0}, /* RED */
    {AMPERE,       0x18e, SASS_GLOBAL,  MEMORY_REDUCTION, &any_atomic, {40, 24}, 64, 71},
    {HOPPER,       0x18e, SASS_GLOBAL,  MEMORY_REDUCTION, &integer, {40, 24}, 64, 71}, /* REDG */
    {HOPPER,       0x1a6, SASS_GLOBAL,  MEMORY_REDUCTION, &floating, {40, 24}, 64, 71},
    {BLACKWELL,    0x18e, SASS_GLOBAL,  MEMORY_REDUCTION, &integer, {40, 24}, 64, 81},
    {BLACKWELL,    0x1a6, SASS_GLOBAL,  MEMORY_REDUCTION, &floating, {40, 24}, 64, 81},
    {SINCE_HOPPER, 0x18c, SASS_SHARED,  MEMORY_ATOMIC, &integer,    {40, 24}, 64, 0}, /* ATOMS */
    {ALL,          0x18c, SASS_SHARED,  MEMORY_ATOMIC, &narrow,     {40, 24}, 64, 0},
    /* ATOM, ATOMG and ATOMS again, as compare and swap. */
    {ALL,          0x18b, SASS_GENERIC, MEMORY_ATOMIC, &integer,    {40, 24}, 0,  0},
    {ALL,          0x1a9, SASS_GLOBAL,  MEMORY_ATOMIC, &integer,    {40, 24}, 0,  0},
    {SINCE_HOPPER, 0x18d, SASS_SHARED,  MEMORY_ATOMIC, &integer,    {40, 24}, 0,  0},
    {ALL,          0x18d, SASS_SHARED,  MEMORY_ATOMIC, &narrow,     {40, 24}, 0,  0},

    /* LDGSTS, of which this is the global side, then LDSM and STSM. */
    {AMPERE | HOPPER, 0x1ae, SASS_GLOBAL, MEMORY_ASYNC_COPY,   &plain, {32, 12}, 64, 76},
    {BLACKWELL,       0x1ae, SASS_GLOBAL, MEMORY_ASYNC_COPY,   &copy,  {32, 12}, 64, 76},
    {ALL,             0x03b, SASS_SHARED, MEMORY_MATRIX_LOAD,  &row,   {40, 24}, 32, 0},
    {SINCE_HOPPER,    0x044, SASS_SHARED, MEMORY_MATRIX_STORE, &row,   {40, 24}, 64, 0},
};
// clang-format on

enum { FORM_2 = 1 << 2, FORM_3 = 1 << 3, FORM_7 = 1 << 7 };

/* Operations from `first` to `last`. The first row that fits counts. */
static const struct {
    unsigned families, first, last;
    struct result_form form;
} result_forms[] = {
    /* Those that addresses are computed with: MOV, IADD3, LEA, LOP3, SHF, IMAD and IMAD.WIDE. */
    {BLACKWELL_12, 0x002, 0x002, {FORMULA_MOVE, false, 1, .pair_bit = 80, .pair_forms = FORM_2}},
    {BLACKWELL_12, 0x082, 0x082, {FORMULA_MOVE, true, 1, .pair_bit = 80, .pair_forms = FORM_2}},
    {ALL, 0x002, 0x002, {FORMULA_MOVE, .registers = 1}},
    {ALL, 0x082, 0x082, {FORMULA_MOVE, true, .registers = 1}},
    {ALL, 0x010, 0x010, {FORMULA_ADD_THREE, .registers = 1}},
    {ALL, 0x090, 0x090, {FORMULA_ADD_THREE, true, .registers = 1}},
    {ALL, 0x097, 0x097, {FORMULA_ADD_THREE, true, .registers = 2}},
    {ALL, 0x011, 0x011, {FORMULA_SHIFT_ADD, .registers = 1}},
    {ALL, 0x091, 0x091, {FORMULA_SHIFT_ADD, true, .registers = 1}},
    {ALL, 0x012, 0x012, {FORMULA_LOGIC, .registers = 1}},
    {ALL, 0x092, 0x092, {FORMULA_LOGIC, true, .registers = 1}},
    {ALL, 0x019, 0x019, {FORMULA_SHIFT, .registers = 1}},
    {ALL, 0x099, 0x099, {FORMULA_SHIFT, true, .registers = 1}},
    {ALL, 0x024, 0x024, {FORMULA_MULTIPLY_ADD, .registers = 1}},
    {ALL, 0x0a4, 0x0a4, {FORMULA_MULTIPLY_ADD, true, .registers = 1}},
    {ALL, 0x025, 0x025, {FORMULA_MULTIPLY_ADD, .registers = 2}},
    {ALL, 0x0a5, 0x0a5, {FORMULA_MULTIPLY_ADD, true, .registers = 2}},
    {BLACKWELL_12, 0x035, 0x035, {FORMULA_ADD_TWO, .registers = 1, .pair_bit = 73}}, /* IADD */
    {SINCE_HOPPER, 0x036, 0x036, {FORMULA_VECTOR_ADD, .registers = 1}},              /* VIADD */
    {AMPERE | HOPPER, 0x035, 0x035, {FORMULA_HALF_MULTIPLY_ADD, .registers = 1}},    /* HFMA2 */
    {BLACKWELL, 0x031, 0x031, {FORMULA_HALF_MULTIPLY_ADD, .registers = 1}},
    {BEFORE_BLACKWELL, 0x0b9, 0x0b9, {FORMULA_CONSTANT, true, .sized = true}},          /* ULDC */
    {ALL, 0x182, 0x182, {FORMULA_INDEXED_CONSTANT, .sized = true}},                     /* LDC */
    {BLACKWELL, 0x1ac, 0x1ac, {FORMULA_INDEXED_UNIFORM_CONSTANT, true, .sized = true}}, /* LDCU */
    {ALL, 0x119, 0x119, {FORMULA_SPECIAL, .registers = 1}},                             /* S2R */
    {ALL, 0x1c3, 0x1c3, {FORMULA_SPECIAL, true, .registers = 1}},                       /* S2UR */

    /* Those that write several registers. */
    {ALL, 0x005, 0x005, {.registers = 2}}, /* CS2R */
    {BLACKWELL_12,
     0x007,
     0x007,
     {.registers = 1, .pair_forms = FORM_2 | FORM_3 | FORM_7}},     /* SEL */
    {BLACKWELL_12, 0x017, 0x017, {.registers = 1, .pair_bit = 74}}, /* IMNMX */
    {ALL, 0x028, 0x029, {.registers = 2}},                          /* DMUL, DADD */
    {ALL, 0x02b, 0x02b, {.registers = 2}},                          /* DFMA */
    {ALL, 0x036, 0x037, {.registers = 4}},                          /* HMMA, IMMA */
    {ALL, 0x03c, 0x03d, {.registers = 4}},                          /* HMMA, BMMA */
    {ALL, 0x03f, 0x03f, {.registers = 8}},                          /* DMMA */
    {BLACKWELL_10, 0x049, 0x04b, {.registers = 2}},                 /* FFMA2 */
    {ALL, 0x07a, 0x07f, {.registers = 4}},                          /* QMMA, OMMA */
    {ALL, 0x110, 0x113, {.registers = 2}},                          /* conversions with 64 bits */
    {ALL, 0x14e, 0x14e, {.registers = 2}},                          /* LEPC */
    {ALL, 0x152, 0x155, {.registers = 2}},                          /* RPCMOV, BMOV */
    {ALL, 0x160, 0x174, {.registers = 2, .two_results = true}},     /* textures */
    {ALL, 0x193, 0x19a, {.registers = 4}},                          /* surfaces */
    {SINCE_HOPPER, 0x1a4, 0x1a5, {.registers = 4}},                 /* LDGMC */
    {SINCE_HOPPER, 0x1a7, 0x1a7, {.registers = 2}},                 /* SYNCS */
    {SINCE_HOPPER, 0x1ee, 0x1f3, {.registers = 128}},               /* LDTM, HGMMA and its kin */

    /* Those that write no register. */
    {ALL, 0x004, 0x004, {0}},          /* R2P */
    {ALL, 0x00b, 0x00c, {0}},          /* FSETP, ISETP */
    {ALL, 0x01c, 0x01f, {0}},          /* PLOP3 */
    {ALL, 0x02a, 0x02a, {0}},          /* DSETP */
    {ALL, 0x034, 0x034, {0}},          /* HSETP2 */
    {ALL, 0x08c, 0x08c, {0}},          /* UISETP */
    {ALL, 0x09c, 0x09f, {0}},          /* UPLOP3 */
    {ALL, 0x102, 0x102, {0}},          /* FCHK */
    {ALL, 0x118, 0x118, {0}},          /* NOP */
    {ALL, 0x11a, 0x11b, {0}},          /* DEPBAR, ENDCOLLECTIVE */
    {ALL, 0x11d, 0x11d, {0}},          /* BAR */
    {ALL, 0x140, 0x15f, {0}},          /* branches, calls and exits */
    {BLACKWELL_10, 0x177, 0x178, {0}}, /* USTGR, UREDGR */
    {ALL, 0x18f, 0x192, {0}},          /* CCTL, MEMBAR */
    {ALL, 0x1ab, 0x1ab, {0}},          /* ERRBAR */
    {ALL, 0x1af, 0x1af, {0}},          /* LDGDEPBAR */
    {SINCE_HOPPER, 0x1b4, 0x1bb, {0}}, /* bulk copies */

    /* The rest of those that write uniform registers. */
    {SINCE_HOPPER, 0x02f, 0x02f, {.uniform = true, .registers = 1}}, /* ELECT */
    {BLACKWELL_12, 0x049, 0x05e, {.uniform = true, .registers = 1}}, /* UFADD and its kin */
    {BLACKWELL_12, 0x085, 0x085, {.uniform = true, .registers = 2}}, /* UIMNMX */
    {BLACKWELL_12, 0x087, 0x087, {.uniform = true, .registers = 2}}, /* USEL */
    {ALL, 0x0bb, 0x0bb, {.uniform = true, .sized = true}},           /* ULDC with an index */
    {ALL, 0x0b8, 0x0bc, {.uniform = true, .registers = 2}},          /* UCLEA */
    {ALL, 0x0cb, 0x0cb, {.uniform = true, .registers = 2}},          /* CS2UR */
    {ALL, 0x080, 0x0ff, {.uniform = true, .registers = 1}},
    {SINCE_HOPPER, 0x1b2, 0x1b2, {.uniform = true, .registers = 2}},  /* SYNCS */
    {BEFORE_HOPPER, 0x1c2, 0x1c2, {.uniform = true, .registers = 1}}, /* R2UR */
    {ALL, 0x1c4, 0x1c4, {.uniform = true, .registers = 1}},           /* REDUX */
    {SINCE_HOPPER, 0x1ce, 0x1ce, {.uniform = true, .registers = 2}},  /* ULEPC */
    {BLACKWELL_10, 0x1e3, 0x1e3, {.uniform = true, .registers = 1}},  /* UTCATOMSWS */
};

const struct family *family_find(unsigned major, unsigned minor)
{
    for (size_t i = 0; i < sizeof capabilities / sizeof *capabilities; i++)
        if (capabilities[i].major == major && capabilities[i].minor == minor)
            return capabilities[i].family;
    return NULL;
}

const struct memory_form *family_memory_form(const struct family *family, unsigned operation)
{
    for (size_t i = 0; i < sizeof memory_forms / sizeof *memory_forms; i++)
        if (memory_forms[i].operation == operation && (memory_forms[i].families & family->id))
            return &memory_forms[i];
    return NULL;
}

struct result_form family_result_form(const struct family *family, unsigned operation)
{
    for (size_t i = 0; i < sizeof result_forms / sizeof *result_forms; i++)
        if (operation >= result_forms[i].first && operation <= result_forms[i].last &&
            (result_forms[i].families & family->id))
            return result_forms[i].form;
    return (struct result_form){.registers = 1};
}
