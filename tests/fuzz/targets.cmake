# Short seeded runs. For a longer one: fuzz_readers records|dumps SEED ROUNDS
add_executable(fuzz_readers fuzz/readers.c)
target_link_libraries(fuzz_readers PRIVATE diagnose_scene)
add_test(NAME fuzz_records COMMAND fuzz_readers records 1 3000)
add_test(NAME fuzz_dumps COMMAND fuzz_readers dumps 1 600)

add_executable(fuzz_saved_launch fuzz/saved_launch.c)
target_link_libraries(fuzz_saved_launch PRIVATE diagnose_scene gpuguard_replay)
add_test(NAME fuzz_saved_launch COMMAND fuzz_saved_launch 1 2000)

# Its samples are packed with zstd and with LZ4. The second's functions are compiled apart.
set(fuzz_flags_zstd -lineinfo -gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_90,code=sm_90)
set(fuzz_flags_lz4 -arch=sm_80 -rdc=true --compress-mode=speed)
foreach(packing zstd lz4)
  add_custom_command(OUTPUT ${packing}.fatbin
    COMMAND "${GPUGUARD_NVCC}" --fatbin -Xfatbin=-compress-all ${fuzz_flags_${packing}}
            "${CMAKE_CURRENT_SOURCE_DIR}/rewriter/kernels.cu" -o ${packing}.fatbin
    DEPENDS rewriter/kernels.cu VERBATIM)
endforeach()
add_executable(fuzz_rewriter fuzz/rewriter.c zstd.fatbin lz4.fatbin)
target_link_libraries(fuzz_rewriter PRIVATE gpuguard_core cmocka)
add_test(NAME fuzz_rewriter COMMAND fuzz_rewriter 1 3000 zstd.fatbin lz4.fatbin)
