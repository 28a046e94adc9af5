# Parses precompiled.h once, for every target beneath this folder. That saves a third of a build.
#
# CMake's own precompiled headers hold their checkout's path, so no other checkout could use the
# objects in the compiler's cache. Here ccache goes by the .sum, which has the text and no path.
set(header ${CMAKE_CURRENT_LIST_DIR}/precompiled.h)
set(precompiled ${PROJECT_BINARY_DIR}/precompiled.pch)

string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
separate_arguments(flags NATIVE_COMMAND "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}")
get_target_property(options airlock_base COMPILE_OPTIONS)
set(compile ${CMAKE_CXX_COMPILER} -std=c++20 ${flags} ${options}
    "-D$<JOIN:$<TARGET_PROPERTY:airlock_base,COMPILE_DEFINITIONS>,$<SEMICOLON>-D>"
    "-I$<JOIN:$<TARGET_PROPERTY:airlock_base,INCLUDE_DIRECTORIES>,$<SEMICOLON>-I>"
    -x c++-header ${header})
add_custom_command(
  OUTPUT ${precompiled}
  BYPRODUCTS ${precompiled}.sum
  COMMAND ${compile} -E -P -dD -o ${precompiled}.sum
  COMMAND ${compile} -fpch-instantiate-templates -Xclang -fno-pch-timestamp
          -MD -MF ${precompiled}.d -o ${precompiled}
  DEPENDS ${header}
  DEPFILE ${precompiled}.d
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(precompiled DEPENDS ${precompiled})

function(use_precompiled folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    get_target_property(own_options ${target} COMPILE_OPTIONS)
    # Clang refuses a header that was compiled for other sanitizers.
    if(type MATCHES "EXECUTABLE|STATIC_LIBRARY" AND NOT own_options MATCHES fuzzer)
      target_compile_options(${target} PRIVATE "SHELL:-include-pch \"${precompiled}\"")
      add_dependencies(${target} precompiled)
    endif()
  endforeach()
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(each ${folders})
    use_precompiled(${each})
  endforeach()
endfunction()
use_precompiled(${PROJECT_SOURCE_DIR})
