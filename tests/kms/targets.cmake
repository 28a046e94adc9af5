# The contract of every key service. Vault and moto need with_key_services.py around it.
file(GLOB kms_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
add_executable(kms_contract_test ${kms_sources})
target_link_libraries(kms_contract_test PRIVATE airlock_vault airlock_testing)
