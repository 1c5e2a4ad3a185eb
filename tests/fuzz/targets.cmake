# Short seeded runs. For a longer one: fuzz_readers records|dumps SEED ROUNDS
add_executable(fuzz_readers fuzz/readers.c)
target_link_libraries(fuzz_readers PRIVATE diagnose_scene)
add_test(NAME fuzz_records COMMAND fuzz_readers records 1 3000)
add_test(NAME fuzz_dumps COMMAND fuzz_readers dumps 1 600)

add_executable(fuzz_saved_launch fuzz/saved_launch.c)
target_link_libraries(fuzz_saved_launch PRIVATE diagnose_scene gpuguard_replay)
add_test(NAME fuzz_saved_launch COMMAND fuzz_saved_launch 1 2000)
