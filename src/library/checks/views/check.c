/* --checks=views: gives a launch the views that its arguments point to. Its checked copy, or the
 * patches of --thorough, then hold its accesses to them. */
#include "checks/check.h"

#include "base/platform.h"
#include "checks/checked/support.h"
#include "model/selection.h"

static bool is_argument(const struct operation *launch, uint64_t address)
{
    for (uint32_t at = 0; at + sizeof address <= launch->argument_bytes; at += sizeof address) {
        if (operation_word(launch, at) == address)
            return true;
    }
    return false;
}

/* A library's kernel inside an operator may have been given another view with the same start. */
static void attach(struct work *work)
{
    struct view *offered;
    uint32_t count = views_offered(&offered);
    struct operation *launch = work->operation;
    if (count)
        selection_classify(work->kernel);
    if (!count || work->kernel->origin != KERNEL_OF_PROGRAM)
        return;
    if (!settings.thorough && !checked_in_use(work->context->device))
        journal_note("--checks=views checked nothing, as there were no checked copies. Add "
                     "--thorough.");
    launch->views = offered;
    for (uint32_t i = 0; i < count && launch->view_count < VIEW_LIMIT; i++) {
        if (!is_argument(launch, offered[i].facts.address))
            continue;
        struct view view = {offered[i].facts, views_bounds(&offered[i].facts)};
        view.bounds.number = launch->view_count;
        offered[i] = offered[launch->view_count];
        offered[launch->view_count++] = view;
    }
}

static bool is_on(void)
{
    return settings.checks & CHECK_VIEWS;
}

const struct check views_check = {.is_on = is_on,
                                  .steps = {{ON(LAUNCH) | ON(NODE), DESCRIBED, attach}}};
