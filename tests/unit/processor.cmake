# The host's page size and address width. The test chooses the width by standing in for getauxval.
add_executable(unit_processor unit/processor.c)
target_link_libraries(unit_processor PRIVATE heap_world)
target_link_options(unit_processor PRIVATE LINKER:--wrap=getauxval)
add_dependencies(unit_processor gpuguard_library)
add_heap_test(processor unit_processor)
