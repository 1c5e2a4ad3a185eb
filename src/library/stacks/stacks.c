/* Native and Python stacks, each stored once and named by a number. */
#include "stacks/stacks.h"

#include "base/fatal.h"
#include "base/lock.h"
#include "base/platform.h"
#include "base/slab.h"
#include "base/state.h"
#include "driver/driver.h"
#include "record/journal.h"
#include "stacks/python_frames.h"
#include "stacks/stack_shape.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    TABLE_SIZE = 2 * STACKS_LIMIT,
    NATIVE_DEPTH = 64,
    /* Unwinding is the largest cost of a framework's launch, and its own frames are folded. */
    NATIVE_DEPTH_UNDER_PYTHON = 20,
    NATIVE_DEPTH_OF_PYTHON_HEAP_CALL = 10,
    PYTHON_DEPTH = 64,
    BELOW_BASE = 2, /* the address in capture(), and the one that it returns to */
    SHORTCUTS = 1 << 12,
    WAYS = 8,
    ID_MASK = 2 * STACKS_LIMIT - 1,
};

struct stack {
    uint64_t hash;
    uint64_t python_hash; /* of its Python frames and its lender; 0 with neither */
    uint32_t lender;      /* the stack whose Python frames continue this one */
    uint32_t native_count;
    uint32_t python_count;
    struct python_line *python;
    void *native[]; /* and after these, their stack shape */
};
_Static_assert(sizeof(struct stack) + NATIVE_DEPTH * (sizeof(void *) + sizeof(uint32_t)) <=
                   SLAB_LARGEST,
               "a stack fits a slab");

static int (*unwind)(void **addresses, int limit);

static LARGE_TABLE uint32_t table[TABLE_SIZE];
static LARGE_TABLE struct stack *stacks[STACKS_LIMIT + 1];
static uint32_t stack_count;

/* The stacks that calls last had: the upper bits of a key, and in ID_MASK the stack. One key can
 * have several, as when an operator launches a kernel from two places. */
static LARGE_TABLE uint64_t shortcuts[SHORTCUTS][WAYS];

static uint32_t lent_stack;
static int lenders;

void stacks_start(void)
{
    /* Opened locally: in the global scope libunwind would take over the program's C++ exceptions.
     */
    void *library = dlopen(PROCESSOR_UNWINDER, RTLD_NOW | RTLD_LOCAL);
    unwind = library ? driver_dlsym(library, PROCESSOR_BACKTRACE) : NULL;
    /* glibc's loads libgcc_s at its first call, and finds nothing without it. */
    void *innermost;
    if (!unwind || unwind(&innermost, 1) < 1)
        journal_note("Native stacks are missing: " PROCESSOR_UNWINDER_NEEDS
                     " could not be loaded. Install it.");
    python_frames_start();
}

/* The entry that holds the hash, or the empty one where it would go. */
static uint32_t *entry_for(uint64_t hash)
{
    size_t i = hash % TABLE_SIZE;
    while (table[i] && stacks[table[i]]->hash != hash)
        i = (i + 1) % TABLE_SIZE;
    return &table[i];
}

static uint32_t *stack_shape_of(struct stack *stack)
{
    return (uint32_t *)(stack->native + stack->native_count);
}

/* The first addresses lie below `base`, so they have no place in the stack shape. */
static uint32_t callers_of(const struct stack *stack)
{
    return stack->native_count - (uint32_t)least(stack->native_count, BELOW_BASE);
}

static uint32_t store(const struct stack *head, void *const *native,
                      const struct python_frame *python, void *const *base)
{
    uint32_t *entry = entry_for(head->hash);
    if (!*entry && stack_count < STACKS_LIMIT) {
        struct stack *stack =
            slab_take(sizeof *stack + head->native_count * (sizeof *native + sizeof(uint32_t)));
        *stack = *head;
        memcpy(stack->native, native, head->native_count * sizeof *native);
        stack_shape_take(stack_shape_of(stack), stack->native + BELOW_BASE, callers_of(stack),
                         base);
        stack->python = calloc_or_die(head->python_count, sizeof *stack->python);
        for (uint32_t i = 0; i < head->python_count; i++)
            stack->python[i] = python_frames_describe(&python[i]);
        stacks[ *entry = ++stack_count] = stack;
        if (stack_count == STACKS_LIMIT)
            journal_note("Some stacks are missing: more than %d different ones.", STACKS_LIMIT);
    }
    return *entry;
}

/* With several threads in backward() at once, there is no telling whose work this is. */
static uint32_t stack_to_borrow(void)
{
    static THREAD_LOCAL enum { UNKNOWN, AUTOGRAD, OTHER } role;
    if (lenders != 1)
        return 0;
    if (role == UNKNOWN) {
        char name[16] = {0};
        prctl(PR_GET_NAME, name);
        role = strncmp(name, "pt_autograd", strlen("pt_autograd")) == 0 ? AUTOGRAD : OTHER;
    }
    return role == AUTOGRAD ? lent_stack : 0;
}

static bool is_current(uint32_t id, void *const *base)
{
    struct stack *stack = stacks[id];
    return stack_shape_fits(stack_shape_of(stack), stack->native + BELOW_BASE, callers_of(stack),
                            base);
}

/* `hint` keeps calls from the same Python line and stack depth apart. */
static __attribute__((noinline)) uint32_t capture(enum stack_use use, const void *hint)
{
    struct python_frame python[PYTHON_DEPTH];
    void *native[NATIVE_DEPTH];
    struct stack head = {.lender = stack_to_borrow()};
    head.hash = head.lender;
    head.python_count = python_frames_capture(python, PYTHON_DEPTH, &head.hash);
    head.python_hash = head.hash;

    int depth = NATIVE_DEPTH;
    if (head.python_count || head.lender)
        depth = use == STACK_CALL                          ? NATIVE_DEPTH_UNDER_PYTHON
                : use == STACK_HEAP || settings.leak_check ? NATIVE_DEPTH_OF_PYTHON_HEAP_CALL
                                                           : 0;

    /* The top of this frame. On aarch64 the frame pointer is at its bottom, so a stack shape taken
     * from there would find the copies in `native`. */
    void *const *base = __builtin_dwarf_cfa();
    uint64_t caller = hash_mix((uintptr_t)base, 0) + (uintptr_t)__builtin_return_address(0);
    uint64_t key =
        hash_mix(hash_mix(head.hash, (uintptr_t)hint + (uint64_t)depth), depth ? caller : 0);
    uint64_t *ways = shortcuts[key % SHORTCUTS];
    for (int way = 0; way < WAYS; way++) {
        uint32_t id = ways[way] & ID_MASK;
        if (id && (ways[way] ^ key) <= ID_MASK && (!depth || is_current(id, base)))
            return id;
    }

    int unwound = unwind && depth ? OUTSIDE(unwind(native, depth)) : 0;
    for (int i = 0; i < unwound; i++)
        head.hash = hash_mix(head.hash, (uintptr_t)(native[head.native_count++]));

    uint32_t id = store(&head, native, python, base);
    memmove(ways + 1, ways, (WAYS - 1) * sizeof *ways);
    *ways = (key & ~(uint64_t)ID_MASK) | id;
    return id;
}

uint32_t stacks_capture(enum stack_use use)
{
    return capture(use, NULL);
}

uint32_t stacks_capture_launch(const void *kernel)
{
    return capture(STACK_CALL, kernel);
}

void stacks_lend(bool on)
{
    if (!on) {
        if (--lenders == 0)
            lent_stack = 0;
        return;
    }
    uint32_t stack = stacks_capture(STACK_HEAP);
    lent_stack = ++lenders == 1 ? stack : 0;
}

static bool holds_any(const char *name, const char *const *parts, size_t count)
{
    bool found = false;
    for (size_t i = 0; i < count; i++)
        found |= strstr(name, parts[i]) != NULL;
    return found;
}

bool stacks_called_from(uint32_t stack, const char *const *parts, size_t count)
{
    STATE_LET_GO;
    static const char *const layers[] = {"libgpuguard.so", "libcuda.so", "libcudart", "libcupti"};
    for (uint32_t i = 0; stack && i < stacks[stack]->native_count; i++) {
        Dl_info place;
        if (dladdr(stacks[stack]->native[i], &place) &&
            !holds_any(basename(place.dli_fname), layers, LENGTH(layers)))
            return holds_any(basename(place.dli_fname), parts, count);
    }
    return false;
}

bool stacks_called_from_gpu_library(uint32_t stack)
{
    static const char *const libraries[] = {"libcublas", "libcudnn", "libcusolver",  "libcusparse",
                                            "libcufft",  "libnccl",  "libtorch_cuda"};
    return stacks_called_from(stack, libraries, LENGTH(libraries));
}

bool stacks_share_python_call(uint32_t a, uint32_t b)
{
    return a && b && stacks[a]->python_hash && stacks[a]->python_hash == stacks[b]->python_hash;
}

bool stacks_in_graph_helper(uint32_t stack)
{
    return stack && stacks[stack]->python_count &&
           fnmatch("*/torch/cuda/graphs.py", stacks[stack]->python->file, 0) == 0;
}

bool stacks_begin_capture(uint32_t stack)
{
    return stack && stacks[stack]->python_count &&
           strcmp(stacks[stack]->python->function, "capture_begin") == 0 &&
           stacks_in_graph_helper(stack);
}

bool stacks_pass_through(uint32_t stack, const char *const *globs, size_t count)
{
    STATE_LET_GO;
    for (uint32_t i = 0; stack && i < stacks[stack]->native_count; i++) {
        Dl_info place;
        bool known = dladdr(stacks[stack]->native[i], &place);
        for (size_t k = 0; known && k < count; k++) {
            if (fnmatch(globs[k], basename(place.dli_fname), 0) == 0 ||
                (place.dli_sname && fnmatch(globs[k], place.dli_sname, 0) == 0))
                return true;
        }
    }
    return false;
}

struct module_search {
    struct frame *frame;
    const struct stack *stack;
};

static int write_module_if_used(struct dl_phdr_info *info, __attribute__((unused)) size_t size,
                                void *data)
{
    const struct module_search *search = data;
    struct record_module module = {.start = UINT64_MAX, .bias = info->dlpi_addr};
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        /* Only code: on glibc 2.28 a small library can lie between the loader's code and data. */
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            module.start = least(module.start, module.bias + segment->p_vaddr);
            module.end = most(module.end, module.bias + segment->p_vaddr + segment->p_memsz);
        }
    }
    bool used = false;
    for (uint32_t i = 0; i < search->stack->native_count; i++) {
        uintptr_t address = (uintptr_t)search->stack->native[i];
        used |= address >= module.start && address < module.end;
    }
    if (used && frame_first_mention(search->frame, RECORD_MODULE, module.start)) {
        char path[PATH_MAX];
        const char *name = *info->dlpi_name ? info->dlpi_name : "/proc/self/exe";
        frame_add(search->frame, RECORD_MODULE, &module, sizeof module);
        frame_add_text(search->frame, realpath(name, path) ? path : name);
    }
    return 0;
}

static void write_python(struct frame *frame, const struct stack *stack, bool borrowed)
{
    for (uint32_t i = 0; i < stack->python_count; i++) {
        /* A frame with no line is a stub of the interpreter's own. */
        if (stack->python[i].line == 0)
            continue;
        struct record_python_frame item = {stack->python[i].line, borrowed};
        frame_add(frame, RECORD_PYTHON_FRAME, &item, sizeof item);
        frame_add_text(frame, stack->python[i].function);
        frame_add_text(frame, stack->python[i].file);
    }
}

void stacks_write(struct frame *frame, uint32_t id)
{
    STATE_LET_GO;
    if (id == 0 || !frame_first_mention(frame, RECORD_STACK, id))
        return;
    const struct stack *stack = stacks[id];
    dl_iterate_phdr(write_module_if_used, &(struct module_search){frame, stack});
    frame_add(frame, RECORD_STACK, &(struct record_stack){id}, sizeof(struct record_stack));
    for (uint32_t i = 0; i < stack->native_count; i++) {
        struct record_native_frame item = {(uintptr_t)stack->native[i]};
        frame_add(frame, RECORD_NATIVE_FRAME, &item, sizeof item);
    }
    write_python(frame, stack, false);
    if (stack->lender)
        write_python(frame, stacks[stack->lender], true);
}
