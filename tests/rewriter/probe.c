/* Rewrites kernels without a GPU.
 *
 *   rewriter_probe CUBIN FOLDER KERNEL...
 *
 * It writes the N-th kernel's copy into the folder as N.cubin, and prints a line of JSON about it.
 * Any word of the parameters that the kernel loads whole is taken for a pointer. With CHECKS_SHARED
 * in the environment, the copies check shared memory too, and with CHECKS_VIEWS views. With
 * WATCHES they can watch. */
#include "common/instruction.h"
#include "rewrite/listing.h"
#include "rewrite/rewrite.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 4096 };

static uint64_t find_variable(__attribute__((unused)) void *context, const char *name)
{
    return UINT64_C(0x7f0000000000) + 256 * strlen(name);
}

static void guess_pointers(const struct cubin *cubin, unsigned code, uint8_t words[WORDS])
{
    unsigned architecture = cubin_architecture(cubin);
    const struct family *family = family_find(architecture / 10, architecture % 10);
    for (size_t at = 0; family && at < cubin->sections[code].sh_size; at += INSTRUCTION_BYTES) {
        bits instruction;
        memcpy(&instruction, cubin_contents(cubin, code) + at, sizeof instruction);
        bool is_uniform = field(instruction, 0, 9) == CODE_LOAD_UNIFORM;
        unsigned word = (field(instruction, 38 - is_uniform, 16) - family->parameters_offset) / 8;
        bool is_pair = field(instruction, 73, 3) == 5 || family->id < HOPPER;
        if (word < WORDS && !field(instruction, 54, 5) && is_pair &&
            (field(instruction, 9, 3) == 5 || field(instruction, 9, 3) == 3))
            words[word] = WORD_POINTER;
    }
}

/* What the rewriter takes each instruction to read and write. */
static void print_steps(const struct cubin *cubin, unsigned code, const char *name)
{
    struct listing listing;
    listing_read(&listing, cubin, code, cubin_section(cubin, ".nv.info.", name));
    for (uint32_t i = 0; i < listing.count; i++) {
        const struct step *step = &listing.steps[i];
        printf("%s[%u,%u,%u,%d", i ? "," : "", step->reads, step->writes, step->kills,
               step->result.uniform);
        for (unsigned word = 0; word < listing_result_count(step); word++)
            printf(",%u", listing_result(step, word));
        printf("]");
    }
    listing_release(&listing);
}

static void print_copy(const struct rewrite_request *request, const struct rewritten *copy)
{
    printf("\"gap\":\"%s\",\"accesses\":%u,\"scratch\":%" PRIu64 ",\"mailbox\":%" PRIu64
           ",\"serial\":%u,\"parameter_offset\":%u,\"map_bytes\":%" PRIu64
           ",\"has_ends\":%d,\"lowest_first\":%d,\"highest_end\":%d,\"guesses\":[",
           copy->gap ?: "", copy->accesses, request->scratch, request->mailbox, request->serial,
           copy->parameter_offset, copy_map_bytes(copy->zone_limit), copy->has_ends,
           copy->lowest_first, copy->highest_end);
    for (uint32_t i = 0; i < copy->guess_count; i++)
        printf("%s[%d,%d]", i ? "," : "", copy->guesses[i].first, copy->guesses[i].end);
    printf("],\"writes_elsewhere\":%d,\"pointees\":[",
           copy->pointers_written >> REWRITE_POINTERS != 0);
    for (uint32_t i = 0; i < copy->pointer_count; i++)
        printf("%s[%u,%u]", i ? "," : "", copy->pointers[i].offset, copy->pointees[i]);
    printf("],\"view_count\":%u,\"checks_views\":%d,\"watch_bytes\":%" PRIu64
           ",\"fills_shared\":%d",
           copy->view_count, request->checks_views, copy_watch_bytes(copy->watch_limit),
           copy->fills_shared);
}

static void rewrite_kernel(const struct cubin *cubin, const char *name, const char *path)
{
    unsigned code = cubin_section(cubin, ".text.", name);
    uint8_t words[WORDS] = {0};
    guess_pointers(cubin, code, words);
    struct rewrite_request request = {.kernel = name,
                                      .words = words,
                                      .word_count = WORDS,
                                      .scratch = UINT64_C(0x7e00fffff000),
                                      .mailbox = UINT64_C(0x7d00fffff000),
                                      .serial = code,
                                      .find_variable = find_variable,
                                      .checks_shared = getenv("CHECKS_SHARED"),
                                      .checks_views = getenv("CHECKS_VIEWS"),
                                      .watches = getenv("WATCHES"),
                                      .fills_shared = getenv("WATCHES")};
    size_t size = cubin->size;
    void *original = rewrite_extract(cubin->bytes, &size, name);
    struct rewritten copy;
    const char *problem = original ? rewrite(original, size, &request, &copy) : "no extract";
    free(original);
    if (problem) {
        printf("{\"refused\":\"%s\"}\n", problem);
        return;
    }
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(copy.cubin, 1, copy.size, file) != copy.size || fclose(file))
        exit(2);
    printf("{");
    print_copy(&request, &copy);
    printf(",\"steps\":[");
    print_steps(cubin, code, name);
    printf("]}\n");
    free(copy.cubin);
}

int main(int argc, char **argv)
{
    FILE *file = argc >= 3 ? fopen(argv[1], "rb") : NULL;
    if (!file || fseek(file, 0, SEEK_END))
        return 2;
    size_t size = (size_t)ftell(file);
    void *bytes = malloc(size);
    rewind(file);
    struct cubin cubin;
    bool is_whole = fread(bytes, 1, size, file) == size && cubin_open(&cubin, bytes, size);
    fclose(file);
    for (int i = 3; is_whole && i < argc; i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%d.cubin", argv[2], i - 3);
        rewrite_kernel(&cubin, argv[i], path);
    }
    free(bytes);
    return !is_whole;
}
