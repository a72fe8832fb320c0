# Compiles every ```cpp block of the README and the manual.
#
# A block with `int main` is a program; if the next block is ```text, that must be its output. The
# other blocks of a page go together into one function, after <pleach/pleach.hpp>. It is inline,
# so that it is checked but no code is made for it. A block that begins with
# `// At namespace scope` goes before that function.

# Removes the first fenced block from the variable `text`, and sets `language` and `block`.
function(take_block)
  if(text MATCHES "\n *```([a-z+]*)\n(.*)")
    set(language "${CMAKE_MATCH_1}" PARENT_SCOPE)
    set(rest "${CMAKE_MATCH_2}")
    string(FIND "${rest}" "```" end)
    string(SUBSTRING "${rest}" 0 ${end} block)
    math(EXPR end "${end} + 3")
    string(SUBSTRING "${rest}" ${end} -1 rest)
    set(block "${block}" PARENT_SCOPE)
    set(text "${rest}" PARENT_SCOPE)
  else()
    set(language end PARENT_SCOPE)
  endif()
endfunction()

# Writes `code` to `file` unless it is there already, so that configuring again rebuilds nothing.
function(write_changed file code)
  file(WRITE ${file}.new "${code}")
  configure_file(${file}.new ${file} COPYONLY)
endfunction()

# Compiles `code` as pleach_docs_<name>: to an executable if it has a main(), else to an object.
function(compile name code)
  set(target pleach_docs_${name})
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  pleach_parts_included("${code}" parts)
  if(code MATCHES "#include <pleach/cuda")
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu)
    list(APPEND parts pleach::cuda)
    if(NOT PLEACH_TEST_CUDA)
      return()
    endif()
  endif()
  if("NOTFOUND" IN_LIST parts)
    return()
  endif()

  write_changed(${source} "${code}")
  if(code MATCHES "int main")
    add_executable(${target} ${source})
  else()
    add_library(${target} OBJECT ${source})
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wno-unused>)
    if(NOT parts MATCHES "cuda|mpi")
      pleach_only_check(${target})
    endif()
  endif()
  pleach_configure_program(${target} -O0)
  target_link_libraries(${target} PRIVATE ${parts})
endfunction()

function(compile_page page)
  get_filename_component(name ${page} NAME_WE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  file(READ ${page} text)
  set(count 0)
  take_block()
  while(NOT language STREQUAL "end")
    set(program "${previous_program}")
    set(previous_program "")
    if(language STREQUAL "text" AND TARGET pleach_docs_${program})
      set(expected ${CMAKE_CURRENT_BINARY_DIR}/${program}.txt)
      write_changed(${expected} "${block}")
      add_test(NAME docs.${program}
               COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:pleach_docs_${program}>
                       "-DEMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR}" -DEXPECTED=${expected} -P
                       ${CMAKE_CURRENT_SOURCE_DIR}/check_output.cmake)
    elseif(language STREQUAL "cpp" AND block MATCHES "int main")
      math(EXPR count "${count} + 1")
      set(previous_program ${name}_${count})
      compile(${previous_program} "${block}")
    elseif(language STREQUAL "cpp")
      string(REGEX MATCHALL "#include [<\"][^>\"]+[>\"]" found "${block}")
      list(APPEND includes ${found})
      string(REGEX REPLACE "#include [^\n]*\n" "" block "${block}")
      if(block MATCHES "^\n*// At namespace scope")
        string(APPEND outside "${block}")
      else()
        string(APPEND inside "${block}")
      endif()
    endif()
    take_block()
  endwhile()

  if(DEFINED inside OR DEFINED outside)
    list(JOIN includes "\n" includes)
    compile(${name} "#include <pleach/pleach.hpp>\n${includes}\nnamespace pl = pleach;\n${outside}
inline void page() {\n${inside}}\n")
  endif()
endfunction()

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(page IN LISTS pages)
  compile_page(${page})
endforeach()
