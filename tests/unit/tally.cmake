# The table that remembers which launches have been seen.
add_executable(tally unit/tally.c)
target_link_libraries(tally PRIVATE gpuguard_core cmocka)
add_test(NAME tally COMMAND tally)
