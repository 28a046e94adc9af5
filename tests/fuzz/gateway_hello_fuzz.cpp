// A ClientHello reads the same in one piece as in many, and its name is one that it holds.

#include "fuzz/fuzzing.h"
#include "gateway/inspect/client_hello.h"
#include "support/client_hello.h"

using namespace airlock;
using namespace airlock::gateway;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  const auto step = input.ConsumeIntegralInRange<size_t>(1, 64);
  const auto record_bytes = input.ConsumeIntegralInRange<size_t>(1, 512);
  const auto extensions = compose(input,
                                  {server_name_extension("a.test"), tls_extension(0xfe0d, "x"),
                                   tls_extension(16, with_length(2, "\2h2"))},
                                  6);
  const bool is_framed = input.ConsumeBool();
  const std::string bytes =
      is_framed ? hello_records(extensions, record_bytes) : input.ConsumeRemainingBytesAsString();

  const auto whole = HelloReader().take(bytes);
  HelloReader reader;
  Result<std::optional<ClientHello>> pieced;
  for (size_t at = 0; at < bytes.size() && pieced && !*pieced; at += step) {
    pieced = reader.take(std::string_view(bytes).substr(at, step));
  }
  require(whole.has_value() == pieced.has_value() && (!whole || *whole == *pieced),
          "cutting changes nothing");
  if (is_framed && whole && *whole && (*whole)->server_name) {
    require(extensions.find(server_name_extension(*(*whole)->server_name)) != std::string::npos,
            "the name is that of its extension");
  }
  return 0;
}
