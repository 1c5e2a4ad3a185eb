// Kernels whose code is hard to add to. They are compiled and rewritten, and never run.

__device__ float table[256];
__constant__ float *constant_pointer;

static __device__ unsigned own_index()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

extern "C" __global__ void stencil(float *out, const float *__restrict__ in, int count)
{
    for (int i = own_index(); i < count; i += gridDim.x * blockDim.x)
        out[i] = in[i - 1] + in[i] + in[i + 1] + table[i & 255];
}

struct node {
    node *next;
    double *values;
    char kind;
};

extern "C" __global__ void chase(node **lists, double *out)
{
    double sum = 0;
    for (node *each = lists[own_index()]; each; each = each->next)
        sum += each->kind ? each->values[-2] / each->values[3] : constant_pointer[each->kind];
    atomicAdd(out, sum);
}

// Every predicate is live at an access. The second also has no register left.
template <int HELD> static __device__ void keep_conditions(float *out, const float *in, int count)
{
    bool conditions[9];
    float held[HELD];
#pragma unroll
    for (int i = 0; i < HELD; i++)
        held[i] = in[i * count];
#pragma unroll
    for (int i = 0; i < 9; i++)
        conditions[i] = in[own_index() + i] > i;
#pragma unroll 1
    for (int turn = own_index(); turn < count; turn += 32) {
#pragma unroll
        for (int i = 0; i < HELD; i++) {
            float next = i < 9 ? in[turn * (i + 1)] : held[i - 1];
            held[i] = conditions[i % 9] ? held[i] * next : next;
        }
    }
#pragma unroll
    for (int i = 0; i < HELD; i++)
        out[own_index() + i * 32] = held[i];
}

extern "C" __global__ void __maxnreg__(37) borrows(float *out, const float *in, int count)
{
    keep_conditions<32>(out, in, count);
}

extern "C" __global__ void __maxnreg__(32) spills(float *out, const float *in, int count)
{
    keep_conditions<32>(out, in, count);
}

static __device__ __noinline__ int descend(const int *tree, int at)
{
    return tree[at] < 0 ? at : descend(tree, tree[at]) * descend(tree, tree[at + 1]);
}

static __device__ __noinline__ int fetch(const int *from, int at)
{
    return from[at];
}

static __device__ __noinline__ int fetch_two(const int *from, int at)
{
    return from[at] + from[at + 7];
}

extern "C" __global__ void calls(int *out, const int *in)
{
    bool is_odd = in[own_index()] & 1;
    int found = fetch(in, own_index());
    out[is_odd ? found : 0] = is_odd ? fetch_two(out, found) : fetch(out, found + 1);
}

extern "C" __global__ void recurses(int *out, const int *in)
{
    out[own_index()] = descend(in, own_index());
}

extern "C" __global__ void calls_pointer(int *out, const int *in, int which)
{
    int (*const functions[])(const int *, int) = {fetch, fetch_two};
    out[own_index()] = functions[which](in, own_index());
}

extern "C" __global__ void jumps(int *out, const short *in)
{
    int at = own_index(), which = in[at];
    asm volatile("{ targets: .branchtargets first, second, third; brx.idx %1, targets;\n"
                 "first: ld.global.s16 %0, [%2+2]; bra done;\n"
                 "second: ld.global.u8 %0, [%2+7]; bra done;\n"
                 "third: st.global.u32 [%2], %0; done: }"
                 : "+r"(at)
                 : "r"(which), "l"(in + at));
    out[own_index()] = at;
}

// The compiler's code for this shows how soon the results of votes and wide products can be used.
extern "C" __global__ void votes(unsigned *out, const unsigned *in)
{
    unsigned value = in[own_index()];
    while (__any_sync(~0U, value & 1))
        value = in[__shfl_sync(~0U, value, __clz(__ballot_sync(~0U, value > 9)))];
    unsigned long long product = 12345ULL * value + (unsigned long long)in;
    out[own_index()] = product >> 32 ^ product;
}

extern "C" __global__ void multiplies(float4 *out, const uint2 *in, int count)
{
    float4 sum = {};
    for (int i = own_index(); i < count; i += 32) {
        uint2 a = in[i];
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%4}, "
            "{%0, %1, %2, %3};"
            : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)
            : "r"(a.x), "r"(a.y));
        out[i] = sum;
    }
}

// The compiler gives the last transposition no scoreboard, as a shuffle follows it in one queue.
extern "C" __global__ void transposes(unsigned *out, const uint4 *in)
{
    uint4 tiles = in[threadIdx.x];
    asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(tiles.x));
    asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(tiles.y));
    unsigned other = __shfl_xor_sync(~0U, tiles.x, 16);
    out[threadIdx.x] = tiles.z + tiles.w;
    out[threadIdx.x + 32] = other ^ tiles.y;
}

extern "C" __global__ void samples(float4 *out, const float *in, cudaTextureObject_t texture)
{
    float4 color = tex2D<float4>(texture, in[own_index()], 1);
    out[own_index() + 64].x = __sinf(in[7]);
    out[own_index()] = color;
}

// sm_120 chooses between these in one instruction, of which one operand is uniform.
extern "C" __global__ void chooses(long *out, const long *in, long fallback)
{
    long value = in[own_index()], chosen;
    asm("{ .reg .pred p; setp.lt.s64 p, %1, 0; selp.b64 %0, %1, %2, p; }"
        : "=l"(chosen)
        : "l"(value), "l"(fallback));
    out[own_index()] = chosen * value;
}

struct tensors {
    float *pointers[8];
    unsigned char which[64];
};

// A word from an array of arguments is no pointer, and is aligned only to its own size.
struct shape {
    int sizes[25];
};

extern "C" __global__ void picks_sizes(float *out, const __grid_constant__ shape all, int rank)
{
    int place = threadIdx.x;
#pragma unroll 1
    while (rank--)
        place = place * all.sizes[rank] + 1;
    out[place] = 1;
}

extern "C" __global__ void picks(const __grid_constant__ tensors list)
{
    const float *own = list.pointers[threadIdx.y];
    list.pointers[list.which[blockIdx.x]][threadIdx.x + 256] = own[threadIdx.x];
}
