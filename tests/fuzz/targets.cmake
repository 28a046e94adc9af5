if(AIRLOCK_SANITIZE)
  target_compile_options(airlock_channel PRIVATE -fsanitize=fuzzer-no-link)

  add_executable(channel_fuzz fuzz/channel_fuzz.cpp)
  target_include_directories(channel_fuzz PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(channel_fuzz PRIVATE -fsanitize=fuzzer)
  target_link_options(channel_fuzz PRIVATE -fsanitize=fuzzer)
  target_link_libraries(channel_fuzz PRIVATE airlock_channel)
endif()
