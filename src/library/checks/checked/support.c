/* Decides whether a device's kernels get checked copies. */
#include "checks/checked/support.h"

#include "checks/checked/trial.h"
#include "common/versions.h"
#include "evidence/dump.h"
#include "heap/heap.h"
#include "record/journal.h"

enum { UNDECIDED, UNUSED, USED };

bool checked_is_possible(void)
{
    return settings.rewrite != REWRITE_OFF && !settings.thorough &&
           journal_header->driver_version >= DRIVER_FIRST_WITH_ARGUMENTS;
}

bool checked_faults_are_wanted(void)
{
    return settings.gpu_dump == GPU_DUMP_KEEP || dump_state() == DUMP_USERS;
}

static bool decide(const struct device *device)
{
    const struct family *family = family_find(device->major, device->minor);
    if (!checked_is_possible() || !family)
        return false;
    return settings.rewrite == REWRITE_ON || trial_allows_copies(device, family);
}

/* Turing's accesses through a uniform register are not checked. */
static bool copies_see_all(const struct device *device)
{
    return device->major >= 8 && !settings.thorough_budget && !settings.thorough_launches &&
           !settings.kernel && !settings.skip_kernel;
}

bool checked_in_use(const struct device *device)
{
    static uint8_t decisions[DEVICE_LIMIT];
    uint8_t *decision = &decisions[device->ordinal];
    if (*decision == UNDECIDED) {
        bool used = decide(device);
        if (used && copies_see_all(device))
            heap_share_pages(device);
        if (!used && (settings.thorough_budget || settings.thorough_launches))
            journal_note(
                "--thorough-budget and --thorough-launches chose nothing, as there were no "
                "checked copies to choose. gpuguard doctor says why.");
        if (!used && !settings.thorough && settings.checks & CHECKS_OF_ACCESSES)
            journal_problem("--checks=init and streams need --thorough on a GPU without checked "
                            "copies. gpuguard doctor says why this one has none.");
        /* Of threads that ask together, the first to hear decides. */
        if (*decision == UNDECIDED)
            *decision = used ? USED : UNUSED;
    }
    return *decision == USED;
}
