/* Prints the words for what holds of a kernel in the cubin on its standard input.
 *
 *   ordering_probe KERNEL MAJOR
 */
#include "common/image.h"
#include "evidence/ordering.h"

#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments)
{
    if (count != 3) {
        fputs("usage: ordering_probe KERNEL MAJOR <CUBIN\n", stderr);
        return 2;
    }
    static uint64_t cubin[1 << 20];
    struct machine_code code = {.size = fread(cubin, 1, sizeof cubin, stdin),
                                .major = (int)strtol(arguments[2], NULL, 10)};
    code.bytes = image_kernel_code(cubin, arguments[1], &code.size);
    bool updates = false;
    for (size_t offset = 0; offset < code.size; offset += 16)
        updates |= ordering_is_update(code, offset);
    printf("%s %s %s %s\n", ordering_is_by_barriers(code) ? "" : "flags",
           ordering_joins_lanes(code, 0, 0) ? "lanes" : "",
           ordering_has_trigger(code) ? "trigger" : "", updates ? "update" : "");
    return 0;
}
