cmake_minimum_required(VERSION 3.25)

# g++ 12 can destroy the temporaries of a co_await expression twice.
if(NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(CMAKE_CXX_COMPILER NAMES clang++-19 clang++ REQUIRED)
endif()
project(airlock VERSION 0.1.0 LANGUAGES CXX)

option(AIRLOCK_TESTS "Build the tests and benchmarks" OFF)
option(AIRLOCK_SANITIZE "Build the unit tests and fuzzers under ASan and UBSan" OFF)

include(cmake/toolchain.cmake)
include(cmake/libraries.cmake)
include(cmake/targets.cmake)

add_subdirectory(src)
if(NOT AIRLOCK_SANITIZE)
  include(cmake/install.cmake)
endif()
if(AIRLOCK_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(NOT AIRLOCK_SANITIZE)
    add_subdirectory(bench)
  endif()
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  include(cmake/precompiled.cmake)
endif()
