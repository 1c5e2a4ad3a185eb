/* Finds where a thread's stack starts, which no driver call tells. */
#include <stdint.h>

extern "C" __global__ void gpuguard_stack_top(uint32_t *top)
{
    uint64_t pointer;
    asm volatile("stacksave.u64 %0;" : "=l"(pointer));
    *top = (uint32_t)pointer & 0xffffff;
}
