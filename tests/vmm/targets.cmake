# The contract of every VMM backend. It boots real VMs, as root.
if(NOT AIRLOCK_SANITIZE)
  file(GLOB contract_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
  add_executable(vmm_contract_test ${contract_sources})
  target_link_libraries(vmm_contract_test PRIVATE airlock_node airlock_testing)
  add_dependencies(vmm_contract_test airlock-supervisor airlock-gateway airlock-guest)
endif()
