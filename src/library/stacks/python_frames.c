/* Reads the calling thread's CPython frames without the GIL. */
#include "stacks/python_frames.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "driver/driver.h"
#include "record/journal.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

/* Byte offsets in the interpreter's structs, for release builds with a GIL on 64-bit machines. */
struct layout {
    int thread_frame; /* in PyThreadState */
    int cframe_frame; /* in the _PyCFrame that it points to; -1 if it points to a frame */
    int frame_previous, frame_code, frame_instruction;
    int frame_owner; /* -1 where every frame has code */
    int code_file, code_name, code_first_line;
    int code_instructions; /* -1 where the frame holds an index, not a pointer */
    int ascii_text, wide_text;
};

enum { FIRST_MINOR = 10 };
static const struct layout layouts[] = {
    {24, -1, 24, 32, 96, -1, 104, 112, 40, -1, 48, 72}, /* 3.10 */
    {56, 8, 48, 32, 56, -1, 112, 120, 72, 184, 48, 72}, /* 3.11 */
    {56, 0, 8, 0, 56, 70, 112, 120, 68, 192, 40, 56},   /* 3.12 */
    {72, -1, 8, 0, 56, 70, 112, 120, 68, 200, 40, 56},  /* 3.13 */
    {72, -1, 8, 0, 56, 74, 112, 120, 68, 208, 40, 56},  /* 3.14 */
    {72, -1, 8, 0, 56, 74, 112, 120, 68, 208, 40, 56},  /* 3.15 */
};

enum {
    OBJECT_TYPE = 8,
    FIRST_C_OWNER = 3, /* from here on, a frame only marks a call from C */
    REFERENCE_TAGS = 3,
    STRING_LENGTH = 16,
    STRING_STATE = 32,
    STRING_COMPACT = 0x20,
    STRING_ASCII = 0x40,
};

static const struct layout *layout;
static const char *(*this_thread_state)(void);
static int (*is_initialized)(void);
static int (*line_at)(const void *code, int offset);
static const void *code_type;

struct text {
    UT_hash_handle hh;
    char bytes[];
};
static struct text *texts;

/* A new stack shares most of its frames with earlier ones. */
struct known_frame {
    uint64_t identity;
    struct python_line line;
    UT_hash_handle hh;
};
static struct known_frame *known_frames;

static const char *pointer_at(const char *object, int offset)
{
    return *(const char *const *)(object + offset);
}

static int int_at(const char *object, int offset)
{
    return *(const int *)(object + offset);
}

int python_frames_version(void)
{
    const char *(*get_version)(void) = driver_dlsym(RTLD_DEFAULT, "Py_GetVersion");
    const char *version = get_version ? get_version() : "";
    return strncmp(version, "3.", 2) == 0 ? (int)strtol(version + 2, NULL, 10) : 0;
}

void python_frames_start(void)
{
    int minor = python_frames_version();
    if (minor == 0)
        return;
    this_thread_state = driver_dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    is_initialized = driver_dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    line_at = driver_dlsym(RTLD_DEFAULT, "PyCode_Addr2Line");
    code_type = driver_dlsym(RTLD_DEFAULT, "PyCode_Type");
    /* Free-threaded builds, and debug builds that trace references, have longer objects. */
    bool ordinary = code_type &&
                    pointer_at(code_type, OBJECT_TYPE) == driver_dlsym(RTLD_DEFAULT, "PyType_Type");
    if (ordinary && this_thread_state && is_initialized && line_at && minor >= FIRST_MINOR &&
        minor < FIRST_MINOR + (int)LENGTH(layouts))
        layout = &layouts[minor - FIRST_MINOR];
    else
        journal_note("Stacks have no Python lines: gpuguard does not know this build of Python "
                     "3.%d.",
                     minor);
}

static const char *innermost_frame(void)
{
    const char *thread = layout && is_initialized() ? this_thread_state() : NULL;
    const char *frame = thread ? pointer_at(thread, layout->thread_frame) : NULL;
    return frame && layout->cframe_frame >= 0 ? pointer_at(frame, layout->cframe_frame) : frame;
}

uint32_t python_frames_capture(struct python_frame *frames, uint32_t limit, uint64_t *hash)
{
    uint32_t count = 0;
    uint64_t mixed = *hash;
    for (const char *frame = innermost_frame(); frame && count < limit;
         frame = pointer_at(frame, layout->frame_previous)) {
        if (layout->frame_owner >= 0 && frame[layout->frame_owner] >= FIRST_C_OWNER)
            continue;
        const char *code = pointer_at(frame, layout->frame_code);
        code -= (uintptr_t)code & REFERENCE_TAGS;
        if (!code || pointer_at(code, OBJECT_TYPE) != code_type)
            continue;
        int offset = layout->code_instructions < 0
                         ? 2 * int_at(frame, layout->frame_instruction)
                         : (int)(pointer_at(frame, layout->frame_instruction) - code -
                                 layout->code_instructions);
        /* Another code object can take this address later, so the file and line count too. */
        uint64_t identity = hash_mix(0, (uintptr_t)code ^ (uint64_t)offset << 47) ^
                            (uintptr_t)pointer_at(code, layout->code_file) ^
                            (uint64_t)int_at(code, layout->code_first_line) << 47;
        frames[count++] = (struct python_frame){code, offset, identity};
        mixed = hash_mix(mixed, identity);
    }
    *hash = mixed;
    return count;
}

/* Python keeps the undecodable bytes of a file name as the surrogates 0xdc80 to 0xdcff. */
static size_t encode(uint32_t character, char *out)
{
    if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
        *out = (char)character;
        return 1;
    }
    size_t size = character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, character >>= 6)
        out[i] = (char)(0x80 | (character & 0x3f));
    out[0] = (char)(0xff00 >> size | character);
    return size;
}

/* PyUnicode_AsUTF8 would allocate, which needs the GIL. */
static const char *text_of(const char *string)
{
    int state = int_at(string, STRING_STATE);
    if (!(state & STRING_COMPACT))
        return "?";
    size_t width = (size_t)state >> 2 & 7, size = 0;
    size_t length = (uintptr_t)pointer_at(string, STRING_LENGTH);
    const char *characters =
        string + (state & STRING_ASCII ? layout->ascii_text : layout->wide_text);
    char bytes[PATH_MAX] = {0};
    for (size_t i = 0; i < length && size + 4 < sizeof bytes; i++) {
        uint32_t character = 0;
        memcpy(&character, characters + i * width, width);
        size += encode(character, bytes + size);
    }

    struct text *text;
    HASH_FIND(hh, texts, bytes, size, text);
    if (!text) {
        text = calloc_or_die(1, sizeof *text + size + 1);
        memcpy(text->bytes, bytes, size);
        HASH_ADD_KEYPTR(hh, texts, text->bytes, size, text);
    }
    return text->bytes;
}

static struct python_line line_of(const struct python_frame *frame)
{
    int line = line_at(frame->code, frame->offset);
    return (struct python_line){text_of(pointer_at(frame->code, layout->code_name)),
                                text_of(pointer_at(frame->code, layout->code_file)),
                                line > 0 ? (uint32_t)line : 0};
}

struct python_line python_frames_describe(const struct python_frame *frame)
{
    struct known_frame *known;
    HASH_FIND(hh, known_frames, &frame->identity, sizeof frame->identity, known);
    if (!known) {
        known = calloc_or_die(1, sizeof *known);
        known->identity = frame->identity;
        known->line = line_of(frame);
        HASH_ADD(hh, known_frames, identity, sizeof known->identity, known);
    }
    return known->line;
}
