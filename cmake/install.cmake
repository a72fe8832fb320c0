# Installs the headers and a relocatable package. The package finds its dependencies where it is
# used, so it records no path of the machine that installed it.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/pleach)
set(version_file ${PROJECT_BINARY_DIR}/pleachConfigVersion.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)

install(DIRECTORY include/pleach TYPE INCLUDE)
install(TARGETS pleach pleach_compiled pleach_io pleach_npz pleach_download pleach_mpi pleach_cuda
        EXPORT pleachTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT pleachTargets NAMESPACE pleach:: DESTINATION ${package_dir})
install(FILES cmake/pleachConfig.cmake cmake/pleachDependencies.cmake cmake/pleachDownloads.cmake
              src/transport.cpp src/regression.cpp ${version_file} DESTINATION ${package_dir})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/pleach)
