# The target pleach_headers compiles each header alone. It is part of the default build only if
# PLEACH_TEST_FOLDERS names this folder.
set(root ${PROJECT_SOURCE_DIR}/include)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${root} ${root}/*.hpp)

add_library(pleach_headers OBJECT)
if(NOT "headers" IN_LIST PLEACH_TEST_FOLDERS)
  set_target_properties(pleach_headers PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
pleach_configure_program(pleach_headers -O0)
# Every header but the smallest includes these two, and parsing them would take most of the time.
target_precompile_headers(pleach_headers PRIVATE <Eigen/Core> <fmt/format.h>)
# Names that <windows.h> takes.
target_compile_definitions(pleach_headers PRIVATE near= far= small=char)
set(npz_too "|zip")
foreach(part IN ITEMS io npz download mpi)
  pleach_find_part(${part} available)
  if(available)
    target_link_libraries(pleach_headers PRIVATE pleach::${part})
  else()
    list(FILTER headers EXCLUDE REGEX "/(${part}${${part}_too})[./]")
  endif()
endforeach()
list(FILTER headers EXCLUDE REGEX "/cuda[./]") # The way in is cuda.hpp, which tests/cuda compiles.

foreach(header IN LISTS headers)
  file(CONFIGURE OUTPUT ${header}.cpp CONTENT "#include <${header}>\n")
  target_sources(pleach_headers PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${header}.cpp)
endforeach()
