# The database's contract, and what only PostgreSQL does. It needs with_postgres.py around it.
file(GLOB postgres_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
add_executable(postgres_test ${postgres_sources}
  unit/database/contract_test.cpp unit/database/queries_test.cpp)
target_link_libraries(postgres_test PRIVATE airlock_database airlock_testing)
