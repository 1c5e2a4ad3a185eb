/* Reads a fatbin, which holds a module's code for several GPUs and may be damaged. */
#include "rewrite/fatbin.h"

#include "base/platform.h"

#include <lz4.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#define MAGIC UINT32_C(0xba55ed50)
#define UNPACKED_LIMIT GIB
enum { KIND_PTX = 1, KIND_CUBIN = 2, BY_LZ4 = 0x2000, BY_ZSTD = 0x8000, SPECIFIC = 0x100000 };

struct file_header {
    uint32_t magic;
    uint16_t version, size;
    uint64_t contents_size;
};

struct entry_header {
    uint16_t kind, version;
    uint32_t size;
    uint64_t padded_size;
    uint32_t packed_size, options;
    uint16_t minor, major;
    uint32_t architecture, name_offset, name_size;
    uint64_t flags, reserved, unpacked_size;
};

bool fatbin_next(const void *fatbin, size_t size, size_t *at, struct fatbin_entry *entry)
{
    const unsigned char *bytes = fatbin;
    struct file_header file;
    struct entry_header header;
    if (size < sizeof file)
        return false;
    memcpy(&file, bytes, sizeof file);
    *at = *at ?: file.size;
    if (file.magic != MAGIC || *at < sizeof file || *at > size || size - *at < sizeof header)
        return false;
    memcpy(&header, bytes + *at, sizeof header);
    if (header.size < sizeof header || header.size > size - *at ||
        header.padded_size > size - *at - header.size)
        return false;
    bool is_packed = header.flags & (BY_LZ4 | BY_ZSTD);
    *entry = (struct fatbin_entry){
        .is_ptx = header.kind == KIND_PTX,
        .is_cubin = header.kind == KIND_CUBIN,
        .architecture = header.architecture,
        .is_specific = header.flags & SPECIFIC,
        .bytes = bytes + *at + header.size,
        .size = is_packed ? least(header.packed_size, header.padded_size) : header.padded_size,
        .flags = header.flags,
        .unpacked_size = is_packed ? header.unpacked_size : header.padded_size,
    };
    *at += header.size + header.padded_size;
    return true;
}

void *fatbin_unpack(const struct fatbin_entry *entry, size_t *size)
{
    uint64_t room = entry->unpacked_size;
    char *code = most(room, entry->size) <= UNPACKED_LIMIT ? malloc(room + 1) : NULL;
    if (!code)
        return NULL;
    /* Either library's errors are larger than any size. */
    if (entry->flags & BY_ZSTD)
        *size = ZSTD_decompress(code, room, entry->bytes, entry->size);
    else if (entry->flags & BY_LZ4)
        *size = LZ4_decompress_safe((const char *)entry->bytes, code, (int)entry->size, (int)room);
    else
        memcpy(code, entry->bytes, *size = room);
    if (*size > room) {
        free(code);
        return NULL;
    }
    code[*size] = '\0';
    return code;
}
