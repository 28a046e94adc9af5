add_executable(bare_restore bare_restore.cpp)
target_link_libraries(bare_restore PRIVATE airlock_channel airlock_storage airlock_vmm)

add_executable(scale scale.cpp)
target_link_libraries(scale PRIVATE airlock_cluster)
