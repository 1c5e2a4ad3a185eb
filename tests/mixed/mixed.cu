/* A random program: `mixed bug|twin SEED,THREADS,BUG,ENDING[,TRAIT...]`. mixed_plan.py chooses the
 * words. Its threads take correct steps, in rounds. The first plants the bug, after its last step.
 */
#include "worker.h"

#include <signal.h>
#include <sys/prctl.h>

/* gpuguard splits the pools of a process that has this symbol of Julia's. */
extern "C" {
__attribute__((visibility("default"))) int jl_options;
}

enum { MOST_THREADS = 4, OWN_STATUS = 3 };

static worker workers[MOST_THREADS];
static bool planting, last_round;
static int answer_pipe[2];

static bool has(const char *word)
{
    size_t length = strlen(word);
    for (const char *comma = program_variant; (comma = strchr(comma, ',')); comma++) {
        if (strncmp(comma + 1, word, length) == 0 && strchr(",", comma[1 + length]))
            return true;
    }
    return false;
}

static void end(int error, int line)
{
    while (ending.exchange(true))
        pause();
    error ? printf("error %d at line %d\n", error, line) : puts("done");
    if (has("reset"))
        cudaDeviceReset();
    if (has("_exit"))
        _exit(0);
    if (has("quick_exit"))
        quick_exit(0);
    if (has("exec"))
        execl("/bin/true", "true", nullptr);
    if (has("abort"))
        abort();
    if (has("terminate") || has("kill"))
        kill(getpid(), has("kill") ? SIGKILL : SIGTERM);
    if (has("worker"))
        (void)!write(answer_pipe[1], "", 1);
    while (has("terminate") || has("kill") || has("worker"))
        pause();
    exit(has("fail") ? OWN_STATUS : 0);
}

/* Returns the stream that the bug is in. The twin keeps the access just inside. */
static cudaStream_t plant_overrun(worker &self, buffer &victim)
{
    int beyond = has("write_before")                   ? -1
                 : has("write_far") || has("read_far") ? (victim.count / 64 + 1) * 64
                                                       : victim.count + self.below(3);
    int at = planting ? beyond : victim.count - 1;
    printf("planted size=%d offset=%d\n", victim.bytes(), beyond * 4);
    if (has("write_in_graph"))
        return self.replay(planting ? beyond : 1);
    cudaStream_t stream = self.bring(victim);
    if (has("copy_beyond"))
        TRY(cudaMemcpyAsync(self.pinned + 1, victim.values + at, 4, cudaMemcpyDeviceToHost,
                            stream));
    else if (has("read_far") || has("read_beside"))
        self.peek(victim, at, stream);
    else
        self.poke(victim, at, stream);
    return stream;
}

/* Unmapping is put off by a capture and by a host function that waits, so there must be none. */
static cudaStream_t plant_after_free(worker &self)
{
    buffer victim = self.create(self.below(2) ? worker::OUTRIGHT : worker::DEFAULT_POOL);
    cudaStream_t stream = self.bring(victim);
    auto give_up = [&] {
        return victim.in_order ? cudaFreeAsync(victim.values, stream) : cudaFree(victim.values);
    };
    printf("planted size=%d offset=0\n", victim.bytes());
    pthread_rwlock_wrlock(&turn);
    TRY(cudaDeviceSynchronize());
    if (planting)
        TRY(give_up());
    has("double_free") ? TRY(give_up()) : self.poke(victim, 0, stream);
    pthread_rwlock_unlock(&turn);
    return stream;
}

/* --checks leaves out what runs beside a host function, so these start on an idle device. */
static cudaStream_t plant_for_checks(worker &self)
{
    self.wait_for_device();
    buffer victim = self.allocate(worker::source(self.below(worker::OWN_POOL)));
    printf("planted size=%d offset=0\n", victim.bytes());
    cudaStream_t writer = new_stream();
    if (!planting || has("race"))
        self.set(victim, 1, writer);
    if (!planting)
        self.leave(writer), self.wait_for(writer);
    if (self.below(2))
        self.leave(writer), TRY(cudaStreamDestroy(writer));
    cudaStream_t reader = has("race") || !planting ? new_stream() : victim.stream;
    if (has("race"))
        RUN(put, 1, USED, reader, victim.values, victim.count, 2);
    else
        RUN(add_one, 1, USED, reader, victim.values, victim.count);
    return reader;
}

static cudaStream_t plant(worker &self)
{
    if (has("use_after_free") || has("double_free"))
        return plant_after_free(self);
    if (has("unwritten") || has("race"))
        return plant_for_checks(self);
    buffer &victim = has("write_in_graph") ? self.buffers[0] : self.any_buffer();
    /* A declared buffer has a red zone after it, and nothing else. */
    if (victim.pool && !has("write_beside"))
        self.replace(victim, worker::source(self.below(worker::OWN_POOL)));
    return plant_overrun(self, victim);
}

/* Nothing can check a launch that the program has not waited for, if it then runs no handler. */
static bool ends_without_warning()
{
    return has("exec") || has("abort") || has("terminate") || has("kill") || has("worker");
}

static void *work(void *argument)
{
    worker &self = *(worker *)argument;
    if (!self.pinned)
        self.start();
    for (int steps = self.below(MOST_STEPS); steps; steps--)
        self.step();
    if (last_round && &self == workers) {
        cudaStream_t stream = plant(self);
        if (ends_without_warning() || self.below(2))
            self.wait_for(stream);
        if (has("sudden"))
            end(0, 0);
        for (int steps = self.below(2) * self.below(MOST_STEPS); steps; steps--)
            self.step();
    }
    self.leave(cudaStreamPerThread);
    return nullptr;
}

/* As a pool of processes does: takes the worker's answer, and terminates it. */
static void become_worker()
{
    char answer;
    EXPECT(pipe(answer_pipe) == 0);
    pid_t child = fork();
    if (!child)
        return;
    close(answer_pipe[1]);
    (void)!read(answer_pipe[0], &answer, 1);
    kill(child, SIGTERM);
    waitpid(child, nullptr, 0);
    exit(0);
}

static void run(bool bug)
{
    int seed, threads;
    EXPECT(sscanf(program_variant, "%d,%d", &seed, &threads) == 2 && threads <= MOST_THREADS);
    planting = bug;
    if (has("abort"))
        prctl(PR_SET_DUMPABLE, 0);
    if (has("worker"))
        become_worker();
    if (has("aged"))
        age(1536, 4);
    for (int i = 0; i < threads; i++) {
        workers[i].number = i;
        workers[i].state = uint64_t(seed) * MOST_THREADS + i;
        workers[i].alone = threads == 1;
        workers[i].with_known_bug = has("suppressed");
    }

    for (int rounds = workers->below(MOST_ROUNDS); rounds >= 0; rounds--) {
        pthread_t others[MOST_THREADS];
        int in_main = workers->below(threads + 1);
        last_round = rounds == 0;
        for (int i = 0; i < threads; i++)
            EXPECT(i == in_main || pthread_create(&others[i], nullptr, work, &workers[i]) == 0);
        if (in_main < threads)
            work(&workers[in_main]);
        for (int i = 0; i < threads; i++)
            EXPECT(i == in_main || pthread_join(others[i], nullptr) == 0);
        if (!last_round && workers->below(2)) {
            puts("reset");
            TRY(cudaDeviceReset());
            for (worker &each : workers)
                each.pinned = nullptr;
        }
    }
    if (!has("return"))
        end(0, 0);
}
