// A kernel writes one bad entry among thousands of indices, other launches follow, and a gather
// goes wrong on it. Each index chooses a row of the table.
// expect: kind=out-of-bounds access=read kernel=gather size=262144 argument=1 error=700
// expect: writer=2:choose:true text="came from element 3,001 of argument 2"
// variant far: origin=index:2:3001:600 values=2:0:600:0
// variant next: origin=index:2:3001:512 values=2:0:512:0
// variant negative: origin=index:2:3001:-5000 values=2:0:511:1
// variant several: origin=index:2:3001:9000|index:2:3002:600 text="came from element 3,00[12]"
// variant graph: origin=index:2:3001:600 node=3 writer=2:choose:null
// variant gibibyte: origin=index:2:3001:2100000 size=1073741824 on=gpu
#include "../graphs/graph.h"

constexpr int ROWS = 512, WIDTH = 128, INDICES = 4096, BAD = 3001;

__global__ void choose(int *indices, int odd_one, int its_neighbour)
{
    int i = thread_index();
    indices[i] = i == BAD ? odd_one : i == BAD + 1 ? its_neighbour : i * 7 % ROWS;
}

__global__ void gather(float *out, const float *table, const int *indices)
{
    out[thread_index()] = table[(long)indices[thread_index()] * WIDTH + 5]; // @site
}

static int bad_index()
{
    if (variant("gibibyte"))
        return 2100000;
    return variant("next") ? ROWS : variant("negative") ? -5000 : variant("several") ? 9000 : 600;
}

static void run(bool bug)
{
    float *out, *table;
    int *indices, *other;
    size_t table_bytes = variant("gibibyte") ? GiB : ROWS * WIDTH * sizeof(float);
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&out, INDICES * sizeof(float)));
    CHECK(cudaMalloc(&table, table_bytes)); // @alloc
    CHECK(cudaMalloc(&indices, INDICES * sizeof(int)));
    CHECK(cudaMalloc(&other, 64 * sizeof(int)));
    CHECK(cudaMemsetAsync(table, 0, table_bytes, stream));
    if (variant("graph"))
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    int first = bug ? bad_index() : ROWS - 1, second = bug && variant("several") ? 600 : 0;
    LAUNCH(choose, INDICES / 256, 256, stream, indices, first, second); // @writer
    LAUNCH(fill, 1, 64, stream, other, 64);
    if (variant("graph")) {
        LAUNCH(gather, INDICES / 256, 256, stream, out, table, indices);  // @capture:graph
        CHECK(cudaGraphLaunch(instantiate(end_capture(stream)), stream)); // @launch:graph
    } else {
        LAUNCH(gather, INDICES / 256, 256, stream, out, table, indices); // @launch
    }
    EXPECT(fetch(out + BAD) == 0);
}
