# Runs PROGRAM and compares what it prints with the file EXPECTED.
execute_process(COMMAND ${EMULATOR} ${PROGRAM} OUTPUT_VARIABLE actual COMMAND_ERROR_IS_FATAL ANY)
file(READ ${EXPECTED} expected)
if(NOT "${actual}" STREQUAL "${expected}")
  message(FATAL_ERROR "The page shows\n${expected}\nbut the program prints\n${actual}")
endif()
