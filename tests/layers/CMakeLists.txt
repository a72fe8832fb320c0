set(check -P ${CMAKE_CURRENT_SOURCE_DIR}/check.cmake)
add_test(NAME layers COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/include/pleach ${check})

# The check must be able to fail.
set(wrong ${CMAKE_CURRENT_BINARY_DIR}/wrong)
file(WRITE ${wrong}/tree/upward.hpp "#include <pleach/ot.hpp>\n")
add_test(NAME layers.refuses COMMAND ${CMAKE_COMMAND} -DROOT=${wrong} ${check})
set_tests_properties(layers.refuses PROPERTIES PASS_REGULAR_EXPRESSION
                                               "tree/upward.hpp may not include <pleach/ot.hpp>")
