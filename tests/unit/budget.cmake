# How --thorough-budget shares out its time.
add_executable(budget unit/budget.c)
target_link_libraries(budget PRIVATE gpuguard_core cmocka)
foreach(name a_short_program_is_checked_in_full any_job_spends_its_share_and_no_more
    a_debt_for_a_library_does_not_keep_the_programs_new_kernel_waiting likelier_launches_come_first
    an_idle_job_saves_up_one_second_at_most a_light_program_is_checked_in_full_for_good
    a_slow_start_keeps_a_second_of_the_head_start_for_new_launches
    thousands_of_checked_launches_do_not_push_each_other_out)
  add_test(NAME budget_${name} COMMAND budget ${name})
  set_tests_properties(budget_${name} PROPERTIES PASS_REGULAR_EXPRESSION "PASSED  . 1 test"
    FAIL_REGULAR_EXPRESSION "Sanitizer")
endforeach()
