/* The CUDA program that shows whether checked copies work. It runs with --rewrite=on. */
#include "cli/selftest_copies.h"

#include "cli/selftest.h"
#include "diagnose/text.h"
#include "replay/gpu.h"
#include "report/words.h"

#include <dlfcn.h>
#include <inttypes.h>

/* The PTX has these numbers too. The culprit is the one thread that can go out of bounds. */
enum { BLOCKS = 2, BLOCK_SIZE = 64, THREADS = BLOCKS * BLOCK_SIZE, CULPRIT = 101, UNREAD = 7 };

/* A bad offset lies on the guard page, so an access that is not skipped faults. */
enum { BAD = SELFTEST_BAD_OFFSET, GOOD_READ = 0, GOOD_WRITE = 4 * THREADS };

/* %aside is 0 in the culprit. It keeps the bad addresses out of uniform registers, with which
 * Turing has forms of access that are not checked. */
#define BEGINNING                                                                                  \
    "    .reg .b32 %id, %t, %i, %rounds, %sum, %early, %extra;\n"                                  \
    "    .reg .b64 %in, %other, %out, %from, %own, %at, %aside;\n"                                 \
    "    .reg .pred %p, %culprit;\n"                                                               \
    "    mov.u32 %id, %tid.x;\n"                                                                   \
    "    mov.u32 %t, %ctaid.x;\n"                                                                  \
    "    mad.lo.u32 %id, %t, 64, %id;\n"                                                           \
    "    setp.eq.u32 %culprit, %id, 101;\n"                                                        \
    "    mul.wide.u32 %own, %id, 4;\n"                                                             \
    "    xor.b64 %aside, %own, 404;\n"                                                             \
    "    ld.param.u64 %out, [out];\n"                                                              \
    "    cvta.to.global.u64 %out, %out;\n"

/* The register is not zero before the load, so a skipped one has to clear it. */
#define ENDING                                                                                     \
    "    ld.param.u64 %at, [read_at];\n"                                                           \
    "    add.u64 %at, %in, %at;\n"                                                                 \
    "    xor.b64 %at, %at, %aside;\n"                                                              \
    "    mov.u32 %extra, 7;\n"                                                                     \
    "    @%culprit ld.global.u32 %extra, [%at];\n"                                                 \
    "    add.u32 %sum, %sum, %extra;\n"                                                            \
    "    add.u64 %at, %out, %own;\n"                                                               \
    "    st.global.u32 [%at], %sum;\n"                                                             \
    "    ret;\n"

/* In `direct`, the lanes of a warp read two buffers with one instruction. A copy has the bounds of
 * only one at hand, so it takes the slow path: in a loop that the lanes leave at different times,
 * with an earlier load in flight, which volatile keeps in its place. `indirect` gets its buffer
 * from memory. */
// clang-format off
static const char ptx[] =
    ".version 7.0\n"
    ".target sm_75\n"
    ".address_size 64\n"
    ".visible .global .align 4 .u32 variable[2];\n"
    ".visible .entry direct(.param .u64 in, .param .u64 out, .param .u64 read_at,\n"
    "                       .param .u64 other, .param .u64 write_at)\n"
    "{\n" BEGINNING
    "    ld.param.u64 %in, [in];\n"
    "    cvta.to.global.u64 %in, %in;\n"
    "    ld.param.u64 %other, [other];\n"
    "    cvta.to.global.u64 %other, %other;\n"
    "    add.u64 %at, %in, %own;\n"
    "    ld.volatile.global.u32 %early, [%at];\n"
    "    ld.global.u32 %sum, [variable];\n"
    "    and.b32 %t, %id, 4;\n"
    "    setp.eq.u32 %p, %t, 0;\n"
    "    selp.b64 %from, %in, %other, %p;\n"
    "    and.b32 %rounds, %id, 3;\n"
    "    mov.u32 %i, 0;\n"
    "again:\n"
    "    .pragma \"nounroll\";\n"
    "    setp.eq.u32 %p, %i, %rounds;\n"
    "    @%p bra done;\n"
    "    xor.b32 %t, %id, %i;\n"
    "    mad.wide.u32 %at, %t, 4, %from;\n"
    "    ld.volatile.global.u32 %t, [%at];\n"
    "    mad.lo.u32 %sum, %sum, 31, %t;\n"
    "    add.u32 %i, %i, 1;\n"
    "    bra again;\n"
    "done:\n"
    "    shfl.sync.bfly.b32 %t, %early, 1, 31, 0xffffffff;\n"
    "    add.u32 %sum, %sum, %t;\n"
    "    red.global.add.u32 [variable+4], 1;\n"
    "    ld.param.u64 %at, [write_at];\n"
    "    add.u64 %at, %out, %at;\n"
    "    xor.b64 %at, %at, %aside;\n"
    "    @%culprit st.global.u32 [%at], %id;\n" ENDING
    "}\n"
    ".visible .entry indirect(.param .u64 table, .param .u64 out, .param .u64 read_at)\n"
    "{\n" BEGINNING
    "    ld.param.u64 %at, [table];\n"
    "    cvta.to.global.u64 %at, %at;\n"
    "    ld.global.u64 %in, [%at];\n"
    "    cvta.to.global.u64 %in, %in;\n"
    "    add.u64 %at, %in, %own;\n"
    "    ld.global.u32 %sum, [%at];\n" ENDING
    "}\n";
// clang-format on

static const struct step {
    const char *name;
    uint64_t read_at, write_at;
    bool is_indirect, in_graph;
} steps[] = {
    {"a correct launch", GOOD_READ, GOOD_WRITE, false, false},
    {"a bad read", BAD, GOOD_WRITE, false, false},
    {"a bad write in a graph", GOOD_READ, BAD, false, true},
    {"a pointer from memory in a graph", GOOD_READ, GOOD_WRITE, true, true},
    {"a bad read through a pointer from memory", BAD, GOOD_WRITE, true, false},
};

static CUmodule module;
static CUstream stream;
static CUdeviceptr in, other, out, table;
static uint32_t inputs[2][THREADS];

static CUresult make_buffer(CUdeviceptr *buffer, const void *bytes, size_t size)
{
    return gpu.cuMemAlloc_v2(buffer, SELFTEST_BUFFER_SIZE)
               ?: gpu.cuMemcpyHtoD_v2(*buffer, bytes, size);
}

static CUresult prepare(int device)
{
    for (uint32_t i = 0; i < 2 * THREADS; i++)
        inputs[i / THREADS][i % THREADS] = (i + 1) * 2654435761U;
    CUresult error =
        gpu_start(&device) ?: gpu.cuModuleLoadData(&module, ptx) ?: gpu.cuStreamCreate(&stream, 0);
    error = error ?: make_buffer(&in, inputs[0], sizeof inputs[0]);
    error = error ?: make_buffer(&other, inputs[1], sizeof inputs[1]);
    error = error ?: make_buffer(&table, &in, sizeof in);
    return error ?: gpu.cuMemAlloc_v2(&out, SELFTEST_BUFFER_SIZE);
}

static void print_plan(void)
{
    json_t *plan = json_array();
    for (const struct step *step = steps; step < steps + COUNT_OF(steps); step++) {
        bool reads = step->read_at == BAD;
        if (reads || step->write_at == BAD)
            json_array_append_new(plan, json_pack("{ss sI si s[iii] s[iii]}", "access",
                                                  reads ? "read" : "write", "address",
                                                  (json_int_t)(reads ? in : out) + BAD, "size",
                                                  SELFTEST_BAD_SIZE, "block", CULPRIT / BLOCK_SIZE,
                                                  0, 0, "thread", CULPRIT % BLOCK_SIZE, 0, 0));
    }
    json_dumpf(plan, stdout, 0);
    fflush(stdout);
    json_decref(plan);
}

static CUresult launch(struct step step)
{
    void *parameters[] = {step.is_indirect ? &table : &in, &out, &step.read_at, &other,
                          &step.write_at};
    CUfunction kernel;
    CUgraph graph;
    CUgraphExec executable;
    CUresult error =
        gpu.cuModuleGetFunction(&kernel, module, step.is_indirect ? "indirect" : "direct");
    if (step.in_graph)
        error = error ?: gpu.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    if (!error)
        error =
            gpu.cuLaunchKernel(kernel, BLOCKS, 1, 1, BLOCK_SIZE, 1, 1, 0, stream, parameters, NULL);
    if (step.in_graph) {
        error = error ?: gpu.cuStreamEndCapture(stream, &graph);
        error = error ?: gpu.cuGraphInstantiateWithFlags(&executable, graph, 0);
        error = error ?: gpu.cuGraphLaunch(executable, stream);
    }
    return error ?: gpu.cuStreamSynchronize(stream);
}

static uint32_t expected(const struct step *step, uint32_t seed, uint32_t id)
{
    if (id == THREADS) /* where a good write goes */
        return step->is_indirect || step->write_at == BAD ? 0 : CULPRIT;
    uint32_t extra = id != CULPRIT ? UNREAD : step->read_at == BAD ? 0 : inputs[0][0];
    if (step->is_indirect)
        return inputs[0][id] + extra;
    uint32_t sum = seed;
    for (uint32_t i = 0; i < id % 4; i++)
        sum = 31 * sum + inputs[id / 4 % 2][id ^ i];
    return sum + inputs[0][id ^ 1] + extra;
}

/* No other command needs this call, so gpu_load does not insist on it. */
static CUresult find_variable(CUdeviceptr *variable)
{
    __typeof__(cuModuleGetGlobal_v2) *find =
        dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuModuleGetGlobal_v2");
    return find ? find(variable, &(size_t){0}, module, "variable") : CUDA_ERROR_NOT_SUPPORTED;
}

/* The host puts a seed in the variable's first word, and the threads count in its second. */
static bool passes(const struct step *step, uint32_t seed)
{
    uint32_t words[2] = {seed, 0}, results[THREADS + 1] = {0};
    CUdeviceptr variable;
    CUresult error = find_variable(&variable);
    error = error ?: gpu.cuMemcpyHtoD_v2(variable, words, sizeof words);
    error = error ?: gpu.cuMemcpyHtoD_v2(out, results, sizeof results) ?: launch(*step);
    error = error ?: gpu.cuMemcpyDtoH_v2(words, variable, sizeof words);
    if (gpu_failed(error ?: gpu.cuMemcpyDtoH_v2(results, out, sizeof results), step->name))
        return false;
    if (!step->is_indirect && words[1] != THREADS) {
        words_complain("%s counted %" PRIu32 " threads in a __device__ variable, not %d",
                       step->name, words[1], THREADS);
        return false;
    }
    for (uint32_t id = 0; id < COUNT_OF(results); id++) {
        if (results[id] != expected(step, seed, id)) {
            words_complain("%s left %#" PRIx32 " in element %" PRIu32 ", not %#" PRIx32, step->name,
                           results[id], id, expected(step, seed, id));
            return false;
        }
    }
    return true;
}

int selftest_copies(int device)
{
    if (gpu_failed(prepare(device), "self-test: preparing"))
        return 1;
    print_plan();
    for (uint32_t i = 0; i < COUNT_OF(steps); i++) {
        if (!passes(&steps[i], 1000 + i))
            return 1;
    }
    return 0;
}
