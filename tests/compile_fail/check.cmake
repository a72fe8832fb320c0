# Builds TARGET in BUILD, and expects the failure that the first line of SOURCE gives.
cmake_minimum_required(VERSION 3.21)

file(READ ${SOURCE} code)
if(NOT code MATCHES "^// error: ([^\n]+)")
  message(FATAL_ERROR "The first line of ${SOURCE} must be `// error: <message>`")
endif()
set(expected "${CMAKE_MATCH_1}")

execute_process(COMMAND ${CMAKE_COMMAND} --build ${BUILD} --target ${TARGET}
                RESULT_VARIABLE failed OUTPUT_VARIABLE output ERROR_VARIABLE output)
string(REGEX MATCH "error: [^\n]*" first_error "${output}")
string(FIND "${first_error}" "${expected}" position)
if(NOT failed OR position EQUAL -1)
  message(FATAL_ERROR "Expected the first error to say\n  ${expected}\nbut got\n${output}")
endif()
