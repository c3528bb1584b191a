# A project of its own, because it alone must be compiled and device-linked by hipcc.
cmake_minimum_required(VERSION 3.21)
project(rocshmem4py_rocshmem LANGUAGES CXX)

find_package(hip CONFIG REQUIRED)
find_package(rocshmem 3.5.0 CONFIG REQUIRED)

# rocSHMEM is a static library of relocatable device code, so its kernels get their final link
# here. A GPU that is missing from this list fails with HIP error 218.
set(targets "${ROCSHMEM_GPU_TARGETS}")
if(NOT targets)
  get_target_property(includes roc::rocshmem INTERFACE_INCLUDE_DIRECTORIES)
  find_file(config rocshmem_config.h HINTS ${includes} PATH_SUFFIXES rocshmem REQUIRED)
  file(STRINGS "${config}" targets REGEX "define +ROCSHMEM_OFFLOAD_TARGETS")
endif()
string(REGEX MATCHALL "gfx[-+:0-9a-z]+" targets "${targets}")
if(NOT targets)
  message(FATAL_ERROR "rocSHMEM does not say which GPUs it was built for. "
                      "Set ROCSHMEM_GPU_TARGETS, for example to gfx942,gfx950.")
endif()
list(TRANSFORM targets PREPEND "--offload-arch=")

include(../../transport.cmake)
add_transport(rocshmem rocshmem.cpp kernels/launcher.cpp)
target_compile_options(rocshmem_transport PRIVATE -fgpu-rdc ${targets})
target_link_options(rocshmem_transport PRIVATE -fgpu-rdc --hip-link ${targets})
target_link_libraries(rocshmem_transport PRIVATE
  roc::rocshmem hip::device hip::host amdhip64 hsa-runtime64 ${CMAKE_DL_LIBS})
# rocSHMEM's imported target links MPI if it needs to, and then expects it to have been found.
find_package(MPI QUIET COMPONENTS CXX)
set_target_properties(rocshmem_transport PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
