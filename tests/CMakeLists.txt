find_package(GTest REQUIRED)
find_library(RAPIDCHECK rapidcheck REQUIRED)

add_library(airlock_testing INTERFACE)
target_include_directories(airlock_testing INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(airlock_testing INTERFACE GTest::gmock GTest::gtest_main ${RAPIDCHECK})

# Each folder of unit/ is one program, which tests the folder of src/ with the same name.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
foreach(folder ${folders})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/${folder}/*.cpp)
  if(sources)
    add_executable(${folder}_test ${sources})
    target_link_libraries(${folder}_test PRIVATE airlock_${folder} airlock_base_host airlock_testing)
    add_test(NAME ${folder} COMMAND ${folder}_test)
  endif()
endforeach()

include(fuzz/targets.cmake OPTIONAL)
include(kms/targets.cmake OPTIONAL)
include(objects/targets.cmake OPTIONAL)
include(postgres/targets.cmake OPTIONAL)
include(vmm/targets.cmake OPTIONAL)
