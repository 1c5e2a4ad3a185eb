/* Writes the incident for one site that the patches of --thorough have filled in. These take the
 * state lock. */
#pragma once

#include "access.h"
#include "evidence/accesses.h"

/* `fault` is the one that the access caused, or NULL. */
void access_report(const struct access_site *site, const struct patched_function *function,
                   const struct record_incident *fault);

bool access_is_to_host_memory(const struct access_site *site);
