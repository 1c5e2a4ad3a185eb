/* Host addresses to functions and lines. Each file is opened once, and each address looked up once.
 */
#include "diagnose/symbols.h"

#include "diagnose/frames.h"
#include "diagnose/text.h"

#include <elfutils/libdwfl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uthash.h>

struct binary {
    char *path;
    struct stat status; /* zero if it is missing */
    uint64_t checked;   /* the diagnoser's round when `status` was last compared */
    Dwfl *session;
    Dwfl_Module *module; /* NULL if it is missing or not ELF */
    json_t *frames;      /* by address */
    UT_hash_handle hh;
};

struct diagnoser {
    struct binary *binaries;
    uint64_t round;
};

/* The standard search would also ask debuginfod servers; this one reads only /usr/lib/debug. */
static const Dwfl_Callbacks local_files_only = {.find_debuginfo = dwfl_build_id_find_debuginfo};

static void load(struct binary *binary)
{
    char problem[DIAGNOSE_PROBLEM_SIZE];
    binary->frames = json_object();
    int file = text_open_file(binary->path, &binary->status, problem);
    if (file < 0)
        return;
    binary->session = dwfl_begin(&local_files_only);
    binary->module = dwfl_report_elf(binary->session, binary->path, binary->path, file, 0, true);
    dwfl_report_end(binary->session, NULL, NULL);
    if (!binary->module)
        close(file);
}

static void unload(struct binary *binary)
{
    dwfl_end(binary->session);
    json_decref(binary->frames);
    binary->session = NULL;
    binary->module = NULL;
}

/* A build may write one path several times in a run. What was read of a deleted file stays good. */
static bool was_replaced(const struct binary *binary)
{
    struct stat now;
    return stat(binary->path, &now) == 0 &&
           (now.st_ino != binary->status.st_ino ||
            memcmp(&now.st_mtim, &binary->status.st_mtim, sizeof now.st_mtim) != 0);
}

static struct binary *find_binary(struct diagnoser *diagnoser, const char *path)
{
    struct binary *binary;
    HASH_FIND_STR(diagnoser->binaries, path, binary);
    if (!binary) {
        binary = xcalloc(1, sizeof *binary);
        binary->path = xstrdup(path);
        HASH_ADD_KEYPTR(hh, diagnoser->binaries, binary->path, strlen(path), binary);
        load(binary);
    } else if (binary->checked != diagnoser->round && was_replaced(binary)) {
        unload(binary);
        load(binary);
    }
    binary->checked = diagnoser->round;
    return binary;
}

/* Clang writes no address index, so the units may have to be searched. */
static Dwarf_Die *find_unit(Dwfl_Module *module, uint64_t address, Dwarf_Addr *bias)
{
    Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);
    if (unit && dwarf_haspc(unit, address - *bias) > 0)
        return unit;
    for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
        if (dwarf_haspc(unit, address - *bias) > 0)
            break;
    return unit;
}

static json_t *look_up(const struct binary *binary, uint64_t address)
{
    struct frame frame = {.module = binary->path, .offset = address, .language = "native"};
    Dwarf_Die *unit = NULL;
    Dwarf_Addr bias = 0;
    if (binary->module) {
        GElf_Off within;
        GElf_Sym symbol;
        const char *name =
            dwfl_module_addrinfo(binary->module, address, &within, &symbol, NULL, NULL, NULL);
        if (name && within < symbol.st_size)
            frame.function = name;
        unit = find_unit(binary->module, address, &bias);
    }
    Dwarf_Line *row = unit ? dwarf_getsrc_die(unit, address - bias) : NULL;
    int line;
    if (row && dwarf_lineno(row, &line) == 0) {
        frame.file = dwarf_linesrc(row, NULL, NULL);
        frame.line = line;
    }
    json_t *frames = json_array();
    frames_add_inlined(frames, frame, unit, address - bias);
    return frames;
}

void symbols_add_frames(struct diagnoser *diagnoser, const char *path, uint64_t address,
                        json_t *frames)
{
    struct binary *binary = find_binary(diagnoser, path);
    char key[20];
    snprintf(key, sizeof key, "%" PRIx64, address);
    if (!json_object_get(binary->frames, key))
        json_object_set_new(binary->frames, key, look_up(binary, address));
    json_array_extend(frames, json_object_get(binary->frames, key));
}

void symbols_recheck_files(struct diagnoser *diagnoser)
{
    diagnoser->round++;
}

struct diagnoser *diagnose_create(void)
{
    return xcalloc(1, sizeof(struct diagnoser));
}

void diagnose_destroy(struct diagnoser *diagnoser)
{
    if (!diagnoser)
        return;
    struct binary *binary = diagnoser->binaries;
    HASH_CLEAR(hh, diagnoser->binaries);
    while (binary) {
        struct binary *next = binary->hh.next;
        unload(binary);
        free(binary->path);
        free(binary);
        binary = next;
    }
    free(diagnoser);
}
