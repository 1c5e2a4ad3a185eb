/* One thread's streams and buffers, and the correct steps that it takes at random. */
#pragma once

#include "gpuguard.h"
#include "program.h"

#include <atomic>
#include <pthread.h>

/* Kernels use this many elements of a buffer, from the first to the last. All hold one value. */
constexpr int USED = 4;
constexpr int RED_ZONE = 256;
constexpr int MOST_ROUNDS = 3, MOST_STEPS = 40;

static __device__ inline int place(int count)
{
    return thread_index() * (count - 1) / (USED - 1);
}

__global__ void put(int *values, int count, int value)
{
    values[place(count)] = value;
}

__global__ void add_one(int *values, int count)
{
    values[place(count)] += 1;
}

__global__ void assign(int *to, int to_count, const int *from, int from_count)
{
    to[place(to_count)] = from[place(from_count)];
}

/* The index is in memory, so a bad launch of these looks like the good ones before it. */
__global__ void poke_at(int *values, const int *index, int value)
{
    values[*index] = value;
}

__global__ void peek_at(const int *values, int *index)
{
    *index = values[*index];
}

__global__ void known_bad(int *values, int count)
{
    values[count] = 0;
}

__global__ void dawdle(int milliseconds)
{
    device_pause(milliseconds);
}

/* Ends the process. The first thread to get an error does that too. */
[[noreturn]] static void end(int error, int line);
#define TRY(call)                                                                                  \
    (void)({                                                                                       \
        if (int error = (call))                                                                    \
            end(error, __LINE__);                                                                  \
    })
#define RUN(...) (START(__VA_ARGS__), TRY(cudaGetLastError()))

inline std::atomic<bool> ending;

/* Shared by threads that capture or queue host functions. A wait for the device needs it alone. */
inline pthread_rwlock_t turn = PTHREAD_RWLOCK_INITIALIZER;

struct buffer {
    int *values, count, value;
    int *pool; /* what to free, if this is declared inside it */
    bool in_order;
    cudaStream_t stream; /* of its last use, unless that stream has gone and left an event */
    cudaEvent_t event;

    int bytes() const
    {
        return count * sizeof *values;
    }
};

struct worker {
    enum { STREAMS = 4, BUFFERS = 5 };
    enum source { OUTRIGHT, DEFAULT_POOL, CREATED_POOL, OWN_POOL, SOURCES };

    int number;
    uint64_t state;
    bool alone, with_known_bug;
    cudaStream_t streams[STREAMS];
    buffer buffers[BUFFERS], index;
    int *pinned; /* the second word is for a planted copy, which may not be waited for */
    cudaMemPool_t pool;
    cudaGraphExec_t graph; /* adds `graph_adds` to the first buffer */
    int graph_adds;
    volatile bool gates[(MOST_ROUNDS + 1) * MOST_STEPS];
    int gates_used;

    int below(int limit)
    {
        state = state * 6364136223846793005 + 1442695040888963407;
        return (state >> 33) % limit;
    }

    void say(const char *step)
    {
        printf("thread %d: %s\n", number, step);
    }

    cudaStream_t any_stream()
    {
        return streams[below(STREAMS)];
    }

    buffer &any_buffer()
    {
        return buffers[below(BUFFERS)];
    }

    cudaEvent_t event_in(cudaStream_t stream)
    {
        cudaEvent_t event;
        TRY(cudaEventCreateWithFlags(&event, below(2) ? cudaEventDisableTiming : 0));
        TRY(cudaEventRecord(event, stream));
        return event;
    }

    void wait_for_device()
    {
        pthread_rwlock_wrlock(&turn);
        cudaError_t result = cudaDeviceSynchronize();
        pthread_rwlock_unlock(&turn);
        TRY(result);
    }

    template <typename T> void poll(cudaError_t (*query)(T), T subject)
    {
        cudaError_t result;
        while ((result = query(subject)) == cudaErrorNotReady)
            usleep(100);
        TRY(result);
    }

    void wait_for(cudaEvent_t event)
    {
        below(2) ? TRY(cudaEventSynchronize(event)) : poll(cudaEventQuery, event);
        TRY(cudaEventDestroy(event));
    }

    void wait_for(cudaStream_t stream)
    {
        int way = below(5), word;
        printf("thread %d: wait in way %d\n", number, way);
        if (way == 0)
            TRY(cudaStreamSynchronize(stream));
        else if (way == 1)
            poll(cudaStreamQuery, stream);
        else if (way == 2)
            wait_for(event_in(stream));
        else if (way == 3)
            wait_for_device();
        else {
            bring(index, stream);
            bring(index, nullptr, true);
            TRY(cudaMemcpy(&word, index.values, sizeof word, cudaMemcpyDeviceToHost));
        }
    }

    /* Orders the stream after the buffer's last use. */
    cudaStream_t bring(buffer &used, cudaStream_t stream, bool by_event = false)
    {
        if (!used.event && used.stream != stream) {
            if (by_event || &used == &index || below(4))
                used.event = event_in(used.stream);
            else
                wait_for(used.stream);
        }
        if (used.event) {
            TRY(cudaStreamWaitEvent(stream, used.event));
            TRY(cudaEventDestroy(used.event));
        }
        used.event = nullptr;
        return used.stream = stream;
    }

    cudaStream_t bring(buffer &used)
    {
        return bring(used, used.event || below(2) ? any_stream() : used.stream);
    }

    /* The stream is about to go. */
    void leave(cudaStream_t stream)
    {
        for (int i = 0; i <= BUFFERS; i++) {
            buffer &each = i < BUFFERS ? buffers[i] : index;
            if (!each.event && each.stream == stream)
                each.event = event_in(stream);
        }
    }

    /* Every size leaves some bytes of its last 256 unused. A few sizes come again and again. */
    buffer allocate(source from)
    {
        int rows = below(8) ? below(3) : below(2) ? below(64) : below(12000);
        buffer made = {};
        made.count = 64 * rows + (below(2) ? 50 : 8 + below(52));
        made.stream = any_stream();
        made.in_order = from == DEFAULT_POOL || from == CREATED_POOL;
        if (from == OUTRIGHT)
            TRY(cudaMalloc(&made.values, made.bytes()));
        else if (from == DEFAULT_POOL)
            TRY(cudaMallocAsync(&made.values, made.bytes(), made.stream));
        else if (from == CREATED_POOL)
            TRY(cudaMallocFromPoolAsync(&made.values, made.bytes(), pool, made.stream));
        else {
            TRY(cudaMalloc(&made.pool, made.bytes() + 2 * RED_ZONE));
            made.values = made.pool + RED_ZONE / sizeof(int);
            gpuguard_declare(made.values, made.bytes(), RED_ZONE, made.stream);
        }
        return made;
    }

    void set(buffer &target, int value, cudaStream_t stream)
    {
        RUN(put, 1, USED, bring(target, stream), target.values, target.count, target.value = value);
    }

    buffer create(source from)
    {
        buffer made = allocate(from);
        set(made, below(1000), below(2) ? made.stream : any_stream());
        return made;
    }

    void release(buffer &used)
    {
        cudaStream_t stream = bring(used);
        if (used.in_order) {
            TRY(cudaFreeAsync(used.values, stream));
            return;
        }
        if (used.pool)
            gpuguard_release(used.values, stream);
        if (!alone || below(2))
            wait_for(stream);
        TRY(cudaFree(used.pool ?: used.values));
    }

    void replace(buffer &old, source from)
    {
        if (&old == buffers)
            drop_graph();
        release(old);
        old = create(from);
    }

    void open_stream(int slot)
    {
        int kind = slot ? below(6) : 0; /* the first can be captured */
        if (kind < 4)
            TRY(cudaStreamCreateWithFlags(&streams[slot], kind < 3 ? cudaStreamNonBlocking : 0));
        else
            streams[slot] = kind == 4 ? nullptr : cudaStreamPerThread;
    }

    void renew_stream(int slot)
    {
        leave(streams[slot]);
        if (streams[slot] && streams[slot] != cudaStreamPerThread)
            TRY(cudaStreamDestroy(streams[slot]));
        open_stream(slot);
    }

    void start()
    {
        cudaMemPoolProps properties = {};
        properties.allocType = cudaMemAllocationTypePinned;
        properties.location.type = cudaMemLocationTypeDevice;
        TRY(cudaMemPoolCreate(&pool, &properties));
        TRY(cudaMallocHost(&pinned, 2 * sizeof *pinned));
        graph = nullptr;
        for (int slot = 0; slot < STREAMS; slot++)
            open_stream(slot);
        index = allocate(OUTRIGHT);
        set(index, 0, index.stream);
        for (buffer &each : buffers)
            each = create(source(below(SOURCES)));
    }

    void poke(buffer &target, int at, cudaStream_t stream)
    {
        set(index, at, stream);
        RUN(poke_at, 1, 1, stream, target.values, index.values, target.value);
    }

    void peek(buffer &target, int at, cudaStream_t stream)
    {
        set(index, at, stream);
        RUN(peek_at, 1, 1, stream, target.values, index.values);
    }

    void verify(buffer &used)
    {
        cudaStream_t stream = bring(used);
        TRY(cudaMemcpyAsync(pinned, used.values + used.count - 1, sizeof *pinned,
                            cudaMemcpyDeviceToHost, stream));
        wait_for(stream);
        EXPECT(*pinned == used.value);
    }

    void drop_graph()
    {
        if (graph)
            TRY(cudaGraphExecDestroy(graph));
        graph = nullptr;
    }

    void capture_node(cudaStream_t stream)
    {
        buffer &target = buffers[0];
        int kind = below(6), *scratch;
        cudaStream_t side = kind == 0 ? new_stream() : stream;
        auto follow = [&](cudaStream_t later, cudaStream_t earlier) {
            if (later != earlier)
                TRY(cudaStreamWaitEvent(later, event_in(earlier)));
        };
        follow(side, stream);
        if (kind == 1) {
            TRY(cudaMallocAsync(&scratch, 200, stream));
            RUN(assign, 1, USED, stream, scratch, 50, target.values, target.count);
            RUN(assign, 1, USED, stream, target.values, target.count, scratch, 50);
            TRY(cudaFreeAsync(scratch, stream));
        } else if (kind == 2) {
            TRY(cudaLaunchHostFunc(stream, nap, nullptr));
        }
        RUN(add_one, 1, USED, side, target.values, target.count);
        follow(stream, side);
    }

    /* The graph also stores at whatever `index` says when it runs. */
    void capture()
    {
        cudaGraph_t captured;
        drop_graph();
        pthread_rwlock_rdlock(&turn);
        TRY(cudaStreamBeginCapture(streams[0],
                                   cudaStreamCaptureMode(alone ? below(3) : 1 + below(2))));
        graph_adds = 1 + below(3);
        for (int i = 0; i < graph_adds; i++)
            capture_node(streams[0]);
        RUN(poke_at, 1, 1, streams[0], buffers[0].values, index.values, 1);
        TRY(cudaStreamEndCapture(streams[0], &captured));
        pthread_rwlock_unlock(&turn);
        TRY(cudaGraphInstantiate(&graph, captured, 0));
        TRY(cudaGraphDestroy(captured));
    }

    cudaStream_t replay(int at)
    {
        if (!graph)
            capture();
        cudaStream_t stream = bring(buffers[0]);
        set(index, at, stream);
        pthread_rwlock_rdlock(&turn);
        TRY(cudaGraphLaunch(graph, stream));
        pthread_rwlock_unlock(&turn);
        buffers[0].value += graph_adds;
        return stream;
    }

    static void nap(void *)
    {
        usleep(1000);
    }

    static void await(void *open)
    {
        while (!*(volatile bool *)open && !ending)
            usleep(100);
    }

    void increment(buffer &used, cudaStream_t stream, int times)
    {
        for (int i = 0; i < times; i++)
            RUN(add_one, 1, USED, stream, used.values, used.count);
        used.value += times;
    }

    void call_host(cudaStream_t stream, cudaHostFn_t function, void *argument)
    {
        pthread_rwlock_rdlock(&turn);
        TRY(cudaLaunchHostFunc(stream, function, argument));
        pthread_rwlock_unlock(&turn);
    }

    /* A wait of gpuguard's for these launches would never end. */
    void launch_behind_gate(buffer &used)
    {
        cudaStream_t stream = bring(used);
        volatile bool *open = &gates[gates_used++];
        call_host(stream, await, (void *)open);
        increment(used, stream, 1 + below(3));
        *open = true;
    }

    void step()
    {
        buffer &used = any_buffer(), &other = any_buffer();
        cudaStream_t stream;
        switch (below(16)) {
        case 0:
        case 1:
            say("launch");
            stream = bring(used);
            return increment(used, stream, below(4) ? 1 : below(30));
        case 2:
            say("launch with two buffers");
            stream = bring(other, bring(used), true);
            RUN(assign, 1, USED, stream, used.values, used.count, other.values, other.count);
            used.value = other.value;
            return;
        case 3:
            say("poke and peek");
            poke(used, used.count - 1, stream = bring(used));
            return peek(used, 0, stream);
        case 4:
            say("verify");
            return verify(used);
        case 5:
        case 6:
            say("replace a buffer");
            return replace(used, source(below(SOURCES)));
        case 7:
            say("replace a stream");
            return renew_stream(below(STREAMS));
        case 8:
            say("capture");
            return capture();
        case 9:
            say("replay");
            for (int i = below(4); i >= 0; i--)
                replay(1);
            return;
        case 10:
            say("host function");
            return call_host(any_stream(), nap, nullptr);
        case 11:
            say("host function that waits for this thread");
            return launch_behind_gate(used);
        case 12:
            say("slow kernel");
            return RUN(dawdle, 1, 1, any_stream(), 1);
        case 13:
            say("memset");
            used.value = 0;
            return TRY(cudaMemsetAsync(used.values, 0, used.bytes(), bring(used)));
        case 14:
            say("trim the pool");
            return TRY(cuMemPoolTrimTo(pool, 0));
        default:
            if (!with_known_bug)
                return wait_for(any_stream());
            say("the suppressed overrun");
            return RUN(known_bad, 1, 1, bring(used), used.values, used.count);
        }
    }
};
