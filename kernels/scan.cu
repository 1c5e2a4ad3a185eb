/* Looks through buffers for NaNs, infinities and unwritten words. Any block size gives the same. */
#include "scan.h"

#include "access.h"

enum { VECTOR_BYTES = SCAN_VECTOR_BYTES, VECTORS_IN_FLIGHT = 4 };

struct alignas(VECTOR_BYTES) vector {
    uint32_t words[4];
};

/* The masks are for a whole word. A double's are for its high one. */
struct format {
    uint32_t bytes, exponents, signs;
};

static __device__ format format_of(uint32_t type)
{
    return type == SCAN_F64    ? format{8, 0x7ff00000, 0x80000000}
           : type == SCAN_F16  ? format{2, 0x7c007c00, 0x80008000}
           : type == SCAN_BF16 ? format{2, 0x7f807f80, 0x80008000}
           : type == SCAN_E5M2 ? format{1, 0x7c7c7c7c, 0x80808080}
           : type == SCAN_E4M3 ? format{1, 0x7f7f7f7f, 0x80808080}
                               : format{4, 0x7f800000, 0x80000000};
}

/* Leaves the sign bit of each element whose exponent is all ones. */
static __device__ uint32_t special_in(uint32_t word, format form)
{
    return ((word & form.exponents) + (form.exponents & ~(form.exponents << 1))) & form.signs;
}

static __device__ void add(scan_extent &to, uint64_t bytes, uint64_t first, uint64_t end)
{
    to.bytes += bytes;
    to.inverted_first = ~first > to.inverted_first ? ~first : to.inverted_first;
    to.end = end > to.end ? end : to.end;
}

static __device__ void merge(scan_extent *to, const scan_extent &part)
{
    if (!part.bytes)
        return;
    atomicAdd(&to->bytes, part.bytes);
    atomicMax(&to->inverted_first, part.inverted_first);
    atomicMax(&to->end, part.end);
}

/* A byte is too short to be known for the pattern, so it goes by its half of the word. */
static __device__ void classify(scan_extent *found, const scan_task &task, format form, uint64_t at,
                                uint32_t word, uint32_t before)
{
    uint32_t special = special_in(word, form), step = form.bytes < 4 ? form.bytes : 4;
#pragma unroll 1
    for (uint32_t byte = 0; special && byte < 4; byte += step) {
        uint32_t element = ~0u >> (32 - 8 * step) << 8 * byte;
        uint32_t telling = step == 4 ? ~0u : 0xffffu << 8 * (byte & 2);
        uint64_t offset = at + byte + step - form.bytes - task.address;
        bool is_unwritten = !((word ^ ACCESS_UNWRITTEN_WORD) & telling) &&
                            (form.bytes < 8 || before == ACCESS_UNWRITTEN_WORD);
        bool is_nan = word & element & ~(form.exponents | form.signs) ||
                      (form.bytes == 8 && before) || task.type == SCAN_E4M3;
        if (offset >= task.size)
            continue;
        if (is_unwritten)
            add(found[SCAN_UNWRITTEN], form.bytes, offset, offset + form.bytes);
        else if (special & element && task.type != SCAN_OPAQUE && is_nan)
            add(found[SCAN_NAN], form.bytes, offset, offset + form.bytes);
        else if (special & element && task.type != SCAN_OPAQUE)
            add(found[SCAN_INFINITY], form.bytes, offset, offset + form.bytes);
    }
}

static __device__ void look_closer(scan_extent *found, const scan_task &task, format form,
                                   uint64_t at)
{
    const vector own = *(const vector *)at;
    uint64_t offset = at - task.address;
    uint32_t differences = 0;
#pragma unroll
    for (int i = 0; i < 4; i++)
        differences |= own.words[i] ^ ACCESS_UNWRITTEN_WORD;
    if (!differences && offset < task.size && offset + VECTOR_BYTES <= task.size) {
        add(found[SCAN_UNWRITTEN], VECTOR_BYTES, offset, offset + VECTOR_BYTES);
        return;
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if (form.bytes < 8 || i % 2)
            classify(found, task, form, at + 4 * i, own.words[i], own.words[i - i % 2]);
    }
}

/* An aligned vector lies in one page, so it can be read whole at a ragged edge. The first blocks
 * take the end, which the cache still has, and leave the start there for the next kernel. */
static __device__ void look(scan_extent *found, const scan_task &task, uint32_t block)
{
    format form = format_of(task.type);
    uint64_t row = blockDim.x * VECTOR_BYTES, share = UINT64_C(1) << task.share_bits;
    uint64_t begin =
        task.address / VECTOR_BYTES * VECTOR_BYTES + (scan_blocks(&task) - 1 - block) * share;
    uint64_t end =
        task.address + task.size < begin + share ? task.address + task.size : begin + share;
    for (uint64_t at = begin + threadIdx.x * VECTOR_BYTES; at < end;
         at += VECTORS_IN_FLIGHT * row) {
        vector loaded[VECTORS_IN_FLIGHT] = {};
        uint32_t special = 0;
#pragma unroll
        for (int i = 0; i < VECTORS_IN_FLIGHT; i++) {
            if (at + i * row < end)
                loaded[i] = *(const vector *)(at + i * row);
        }
#pragma unroll
        for (int i = 0; i < 4 * VECTORS_IN_FLIGHT; i++)
            special |= special_in(loaded[i / 4].words[i % 4], form);
#pragma unroll 1
        for (int i = 0; special && i < VECTORS_IN_FLIGHT && at + i * row < end; i++)
            look_closer(found, task, form, at + i * row);
    }
}

static __device__ bool has_news(scan_scratch *scratch, const scan_task &task,
                                const volatile scan_tally *tally)
{
    volatile uint32_t *flag = &scratch->flagged[task.id % SCAN_FLAGGED];
    bool found = tally->found[0].bytes | tally->found[1].bytes | tally->found[2].bytes;
    if (task.flags & SCAN_TO_HOST || (task.flags & SCAN_PART && !found) ||
        (!found && *flag != task.id))
        return found;
    *flag = found ? task.id : 0;
    return true;
}

static __device__ void write_record(const scan_launch &launch, uint32_t index, uint32_t position,
                                    uint32_t count)
{
    volatile scan_tally *tally = &launch.scratch->tallies[launch.first_tally + index];
    scan_record *record = &launch.records[position % SCAN_RECORDS];
    record->occasion = launch.occasion;
    record->task = launch.tasks[index];
    for (int i = 0; i < SCAN_CLASSES; i++) {
        volatile scan_extent *found = &tally->found[i];
        record->found[i] = {found->bytes, found->inverted_first, found->end};
        found->bytes = 0, found->inverted_first = 0, found->end = 0;
    }
    record->count = count;
    __threadfence_system();
    *(volatile uint32_t *)&record->number = position + 1;
}

/* The last block to finish does this. */
static __device__ void tell_host(const scan_launch &launch)
{
    __shared__ uint32_t news, position;
    news = 0;
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < launch.count; i += blockDim.x) {
        if (has_news(launch.scratch, launch.tasks[i],
                     &launch.scratch->tallies[launch.first_tally + i]))
            atomicOr(&news, 1u << i);
    }
    __syncthreads();
    if (news && threadIdx.x == 0)
        position = atomicAdd(&launch.scratch->records, (uint32_t)__popc(news));
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < launch.count; i += blockDim.x) {
        if (news >> i & 1)
            write_record(launch, i, position + __popc(news & ((1u << i) - 1)), __popc(news));
    }
}

extern "C" __global__ void __launch_bounds__(SCAN_THREADS)
    gpuguard_scan(const __grid_constant__ scan_launch launch)
{
    __shared__ scan_extent together[SCAN_CLASSES];
    uint32_t index = 0, block = blockIdx.x;
    while (block >= scan_blocks(&launch.tasks[index]))
        block -= scan_blocks(&launch.tasks[index++]);
    for (uint32_t i = threadIdx.x; i < SCAN_CLASSES; i += blockDim.x)
        together[i] = {};
    scan_extent found[SCAN_CLASSES] = {};
    look(found, launch.tasks[index], block);
    scan_tally *tallies = &launch.scratch->tallies[launch.first_tally];
    if (__syncthreads_or(found[0].bytes || found[1].bytes || found[2].bytes)) {
#pragma unroll
        for (int i = 0; i < SCAN_CLASSES; i++)
            merge(&together[i], found[i]);
        __syncthreads();
        for (int i = 0; threadIdx.x == 0 && i < SCAN_CLASSES; i++)
            merge(&tallies[index].found[i], together[i]);
        __threadfence();
    }
    if (__syncthreads_or(threadIdx.x == 0 &&
                         atomicInc(&tallies->finished_blocks, gridDim.x - 1) == gridDim.x - 1)) {
        __threadfence();
        tell_host(launch);
    }
}
