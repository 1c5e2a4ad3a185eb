/* Puts red zones around the memory that only the driver can place: __device__ variables and managed
 * buffers. The Sanitizer API reports every range that a kernel may use, so what lies beside them
 * and was not reported is forbidden. Safe inside its callbacks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void variables_allocated(uint64_t start, uint64_t size, bool protect);
void variables_freed(uint64_t start);

/* The protected range whose red zone holds the address. */
bool variables_find(uint64_t address, uint64_t *start, uint64_t *size);
