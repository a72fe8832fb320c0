# Each <topic>_bench.cpp is a Google Benchmark program, at plain -O2 with no instruction-set flags.
find_package(benchmark REQUIRED)

pleach_find_part(io available missing) # The benchmarks leave their inputs for the peers as .npy.
if(NOT available)
  message(FATAL_ERROR "${missing}. Install that, or set PLEACH_BUILD_BENCHMARKS=OFF.")
endif()

file(GLOB sources CONFIGURE_DEPENDS *_bench.cpp)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  pleach_add_program(${name} ${source} -O2)
  if(TARGET pleach_${name})
    target_link_libraries(pleach_${name} PRIVATE pleach::io benchmark::benchmark_main)
  endif()
endforeach()
