# The files that api/embedded.h gives: the OpenAPI document, and the console with xterm.js.
set(embedded openapi.json=${PROJECT_SOURCE_DIR}/src/api/openapi.json)

file(GLOB_RECURSE pages CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/web ${PROJECT_SOURCE_DIR}/web/*)
foreach(page ${pages})
  list(APPEND embedded console/${page}=${PROJECT_SOURCE_DIR}/web/${page})
endforeach()

set(AIRLOCK_XTERM_ROOT "" CACHE PATH "Where Debian 13's node-xterm is unpacked, if not installed")
set(xterm ${AIRLOCK_XTERM_ROOT}/usr/share)
if(EXISTS ${xterm}/nodejs/xterm-addon-fit/lib/xterm-addon-fit.js)
  list(APPEND embedded
    console/xterm/xterm.js=${xterm}/nodejs/xterm/lib/xterm.js
    console/xterm/xterm.css=${xterm}/nodejs/xterm/css/xterm.css
    console/xterm/fit.js=${xterm}/nodejs/xterm-addon-fit/lib/xterm-addon-fit.js
    console/xterm/copyright=${xterm}/doc/node-xterm/copyright)
else()
  message(WARNING "The console will have no terminal, as xterm.js 5 is not in ${xterm}/nodejs: "
                  "see docs/console.md")
endif()

set(embedded_source ${PROJECT_BINARY_DIR}/generated/api/embedded.cpp)
list(TRANSFORM embedded REPLACE "^[^=]*=(.*)" "\\1" OUTPUT_VARIABLE embedded_paths)
add_custom_command(
  OUTPUT ${embedded_source}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${embedded}" -DOUTPUT=${embedded_source}
          -P ${CMAKE_CURRENT_LIST_DIR}/write_embedded.cmake
  DEPENDS ${embedded_paths} ${CMAKE_CURRENT_LIST_DIR}/write_embedded.cmake
  VERBATIM)
target_sources(airlock_api PRIVATE ${embedded_source})
