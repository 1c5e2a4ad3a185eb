/* The environment switches that make frameworks allocate each array from the driver. */
#pragma once

/* Sets them, keeping the user's other allocator settings. Calling it again changes nothing. */
void pools_set_switches(void);
