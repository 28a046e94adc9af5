find_package(Threads REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS json url)
find_package(OpenSSL 3 REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(ZLIB REQUIRED)
find_library(SECCOMP seccomp REQUIRED)
find_library(ARCHIVE archive REQUIRED)
find_program(PROTOC protoc REQUIRED)

# The guest is one static file, and shares these with the host.
find_library(NGHTTP2 libnghttp2.a REQUIRED)
find_library(PROTOBUF_LITE libprotobuf-lite.a REQUIRED)
