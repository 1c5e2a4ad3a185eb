/* Decides whether a device's kernels get checked copies. */
#include "checks/checked/support.h"

#include "common/family.h"
#include "common/versions.h"
#include "evidence/dump.h"
#include "heap/heap.h"
#include "record/journal.h"

#include <stdlib.h>

enum { UNDECIDED, UNUSED, USED };

/* Another tool would see our modules, and could not make sense of their code. */
static bool has_other_tool(void)
{
    return getenv("CUDA_INJECTION64_PATH") || getenv("NV_COMPUTE_PROFILER_PERFWORKS_DIR") ||
           getenv("CUDBG_USE_LEGACY_DEBUGGER") || getenv("CUDBG_APICLIENT_PID");
}

bool checked_is_possible(void)
{
    return settings.rewrite != REWRITE_OFF && !settings.thorough &&
           journal_header->driver_version >= DRIVER_FIRST_WITH_ARGUMENTS;
}

bool checked_faults_are_wanted(void)
{
    return settings.gpu_dump == GPU_DUMP_KEEP || dump_state() == DUMP_USERS;
}

unsigned checked_architecture(const struct device *device)
{
    int major = 0, minor = 0;
    driver.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                device->ordinal);
    driver.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                                device->ordinal);
    return 10 * major + minor;
}

static bool decide(const struct device *device)
{
    unsigned architecture = checked_architecture(device);
    const struct family *family = family_find(architecture / 10, architecture % 10);
    if (!checked_is_possible() || !family || family->id > HOPPER)
        return false;
    return settings.rewrite == REWRITE_ON || (family->id == HOPPER && !has_other_tool());
}

bool checked_in_use(const struct device *device)
{
    static _Atomic uint8_t decisions[DEVICE_LIMIT];
    _Atomic uint8_t *decision = &decisions[device->ordinal];
    if (*decision == UNDECIDED) {
        bool used = decide(device);
        if (used && !settings.thorough_budget && !settings.thorough_launches && !settings.kernel &&
            !settings.skip_kernel)
            heap_share_pages(device);
        if (!used && (settings.thorough_budget || settings.thorough_launches))
            journal_note(
                "--thorough-budget and --thorough-launches chose nothing, as there were no "
                "checked copies to choose.");
        *decision = used ? USED : UNUSED;
    }
    return *decision == USED;
}
