// One launch or replay among many reads just beyond a buffer, where no guard page is. After an
// update the node has a shorter buffer, so bounds that were kept from before would miss it.
// expect: kind=out-of-bounds access=read kernel=add_one size=1000 offset=1000 argument=1
// expect: thread=0,0,0 on=gpu modes=sync,fast
// variant launches: aging=no
// variant replays: node=2
// variant node_update: node=2
// variant graph_update: node=2
// variant freed: node=2 kind=use-after-free offset=996
#include "copied.h"
#include "graphs/graph.h"

struct tally {
    unsigned steps, sum;
};

__global__ void step(tally *total)
{
    total->steps++;
}

/* A replay that goes wrong has the same arguments as the others. */
__global__ void add_one(tally *total, const unsigned *values, int index, unsigned bad_step)
{
    total->sum += values[total->steps == bad_step ? index + 1 : index]; // @site
}

static void run(bool bug)
{
    unsigned steps = variant("launches") ? 30000 : variant("replays") ? 3000 : 4;
    bool updates = strstr(program_variant, "update");
    unsigned bad_step = bug && !variant("freed") ? steps - steps / 7 : 0;
    int index = 249;
    tally *total = upload(std::vector<tally>(1));
    unsigned *shorter = upload(count_from(1, 250)); // @alloc
    unsigned *values = updates ? upload(count_from(1, 300)) : shorter;
    cudaStream_t stream = new_stream();

    if (variant("launches")) {
        LAUNCH(step, 1, 1, stream, total);
        for (unsigned i = 1; i <= steps; i++) {
            LAUNCH(add_one, 1, 1, stream, total, values, index, i == bad_step); // @launch:launches
        }
    } else {
        void *arguments[] = {&total, &values, &index, &bad_step};
        cudaKernelNodeParams stepper = one_thread(KERNEL(step), arguments);
        cudaKernelNodeParams adder = one_thread(KERNEL(add_one), arguments);
        cudaGraph_t graph;
        cudaGraphNode_t first, second;
        cudaGraphExecUpdateResultInfo outcome;
        CHECK(cudaGraphCreate(&graph, 0));
        CHECK(cudaGraphAddKernelNode(&first, graph, nullptr, 0, &stepper));
        CHECK(cudaGraphAddKernelNode(&second, graph, &first, 1, &adder));
        cudaGraphExec_t executable = instantiate(graph);
        for (unsigned i = 1; i <= steps; i++) {
            if (i == steps)
                values = shorter;
            if (i == steps && variant("node_update"))
                CHECK(cudaGraphExecKernelNodeSetParams(executable, second, &adder));
            if (i == steps && variant("graph_update")) {
                CHECK(cudaGraphKernelNodeSetParams(second, &adder));
                CHECK(cudaGraphExecUpdate(executable, graph, &outcome));
            }
            if (i == steps && variant("freed") && bug)
                CHECK(cudaFree(shorter));               // @free:freed
            CHECK(cudaGraphLaunch(executable, stream)); // @launch
        }
    }
    EXPECT(fetch(total).sum == 250 * (steps - bug));
}
