cmake_minimum_required(VERSION 3.21)
project(rocshmem4py LANGUAGES NONE)
include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(FATAL_ERROR "No C++ compiler: install g++ (apt) or gcc-c++ (dnf), or set CXX")
endif()
enable_language(CXX)
include(native/transport.cmake)

# Python is asked, since pybind11 need not be in the same site folder as the build backend.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
                OUTPUT_VARIABLE pybind11_home OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(pybind11 CONFIG REQUIRED HINTS "${pybind11_home}")

# One translation unit, which builds fastest and lets the checks inline into the hot calls.
set(calls calls/atomics calls/barriers calls/collectives calls/heap calls/memory calls/teams
          calls/transfers calls/waits job/allocations job/collective job/job job/reduce
          python/arguments python/fastcall python/interpreter)
list(TRANSFORM calls REPLACE ".+" "native/binding/\\0.cpp")
pybind11_add_module(_core NO_EXTRAS native/binding/module.cpp ${calls})
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# The calls that pass through pybind11 are not hot, and are slow to optimize.
set_source_files_properties(native/binding/module.cpp PROPERTIES COMPILE_OPTIONS -O1)
target_compile_options(_core PRIVATE -fno-plt)
target_link_libraries(_core PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS _core DESTINATION .)

add_transport(shm native/transports/shm.cpp)
add_transport(mpi native/transports/mpi.cpp)

# The rocshmem transport is built wherever rocSHMEM is installed.
set(ROCSHMEM4PY_ROCSHMEM AUTO CACHE STRING "Build the rocshmem transport: AUTO, ON or OFF")
set(ROCSHMEM_GPU_TARGETS "$ENV{ROCSHMEM_GPU_TARGETS}" CACHE STRING "GPUs to link device code for")
include(native/find_rocshmem.cmake)
if(with_rocshmem)
  message(STATUS "rocshmem transport: ${ROCSHMEM_CONFIG_DIR}, with ${HIPCC}")
  set(built "${CMAKE_CURRENT_BINARY_DIR}/rocshmem-installed")
  include(ExternalProject)
  ExternalProject_Add(rocshmem_transport
    SOURCE_DIR "${CMAKE_CURRENT_SOURCE_DIR}/native/transports/rocshmem"
    CMAKE_CACHE_ARGS
      "-DCMAKE_CXX_COMPILER:FILEPATH=${HIPCC}"
      "-DCMAKE_MAKE_PROGRAM:FILEPATH=${CMAKE_MAKE_PROGRAM}"
      "-DCMAKE_BUILD_TYPE:STRING=Release"
      "-DCMAKE_INSTALL_PREFIX:PATH=${built}"
      "-DCMAKE_PREFIX_PATH:STRING=${CMAKE_PREFIX_PATH};${rocm}"
      "-Drocshmem_DIR:PATH=${ROCSHMEM_CONFIG_DIR}"
      "-DROCSHMEM_GPU_TARGETS:STRING=${ROCSHMEM_GPU_TARGETS}")
  install(PROGRAMS "${built}/librocshmem_transport.so" DESTINATION .)
endif()
