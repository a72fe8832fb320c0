# Each file must fail to compile, with the message that its first line gives after "// error: ".
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  set(target pleach_compile_fail_${name})
  file(READ ${source} code)
  pleach_parts_included("${code}" parts)
  if(parts STREQUAL "NOTFOUND")
    continue()
  endif()
  add_library(${target} OBJECT EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${target} PRIVATE pleach::pleach ${parts})
  add_test(NAME compile_fail.${name}
           COMMAND ${CMAKE_COMMAND} -DSOURCE=${source} -DBUILD=${CMAKE_BINARY_DIR}
                   -DTARGET=${target} -P ${CMAKE_CURRENT_SOURCE_DIR}/check.cmake)
  set_tests_properties(compile_fail.${name} PROPERTIES RESOURCE_LOCK build_tree)
endforeach()
