# Short seeded runs. For a longer one: fuzz_readers records|dumps SEED ROUNDS
add_executable(fuzz_readers fuzz/readers.c)
target_link_libraries(fuzz_readers PRIVATE diagnose_scene)
add_test(NAME fuzz_records COMMAND fuzz_readers records 1 3000)
add_test(NAME fuzz_dumps COMMAND fuzz_readers dumps 1 600)
