/* Prints a line for each instruction of a kernel in the cubin on its standard input: 1 if an access
 * there would be plain, 2 if it is an atomic that only stores, and otherwise 0.
 *
 *   plain_access_probe KERNEL MAJOR global|shared
 */
#include "common/image.h"
#include "evidence/plain_access.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **arguments)
{
    if (count != 4) {
        fputs("usage: plain_access_probe KERNEL MAJOR global|shared <CUBIN\n", stderr);
        return 2;
    }
    static uint64_t cubin[1 << 20];
    struct machine_code code = {.size = fread(cubin, 1, sizeof cubin, stdin),
                                .major = (int)strtol(arguments[2], NULL, 10)};
    code.bytes = image_kernel_code(cubin, arguments[1], &code.size);
    for (size_t offset = 0; offset < code.size; offset += 16)
        printf("%d\n", plain_access_at(code, offset, strcmp(arguments[3], "shared") == 0) +
                           2 * plain_access_only_stores(code, offset));
    return 0;
}
