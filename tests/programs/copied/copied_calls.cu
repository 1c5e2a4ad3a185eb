// The read beyond a buffer is in code that is reached indirectly, or that the driver compiles.
// expect: kind=out-of-bounds access=read size=1000 offset=1000 thread=249,0,0
// expect: on=gpu modes=sync,fast
// variant pointer: kernel=by_pointer
// variant jump_table: kernel=by_case
// variant recursion: kernel=by_recursion
// variant embedded_ptx: kernel=by_case env=CUDA_FORCE_PTX_JIT=1
// variant ptx: kernel=from_text
#include "copied.h"

constexpr int COUNT = 250;

/* Of a thread's value. The last thread takes the second way, which alone applies the shift. */
static __device__ __noinline__ unsigned doubled(const unsigned *at, int)
{
    return *at * 2;
}

static __device__ __noinline__ unsigned shifted(const unsigned *at, int shift)
{
    return at[shift]; // @site:pointer
}

__device__ unsigned (*ways[])(const unsigned *, int) = {doubled, shifted};

__global__ void by_pointer(unsigned *result, const unsigned *values, int shift)
{
    result[threadIdx.x] = ways[threadIdx.x % 2](values + threadIdx.x, shift);
}

/* In PTX, since the compiler may turn a switch into comparisons. */
#define JUMP(result, at, shifted_at, way)                                                          \
    asm volatile("{ ways: .branchtargets twice, once, sum, once;\n"                                \
                 "  .reg .u32 again;\n"                                                            \
                 "  brx.idx %3, ways;\n"                                                           \
                 "twice: ld.global.u32 %0, [%1]; shl.b32 %0, %0, 1; bra end;\n"                    \
                 "once: ld.global.u32 %0, [%2]; bra end;\n"                                        \
                 "sum: ld.global.u32 %0, [%1]; ld.volatile.global.u32 again, [%1];\n"              \
                 "  add.u32 %0, %0, again;\n"                                                      \
                 "end: }"                                                                          \
                 : "=r"(result)                                                                    \
                 : "l"(at), "l"(shifted_at), "r"(way))

__global__ void by_case(unsigned *result, const unsigned *values, int shift)
{
    unsigned value;
    JUMP(value, values + threadIdx.x, values + threadIdx.x + shift, threadIdx.x % 4); // @site
    result[threadIdx.x] = value;
}

/* Threads go to different depths, and each level keeps a loaded value across its call. */
static __device__ __noinline__ unsigned descend(const volatile unsigned *at, int shift, int depth)
{
    if (depth == 0)
        return threadIdx.x % 2 ? at[shift] : *at * 2; // @site:recursion
    unsigned before = *at, below = descend(at, shift, depth - 1);
    return *at == before ? below : ~0u;
}

__global__ void by_recursion(unsigned *result, const unsigned *values, int shift)
{
    result[threadIdx.x] = descend(values + threadIdx.x, shift, threadIdx.x % 5);
}

#define QUOTED(text) #text
#define AT_LINE(line) ".loc 1 " QUOTED(line) " 0\n"
static const char TEXT[] =
    ".version 7.0\n.target sm_75\n.address_size 64\n"
    ".visible .entry from_text(.param .u64 result, .param .u64 values, .param .u32 shift) {\n"
    "  .reg .u64 %to, %from;\n"
    "  .reg .u32 %thread, %odd, %index, %value;\n"
    "  ld.param.u64 %to, [result];\n"
    "  ld.param.u64 %from, [values];\n"
    "  ld.param.u32 %index, [shift];\n"
    "  mov.u32 %thread, %tid.x;\n"
    "  and.b32 %odd, %thread, 1;\n"
    "  mad.lo.u32 %index, %index, %odd, %thread;\n"
    "  mad.wide.u32 %from, %index, 4, %from;\n"          //
    AT_LINE(__LINE__) "ld.global.u32 %value, [%from];\n" // @site:ptx
                      "  xor.b32 %odd, %odd, 1;\n"
                      "  shl.b32 %value, %value, %odd;\n"
                      "  mad.wide.u32 %to, %thread, 4, %to;\n"
                      "  st.global.u32 [%to], %value;\n"
                      "  ret;\n}\n"
                      ".file 1 \"" __FILE__ "\"\n";

static CUfunction compile_text()
{
    CUmodule module;
    CUfunction function;
    CUjit_option option = CU_JIT_GENERATE_LINE_INFO;
    void *yes = (void *)1;
    CHECK(cuModuleLoadDataEx(&module, TEXT, 1, &option, &yes));
    CHECK(cuModuleGetFunction(&function, module, "from_text"));
    return function;
}

static void run(bool bug)
{
    numbers expected = count_from(1, COUNT);
    unsigned *values = upload(expected); // @alloc
    unsigned *result = upload(numbers(256));
    int shift = bug;
    void *arguments[] = {&result, &values, &shift};
    void *kernel = variant("pointer")     ? KERNEL(by_pointer)
                   : variant("recursion") ? KERNEL(by_recursion)
                                          : KERNEL(by_case);
    if (variant("ptx"))
        CHECK(cuLaunchKernel(compile_text(), 1, 1, 1, COUNT, 1, 1, 0, 0, arguments, nullptr));
    else
        CHECK(cudaLaunchKernel(kernel, 1, COUNT, arguments, 0, 0));
    for (int i = 0; i < COUNT; i++)
        expected[i] = i % 2 == 0 ? 2 * (i + 1) : i + shift < COUNT ? i + shift + 1 : 0;
    EXPECT(holds(result, expected));
}
