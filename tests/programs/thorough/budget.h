/* What the programs on --thorough-budget share. */
#pragma once

#include "../graphs/graph.h"

/* The first 3 s of checks are free. No one launch may be so long that its wait is given up. */
inline void spend_head_start()
{
    for (int i = 0; i < 4; i++)
        LAUNCH(dawdle, 1, 1, 0, 770);
    CHECK(cudaDeviceSynchronize());
}
