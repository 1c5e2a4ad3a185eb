/* What the programs on --thorough-budget share. */
#pragma once

#include "../graphs/graph.h"

#include <chrono>

/* Checks in the 3 s after the first launch are free. No one launch may be so long that its wait is
 * given up. */
inline void spend_head_start()
{
    CHECK(cudaDeviceSynchronize()); /* starting CUDA is not charged */
    auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(3100);
    while (std::chrono::steady_clock::now() < end) {
        LAUNCH(dawdle, 1, 1, 0, 800);
        CHECK(cudaDeviceSynchronize());
    }
}
