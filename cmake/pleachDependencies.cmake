# Finds what each part of pleach needs, for the source tree and the installed package alike.
#
# A dependency is a target that already exists, else an installed package, else a pinned download.
# Those of an opt-in part are looked for only if some target links the part.
cmake_policy(VERSION 3.21...3.31)
include(CheckCXXSymbolExists)
include(${CMAKE_CURRENT_LIST_DIR}/pleachDownloads.cmake)

# Appends a target for one dependency to `libraries`, or else its description to `absent`.
function(_pleach_use)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "DESCRIPTION;DOWNLOAD;MINIMUM" "PACKAGE;TARGETS")
  list(GET arg_PACKAGE 0 package)
  get_property(too_old GLOBAL PROPERTY pleach_${package}_too_old)
  _pleach_first_target(target ${arg_TARGETS})
  if(NOT target)
    # No version is asked for, since Eigen's package takes 3.4 to exclude 5.
    find_package(${arg_PACKAGE} QUIET)
    _pleach_first_target(target ${arg_TARGETS})
    if(target AND "${${package}_VERSION}" VERSION_LESS "${arg_MINIMUM}")
      set(too_old TRUE)
      set_property(GLOBAL PROPERTY pleach_${package}_too_old TRUE)
    endif()
  endif()
  if(too_old)
    set(target "")
  endif()
  if(NOT target AND arg_DOWNLOAD)
    _pleach_add_downloaded(${arg_DOWNLOAD})
    _pleach_first_target(target pleach::downloaded_${arg_DOWNLOAD})
  endif()
  if(target)
    set(libraries ${libraries} ${target} PARENT_SCOPE)
  else()
    set(absent ${absent} "${arg_DESCRIPTION}" PARENT_SCOPE)
  endif()
endfunction()

function(_pleach_first_target result)
  set(${result} "" PARENT_SCOPE)
  foreach(target IN LISTS ARGN)
    if(TARGET ${target})
      set(${result} ${target} PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

# Where a distribution ships libzip's tools apart, its CMake package stops with an error without
# them. A shared library needs no package, which is left for a static one and its dependencies.
function(_pleach_find_shared_libzip)
  if(TARGET libzip::zip OR TARGET pleach::shared_libzip OR CMAKE_DISABLE_FIND_PACKAGE_libzip)
    return()
  endif()
  find_library(_pleach_zip zip NO_CACHE)
  find_path(_pleach_zip_headers zip.h NO_CACHE)
  if(_pleach_zip_headers AND _pleach_zip MATCHES "[.](so|dylib)$")
    add_library(pleach::shared_libzip INTERFACE IMPORTED GLOBAL)
    target_include_directories(pleach::shared_libzip INTERFACE ${_pleach_zip_headers})
    target_link_libraries(pleach::shared_libzip INTERFACE ${_pleach_zip})
  endif()
endfunction()

# Sets `found` to the targets that pleach::<part> must link, and `missing` to a message or to "".
function(_pleach_find_libraries part found missing)
  set(libraries "")
  set(absent "")
  if(part STREQUAL "pleach")
    if(PLEACH_OPENMP OR NOT DEFINED PLEACH_OPENMP)
      _pleach_use(PACKAGE OpenMP COMPONENTS CXX TARGETS OpenMP::OpenMP_CXX)
      set(absent "") # Without it, everything runs serially.
    endif()
    _pleach_use(PACKAGE Eigen3 CONFIG MINIMUM 3.4 TARGETS Eigen3::Eigen DOWNLOAD eigen
                DESCRIPTION "Eigen 3.4 or later (Debian: libeigen3-dev)")
    _pleach_use(PACKAGE fmt CONFIG MINIMUM 9 TARGETS fmt::fmt-header-only fmt::fmt DOWNLOAD fmt
                DESCRIPTION "fmt 9 or later (Debian: libfmt-dev)")
  elseif(part MATCHES "^(io|npz|download)$")
    _pleach_use(PACKAGE ZLIB TARGETS ZLIB::ZLIB DOWNLOAD zlib
                DESCRIPTION "zlib (Debian: zlib1g-dev)")
    _pleach_use(PACKAGE Iconv TARGETS Iconv::Iconv
                DESCRIPTION "iconv (part of glibc and musl, or GNU libiconv)")
    _pleach_use(PACKAGE nlohmann_json CONFIG TARGETS nlohmann_json::nlohmann_json DOWNLOAD json
                DESCRIPTION "nlohmann-json (Debian: nlohmann-json3-dev)")
    if(NOT CMAKE_CXX_STANDARD MATCHES "^(17|2.)$") # Conan warns of any change to a user's own.
      set(CMAKE_CXX_STANDARD 20)
    endif()
    check_cxx_symbol_exists(__cpp_lib_to_chars version PLEACH_HAS_FROM_CHARS)
    if(NOT PLEACH_HAS_FROM_CHARS)
      _pleach_use(PACKAGE FastFloat CONFIG TARGETS FastFloat::fast_float DOWNLOAD fast_float
                  DESCRIPTION "fast_float (Debian: libfast-float-dev)")
    endif()
    if(part STREQUAL "npz")
      _pleach_find_shared_libzip()
      _pleach_use(PACKAGE libzip CONFIG MINIMUM 1.6 TARGETS libzip::zip pleach::shared_libzip
                  DESCRIPTION "libzip 1.6 or later (Debian: libzip-dev)")
    elseif(part STREQUAL "download")
      _pleach_use(PACKAGE CURL TARGETS CURL::libcurl
                  DESCRIPTION "libcurl (Debian: libcurl4-openssl-dev)")
    endif()
  elseif(part STREQUAL "mpi")
    set(MPI_CXX_SKIP_MPICXX ON) # The deprecated C++ bindings.
    _pleach_use(PACKAGE MPI COMPONENTS CXX TARGETS MPI::MPI_CXX
                DESCRIPTION "MPI (Debian: libopenmpi-dev)")
  elseif(part STREQUAL "catch2")
    _pleach_use(PACKAGE Catch2 CONFIG TARGETS Catch2::Catch2 DOWNLOAD catch2
                DESCRIPTION "Catch2 2 or 3 (Debian: catch2)")
  elseif(NOT part MATCHES "^(compiled|cuda)$") # CMake links CUDA's runtime to what nvcc compiles.
    set(absent "a part of that name, but the parts are compiled, io, npz, download, mpi and cuda")
  endif()

  set(${found} ${libraries} PARENT_SCOPE)
  set(${missing} "" PARENT_SCOPE)
  if(absent)
    list(JOIN absent " and " absent)
    set(${missing} "pleach::${part} needs ${absent}" PARENT_SCOPE)
  endif()
endfunction()

# Sets `available` to whether pleach::<part> can be used. A third argument receives the reason.
function(pleach_find_part part available)
  _pleach_find_libraries(${part} libraries missing)
  string(COMPARE EQUAL "${missing}" "" usable)
  set(${available} ${usable} PARENT_SCOPE)
  if(ARGC GREATER 2)
    set(${ARGV2} "${missing}" PARENT_SCOPE)
  endif()
endfunction()

# pleach::<part> is an alias in the source tree, and an imported target once it is installed.
function(_pleach_real_target result part)
  get_target_property(target pleach::${part} ALIASED_TARGET)
  if(NOT target)
    set(target pleach::${part})
  endif()
  set(${result} ${target} PARENT_SCOPE)
endfunction()

# Builds the float and double cores as the static library `name`. What links it gets fmt compiled too.
function(pleach_add_core name)
  get_property(folder GLOBAL PROPERTY pleach_core_folder)
  get_property(fmt_source GLOBAL PROPERTY pleach_fmt_source)
  add_library(${name} STATIC EXCLUDE_FROM_ALL ${folder}/transport.cpp ${folder}/regression.cpp
                                              ${fmt_source})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_SCAN_FOR_MODULES OFF)
  target_link_libraries(${name} PUBLIC pleach::pleach)
  target_compile_definitions(${name} PUBLIC PLEACH_COMPILED)
  set(libraries "")
  if(NOT fmt_source AND NOT TARGET pleach::downloaded_fmt)
    _pleach_use(PACKAGE fmt CONFIG MINIMUM 9 TARGETS fmt::fmt)
  endif()
  if(fmt_source OR libraries)
    target_link_libraries(${name} PUBLIC ${libraries})
    target_compile_options(${name} PUBLIC -UFMT_HEADER_ONLY)
  endif()
endfunction()

# Flags such as -march and -fsanitize change how Eigen allocates, and the cores exchange matrices
# with their user. So they take those flags, and Eigen's macros, from the target `user`.
function(_pleach_link_core user)
  if(NOT TARGET pleach_core)
    pleach_add_core(pleach_core)
    if(user)
      set(options $<TARGET_PROPERTY:${user},COMPILE_OPTIONS>)
      set(macros $<TARGET_PROPERTY:${user},COMPILE_DEFINITIONS>)
      target_compile_options(pleach_core PRIVATE "$<FILTER:${options},INCLUDE,^[-/](m|arch:|O|f)>")
      target_compile_definitions(pleach_core PRIVATE "$<FILTER:${macros},INCLUDE,^(EIGEN|PLEACH)_>")
    endif()
  endif()
  _pleach_real_target(target compiled)
  target_link_libraries(${target} INTERFACE $<BUILD_INTERFACE:pleach_core>)
endfunction()

# Gives pleach::<part> its dependencies, or stops with a message that names those missing.
function(pleach_link_dependencies part)
  _pleach_find_libraries(${part} libraries missing)
  if(missing)
    message(FATAL_ERROR "${missing}. Install that, or add its folder to CMAKE_PREFIX_PATH.")
  endif()
  _pleach_real_target(target ${part})
  # BUILD_INTERFACE keeps them out of the export: an installed pleach comes back here for them.
  foreach(library IN LISTS libraries)
    target_link_libraries(${target} INTERFACE $<BUILD_INTERFACE:${library}>)
  endforeach()

  if(part STREQUAL "cuda")
    # The two warnings are about Eigen's defaulted constructors and fmt's long double.
    set(flags --expt-relaxed-constexpr -diag-suppress=20012,20208)
    if(CMAKE_VERSION VERSION_LESS 3.25.2) # It does not know that nvcc has C++20.
      list(APPEND flags -std=c++20)
    else()
      target_compile_features(${target} INTERFACE $<BUILD_INTERFACE:cuda_std_20>)
    endif()
    # Inline functions must be the same in .cu and .cpp files, so both get OpenMP or neither does.
    get_target_property(core pleach::pleach INTERFACE_LINK_LIBRARIES)
    if(core MATCHES "OpenMP")
      list(APPEND flags -Xcompiler=${OpenMP_CXX_FLAGS})
    endif()
    target_compile_options(
      ${target} INTERFACE "$<BUILD_INTERFACE:$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:${flags}>>")
  endif()
endfunction()

# Runs when the user's project has been read, and completes the opt-in parts that it links.
function(pleach_link_used_parts)
  set(linked "")
  set(core_user "")
  set(folders ${CMAKE_CURRENT_SOURCE_DIR})
  while(folders)
    list(POP_FRONT folders folder)
    get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
    get_directory_property(built DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
    get_directory_property(imported DIRECTORY ${folder} IMPORTED_TARGETS)
    list(APPEND folders ${children})
    foreach(target IN LISTS built imported)
      if(target MATCHES "^pleach::")
        continue()
      elseif(TARGET ${target})
        get_target_property(private ${target} LINK_LIBRARIES)
        get_target_property(public ${target} INTERFACE_LINK_LIBRARIES)
        list(APPEND linked ${private} ${public})
        if(NOT core_user AND private MATCHES "pleach::compiled")
          set(core_user ${target})
        endif()
      endif()
    endforeach()
  endwhile()

  if(linked MATCHES "pleach::compiled")
    _pleach_link_core("${core_user}")
  endif()
  foreach(part IN ITEMS io npz download mpi cuda)
    if(linked MATCHES "pleach::${part}([;>]|$)")
      pleach_link_dependencies(${part})
    endif()
  endforeach()
endfunction()
