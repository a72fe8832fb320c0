# An outside project. HOW says how it gets pleach, FROM says where, and PARTS lists the opt-in parts
# that it links.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)

if(OWN_TARGETS)
  find_package(Eigen3 CONFIG REQUIRED)
  find_package(fmt CONFIG REQUIRED)
  set(CMAKE_DISABLE_FIND_PACKAGE_Eigen3 ON)
  set(CMAKE_DISABLE_FIND_PACKAGE_fmt ON)
endif()

if(HOW STREQUAL "fetch_content")
  include(FetchContent)
  FetchContent_Declare(pleach GIT_REPOSITORY ${FROM} GIT_TAG release)
  FetchContent_MakeAvailable(pleach)
elseif(HOW STREQUAL "add_subdirectory")
  add_subdirectory(${FROM} pleach)
else()
  find_package(pleach 0.1 REQUIRED PATHS ${FROM} NO_DEFAULT_PATH)
endif()

# Names that a dependency's own CMake would have taken.
foreach(name IN ITEMS check doc uninstall)
  add_custom_target(${name})
endforeach()

add_executable(core core.cpp)
target_link_libraries(core PRIVATE pleach::pleach)
add_subdirectory(parts)
