# Options, paths, suppressions and renderers.
foreach(part options paths report_suppressions report_renderers report_names report_prose)
  add_executable(unit_${part} unit/${part}.c)
  target_link_libraries(unit_${part} PRIVATE gpuguard_report cmocka)
  add_test(NAME ${part} COMMAND unit_${part})
endforeach()
# Before glibc 2.34, openpty is in libutil.
target_link_libraries(unit_report_prose PRIVATE util)
