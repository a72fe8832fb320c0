# find_package(pleach) gives pleach::pleach and the opt-in parts: pleach::compiled, io, npz, download,
# mpi and cuda. Naming one under COMPONENTS only checks for its dependencies at once.
include(${CMAKE_CURRENT_LIST_DIR}/pleachDependencies.cmake)

foreach(_pleach_part IN ITEMS pleach ${pleach_FIND_COMPONENTS})
  pleach_find_part(${_pleach_part} pleach_${_pleach_part}_FOUND _pleach_missing)
  if(_pleach_missing AND (_pleach_part STREQUAL "pleach" OR pleach_FIND_REQUIRED_${_pleach_part}))
    set(pleach_FOUND FALSE)
    set(pleach_NOT_FOUND_MESSAGE "${_pleach_missing}")
    return()
  endif()
endforeach()

if(NOT TARGET pleach::pleach)
  include(${CMAKE_CURRENT_LIST_DIR}/pleachTargets.cmake)
  pleach_link_dependencies(pleach)
  set_property(GLOBAL PROPERTY pleach_core_folder ${CMAKE_CURRENT_LIST_DIR})
  cmake_language(DEFER CALL pleach_link_used_parts)
endif()
