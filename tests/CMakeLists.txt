# Each folder and each group of unit tests declares its own targets.
file(GLOB folders CONFIGURE_DEPENDS */targets.cmake)
file(GLOB units CONFIGURE_DEPENDS unit/*.cmake)
foreach(part IN LISTS folders units)
  include("${part}")
endforeach()
