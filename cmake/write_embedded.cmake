# cmake "-DFILES=NAME=PATH;..." -DOUTPUT=SOURCE -P write_embedded.cmake
set(source "#include \"api/embedded.h\"\n\n")
string(APPEND source
  "std::optional<std::string_view> airlock::api::embedded_file(std::string_view name) {\n"
  "  using std::operator\"\"sv;\n")
foreach(entry ${FILES})
  string(REGEX MATCH "^([^=]*)=(.*)" entry "${entry}")
  set(name ${CMAKE_MATCH_1})
  file(READ ${CMAKE_MATCH_2} hex HEX)
  string(REGEX REPLACE ".." "\\\\x\\0" escaped "${hex}")
  string(APPEND source "  if (name == \"${name}\") return \"${escaped}\"sv;\n")
endforeach()
file(WRITE ${OUTPUT} "${source}  return std::nullopt;\n}\n")
