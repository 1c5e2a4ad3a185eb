/* The checksums of a saved launch. They find damage, and are no defence against forgery. */
#include "replay/saved.h"

#include "report/words.h"

#include <stdlib.h>
#include <string.h>

static uint64_t add_word(uint64_t sum, uint64_t word)
{
    sum = (sum + word + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return sum ^ sum >> 29;
}

/* Eight bytes at a time, since buffers can be gigabytes. */
uint64_t saved_checksum(uint64_t so_far, const void *bytes, size_t size)
{
    const char *next = bytes;
    uint64_t word;
    for (; size >= sizeof word; size -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        so_far = add_word(so_far, word);
    }
    if (!size)
        return so_far;
    word = 0;
    memcpy(&word, next, size);
    return add_word(so_far, word);
}

uint64_t saved_manifest_checksum(const json_t *manifest)
{
    json_t *content = json_copy((json_t *)manifest);
    json_object_del(content, "checksum");
    char *text = words_need(json_dumps(content, JSON_COMPACT | JSON_SORT_KEYS));
    uint64_t sum = saved_checksum(0, text, strlen(text));
    free(text);
    json_decref(content);
    return sum;
}
