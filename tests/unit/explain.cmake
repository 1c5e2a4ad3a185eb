# The explaining helper's judgements.
add_executable(unit_explain unit/explain.c)
target_link_libraries(unit_explain PRIVATE diagnose_scene gpuguard_explain)
add_test(NAME explain COMMAND unit_explain)
