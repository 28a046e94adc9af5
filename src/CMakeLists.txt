airlock_library(base EXCEPT cipher.cpp digest.cpp json.cpp USES Boost::headers Threads::Threads)
target_include_directories(airlock_base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(airlock_base PUBLIC
  BOOST_ASIO_SEPARATE_COMPILATION BOOST_ASIO_NO_DEPRECATED AIRLOCK_VERSION="${PROJECT_VERSION}")

# The part of base/ that needs shared libraries, which the guest cannot have.
add_library(airlock_base_host STATIC base/cipher.cpp base/digest.cpp base/json.cpp)
target_link_libraries(airlock_base_host PUBLIC airlock_base Boost::json OpenSSL::Crypto)

airlock_library(model USES airlock_base_host ${IDN2})
airlock_library(supervisor USES airlock_model ${SECCOMP} ${NFTABLES})
airlock_library(vmm USES airlock_supervisor airlock_net ${XXHASH})
airlock_library(channel USES airlock_base ${NGHTTP2})
airlock_protocol(channel guest)
airlock_library(guest USES airlock_channel ${STATIC_ARCHIVE} ${STATIC_ZLIB} ${STATIC_ZSTD})
airlock_library(net USES airlock_base_host Boost::url OpenSSL::SSL)
airlock_library(storage USES airlock_supervisor airlock_net ${PUGIXML} ${ZSTD})
airlock_library(gateway USES airlock_supervisor airlock_net ${LDNS} ${NGHTTP2} ZLIB::ZLIB)
airlock_library(node USES airlock_channel airlock_vmm airlock_storage airlock_gateway)
airlock_library(database USES airlock_model SQLite::SQLite3 ${PQ})
airlock_library(vault USES airlock_database airlock_storage)
airlock_library(control USES airlock_vault airlock_channel airlock_gateway)
airlock_library(api USES airlock_control ZLIB::ZLIB)
include(${PROJECT_SOURCE_DIR}/cmake/embedded.cmake)
airlock_library(cluster USES airlock_control)
airlock_library(cli USES airlock_api airlock_cluster airlock_node ${ARCHIVE})

if(NOT AIRLOCK_SANITIZE)
  airlock_program(airlock cli)
  airlock_program(airlock-supervisor supervisor)
  airlock_program(airlock-gateway gateway)
  airlock_program(airlock-guest guest)
  target_link_options(airlock-guest PRIVATE -static -s)
  add_dependencies(airlock airlock-supervisor airlock-gateway airlock-guest)

  # `airlock` looks for these in ../share/airlock, in the build folder as when installed.
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/airlock)
  foreach(folder templates verify)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/share/airlock/${folder}
         SYMBOLIC)
  endforeach()
endif()
