# airlock_library(NAME [EXCEPT file...] [USES target...])
# Builds every source beneath src/NAME, but for the exceptions, as the library airlock_NAME.
function(airlock_library name)
  cmake_parse_arguments(ARG "" "" "EXCEPT;USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${name}/*.cpp)
  list(TRANSFORM ARG_EXCEPT PREPEND ${name}/)
  list(REMOVE_ITEM sources ${name}/main.cpp ${ARG_EXCEPT})
  add_library(airlock_${name} STATIC ${sources})
  target_link_libraries(airlock_${name} PUBLIC ${ARG_USES})
endfunction()

# airlock_program(PROGRAM NAME): src/NAME/main.cpp, linked with its folder's library.
function(airlock_program program name)
  add_executable(${program} ${name}/main.cpp)
  target_link_libraries(${program} PRIVATE airlock_${name})
endfunction()

# airlock_protocol(NAME FILE): adds the messages of src/NAME/FILE.proto to airlock_NAME.
function(airlock_protocol name file)
  set(generated ${PROJECT_BINARY_DIR}/generated)
  set(stem ${generated}/${name}/${file})
  file(MAKE_DIRECTORY ${generated})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND ${PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out ${generated} ${name}/${file}.proto
    DEPENDS ${name}/${file}.proto)
  set_source_files_properties(${stem}.pb.cc PROPERTIES COMPILE_OPTIONS -w)
  target_sources(airlock_${name} PRIVATE ${stem}.pb.cc ${stem}.pb.h)
  target_include_directories(airlock_${name} SYSTEM PUBLIC ${generated})
  target_link_libraries(airlock_${name} PUBLIC ${PROTOBUF_LITE})
endfunction()
