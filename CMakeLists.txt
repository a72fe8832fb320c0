cmake_minimum_required(VERSION 3.21...3.31)
project(
  pleach
  VERSION 0.1.0
  DESCRIPTION "Trees, vmap, datasets, optimal transport and lazy kernel matrices over Eigen"
  LANGUAGES CXX)

option(PLEACH_BUILD_TESTS "Build pleach's tests" ${PROJECT_IS_TOP_LEVEL})
option(PLEACH_BUILD_EXAMPLES "Build pleach's examples" ${PROJECT_IS_TOP_LEVEL})
option(PLEACH_BUILD_BENCHMARKS "Build pleach's benchmarks (needs Google Benchmark)" OFF)
option(PLEACH_BUILD_FUZZERS "Build pleach's fuzzers (needs clang)" OFF)
option(PLEACH_INSTALL "Install pleach's headers and CMake package" ${PROJECT_IS_TOP_LEVEL})
option(PLEACH_DOWNLOAD_DEPENDENCIES "Download the dependencies that are not installed" ON)
option(PLEACH_OPENMP "Run on OpenMP's threads, where the compiler has them" ON)
option(PLEACH_WERROR "Treat warnings in pleach's own programs as errors" OFF)
option(PLEACH_SANITIZE "Run the tests under the address and undefined-behaviour sanitizers" OFF)
option(PLEACH_SHARE_CORES "Link the examples to pleach::compiled, so that they build sooner" OFF)

include(cmake/pleachDependencies.cmake)

add_library(pleach INTERFACE)
add_library(pleach::pleach ALIAS pleach)
target_compile_features(pleach INTERFACE cxx_std_20)
target_include_directories(pleach INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# fmt needs UTF-8, and templates outgrow the 65,536 sections of an ordinary Windows object file.
set(msvc $<COMPILE_LANG_AND_ID:CXX,MSVC>)
set(mingw $<AND:$<PLATFORM_ID:Windows>,$<COMPILE_LANG_AND_ID:CXX,GNU>>)
target_compile_options(pleach INTERFACE "$<${msvc}:/utf-8;/bigobj>" $<${mingw}:-Wa$<COMMA>-mbig-obj>)
# See scalar/dispatch.hpp. The assemblers that come with g++ 12 or later have this option.
set(mingw_12 $<AND:${mingw},$<VERSION_GREATER_EQUAL:$<CXX_COMPILER_VERSION>,12>>)
target_compile_options(pleach INTERFACE $<${mingw_12}:-Wa$<COMMA>-muse-unaligned-vector-move>)
target_compile_definitions(pleach INTERFACE $<${mingw_12}:PLEACH_UNALIGNED_VECTOR_MOVES>)

foreach(part IN ITEMS compiled io npz download mpi cuda)
  add_library(pleach_${part} INTERFACE)
  add_library(pleach::${part} ALIAS pleach_${part})
  set_target_properties(pleach_${part} PROPERTIES EXPORT_NAME ${part})
  target_link_libraries(pleach_${part} INTERFACE pleach)
endforeach()
target_link_libraries(pleach_npz INTERFACE pleach_io)
target_link_libraries(pleach_download INTERFACE pleach_io)
set_property(GLOBAL PROPERTY pleach_core_folder ${PROJECT_SOURCE_DIR}/src)

pleach_link_dependencies(pleach)
cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL pleach_link_used_parts)

if(PLEACH_INSTALL)
  include(cmake/install.cmake)
endif()

include(cmake/programs.cmake)
if(PLEACH_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(PLEACH_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(PLEACH_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
if(PLEACH_BUILD_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()
