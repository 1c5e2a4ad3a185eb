/* Whether checked copies work on a GPU: found by their self-test, and kept in the user's cache. */
#pragma once

#include "common/trial.h"

/* Runs the self-test on a device. Call trial_begin first. */
enum trial_verdict verdict_try(int device);

/* Keeps a verdict for this model of GPU, this driver and this build, if it can. */
void verdict_remember(const char *model, enum trial_verdict verdict);

/* The kept verdict, or else a new one. Of processes that ask together, one runs the test. */
enum trial_verdict verdict_for(const char *model, int device);
