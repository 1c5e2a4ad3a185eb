# Options, paths, suppressions and renderers.
foreach(part options paths report_suppressions report_renderers)
  add_executable(unit_${part} unit/${part}.c)
  target_link_libraries(unit_${part} PRIVATE gpuguard_report cmocka)
  add_test(NAME ${part} COMMAND unit_${part})
endforeach()
