/* Overruns in released libraries that are known to do no harm, as a file of suppressions.
 * docs/suppressions.md gives the evidence. None may reach farther than RECORD_HARMLESS_REACH. */
#pragma once

#define HARMLESS_OVERRUNS                                                                          \
    "[FlashAttention stores a whole tile of log-sum-exp values]\n"                                 \
    "kind = out-of-bounds\n"                                                                       \
    "access = write\n"                                                                             \
    "kernel = *flash_fwd_splitkv_combine_kernel*\n"                                                \
    "within = 64\n"                                                                                \
    "[scatter_add adds zero past an odd-sized 16-bit tensor]\n"                                    \
    "kind = out-of-bounds\n"                                                                       \
    "kernel = *_scatter_gather_elementwise_kernel*ReduceAdd*\n"                                    \
    "within = 2\n"                                                                                 \
    "[scatter_reduce's mean adds zero past an odd-sized 16-bit tensor]\n"                          \
    "kind = out-of-bounds\n"                                                                       \
    "kernel = *_scatter_gather_elementwise_kernel*ReduceMean*\n"                                   \
    "within = 2\n"
