# What a checked copy is told about buffers. This file is read after heap.cmake.
add_executable(maps unit/maps.c)
target_link_libraries(maps PRIVATE heap_world)
add_dependencies(maps gpuguard_library)
add_heap_test(maps maps)
add_heap_test(maps_front maps GPUGUARD_GUARD=front)
add_heap_test(maps_packed maps GPUGUARD_MAX_OVERHEAD=0)
add_heap_test(maps_no_vmm maps SIMCUDA_VMM=0)
set_tests_properties(heap_maps heap_maps_front heap_maps_packed heap_maps_no_vmm
                     PROPERTIES SKIP_RETURN_CODE 77)
