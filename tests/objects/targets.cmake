# The contract of every object store. Its S3 half needs tests/e2e/with_seaweed.py around it.
file(GLOB objects_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
add_executable(objects_contract_test ${objects_sources})
target_link_libraries(objects_contract_test PRIVATE airlock_storage airlock_testing)
