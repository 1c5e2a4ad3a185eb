/* Serves the pytest plugin. */
#pragma once

/* The program has called `exit` or `abort`. If a finding came just before, the plugin gets to
 * finish its session, and this does not return. */
void test_runner_rescue(const char *called);
