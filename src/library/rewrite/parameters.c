/* Gives a kernel one more parameter. */
#include "rewrite/parameters.h"

#include "base/fatal.h"

#include <stdio.h>

enum { LARGE_LIMIT = 32764, SIZE_AT = 18, IN_BANK = 0x1f000 };

uint32_t parameters_size(const struct cubin *cubin, unsigned attributes)
{
    FOR_EACH_ATTRIBUTE (each, cubin, attributes) {
        if (each->id == ATTRIBUTE_PARAMETER_BYTES)
            return each->value;
    }
    return 0;
}

static void write_words(FILE *file, enum attribute_id id, const uint32_t *words, uint16_t count)
{
    fwrite(&(struct attribute){ATTRIBUTE_OF_WORDS, id, 4 * count}, sizeof(struct attribute), 1,
           file);
    fwrite(words, 4, count, file);
}

/* `place` has the parameter's number, and above that its offset. */
static void write_parameter(FILE *file, bool is_large, uint32_t place, uint32_t size)
{
    write_words(file, is_large ? ATTRIBUTE_LARGE_PARAMETER : ATTRIBUTE_PARAMETER,
                (uint32_t[]){0, place, is_large ? size : size << SIZE_AT | IN_BANK}, 3);
}

static bool is_parameter(const struct attribute *attribute)
{
    return (attribute->id == ATTRIBUTE_PARAMETER || attribute->id == ATTRIBUTE_LARGE_PARAMETER) &&
           attribute_words(attribute) == 3;
}

/* The compiler lists the last parameter first. */
void *parameters_add(const struct cubin *cubin, unsigned attributes,
                     const struct added_parameter *added, size_t *size)
{
    uint32_t total = added->offset + added->size, count = 0;
    if (total > LARGE_LIMIT)
        return NULL;
    bool is_large = total > PARAMETERS_SMALL_LIMIT;
    FOR_EACH_ATTRIBUTE (each, cubin, attributes) {
        count += is_parameter(each);
        is_large |= each->id == ATTRIBUTE_LARGE_PARAMETER;
    }
    char *bytes;
    FILE *file = open_memstream(&bytes, size);
    if (!file)
        fatal("out of host memory");
    bool written = false;
    FOR_EACH_ATTRIBUTE (each, cubin, attributes) {
        if (is_parameter(each) && !written) {
            write_parameter(file, is_large, added->offset << 16 | count, added->size);
            written = true;
        }
        if (is_parameter(each) && is_large && each->id == ATTRIBUTE_PARAMETER)
            write_parameter(file, true, each->words[1], each->words[2] >> SIZE_AT);
        else if (each->id != ATTRIBUTE_PARAMETER_BYTES && each->id != ATTRIBUTE_PARAMETER_BANK)
            fwrite(each, sizeof *each + 4 * attribute_words(each), 1, file);
    }
    if (!written)
        write_parameter(file, is_large, added->offset << 16, added->size);
    fwrite(&(struct attribute){ATTRIBUTE_OF_16_BITS, ATTRIBUTE_PARAMETER_BYTES, total},
           sizeof(struct attribute), 1, file);
    write_words(file, ATTRIBUTE_PARAMETER_BANK,
                (uint32_t[]){added->bank_symbol, total << 16 | added->bank_offset}, 2);
    if (fclose(file))
        fatal("out of host memory");
    return bytes;
}
