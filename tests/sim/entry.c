/* Start-up, the lock, and the lookup of entry points by name. */
#include "sim.h"

#include <errno.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

struct settings settings;
_Thread_local CUstream default_stream;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t change = PTHREAD_COND_INITIALIZER;
static enum { NEW, STARTED, FORKED } state;

void sim_lock(void)
{
    pthread_mutex_lock(&lock);
}

void sim_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void sim_wait(void)
{
    pthread_cond_wait(&change, &lock);
}

void sim_announce(void)
{
    pthread_cond_broadcast(&change);
}

CUresult sim_enter(CUstream meaning_of_0)
{
    sim_lock();
    default_stream = meaning_of_0;
    return REQUIRE(state == STARTED, NOT_INITIALIZED);
}

CUresult sim_leave(CUresult result)
{
    sim_unlock();
    return result;
}

void *sim_new(size_t size)
{
    void *memory = calloc(1, size ? size : 1);
    if (!memory)
        abort();
    return memory;
}

void sim_spawn(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    int error;
    /* Linux refuses new threads while another one is in exec. */
    for (int tries = 0; (error = pthread_create(&thread, NULL, body, argument)); tries++) {
        if (error != EAGAIN || tries == 1000)
            abort();
        usleep(1000);
    }
    pthread_detach(thread);
}

uint64_t sim_next_id(void)
{
    static uint64_t last;
    return ++last;
}

uint64_t sim_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static long setting(const char *name, long usual, long most)
{
    const char *text = getenv(name);
    if (!text)
        return usual;
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < 0 || value > most) {
        fprintf(stderr, "simulated driver: %s must be a number from 0 to %ld\n", name, most);
        abort();
    }
    return value;
}

static int version_played(void)
{
    return (int)setting("SIMCUDA_VERSION", 13000, 99990);
}

/* As with the real driver, a child cannot use what its parent started. */
static void after_fork(void)
{
    state = FORKED;
    sim_unlock();
}

static void start(void)
{
    settings.devices = (int)setting("SIMCUDA_DEVICES", 2, MAX_DEVICES);
    settings.memory = (size_t)setting("SIMCUDA_MEMORY_MIB", 8192, 1 << 20) << 20;
    settings.largest_reservation = (size_t)setting("SIMCUDA_RESERVE_GIB", 1 << 17, 1 << 17) << 30;
    settings.version = version_played();
    settings.major = (int)setting("SIMCUDA_MAJOR", 9, 99);
    /* No such GPU exists, so nothing takes the kernels here for machine code. */
    settings.minor = (int)setting("SIMCUDA_MINOR", 9, 9);
    settings.peers = setting("SIMCUDA_PEERS", 1, 1);
    settings.vmm = setting("SIMCUDA_VMM", 1, 1);
    settings.fault_queue = setting("SIMCUDA_FAULT_QUEUE", 1, 1);
    settings.launch_lag = setting("SIMCUDA_LAUNCH_LAG_MS", 0, 1000);
    settings.dumps = setting("SIMCUDA_DUMPS", 1, 1);
    settings.dump_time = setting("SIMCUDA_DUMP_MS", 100, 3600000);
    if (settings.devices == 0)
        return;

    /* Each physical allocation is a file here. */
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);

    pthread_atfork(sim_lock, sim_unlock, after_fork);
    fault_init();
    state = STARTED;
}

CUresult cuInit(unsigned flags)
{
    sim_lock();
    if (state == NEW && flags == 0)
        start();
    return sim_leave(REQUIRE(flags == 0, INVALID_VALUE)
                         ?: REQUIRE(settings.devices > 0, NO_DEVICE)
                         ?: REQUIRE(state == STARTED, NOT_INITIALIZED));
}
LISTED(cuInit)

CUresult cuDriverGetVersion(int *version)
{
    return ANSWER(version, version_played());
}
LISTED(cuDriverGetVersion)

CUresult cuGetErrorName(CUresult error, const char **name)
{
    static _Thread_local char text[32];
    snprintf(text, sizeof text, "CUDA error %d", error);
    return ANSWER(name, text);
}
LISTED(cuGetErrorName)

CUresult cuGetErrorString(CUresult error, const char **text)
{
    return cuGetErrorName(error, text);
}
LISTED(cuGetErrorString)

/* The CUDA version that brought a revision, where the older one is here too. */
static int introduced(const char *symbol)
{
    static const struct {
        const char *symbol;
        int version;
    } revisions[] = {
        {"cuLaunchHostFunc_v2", 13020},       {"cuGraphAddNode_v3", 13040},
        {"cuGraphNodeSetParams_v2", 13040},   {"cuCtxCreate_v4", 13000},
        {"cuCtxSynchronize_v2", 13000},       {"cuGetProcAddress_v2", 12000},
        {"cuGraphAddDependencies_v2", 12030}, {"cuGraphGetEdges_v2", 12030},
        {"cuStreamGetCaptureInfo_v3", 12030},
    };
    for (size_t i = 0; i < sizeof revisions / sizeof *revisions; i++) {
        if (strncmp(symbol, revisions[i].symbol, strlen(revisions[i].symbol)) == 0)
            return revisions[i].version;
    }
    return 0;
}

/* How well `symbol` answers a request: 0 if not at all, and more for a later revision. */
static int fitness(const char *symbol, const char *name, int version, bool per_thread)
{
    size_t length = strlen(name);
    if (strncmp(symbol, name, length) != 0 || introduced(symbol) > version ||
        series_first_version(symbol) > version_played())
        return 0;
    const char *suffix = symbol + length;
    int revision = 1;
    if (strncmp(suffix, "_v", 2) == 0) {
        revision = suffix[2] - '0';
        suffix += 3;
    }
    if (per_thread && strncmp(suffix, "_pt", 3) == 0)
        return 2 * revision + 1;
    return *suffix ? 0 : 2 * revision;
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status)
{
    extern const struct entry_point __start_sim_entries[], __stop_sim_entries[];
    bool per_thread = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    int best = 0;
    *function = NULL;
    for (const struct entry_point *entry = __start_sim_entries; entry < __stop_sim_entries;
         entry++) {
        int score = fitness(entry->name, name, version, per_thread);
        if (score > best) {
            best = score;
            *function = entry->function;
        }
    }
    if (status)
        *status = best ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}
LISTED(cuGetProcAddress_v2)

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags)
{
    cuGetProcAddress_v2(name, function, version, flags, NULL);
    return REQUIRE(*function, NOT_FOUND);
}
LISTED(cuGetProcAddress)
